"""Robust refinement on the ranges themselves: damped Gauss-Newton over nodes and calibration."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.estimate.equations import (
    LINK_FIT,
    Priors,
    add_links,
    add_priors,
    set_widths,
    stiffen_flat_nodes,
)
from localizer.estimate.errors import TERMS
from localizer.estimate.network import Network
from localizer.estimate.priors import extent, node_kinds, node_priors
from localizer.estimate.system import System

# Every node is held this many extents from where it is, so that the matrix can be factored even
# where the map, or a part of it, is free to move.
TETHER = 30.0
_FAR = 4.0  # sigmas; after a typical step this long, a factor is too old for covariances
_ROUNDING = 1e-12  # added to the diagonal in proportion, for ranges so exact that they swamp that


@dataclass(frozen=True, kw_only=True, eq=False)
class Guess:
    """All that is estimated."""

    positions: Floats
    offsets: Floats  # per node, on the model's axis
    model: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit(Guess):
    """A refined guess. Once factored for it, `system` stays so until the graph is refined again."""

    cost: float  # minus the log posterior; comparable between fits that share a model
    links: Array  # LINK_FIT records
    system: System
    converged: bool
    ensure_factor: Callable[[], tuple[Floats, Array]]

    @cached_property
    def factored_at(self) -> tuple[Floats, Array]:
        """The unknowns and links that `system` is factored for. Asking makes sure that it is."""
        return self.ensure_factor()


class _Point(NamedTuple):
    x: Floats
    model: Array
    links: Array
    cost: float
    gradient: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class _Problem:
    network: Network
    system: System
    priors: Priors
    kinds: Ints
    tether: float

    def at(self, x: Floats, model: Array, links: Array) -> _Point:
        net, layout = self.network, self.system.layout
        gradient, values = np.zeros(self.system.size), np.zeros(layout.columns[-1])
        cost = add_priors(self.priors, x, net.dim, model, layout, self.tether, gradient, values)
        cost += add_links(
            net.pairs, net.ranges, net.kinds, self.kinds, x, net.dim, model, layout, links,
            gradient, values,
        )  # fmt: skip
        return _Point(x, model, links, cost, gradient, values)

    def matrix(self, point: _Point, damping: float = 0.0) -> Floats:
        layout, values = self.system.layout, point.values.copy()
        stiffen_flat_nodes(self.network.pairs, self.network.dim, layout, point.links, values)
        values[layout.columns[1:] - 1] *= 1 + max(damping, _ROUNDING)
        return values

    def after(self, point: _Point, step: Floats) -> _Point:
        model = point.model.copy()
        terms = step[point.x.size :].reshape(-1, TERMS)
        model["calibration"][: len(terms)] += terms
        x = point.x + step[: point.x.size].reshape(point.x.shape)
        return self.at(x, model, point.links.view(float).copy().view(LINK_FIT))


def refine(
    network: Network, guess: Guess, *, steps: int = 30, tolerance: float = 0.05, lazy: bool = False
) -> Fit:
    """Descend from `guess` until a step moves no unknown by more than `tolerance` of its sigma.

    The error model's widths and shares are held; its calibration is solved for. `lazy` says that
    no covariances are likely to be wanted, so that even the first step may use an old factor."""
    dim, model = network.dim, guess.model
    with_offsets = bool(model["node_sigma"].any())
    x = np.column_stack([guess.positions, guess.offsets]) if with_offsets else guess.positions
    system = System.of(network.graph, x.shape[1], TERMS * (1 + int(network.kinds.any())))
    kinds, size = node_kinds(network), extent(guess.positions, model)
    priors = node_priors(network, guess.positions, guess.offsets, model, kinds, x.shape[1])
    problem = _Problem(network, system, priors, kinds, 1 / (TETHER * size) ** 2)
    links = np.empty(len(network.ranges), LINK_FIT)
    set_widths(network.pairs, network.variances, network.kinds, guess.positions, model, links)
    point = problem.at(x, model, links)
    damping, converged, factored = 0.0, False, None
    for taken in range(steps):
        values = problem.matrix(point, damping)
        step = system.solve_near(values, -point.gradient) if lazy or taken else None
        if step is None:
            system.factor(values)
            step, factored = system.solve(-point.gradient), None if damping else point
        stiffness = point.values[system.layout.columns[1 : x.size + 1] - 1]
        strides = step[: x.size] ** 2 * stiffness
        converged = strides.max() < tolerance**2
        if strides.mean() > _FAR**2:
            factored = None
        for length in (1.0, 0.4, 0.1, 0.01):
            if (trial := problem.after(point, length * step)).cost <= point.cost:
                converged |= length >= 0.4 and point.cost - trial.cost < 0.1 * tolerance**2
                point = trial
                break
        if converged:
            break
        damping = damping / 10 * (damping > 1e-6) if length >= 0.4 else max(10 * damping, 1e-4)

    def ensure_factor() -> tuple[Floats, Array]:
        if factored is None:
            system.factor(problem.matrix(point))
        return (factored or point).x, (factored or point).links

    return Fit(
        positions=np.ascontiguousarray(point.x[:, :dim]),
        offsets=point.x[:, dim].copy() if with_offsets else np.zeros(network.n),
        model=point.model,
        cost=point.cost,
        links=point.links,
        system=system,
        ensure_factor=ensure_factor,
        converged=bool(converged),
    )
