"""A network's links as calibrated lengths, for work on a few nodes while the rest stand still."""

import math
from functools import cached_property

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import as_int, kernel
from localizer.model.factor import Factor, Factors, calibrate, new_factors
from localizer.model.radio import ROUGH, Model
from localizer.network.graph import Neighbours, Network, lengths
from localizer.network.multilaterate import multilaterate, polish
from localizer.network.relax import relax_points

SLACK = 1.7  # times a link's sigma: stands in for the uncertainty of a neighbour that could move
_DRAWS = np.random.default_rng(0).random((2, 3000))
_DEAREST_SILENCE = 3.0  # of cost: radios within reach fail to hear each other one time in twenty


@kernel
def _calibrate(factors: Factors, variances: Floats, model: Model, sigmas: Floats) -> None:
    for k in range(len(factors)):
        sigmas[k] = calibrate(model[factors[k].kind], factors[k], variances[k])


@kernel
def _gather(
    neighbours: Neighbours, table: Factors, positions: Floats, rows: Ints, slots: Ints,
    slack: Floats,
) -> tuple[Factors, Floats]:  # fmt: skip
    """Return the factors between `rows` and placed nodes, and their points, those of `rows`
    first."""
    start, nodes, links = neighbours
    dim, count, most = positions.shape[1], 0, 0
    for r in range(len(rows)):
        slots[rows[r]], most = r, most + start[rows[r] + 1] - start[rows[r]]
    factors, x = new_factors(most), np.zeros((len(rows) + most, 3))
    for r in range(len(rows)):
        for a in range(dim):
            x[r, a] = positions[rows[r], a]
        for p in range(start[rows[r]], start[rows[r] + 1]):
            j = nodes[p]
            if slots[j] < r and not math.isnan(positions[j, 0]):
                factors[count] = table[links[p]]
                f = factors[count]
                f.first, f.second = r, slots[j] if slots[j] >= 0 else len(rows) + count
                f.sigma, count = f.sigma * slack[j], count + 1
                for a in range(dim):
                    x[f.second, a] = positions[j, a]
    for i in rows:
        slots[i] = -1
    return factors[:count], x


@kernel
def _fix(
    neighbours: Neighbours, table: Factors, model: Model, heights: Floats, floor: float,
    positions: Floats, rows: Ints, slots: Ints, slack: Floats, hints: Floats, points: Floats,
    costs: Floats,
) -> None:  # fmt: skip
    dim = positions.shape[1]
    for r in range(len(rows)):
        star, x = _gather(neighbours, table, positions, rows[r : r + 1], slots, slack)
        bounds, out = heights[rows[r] : rows[r] + 1], points[r]
        out[2, 0], out[2, 1], out[2, 2] = x[0, 0], x[0, 1], x[0, 2]
        if len(star) >= 2:
            costs[r, 0], costs[r, 1] = multilaterate(
                star, model, x, dim, bounds, floor, hints[r], out
            )
            if not math.isnan(out[2, 0]):
                costs[r, 2] = polish(star, model, x, bounds, out[2], as_int(4))


@kernel
def _count_silent(
    neighbours: Neighbours, positions: Floats, silent: Bools, rows: Ints, points: Floats,
    reach: float, slots: Ints, counts: Floats,
) -> None:  # fmt: skip
    """Count the neighbours' neighbours that are within reach of each point, and have no link to
    it."""
    start, nodes, _ = neighbours
    for r in range(len(rows)):
        i = rows[r]
        for mark in (0, -1):  # the second pass takes the marks of the first away
            slots[i] = mark
            for near in nodes[start[i] : start[i + 1]]:
                slots[near] = mark
            for near in nodes[start[i] : start[i + 1]]:
                for j in nodes[start[near] : start[near + 1]]:
                    if slots[j] < mark and not (silent[i] and silent[j]):
                        squared = 0.0
                        for a in range(positions.shape[1]):
                            squared += (positions[j, a] - points[r, a]) ** 2
                        if squared < reach * reach:  # it fades over the last quarter
                            counts[r] += min(4.0 * (1.0 - math.sqrt(squared) / reach), 1.0)
                    slots[j] = mark


