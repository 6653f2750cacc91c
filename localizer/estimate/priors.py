"""What is known of each node before its links are heard: a survey, a height, a likely offset."""

import math

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.equations import Priors
from localizer.estimate.network import SIGNAL_STRENGTH, Network

_FREEDOM = 4.0
_NOISY = 0.03  # of a link's length
_EXACT = 1e-4  # metres: the sigma of a coordinate that is given without one


def node_kinds(network: Network) -> Ints:
    """Return the kind of radio that most of each node's links are."""
    if not network.kinds.any():
        return np.zeros(network.n, np.int64)
    ends = network.pairs[network.kinds == SIGNAL_STRENGTH].ravel()
    return (2 * np.bincount(ends, minlength=network.n) > network.graph.degrees).astype(np.int64)


@kernel
def extent(positions: Floats, model: Array) -> float:
    """Return the root mean square radius of a layout, and at least the length of a link."""
    n, total = max(len(positions), 1), 0.0
    for a in range(positions.shape[1]):
        first = second = 0.0
        for i in range(len(positions)):
            first += positions[i, a]
            second += positions[i, a] ** 2
        total += second / n - (first / n) ** 2
    return math.sqrt(max(total, model[0].reach ** 2, 1.0))


def offset_precision(offsets: Floats, sigmas: Floats) -> Floats:
    """Return a Student's t prior's pull on an offset: one radio may be far worse than the rest."""
    return (_FREEDOM + 1.0) / (
        _FREEDOM * np.maximum(sigmas, _EXACT) ** 2 + offsets**2 * (sigmas > 0)
    )


@kernel
def _fill(anchors: Floats, sigmas: Floats, priors: Priors) -> None:
    centres, precisions, heights = priors
    dim = anchors.shape[1]
    for i in range(len(anchors)):
        if not math.isnan(anchors[i, 0]):
            for a in range(dim):
                centres[i, a] = anchors[i, a]
                precisions[i, a, a] = 1.0 / max(sigmas[i], _EXACT) ** 2
        elif dim == 3 and heights[i, 1] - heights[i, 0] < np.inf:
            centres[i, 2] = 0.5 * (heights[i, 0] + heights[i, 1])
            precisions[i, 2, 2] = 1.0 / max(heights[i, 1] - heights[i, 0], _EXACT) ** 2


def _add_crowd(
    network: Network, positions: Floats, model: Array, kinds: Ints, priors: Priors
) -> None:
    """Expect a node to lie among the others, where ranges are so noisy that this helps.

    It acts in the horizontal only: tags are seldom at the height of the anchors."""
    noise = model["noise"] * np.where(model["multiplicative"], model["reach"], 1.0)
    if not (noise > _NOISY * model["reach"])[kinds].any():
        return
    n, level = network.n, positions[:, :2]
    own = 2 * noise[kinds] ** 2 / np.maximum(network.graph.degrees, 1)
    spreads, axes = np.linalg.eigh(np.cov(level.T))
    spreads = np.maximum(spreads + own.mean(), (0.15 * model["reach"][kinds.max()]) ** 2)
    weights = ~network.is_anchor * own / (own + 0.005 * spreads[0]) * (n - 3) / (n + 3)
    priors.centres[~network.is_anchor, :2] = level.mean(axis=0)
    priors.precisions[:, :2, :2] += weights[:, None, None] * ((axes / spreads) @ axes.T)


def node_priors(
    network: Network, positions: Floats, offsets: Floats, model: Array, kinds: Ints, block: int
) -> Priors:
    """Return a Gaussian prior for each node's block of unknowns."""
    n = network.n
    priors = Priors(np.zeros((n, block)), np.zeros((n, block, block)), network.heights)
    _fill(network.anchors, network.anchor_sigmas, priors)
    if block > network.dim:
        priors.precisions[:, -1, -1] = offset_precision(offsets, model["node_sigma"][kinds])
    _add_crowd(network, positions, model, kinds, priors)
    return priors
