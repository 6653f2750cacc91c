"""Each node's floor and zone, from cycle to cycle."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.rows import rows_in
from localizer.engine.solution import RADIUS_95, Solution
from localizer.extensions.places.hysteresis import NOWHERE, UNDECIDED, settle, undecided
from localizer.extensions.places.outlines import Outlines
from localizer.extensions.silence import StaleAfter
from localizer.io.settings import Settings

LEAST_MARGIN_M = 0.1
# A node is beside one that hears it from within the first range, and stays so until the second.
NEAR_M, STILL_NEAR_M = 2.5, 5.0
_PROOF_ODDS = 12.0  # on another zone against the one held; they count as one margin of evidence

Compare = Callable[[Ints, Floats], tuple[Ints, Floats]]


class _Sighting(NamedTuple):
    t: float
    points: Floats  # to judge each node by: its own, or that of the node it is beside
    known: Bools  # it has such a point
    present: Bools  # and is not stale
    twofold: Ints  # the rows that have another candidate, and those candidates
    others: Floats
    beside: Ints  # the row of a node that hears it from close by, or -1


class Whereabouts:
    """`zones` and `floors` hold a number for each row of `ids`; negative means none."""

    def __init__(self, settings: Settings) -> None:
        zones, floors = settings.zones, settings.floors
        self._stale_after = StaleAfter(settings)
        self.floor_names = [floor.name for floor in floors]
        self.outlines = Outlines(zones, self.floor_names) if zones else None
        self.zone_names = [zone.name for zone in self.outlines.zones] if self.outlines else []
        self._first_parts = np.array([self.zone_names.index(name) for name in self.zone_names], int)
        heights = np.reshape([floor.height for floor in floors], (-1, 2))
        # The lowest floor has no bottom, the highest no top, and a gap between two is shared.
        self._levels = np.concatenate([[-np.inf], (heights[1:, 0] + heights[:-1, 1]) / 2, [np.inf]])
        self.ids: list[str] = []
        self._zones, self._floors = undecided(0), undecided(0)
        self.settled: tuple[Ints, Ints] | None = None  # copies of both, which any thread may read

    @property
    def zones(self) -> Ints:
        return self._zones["held"]

    @property
    def floors(self) -> Ints:
        return self._floors["held"]

    def align(self, ids: list[str]) -> None:
        """Take on the rows of `ids`, keeping what is known of each node."""
        if ids is self.ids:
            return
        rows = rows_in(ids, self.ids)
        old, new = np.flatnonzero(rows >= 0), rows[rows >= 0]
        zones, floors = undecided(len(ids)), undecided(len(ids))
        zones[new], floors[new] = self._zones[old], self._floors[old]
        self.ids, self._zones, self._floors = ids, zones, floors

    def update(self, solution: Solution) -> Ints:
        """Follow a solution, and return the rows whose zone or floor has changed."""
        self.align(solution.ids)
        zones, floors = self.zones.copy(), self.floors.copy()
        seen, margins = self._sight(solution), _margins(solution.covariances)
        if self.floor_names:
            compare = partial(self._compare_floors, margins)
            found, evidence = _weigh(self._floors, compare, seen)
            evidence[solution.rooms[0]] = np.inf  # the engine holds a device to its storey
            _follow(self._floors, found, evidence, seen, seen.known, margins[:, 1])
        if self.outlines:
            compare = partial(self._compare_zones, self.outlines, margins)
            found, evidence = _weigh(self._zones, compare, seen)
            if len(rows := solution.rooms[0]):
                found[rows], evidence[rows] = self._likeliest(self.outlines, solution)
            _follow(self._zones, found, evidence, seen, seen.present, margins[:, 0])
        self.settled = self.zones.copy(), self.floors.copy()
        return np.flatnonzero(_differ(zones, self.zones) | _differ(floors, self.floors))

    def probabilities(self, solution: Solution, rows: Ints) -> Floats:
        """Return the probability that each of these nodes is in the zone that it holds, or NaN."""
        zones, chances = self.zones[rows], np.full(len(rows), np.nan)
        placed = (zones >= 0) & np.isfinite(solution.covariances[rows, 0, 0])
        if not self.outlines or not placed.any():
            return chances
        which, posteriors = np.full(len(solution.ids), -1), solution.rooms[0]
        which[posteriors] = np.arange(len(posteriors))
        if (known := placed & (which[rows] >= 0)).any():
            named = self._by_name(solution.rooms[1][which[rows[known]]])
            chances[known] = named[np.arange(len(named)), self._first_parts[zones[known]]]
        rest = placed & ~known
        rows, covariances = rows[rest], solution.covariances[rows[rest]]
        places, others = solution.positions[rows], solution.alternatives[rows]
        halves = [places, np.where(np.isnan(others), places, others)]
        chances[rest] = np.mean(
            [
                self.outlines.chances(zones[rest], _in_3d(half), covariances, _margins(covariances))
                for half in halves[: 1 + np.isfinite(others).any()]
            ],
            axis=0,
        )
        return chances

    def _by_name(self, masses: Floats) -> Floats:
        """Gather the probability of a zone in several parts on the first of them."""
        named = np.zeros_like(masses)
        np.add.at(named.T, np.r_[self._first_parts, -1], masses.T)
        return named

    def _likeliest(self, outlines: Outlines, solution: Solution) -> tuple[Ints, Floats]:
        """Return each device's most probable zone on its floor, and the evidence against its
        own."""
        rows, masses = solution.rooms
        on_floor = (outlines.floors == NOWHERE) | (outlines.floors == self.floors[rows, None])
        masses = masses * np.column_stack([on_floor, np.ones(len(rows))]) + 1e-12
        named, each, parts = (
            self._by_name(masses),
            np.arange(len(rows)),
            np.r_[self._first_parts, -1],
        )
        best, held = named.argmax(axis=1), parts[np.maximum(self.zones[rows], NOWHERE)]
        found = (masses[:, :-1] * (self._first_parts == best[:, None])).argmax(axis=1)
        odds = named[each, best] / named[each, held]
        return np.where(best < len(self.zone_names), found, NOWHERE), np.log(odds) / np.log(
            _PROOF_ODDS
        )

    def _sight(self, solution: Solution) -> _Sighting:
        points = _in_3d(solution.positions)
        known = ~np.isnan(solution.positions[:, 0])
        if solution.frame == "relative":  # only the anchors are in the zones' coordinates
            known &= solution.status == "anchor"
        present = known & (solution.status != "stale")
        rows = np.flatnonzero(solution.nearest >= 0)
        reach = np.where(self.zones[rows] >= 0, STILL_NEAR_M, NEAR_M)
        near = (solution.nearest_range[rows] <= reach) & present[solution.nearest[rows]]
        patience = [self._stale_after(solution.ids[row]) for row in rows]
        rows = rows[near & (solution.t - solution.heard[rows] <= patience)]
        beside = np.full(len(points), -1)
        beside[rows] = solution.nearest[rows]
        twofold = np.flatnonzero(known & ~np.isnan(solution.alternatives[:, 0]))
        rows = rows[~known[rows]]
        points[rows], known[rows], present[rows] = points[beside[rows]], True, True
        others = _in_3d(solution.alternatives[twofold])
        return _Sighting(solution.t, points, known, present, twofold, others, beside)

    def _compare_floors(self, margins: Floats, rows: Ints, points: Floats) -> tuple[Ints, Floats]:
        z, held = points[:, 2], self.floors[rows]
        beyond = np.maximum(self._levels[held] - z, z - self._levels[held + 1])
        evidence = np.where(held < 0, np.inf, beyond / margins[rows, 1])
        return np.searchsorted(self._levels, z, "right") - 1, evidence

    def _compare_zones(
        self, outlines: Outlines, margins: Floats, rows: Ints, points: Floats
    ) -> tuple[Ints, Floats]:
        return outlines.compare(points, margins[rows], self.floors[rows], self.zones[rows])


def _weigh(holds: Array, compare: Compare, seen: _Sighting) -> tuple[Ints, Floats]:
    """Return the place that each node's position points to, and the evidence against its own."""
    found, evidence = compare(np.arange(len(seen.points)), seen.points)
    if len(rows := seen.twofold):
        # Candidates that disagree keep the place that either still has. Failing that, they take
        # the one that either shares with a node close by, or none.
        best, (other, its_evidence) = found[rows], compare(rows, seen.others)
        held, peers = holds["held"][rows], seen.beside[rows]
        nearby = np.where(peers >= 0, found[peers], NOWHERE)
        fits = [(place >= 0) & ((best == place) | (other == place)) for place in (held, nearby)]
        found[rows] = np.select([best == other, *fits], [best, held, nearby], NOWHERE)
        both = [evidence[rows], its_evidence]
        evidence[rows] = np.where(fits[1], np.maximum(*both), np.minimum(*both))
    return found, evidence


def _follow(
    holds: Array, found: Ints, evidence: Floats, seen: _Sighting, valid: Bools, margins: Floats
) -> None:
    found[~valid] = UNDECIDED
    settle(holds, found, evidence, seen.points, margins, seen.t)


def _margins(covariances: Floats) -> Floats:
    """Return each node's 95% radius across and upward: a vague height must not blur a wall."""
    xx, xy, yy = covariances[:, 0, 0], covariances[:, 0, 1], covariances[:, 1, 1]
    across = (xx + yy) / 2 + np.sqrt(((xx - yy) / 2) ** 2 + xy**2)
    variances = np.column_stack([across, covariances[:, -1, -1]])
    return np.fmax(RADIUS_95[2] * np.sqrt(np.abs(variances)), LEAST_MARGIN_M)


def _in_3d(positions: Floats) -> Floats:
    points = np.zeros((len(positions), 3))
    points[:, : positions.shape[1]] = positions
    points[np.isnan(points)] = 0.0
    return points


def _differ(before: Ints, after: Ints) -> Bools:
    return np.maximum(before, NOWHERE) != np.maximum(after, NOWHERE)