class CalibratedGraph:
    """Each link's widths are those at the length that it reads, so a layout's cost does not depend
    on the layout that a search set out from. `lengths` and `sigmas` are in metres."""

    def __init__(self, network: Network, model: Model, offsets: Floats | None = None) -> None:
        self.network, self.graph, self.model = network, network.graph, model
        self.heights, self.neighbours = network.heights, network.graph.neighbours
        self.first, self.second = network.graph.pairs.T
        self._factors = factors = Factor.zeros(len(network.ranges))
        factors["kind"], factors["reading"] = network.kinds, network.ranges
        if offsets is not None:
            factors["bias"] = offsets[self.first] + offsets[self.second]
        surveys = network.anchor_sigmas**2 * network.is_anchor
        variances = network.variances + surveys[self.first] + surveys[self.second]
        self.sigmas = np.empty(len(factors))
        _calibrate(factors, variances, model, self.sigmas)
        self.lengths, self.sigma = factors["length"].copy(), float(self.sigmas.mean())
        self.slots = np.full(network.n, -1)  # scratch for kernels, which leave it as they found it
        self._no_slack = np.ones(network.n)

    @cached_property
    def reach(self) -> float:
        """A distance within which radios mostly hear each other: the upper quartile of the
        links."""
        sample = np.sort(self.lengths[:: 1 + len(self.lengths) // 1000])
        return max(float(sample[int(0.75 * len(sample))]), 1e-3)

    @property
    def is_rough(self) -> bool:
        return self.sigma > ROUGH * self.reach

    @cached_property
    def silence_cost(self) -> float:
        """Minus the log of the chance that two nodes within reach have no link; 0 if that is usual.

        It needs no layout: two short links of one node prove their far ends to be within reach."""
        (start, nodes, links), anchor, n = self.neighbours, self.network.is_anchor, self.graph.n
        one = (_DRAWS[0, : 4 * len(nodes)] * len(nodes)).astype(np.int64)
        middle = np.searchsorted(start, one, side="right") - 1
        other = start[middle] + (_DRAWS[1, : len(one)] * np.diff(start)[middle]).astype(np.int64)
        low, high = np.minimum(nodes[one], nodes[other]), np.maximum(nodes[one], nodes[other])
        valid = (low != high) & ~(anchor[low] & anchor[high]) & ~self.network.keyframes[high]
        keys, wanted = np.sort(self.first * n + self.second), low * n + high
        linked = valid & (keys[np.searchsorted(keys, wanted) % len(keys)] == wanted)
        near = valid & (self.lengths[links[one]] + self.lengths[links[other]] < 1.2 * self.reach)
        chance = ((linked & near).sum() + 4 * linked.sum() / (valid.sum() + 1)) / (near.sum() + 5)
        return min(-np.log1p(-chance), _DEAREST_SILENCE) if chance > 0.3 else 0.0

    def residuals(self, positions: Floats) -> Floats:
        """Return by how many sigmas each link reads long; NaN where an end is not placed."""
        gaps = positions.take(self.first, axis=0) - positions.take(self.second, axis=0)
        return (self.lengths - lengths(gaps)) / self.sigmas

    def relax(
        self, positions: Floats, rows: Ints, *, steps: int = 8, sweeps: int = 40,
        convex: bool = False, enough: float = 0.1,
    ) -> float:  # fmt: skip
        """Move `rows` of `positions` downhill, and return the cost of their links to placed
        nodes."""
        factors, x = _gather(
            self.neighbours, self._factors, positions, rows, self.slots, self._no_slack
        )
        bounds, steps = self.heights[rows], steps * (len(rows) > 0)
        cost = relax_points(factors, self.model, x, bounds, steps, sweeps, convex, float(enough))
        positions[rows] = x[: len(rows), : positions.shape[1]]
        return cost

    def fix(
        self, positions: Floats, rows: Ints, movable: Bools, hints: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Multilaterate each of `rows` from its neighbours, of which some are `movable`.

        Return three points for each, and their costs, which are infinite where there is none: the
        best position, the best other one, and the one nearest downhill from its own."""
        points, costs = np.zeros((len(rows), 3, 3)), np.full((len(rows), 3), np.inf)
        _fix(
            self.neighbours, self._factors, self.model, self.heights, -np.inf, positions, rows,
            self.slots, np.where(movable, SLACK, 1.0), positions[rows] if hints is None else hints,
            points, costs,
        )  # fmt: skip
        return points[:, :, : positions.shape[1]], costs

    def crowding(self, positions: Floats, rows: Ints, points: Floats) -> Floats:
        """Return the cost of each node standing at its point, near nodes that it has no link to."""
        counts = np.zeros(len(rows))
        if len(rows) and self.silence_cost:
            others = np.where(self.network.keyframes[:, None], np.nan, positions)
            _count_silent(
                self.neighbours, others, self.network.is_anchor, rows,
                np.ascontiguousarray(points), 1.1 * self.reach, self.slots, counts,
            )  # fmt: skip
        return counts * self.silence_cost * ~self.network.keyframes[rows]
