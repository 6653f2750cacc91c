"""Algorithm 2 as the cycle's warm start.

The factor P is the layout with two spare columns beside it. Through them a node, or a whole
part, can pass round the far side of its neighbours to a place that refinement in the site's own
dimension cannot reach.
"""

import math

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import kernel
from localizer.edg.noisy import algorithm2
from localizer.estimate.errors import distance_of, unit_of, widths
from localizer.estimate.frame import align
from localizer.estimate.network import Network
from localizer.estimate.refine import Guess
from localizer.estimate.small import distance

SPARE = 2
_TRACE_WEIGHT = 1e-9  # the paper's trace term folds a radio network up, so it is all but off
_SEEDS = np.random.default_rng(0).normal(size=(1021, SPARE))


@kernel
def _targets(
    pairs: Ints, ranges: Floats, variances: Floats, kinds: Ints, positions: Floats,
    offsets: Floats, model: Array, squared: Floats, weights: Floats, stiffness: Floats,
    strain: Floats,
) -> None:  # fmt: skip
    """Squaring turns noise s into 2 d s, hence 1 / (4 d^2 s^2); a bad link's pull is bounded."""
    for k in range(len(pairs)):
        i, j, radio = pairs[k, 0], pairs[k, 1], model[kinds[k]]
        d = distance(positions[i], positions[j], positions.shape[1])
        wanted = distance_of(radio, ranges[k], offsets[i] + offsets[j])
        sigma = widths(radio, d, variances[k])[0] * unit_of(radio, d)
        miss = abs(wanted - d)
        squared[k] = wanted * wanted
        weights[k] = 1.0 / ((wanted + d + sigma) ** 2 * sigma * (sigma + 0.5 * miss))
        for node in (i, j):
            stiffness[node] += weights[k] * max(wanted, d, sigma) ** 2
            strain[node] += math.sqrt(min(miss, d) * d) if miss > 3.0 * sigma else 0.0


def lift(network: Network, guess: Guess, spare: Floats, steps: int) -> tuple[Floats, Floats]:
    """Descend from P = [positions, spare]. Return the anchored layout and new spare columns."""
    m, n, dim = len(network.ranges), network.n, network.dim
    squared, weights, stiffness, strain = np.empty(m), np.empty(m), np.zeros(n), np.zeros(n)
    _targets(
        network.pairs, network.ranges, network.variances, network.kinds, guess.positions,
        guess.offsets, guess.model, squared, weights, stiffness, strain,
    )  # fmt: skip
    # A spare column that reaches zero has no gradient and stays there, so seed it afresh, and
    # most where links are strained.
    seeds = np.resize(_SEEDS, (n, SPARE)) * (0.01 + 0.5 * strain / network.graph.degrees)[:, None]
    free = ~network.is_anchor
    start = np.hstack([guess.positions, (0.5 * spare + seeds) * free[:, None]])
    factor = algorithm2(
        network.pairs, squared, weights, start,
        trace_weight=_TRACE_WEIGHT, steps=steps, mobility=free / stiffness,
    ).factor  # fmt: skip
    # Anchors were held in the first columns. Without them, turn P onto the previous layout.
    layout = align(factor, guess.positions) if free.all() else factor[:, :dim].copy()
    return layout, factor[:, dim:].copy()
