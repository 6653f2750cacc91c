"""Algorithm 2 as the cycle's warm start (Tasissa and Lai, equation 45).

The factor P is the layout with two spare columns beside it. Through them a node, or a whole part,
can pass round the far side of its neighbours, to a place that refinement in the site's own
dimension cannot reach. The descent minimizes

    sum over links of w (|P_i - P_j|² - length²)² / 2.

Squaring turns noise s into 2 d s, hence w = 1 / (2 d s)². Departures: w falls as a link misses by
more, so that a blocked link's pull is bounded; and the trace term, which folds a network up if
radios hear only their neighbours, is all but off.
"""

import math

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import kernel
from localizer.edg.noisy import algorithm2
from localizer.model.factor import Factors
from localizer.model.mixture import GATE
from localizer.model.radio import Model, distance_of
from localizer.network.frame import align
from localizer.network.graph import Network
from localizer.network.refine import Point

SPARE = 2
_TRACE_WEIGHT = 1e-9
_QUIET_STEPS, _DISTURBED_STEPS = 5, 100
_FLAT_STEPS = 15  # after a long descent, in the site's dimension: spare columns also fit noise
_SEED_M = 0.01  # a spare column that reaches zero has no gradient, so each cycle seeds it afresh
_SEEDS = np.random.default_rng(0).normal(size=(1021, SPARE))


@kernel
def _targets(
    factors: Factors, shares: Floats, model: Model, squared: Floats, weights: Floats,
    stiffness: Floats, slack: Floats,
) -> None:  # fmt: skip
    """`slack` sums how far aside each node would have to go, to meet the links that it misses."""
    for k in range(len(factors)):
        f = factors[k]
        length, d = distance_of(model[f.kind], f.reading, f.bias), f.distance
        sigma, miss = f.sigma / abs(f.slope), abs(length - d)
        squared[k] = length * length
        weights[k] = shares[k] / ((length + d + sigma) ** 2 * sigma * (sigma + 0.5 * miss))
        for node in (f.first, f.second):
            stiffness[node] += weights[k] * max(length, d, sigma) ** 2
            slack[node] += math.sqrt(min(miss, d) * d) if miss > GATE * sigma else 0.0


def lift(network: Network, point: Point, spare: Floats, disturbed: bool) -> tuple[Floats, Floats]:
    """Descend from P = [positions, spare]. Return the anchored layout and new spare columns."""
    n, dim, free = network.n, network.dim, ~network.is_anchor
    (squared, weights), (stiffness, slack) = np.empty((2, len(network.ranges))), np.zeros((2, n))
    _targets(point.factors, network.shares, point.model, squared, weights, stiffness, slack)

    def descended(start: Floats, steps: int) -> Floats:
        return algorithm2(
            network.graph.pairs, squared, weights, start,
            trace_weight=_TRACE_WEIGHT, steps=steps, mobility=free / stiffness,
        ).factor  # fmt: skip

    positions = point.x[:, :dim]
    seeds = np.resize(_SEEDS, (n, SPARE)) * (_SEED_M + 0.5 * slack / network.graph.degrees)[:, None]
    P = np.hstack([positions, (0.5 * spare + seeds) * free[:, None]])
    P = descended(P, _DISTURBED_STEPS if disturbed else _QUIET_STEPS)
    # Anchors were held in the first columns. Without them, turn P onto the previous layout.
    layout = align(P, positions) if free.all() else P[:, :dim]
    return descended(layout, _FLAT_STEPS) if disturbed else layout, P[:, dim:].copy()
