"""Zones and floors in the daemon: in position messages, as events, and across restarts."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from pydantic import BaseModel, JsonValue
from pydantic_core import to_json

from localizer.base.rows import rows_in
from localizer.engine.solution import Solution
from localizer.extensions.interface import Extension, Host
from localizer.extensions.places.hysteresis import NOWHERE
from localizer.extensions.places.whereabouts import Whereabouts
from localizer.io.settings import Settings

log = logging.getLogger(__name__)

MAX_UNSENT_EVENTS = 100_000


class ZoneEvent(NamedTuple):
    id: str
    event: Literal["enter", "leave"]
    zone: str


class _SavedPlaces(BaseModel):
    zones: dict[str, list[str]]  # by node, innermost first
    floors: dict[str, str]


class Places(Extension):
    """`follow` and `position_fields` need no host, so `solve` and `replay` use them too."""

    name = "places"

    def __init__(self, settings: Settings) -> None:
        self.whereabouts = Whereabouts(settings)
        self._inside: dict[str, list[str]] = {}  # the zones last announced, innermost first
        self._unsent: deque[bytes] = deque(maxlen=MAX_UNSENT_EVENTS)
        self._saved: _SavedPlaces | None = None
        self._names_around = cache(self._list_names_around)
        self._warned = False

    def restore(self, state: JsonValue) -> None:
        self._saved = _SavedPlaces.model_validate(state)
        self._inside = dict(self._saved.zones)

    def start(self, host: Host) -> None:
        self._host = host

    def on_connect(self) -> None:
        self._send_events()

    def after_cycle(self, solution: Solution, now: float) -> Iterable[str]:
        changed, events = self.follow(solution)
        self._unsent.extend(
            to_json({"id": node, "t": round(now, 3), "event": event, "zone": zone})
            for node, event, zone in events
        )
        self._send_events()
        return changed

    def follow(self, solution: Solution) -> tuple[list[str], list[ZoneEvent]]:
        """Take in a cycle. Return the ids whose zone or floor has changed, and the events."""
        where = self.whereabouts
        # These may have events though their zone has not changed in this cycle.
        recheck = [node for node in solution.forgotten if node in self._inside]
        if self._saved:
            recheck = list(self._inside)
            self._resume(solution, self._saved)
            self._saved = None
        rows = where.update(solution).tolist()
        changed = [solution.ids[row] for row in rows]
        rows += rows_in(solution.ids, recheck).tolist()
        events = []
        for node, row in zip(changed + recheck, rows, strict=True):
            events += self._move(node, int(where.zones[row]) if row >= 0 else NOWHERE)
        if solution.frame == "relative" and solution.link_count and not self._warned:
            self._warned = "located" in solution.status
            if self._warned:
                log.warning("Zones and floors need anchors: the frame is relative, not theirs.")
        return changed, events

    def position_fields(self, solution: Solution, rows: Sequence[int]) -> Sequence[Mapping]:
        where = self.whereabouts
        fields: list[dict[str, str | None]] = [{} for _ in rows]
        for key, names, held in (
            ("zone", where.zone_names, where.zones),
            ("floor", where.floor_names, where.floors),
        ):
            if names:
                for field, number in zip(fields, held[rows].tolist(), strict=True):
                    field[key] = names[number] if number >= 0 else None
        return fields

    def save(self) -> JsonValue:
        where = self.whereabouts
        floors = zip(where.ids, where.floors.tolist(), strict=True)
        names = {node: where.floor_names[floor] for node, floor in floors if floor >= 0}
        return _SavedPlaces(zones=self._inside, floors=names).model_dump()

    def _resume(self, solution: Solution, saved: _SavedPlaces) -> None:
        """Hold the saved zones and floors, so that a restart moves nobody across a border."""
        where = self.whereabouts
        where.align(solution.ids)
        zones = {node: names[0] for node, names in saved.zones.items()}
        for held, names, by_node in (
            (where.zones, where.zone_names, zones),
            (where.floors, where.floor_names, saved.floors),
        ):
            numbers = {name: number for number, name in enumerate(names)}
            for row, node in enumerate(solution.ids):
                if node in by_node and by_node[node] in numbers:
                    held[row] = numbers[by_node[node]]

    def _list_names_around(self, zone: int) -> list[str]:
        where = self.whereabouts
        around = [zone, *where.outlines.around(zone)] if where.outlines and zone >= 0 else []
        return list(dict.fromkeys(where.zone_names[each] for each in around))

    def _move(self, node: str, zone: int) -> list[ZoneEvent]:
        before, after = self._inside.pop(node, []), self._names_around(zone)
        if after:
            self._inside[node] = after
        left = [ZoneEvent(node, "leave", name) for name in before if name not in after]
        return left + [ZoneEvent(node, "enter", name) for name in after[::-1] if name not in before]

    def _send_events(self) -> None:
        while self._unsent and self._host.publish(self._host.topics.events, self._unsent[0]):
            self._unsent.popleft()
