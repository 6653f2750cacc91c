"""Home Assistant entities for the nodes that the settings track."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from math import inf, isnan

from pydantic import BaseModel, JsonValue
from pydantic_core import to_json

from localizer.base.rows import rows_in
from localizer.engine.solution import Solution
from localizer.extensions.home.discovery import Device
from localizer.extensions.home.keys import matcher
from localizer.extensions.interface import Extension, Host
from localizer.io.settings.extensions import HomeAssistantSettings

log = logging.getLogger(__name__)

BEAT_S = 60.0  # Home Assistant writes every update to its database
MAX_DEVICES = 1000


class _SavedTopics(BaseModel):
    topics: list[str]


class HomeAssistant(Extension):
    """`sources` are the extensions that give a position its zone, floor and latitude."""

    name = "homeassistant"

    def __init__(
        self,
        settings: HomeAssistantSettings,
        site: str,
        sources: Sequence[Extension],
        *,
        trackers: bool,
    ) -> None:
        self.subscriptions = [f"{settings.prefix}/status"]
        self._new_device = lambda node: Device(node, site, settings.prefix, tracker=trackers)
        self._tracked = matcher(settings.track)
        self._sources = sources
        self._ids: list[str] = []
        self._known: set[str] = set()
        self._devices: dict[str, Device] = {}
        self._rows: list[int] = []  # of the devices, in their order
        self._told: dict[str, tuple[object, float]] = {}  # what matters of each, and when
        self._lock = threading.Lock()  # Home Assistant's birth is heard on another thread
        self._retained: dict[str, bytes] = {}  # each config before its states
        self._to_clear: set[str] = set()

    def restore(self, state: JsonValue) -> None:
        # Those that the first cycle takes up again are not cleared.
        self._to_clear = set(_SavedTopics.model_validate(state).topics)

    def save(self) -> JsonValue:
        return _SavedTopics(topics=sorted(self._to_clear.union(self._retained))).model_dump()

    def start(self, host: Host) -> None:
        self._host = host

    def on_connect(self) -> None:
        self._clear()
        self._resend()

    def on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if payload == b"online":
            self._resend()

    def after_cycle(self, solution: Solution, now: float) -> Iterable[str]:
        new = self._align(solution.ids) if solution.ids is not self._ids else []
        if self._rows:
            fields = [source.position_fields(solution, self._rows) for source in self._sources]
            for node, row, *parts in zip(self._devices, self._rows, *fields, strict=True):
                place = {key: value for part in parts for key, value in part.items()}
                self._update(node, solution, row, place)
        self._clear()
        return new  # so that their topics are saved, and can be cleared after a crash

    def _align(self, ids: list[str]) -> list[str]:
        """Remove the devices of nodes that have gone, and return the ids of new ones."""
        for node in self._devices.keys() - (present := set(ids)):
            topics = self._devices.pop(node).topics
            self._told.pop(node, None)
            self._to_clear.update(topics)
            with self._lock:
                for topic in topics:
                    self._retained.pop(topic, None)
        new = [node for node in ids if node not in self._known and self._tracked(node)]
        if len(new) > (room := MAX_DEVICES - len(self._devices)):
            log.warning("Over %d nodes match homeassistant.track; narrow it.", MAX_DEVICES)
            new = new[:room]
        for node in new:
            self._devices[node] = device = self._new_device(node)
            self._publish(device.configs)
        self._ids, self._known = ids, present
        self._rows = rows_in(ids, list(self._devices)).tolist()
        return new

    def _update(self, node: str, solution: Solution, row: int, place: Mapping) -> None:
        status, accuracy = str(solution.status[row]), round(float(solution.accuracy[row]), 2)
        present = status != "stale" and not isnan(accuracy)
        gist = place.get("zone"), place.get("floor"), present
        told, at = self._told.get(node, (None, -inf))
        if gist == told and solution.t - at < BEAT_S:
            return
        self._told[node], device = (gist, solution.t), self._devices[node]
        attributes: dict[str, JsonValue] = {"status": status}
        if "floor" in place:
            attributes["floor"] = place["floor"]
        if present:
            point = solution.positions[row].round(2).tolist()
            attributes |= dict(zip("xyz", point, strict=False), accuracy=accuracy)
        messages = {
            device.zone_topic: (place.get("zone") or "None").encode(),
            device.attributes_topic: to_json(attributes, inf_nan_mode="null"),
        }
        if device.tracker_topic:
            fix = {key: place[key] for key in ("latitude", "longitude")}
            fix["gps_accuracy"] = accuracy
            # Attributes without coordinates clear the position, so nobody is left at home.
            known = present and fix["latitude"] is not None
            messages[device.tracker_topic] = to_json(fix if known else {})
        self._publish(messages)

    def _publish(self, messages: Mapping[str, bytes]) -> None:
        with self._lock:
            for topic, payload in messages.items():
                self._to_clear.discard(topic)
                if self._retained.get(topic) != payload:
                    self._retained[topic] = payload
                    self._host.publish(topic, payload, retain=True)

    def _resend(self) -> None:
        with self._lock:
            for topic in sorted(self._retained, key=lambda topic: not topic.endswith("/config")):
                self._host.publish(topic, self._retained[topic], retain=True)

    def _clear(self) -> None:
        self._to_clear = {
            topic for topic in self._to_clear if not self._host.publish(topic, b"", retain=True)
        }
