"""Refinement of a whole network: damped Gauss-Newton on the ranges themselves.

It minimizes, over positions, offsets and calibration, minus the log posterior

    sum over links of share * cost(error)  +  the priors of nodes and calibration.

The widths and shares of the mixture are held, at the distances that it starts from.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import as_int, kernel
from localizer.base.records import copied
from localizer.model.factor import Factor, Factors, evaluate
from localizer.model.heights import clamped, is_held
from localizer.model.mixture import GATE
from localizer.model.radio import TERMS, Model, widths
from localizer.network.equations import add_links, add_priors, stiffen_flat_nodes
from localizer.network.factorization import Factorization, pattern_of
from localizer.network.graph import Network
from localizer.network.priors import extent, node_priors
from localizer.network.small import distance
from localizer.network.step import GOOD_LENGTH, STEP_LENGTHS, next_damping

# Every node is held this many extents from where it is, so that the matrix can be factored even
# where the map, or a part of it, is free to move.
_TETHER = 30.0
_ROUNDING = 1e-12  # the least damping, for ranges so exact that they swamp the tether
_NONE = np.zeros(0)
_RIGID = 1e9  # times its own stiffness, for a coordinate that a bound holds


@dataclass(frozen=True, kw_only=True, eq=False)
class Guess:
    """All that is estimated."""

    positions: Floats
    offsets: Floats  # per node, on the model's axis
    model: Model


class Point(NamedTuple):
    """The problem, linearized."""

    x: Floats
    model: Model
    factors: Factors
    cost: float


@kernel
def _fill_factors(
    pairs: Ints, ranges: Floats, variances: Floats, kinds: Ints, positions: Floats, model: Model,
    factors: Factors,
) -> None:  # fmt: skip
    for k in range(len(pairs)):
        f, i, j = factors[k], pairs[k, 0], pairs[k, 1]
        f.first, f.second, f.kind, f.reading = i, j, kinds[k], ranges[k]
        d = distance(positions[i], positions[j], positions.shape[1])
        f.sigma, f.tail = widths(model[f.kind], d, variances[k])


@kernel
def _evaluate(
    factors: Factors, shares: Floats, offset_kinds: Ints, heights: Floats, model: Model, x: Floats,
    dim: int,
) -> float:  # fmt: skip
    """Project x onto the height bounds, and return the links' cost there."""
    points = np.zeros((len(x), 3))
    for i in range(len(x)):
        if dim == 3:
            x[i, 2] = clamped(x[i, 2], heights[i])
        for a in range(dim):
            points[i, a] = x[i, a]
    for f in factors[: len(factors) * (x.shape[1] > dim)]:
        f.bias = 0.0
        for i in (f.first, f.second):
            f.bias += x[i, dim] * (offset_kinds[i] == f.kind)
    cost = evaluate(factors, model, points, as_int(0) > 0)
    for k in range(len(factors)):
        if shares[k] < 1.0:
            cost -= (1.0 - shares[k]) * factors[k].cost
    return cost


@kernel
def _hold_at_bounds(x: Floats, heights: Floats, diagonal: Ints, g: Floats, H: Floats) -> bool:
    held = False
    for i in range(len(x)):
        column = i * x.shape[1] + 2
        if heights[i, 0] < heights[i, 1] and is_held(x[i, 2], heights[i], -g[column]):
            H[diagonal[column]], g[column], held = _RIGID * H[diagonal[column]], 0.0, True
    return held


