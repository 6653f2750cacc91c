"""Zones and floors in the daemon: in position messages, as events, and across restarts."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import inf

import numpy as np
from pydantic import BaseModel, JsonValue
from pydantic_core import to_json

from localizer.base.rows import rows_in
from localizer.engine.solution import Solution
from localizer.extensions.interface import Extension, Host
from localizer.extensions.places.hysteresis import NOWHERE
from localizer.extensions.places.journal import Announced, Contents, Journal
from localizer.extensions.places.outbox import Outbox, Reason, ZoneEvent
from localizer.extensions.places.whereabouts import Whereabouts
from localizer.extensions.silence import StaleAfter
from localizer.io.settings import Settings

log = logging.getLogger(__name__)

CATCH_UP_S = 5.0  # of ranges, in which the engine finds a node that moved since the state was saved


class _SavedPlaces(BaseModel):
    zones: dict[str, list[str]] = {}  # by node, innermost first
    floors: dict[str, str] = {}
    seq: int = 0  # of the last event before the save
    ahead: list[str] = []
    outlines: str | None = None  # a digest of the zones and floors in the settings


class Places(Extension):
    """`follow` and `position_fields` need no host, so `solve` and `replay` use them too.

    Events are on disk at once, and positions some seconds later. So after a kill, a node may be
    `ahead`: its events are newer than its position. It keeps the zones that were announced until
    it has been heard again or has gone stale, or the old position would take it back.
    """

    name = "places"

    def __init__(self, settings: Settings) -> None:
        self.whereabouts = Whereabouts(settings)
        self.reasons: dict[str, Reason] = {}  # for the last cycle's events, by node
        self._state_dir, self._stale_after = settings.state_dir, StaleAfter(settings)
        levels = [(floor.name, floor.height) for floor in settings.floors]
        self._outlines = hashlib.sha256(to_json([settings.zones, levels])).hexdigest()
        self._inside: dict[str, list[str]] = {}  # the zones last announced, innermost first
        self._ahead: dict[str, float] = {}  # -> when it was first heard in this run, or inf
        self._saved: _SavedPlaces | None = None
        self._began = inf
        self._names_around = cache(self._list_names_around)
        self._warned = not (settings.zones or settings.floors)

    def restore(self, state: JsonValue) -> None:
        self._saved = _SavedPlaces.model_validate(state)

    def start(self, host: Host) -> None:
        saved = self._saved = self._saved or _SavedPlaces(outlines=self._outlines)
        journal = Journal(self._state_dir)
        found = journal.read()
        if not (on_disk := found.seq > 0 and found.seq >= saved.seq):
            nodes = {node: Announced(zones, saved.seq) for node, zones in saved.zones.items()}
            found = Contents(saved.seq, found.events, nodes)
        self._inside = {node: told.zones for node, told in found.nodes.items() if told.zones}
        newer = [node for node, told in found.nodes.items() if told.seq > saved.seq]
        self._ahead = dict.fromkeys(saved.ahead + newer, inf)
        self.outbox = Outbox(host, journal, found, on_disk=on_disk)

    def close(self) -> None:
        self.outbox.close()

    def after_cycle(self, solution: Solution, now: float) -> Iterable[str]:
        changed, events = self.follow(solution)
        self.outbox.add(events, self.reasons, self._inside, now)
        return changed

    def follow(self, solution: Solution) -> tuple[list[str], list[ZoneEvent]]:
        """Take in a cycle. Return the ids whose zone or floor has changed, and the events."""
        where, self._began = self.whereabouts, min(self._began, solution.t)
        # These may have events though their zone has not changed in this cycle.
        recheck = [node for node in solution.forgotten if node in self._inside]
        redrawn = False
        if saved := self._saved:
            recheck, redrawn = list(self._inside), saved.outlines != self._outlines
            if not (redrawn and saved.outlines):  # a state that does not say keeps its borders
                self._resume(solution, saved)
            self._saved = None
        rows = where.update(solution).tolist()
        changed = [solution.ids[row] for row in rows]
        caught_up = self._catch_up(solution)
        nodes = changed + caught_up + recheck
        rows += rows_in(solution.ids, caught_up + recheck).tolist()
        events, self.reasons = [], {}
        for node, row in zip(nodes, rows, strict=True):
            if node not in self._ahead:
                events += self._move(node, solution, row, redrawn)
        if solution.frame == "relative" and solution.link_count and not self._warned:
            self._warned = "located" in solution.status
            if self._warned:
                log.warning("Zones and floors need anchors: the frame is relative, not theirs.")
        return list(dict.fromkeys(changed + caught_up)), events

    def position_fields(self, solution: Solution, rows: Sequence[int]) -> Sequence[Mapping]:
        where = self.whereabouts
        fields: list[dict[str, str | float | None]] = [{} for _ in rows]
        for key, names, held in (
            ("zone", where.zone_names, where.zones),
            ("floor", where.floor_names, where.floors),
        ):
            if names:
                for field, number in zip(fields, held[rows].tolist(), strict=True):
                    field[key] = names[number] if number >= 0 else None
        if where.zone_names:
            chances = where.probabilities(solution, np.asarray(rows, np.int64)).round(2).tolist()
            for field, chance in zip(fields, chances, strict=True):
                field["zone_probability"] = chance if chance >= 0 else None
        if self._ahead and where.zone_names:
            for field, row in zip(fields, rows, strict=True):
                if (node := solution.ids[row]) in self._ahead:
                    announced = next(iter(self._inside.get(node, ())), None)
                    if announced != field["zone"]:
                        field["zone"], field["zone_probability"] = announced, None
        return fields

    def save(self) -> JsonValue:
        where = self.whereabouts
        floors = zip(where.ids, where.floors.tolist(), strict=True)
        names = {node: where.floor_names[floor] for node, floor in floors if floor >= 0}
        return _SavedPlaces(
            zones=self._inside,
            floors=names,
            seq=self.outbox.checkpoint(),
            ahead=list(self._ahead),
            outlines=self._outlines,
        ).model_dump()

    def _resume(self, solution: Solution, saved: _SavedPlaces) -> None:
        """Hold the saved zones and floors, so that a restart moves nobody across a border."""
        where = self.whereabouts
        where.align(solution.ids)
        zones = {node: names[0] for node, names in self._inside.items()}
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

    def _catch_up(self, solution: Solution) -> list[str]:
        """Return the nodes that were ahead, and whose position now counts again."""
        if not (nodes := list(self._ahead)):
            return []
        for node, row in zip(nodes, rows_in(solution.ids, nodes).tolist(), strict=True):
            heard = float(solution.heard[row]) if row >= 0 else -inf
            if heard > self._began:
                self._ahead[node] = min(self._ahead[node], heard)
            agrees = self._zones_at(row) == self._inside.get(node, [])
            found = solution.t - self._ahead[node] >= (0.0 if agrees else CATCH_UP_S)
            gone = solution.t - self._began > self._stale_after(node)
            if found or gone or node in solution.forgotten:
                del self._ahead[node]
        return [node for node in nodes if node not in self._ahead]

    def _zones_at(self, row: int) -> list[str]:
        return self._names_around(int(self.whereabouts.zones[row]) if row >= 0 else NOWHERE)

    def _move(self, node: str, solution: Solution, row: int, redrawn: bool) -> list[ZoneEvent]:
        before, after = self._inside.pop(node, []), self._zones_at(row)
        if after:
            self._inside[node] = after
        if row < 0:
            self.reasons[node] = "forgotten"
        elif not after and self._is_silent(node, solution, row):
            self.reasons[node] = "stale"
        else:
            self.reasons[node] = "zones_changed" if redrawn else "moved"
        left = [ZoneEvent(node, "leave", name) for name in before if name not in after]
        return left + [ZoneEvent(node, "enter", name) for name in after[::-1] if name not in before]

    def _is_silent(self, node: str, solution: Solution, row: int) -> bool:
        if solution.status[row] == "unlocated":  # which it stays, however long it is silent
            return bool(solution.t - solution.heard[row] > self._stale_after(node))
        return bool(solution.status[row] == "stale")
