"""Home Assistant entities for the nodes that the settings track, and for the receivers.

Silence is the only sign that a phone has left or that a receiver has failed, and it is a sign only
while the daemon listens. So neither is declared until the daemon has listened for the whole limit
since it last connected. Until then the entity keeps the state that it had.

A crash loses the last few seconds, which may hold a departure. So the state is saved once a node is
`fading`, halfway to being away, and one that is restored so is not said to be home until heard.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isnan

from pydantic import BaseModel, JsonValue
from pydantic_core import to_json

from localizer.base.ids import id_key
from localizer.base.rows import rows_in
from localizer.engine.solution import Solution
from localizer.extensions.home.discovery import HOME, NOT_HOME, UNKNOWN, Device
from localizer.extensions.home.espresense import Espresense
from localizer.extensions.home.keys import matcher
from localizer.extensions.home.retained import RetainedTopics
from localizer.extensions.interface import Extension, Host
from localizer.io.files import Anchors
from localizer.io.settings.extensions import HomeAssistantSettings

log = logging.getLogger(__name__)

AWAY_AFTER_S = 120.0  # a sleeping phone can go unheard for a minute; ESPresense's companion agrees
BEAT_S = 60.0  # Home Assistant writes every update to its database
MAX_DEVICES = 1000


class _Saved(BaseModel):
    topics: list[str] = []
    names: dict[str, str] = {}  # by node
    receivers: list[str] = []  # the nodes that ESPresense has shown to be receivers


@dataclass
class _Member:
    """A node that has entities, and what Home Assistant has been told of it."""

    device: Device
    key: str
    name: str | None
    stale_after: float
    renamed_at: float = -inf  # this and the other times are site time
    tracked: bool = False
    at_home: bool | None = None  # None until this run can tell
    fading: bool = False
    gist: object = None  # the part of its state whose change is sent at once
    told_at: float = -inf
    receiver: bool = False
    reports: int | None = None  # Espresense's count of them, or None for any other radio
    reported_at: float = -inf


class HomeAssistant(Extension):
    """`sources` are the extensions that give a position its zone, floor and latitude."""

    name = "homeassistant"

    def __init__(
        self,
        settings: HomeAssistantSettings,
        site: str,
        stale_after: Callable[[str], float],
        sources: Sequence[Extension],
        espresense: Espresense,
    ) -> None:
        self.subscriptions = [f"{settings.prefix}/status"]
        self._settings, self._site, self._stale_after = settings, site, stale_after
        self._tracks = matcher(settings.track)
        self._sources, self._espresense = sources, espresense
        self._saved = _Saved()
        self._ids: list[str] = []
        self._keys: dict[str, str] = {}  # of every node, by id
        self._anchors: set[str] = set()  # their keys
        self._news: set[str] = set()  # the keys of nodes to look at again
        self._members: dict[str, _Member] = {}
        self._tracked_count = 0
        self._rows: list[int] = []  # of the members, in their order
        self._t = self._listening_since = inf

    def tracks(self, node: str) -> bool:
        """Say whether `track` matches a node, by its id or its name. Any thread may ask."""
        member = self._members.get(node)
        name = self._espresense.names.get(id_key(node), member.name if member else None)
        return self._tracks(node, name)

    def restore(self, state: JsonValue) -> None:
        self._saved = _Saved.model_validate(state)

    def save(self) -> JsonValue:
        members = self._members.items()
        return _Saved(
            topics=self._retained.topics,
            names={node: member.name for node, member in members if member.name},
            receivers=[node for node, member in members if member.reports is not None],
        ).model_dump()

    def on_anchors(self, anchors: Anchors | None) -> None:
        keys = set(map(id_key, anchors.positions)) if anchors else set()
        self._news |= keys ^ self._anchors
        self._anchors = keys

    def start(self, host: Host) -> None:
        self._retained = RetainedTopics(host, self._saved.topics)

    def on_connect(self) -> None:
        self._listening_since = self._t
        self._retained.clear_released()
        self._retained.resend()

    def on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if payload == b"online":
            self._retained.resend()

    def after_cycle(self, solution: Solution, now: float) -> Iterable[str]:
        self._t = solution.t
        changed = self._align(solution.ids)
        rows = self._rows
        fields = [source.position_fields(solution, rows) for source in self._sources if rows]
        for (node, member), row, *parts in zip(self._members.items(), rows, *fields, strict=True):
            before = member.name, member.fading
            self._rename(member)
            if member.receiver:
                self._tell_health(member, float(solution.heard[row]))
            if member.tracked:
                self._judge_presence(member, float(solution.heard[row]))
            if member.tracked and member.at_home is not None:
                place = {key: value for part in parts for key, value in part.items()}
                self._tell_whereabouts(member, solution, row, place)
            if (member.name, member.fading) != before:
                changed.append(node)
        self._retained.clear_released()
        return changed  # so that the state is saved soon

    def _align(self, ids: list[str]) -> list[str]:
        """Give each node the entities that it should have. Return those whose entities changed."""
        news, self._news = self._news | self._espresense.take_news(), set()
        if ids is self._ids and not news:
            return []
        known, self._ids = self._keys, ids
        self._keys = {node: known.get(node) or id_key(node) for node in ids}
        for node in self._members.keys() - self._keys.keys():
            self._assign(node, self._members[node], tracked=False, receiver=False)
        fresh = [node for node, key in self._keys.items() if node not in known or key in news]
        changed = [node for node in fresh if self._review(node)]
        self._rows = rows_in(ids, list(self._members)).tolist()
        self._saved = _Saved()  # the first cycle has taken up all that still applies
        return changed

    def _review(self, node: str) -> bool:
        """Work out which entities a node should have, and say whether that is a change."""
        key, member = self._keys[node], self._members.get(node)
        reports = key in self._espresense.reports or node in self._saved.receivers
        reports |= member is not None and member.reports is not None
        name = self._espresense.names.get(
            key, member.name if member else self._saved.names.get(node)
        )
        tracked = self._tracks(node, name) and not self._espresense.excluded(node, name)
        # `track = []` is how a user removes every entity.
        receiver = bool(self._settings.track) and (reports or key in self._anchors)
        if member is None:
            if not (tracked or receiver):
                return False
            if self._is_full(tracked):
                kind = "nodes match homeassistant.track" if tracked else "nodes are receivers"
                log.warning("Over %d %s; the rest get no entities.", MAX_DEVICES, kind)
                return False
            device = Device(node, self._site, self._settings.prefix)
            member = self._members[node] = _Member(device, key, name, self._stale_after(node))
        if reports and member.reports is None:
            member.reports = 0
        changed = (tracked, receiver) != (member.tracked, member.receiver)
        if changed:
            self._assign(node, member, tracked=tracked, receiver=receiver)
        return changed

    def _is_full(self, tracked: bool) -> bool:
        """Tracked nodes and mere receivers each have a limit, so neither crowds the other out."""
        count = self._tracked_count
        return (count if tracked else len(self._members) - count) >= MAX_DEVICES

    def _assign(self, node: str, member: _Member, *, tracked: bool, receiver: bool) -> None:
        device, retained = member.device, self._retained
        self._tracked_count += tracked - member.tracked
        member.tracked, member.receiver, member.gist = tracked, receiver, None
        (retained.claim if tracked else retained.release)(device.tracked_topics)
        (retained.claim if receiver else retained.release)(device.receiver_topics)
        self._announce(member)
        if not (tracked or receiver):
            del self._members[node]

    def _announce(self, member: _Member) -> None:
        if member.tracked:
            self._retained.publish(member.device.tracked_configs(member.name))
        if member.receiver:
            self._retained.publish(member.device.receiver_configs(member.name))

    def _rename(self, member: _Member) -> None:
        """Take up a new name, but seldom: two receivers may disagree about it."""
        name = self._espresense.names.get(member.key, member.name)
        if name != member.name and self._t - member.renamed_at >= BEAT_S:
            member.name, member.renamed_at = name, self._t
            self._announce(member)

    def _is_heard(self, last: float, limit: float) -> bool | None:
        """Say whether a node was heard within the limit, or None if it is too early to tell."""
        if self._t - last <= limit:
            return True
        return False if self._t - self._listening_since > limit else None

    def _tell_health(self, member: _Member, last: float) -> None:
        if member.reports is not None:
            # One that has lost its Wi-Fi is still heard by the others, so only its own word counts.
            reports = self._espresense.reports.get(member.key, member.reports)
            if reports != member.reports:
                member.reports, member.reported_at = reports, self._t
            last = member.reported_at
        if (heard := self._is_heard(last, member.stale_after)) is not None:
            self._retained.publish({member.device.problem_topic: b"OFF" if heard else b"ON"})

    def _judge_presence(self, member: _Member, last: float) -> None:
        away_after = self._settings.away_after or max(AWAY_AFTER_S, member.stale_after)
        member.fading = self._t - last > away_after / 2
        heard = self._is_heard(last, away_after)
        if heard is not None and not (heard and member.fading and member.at_home is None):
            member.at_home = heard

    def _tell_whereabouts(
        self, member: _Member, solution: Solution, row: int, place: Mapping
    ) -> None:
        status, accuracy = str(solution.status[row]), round(float(solution.accuracy[row]), 2)
        if not member.at_home:
            place = dict.fromkeys(place)
        placed = member.at_home and status != "stale" and not isnan(accuracy)
        gist = place.get("zone"), place.get("floor"), placed, member.at_home
        if gist == member.gist and self._t - member.told_at < BEAT_S:
            return
        member.gist, member.told_at = gist, self._t

        attributes: dict[str, JsonValue] = {"status": status}
        attributes |= {key: place[key] for key in ("floor", "zone_probability") if key in place}
        # Home Assistant logs a warning for null coordinates, so unknown ones are left out.
        fix: dict[str, JsonValue] = {}
        if placed:
            point = solution.positions[row].round(2).tolist()
            attributes |= dict(zip("xyz", point, strict=False), accuracy=accuracy)
            if self._settings.coordinates and place.get("latitude") is not None:
                fix = {key: place[key] for key in ("latitude", "longitude")}
                fix["gps_accuracy"] = accuracy
        room = place["zone"].encode() if place.get("zone") else UNKNOWN
        device = member.device
        self._retained.publish(
            {
                device.zone_topic: room if member.at_home else NOT_HOME,
                device.attributes_topic: to_json(attributes, inf_nan_mode="null"),
                device.presence_topic: HOME if member.at_home else NOT_HOME,
                device.position_topic: to_json(fix),
            }
        )
