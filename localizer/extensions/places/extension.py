"""Zones and floors in the daemon: in position messages, as events, and across restarts."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic_core import to_json

from localizer.engine.solution import Solution
from localizer.extensions.interface import Extension, Host
from localizer.extensions.places.whereabouts import Whereabouts
from localizer.io.settings import Settings

log = logging.getLogger(__name__)

MAX_UNSENT_EVENTS = 100_000


class Places(Extension):
    name = "places"

    def __init__(self, settings: Settings) -> None:
        self.whereabouts = Whereabouts(settings)
        self._inside: dict[str, Sequence[str]] = {}  # the zones last announced, innermost first
        self._unsent: deque[bytes] = deque(maxlen=MAX_UNSENT_EVENTS)
        self._recheck: Iterable[str] = ()  # nodes to announce, though nothing else has changed
        self._saved: Mapping[str, Any] = {}
        self._names_around = cache(self._list_names_around)
        self._warned = False

    def restore(self, state: Any) -> None:
        self._saved = state
        self._inside = dict(state["zones"])
        self._recheck = list(self._inside)

    def start(self, host: Host) -> None:
        self._host = host

    def on_connect(self) -> None:
        self._send_events()

    def forget(self, node_ids: Sequence[str]) -> None:
        self._recheck = [*self._recheck, *(node for node in node_ids if node in self._inside)]

    def after_cycle(self, solution: Solution, now: float) -> Iterable[str]:
        where = self.whereabouts
        if self._saved:
            self._resume(solution)
        changed = {solution.ids[row]: row for row in where.update(solution).tolist()}
        for node, row in changed.items():
            self._announce(node, int(where.zones[row]), now)
        if self._recheck:
            zone_of = dict(zip(solution.ids, where.zones.tolist(), strict=True))
            for node in self._recheck:
                self._announce(node, zone_of.get(node, -1), now)
            self._recheck = ()
        self._send_events()
        if solution.frame == "relative" and solution.link_count and not self._warned:
            self._warned = "located" in solution.status
            if self._warned:
                log.warning("Zones and floors need anchors: the frame is relative, not theirs.")
        return changed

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

    def save(self) -> Any:
        where = self.whereabouts
        floors = zip(where.ids, where.floors.tolist(), strict=True)
        return {
            "zones": self._inside,
            "floors": {node: where.floor_names[floor] for node, floor in floors if floor >= 0},
        }

    def _resume(self, solution: Solution) -> None:
        """Hold the saved zones and floors, so that a restart moves nobody across a border."""
        where, saved, self._saved = self.whereabouts, self._saved, {}
        where.align(solution.ids)
        zones = {node: names[0] for node, names in saved["zones"].items()}
        for held, names, by_node in (
            (where.zones, where.zone_names, zones),
            (where.floors, where.floor_names, saved["floors"]),
        ):
            numbers = {name: number for number, name in enumerate(names)}
            for row, node in enumerate(solution.ids):
                if node in by_node and by_node[node] in numbers:
                    held[row] = numbers[by_node[node]]

    def _list_names_around(self, zone: int) -> Sequence[str]:
        where = self.whereabouts
        around = [zone, *where.outlines.around(zone)] if where.outlines and zone >= 0 else []
        return list(dict.fromkeys(where.zone_names[each] for each in around))

    def _announce(self, node: str, zone: int, now: float) -> None:
        before, after = self._inside.pop(node, ()), self._names_around(zone)
        if after:
            self._inside[node] = after
        events = [("leave", name) for name in before if name not in after]
        events += [("enter", name) for name in reversed(after) if name not in before]
        self._unsent.extend(
            to_json({"id": node, "t": round(now, 3), "event": event, "zone": name})
            for event, name in events
        )

    def _send_events(self) -> None:
        while self._unsent and self._host.publish(self._host.topics.events, self._unsent[0]):
            self._unsent.popleft()