class Problem:
    """A network's cost around a guess. `start` is the guess, linearized."""

    def __init__(self, network: Network, guess: Guess) -> None:
        x, model = guess.positions.copy(), guess.model
        if model["offset_sigma"].any():
            x = np.column_stack([x, guess.offsets])
        self.network, self.priors = network, node_priors(network, x, model)
        self.pattern = pattern_of(network.graph, x.shape[1], TERMS * (1 + int(network.kinds.any())))
        self.tether = (_TETHER * extent(guess.positions, model)) ** -2
        factors = Factor.zeros(len(network.ranges))
        _fill_factors(
            network.graph.pairs, network.ranges, network.variances, network.kinds, guess.positions,
            model, factors,
        )  # fmt: skip
        self.start = self.at(x, model, factors)

    def at(self, x: Floats, model: Model, factors: Factors) -> Point:
        net, pattern = self.network, self.pattern
        cost = _evaluate(factors, net.shares, net.offset_kinds, net.heights, model, x, net.dim)
        cost += add_priors(self.priors, x, model, pattern.storage, _NONE, _NONE)
        return Point(x, model, factors, cost)

    def at_layout(self, positions: Floats) -> Point:
        x = self.start.x.copy()
        x[:, : self.network.dim] = positions
        return self.at(x, self.start.model, copied(self.start.factors))

    def after(self, point: Point, step: Floats) -> Point:
        model, terms = copied(point.model), step[point.x.size :].reshape(-1, TERMS)
        model["calibration"][: len(terms)] += terms
        x = point.x + step[: point.x.size].reshape(point.x.shape)
        return self.at(x, model, copied(point.factors))

    def equations(self, point: Point, damping: float = 0.0) -> tuple[Floats, Floats]:
        net, pattern = self.network, self.pattern
        g, H = np.zeros(pattern.size), np.zeros(len(pattern.rows))
        add_priors(self.priors, point.x, point.model, pattern.storage, g, H)
        add_links(point.factors, net.shares, net.offset_kinds, net.dim, pattern.storage, g, H)
        stiffen_flat_nodes(point.factors, net.shares, net.dim, pattern.storage, H)
        H[pattern.diagonal] = (H[pattern.diagonal] + self.tether) * (1 + max(damping, _ROUNDING))
        return g, H


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit(Guess):
    """A refined guess."""

    cost: float  # comparable between fits that share a model
    factors: Factors
    converged: bool
    problem: Problem
    point: Point
    latest: Factorization | None  # made on the way here; good enough to precondition with
    latest_at: Point | None  # where it was made, if it is good enough for covariances too

    @property
    def newest(self) -> Factorization | None:
        return self.factored[0] if "factored" in vars(self) else self.latest

    @cached_property
    def factored(self) -> tuple[Factorization, Point]:
        """The normal matrix at or near the fit, factored, and the point that it belongs to."""
        if self.latest and self.latest_at:
            return self.latest, self.latest_at
        H = self.problem.equations(self.point)[1]
        return Factorization(self.problem.pattern, H), self.point


def descend(
    problem: Problem, point: Point, steps: int, tolerance: float, near: Factorization | None = None
) -> Fit:
    """Step from `point` until no unknown moves by more than `tolerance` of its sigma.

    `near` is a factorization from an earlier fit, which may spare this one its own."""
    network, pattern, size = problem.network, problem.pattern, point.x.size
    latest, latest_at = near if near and near.pattern is pattern else None, None
    damping, converged = 0.0, False
    for _ in range(steps):
        g, H = problem.equations(point, damping)
        held = network.dim == 3 and _hold_at_bounds(
            point.x, network.heights, pattern.diagonal, g, H
        )
        if (step := latest.solve_near(H, -g) if latest else None) is None:
            latest = None  # first, so that its memory serves again
            latest, latest_at = Factorization(pattern, H), None if damping or held else point
            step = latest.solve(-g)
        strides = step[:size] ** 2 * H[pattern.diagonal[:size]]  # squared, in sigmas
        converged = strides.max() < tolerance**2
        if strides.mean() > GATE**2:
            latest_at = None
        for length in STEP_LENGTHS:
            if (trial := problem.after(point, length * step)).cost <= point.cost:
                converged |= length >= GOOD_LENGTH and point.cost - trial.cost < 0.1 * tolerance**2
                point = trial
                break
        if converged:
            break
        damping = next_damping(damping, length)
    x, dim = point.x, network.dim
    return Fit(
        positions=np.ascontiguousarray(x[:, :dim]),
        offsets=x[:, dim].copy() if x.shape[1] > dim else np.zeros(network.n),
        model=point.model,
        cost=point.cost,
        factors=point.factors,
        converged=bool(converged),
        problem=problem,
        point=point,
        latest=latest,
        latest_at=latest_at,
    )


def refine(network: Network, guess: Guess, *, steps: int = 30, tolerance: float = 0.05) -> Fit:
    problem = Problem(network, guess)
    return descend(problem, problem.start, steps, tolerance)
