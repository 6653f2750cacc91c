"""What is known of each node before its links are heard: a survey, a height, a likely offset.

Node i adds (x - centres[i])' precisions[i] (x - centres[i]) / 2 to the cost.
"""

import math
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import kernel
from localizer.model.calibration import offset_precision
from localizer.model.radio import ROUGH, Model, relative_noise
from localizer.network.graph import Network

_EXACT_M = 1e-4  # the sigma of a coordinate that is given without one


class Priors(NamedTuple):
    centres: Floats
    precisions: Floats


@kernel
def extent(positions: Floats, model: Model) -> float:
    """Return the root mean square radius of a layout, and at least the length of a link."""
    n, total = max(len(positions), 1), 0.0
    for a in range(positions.shape[1]):
        first = second = 0.0
        for i in range(len(positions)):
            first, second = first + positions[i, a], second + positions[i, a] ** 2
        total += second / n - (first / n) ** 2
    return math.sqrt(max(total, model[0].length ** 2, 1.0))


@kernel
def _fill(anchors: Floats, sigmas: Floats, heights: Floats, priors: Priors) -> None:
    centres, precisions = priors
    for i in range(len(anchors)):
        if not math.isnan(anchors[i, 0]):
            for a in range(anchors.shape[1]):
                centres[i, a] = anchors[i, a]
                precisions[i, a, a] = 1.0 / max(sigmas[i], _EXACT_M) ** 2
        elif anchors.shape[1] == 3 and heights[i, 1] - heights[i, 0] < np.inf:
            centres[i, 2] = 0.5 * (heights[i, 0] + heights[i, 1])
            precisions[i, 2, 2] = 1.0 / max(heights[i, 1] - heights[i, 0], _EXACT_M) ** 2


def _shrink_to_crowd(network: Network, level: Floats, model: Model, priors: Priors) -> None:
    """Expect a node to lie among the others, as James and Stein would, where ranges are rough.

    It acts in the horizontal only: tags are seldom at the height of the anchors."""
    n, kinds, free = network.n, network.offset_kinds, ~network.is_anchor & ~network.keyframes
    noise = relative_noise(model) * model["length"]
    own = 2 * noise[kinds] ** 2 / np.maximum(network.graph.degrees, 1)
    spreads, axes = np.linalg.eigh(np.cov(level.T))
    # The crowd is at least a sixth of a link wide. Sharp nodes, and tiny crowds, are left alone.
    spreads = np.maximum(spreads + own.mean(), (0.15 * model["length"][kinds.max()]) ** 2)
    weights = free * own / (own + 0.005 * spreads[0]) * (n - 3) / (n + 3)
    priors.centres[free, :2] = level.mean(axis=0)
    priors.precisions[:, :2, :2] += weights[:, None, None] * ((axes / spreads) @ axes.T)


def node_priors(network: Network, x: Floats, model: Model) -> Priors:
    """Return the priors for the unknowns x: coordinates, and then perhaps an offset."""
    (n, block), held, kinds = x.shape, network.keyframes, network.offset_kinds
    priors = Priors(np.zeros((n, block)), np.zeros((n, block, block)))
    _fill(network.anchors, network.anchor_sigmas, network.heights, priors)
    if block > network.dim:
        priors.centres[held, -1] = x[held, -1]
        sigmas = model["offset_sigma"][kinds] * ~held
        priors.precisions[:, -1, -1] = offset_precision(x[:, -1], sigmas)
    if (relative_noise(model) > ROUGH)[kinds].any():
        _shrink_to_crowd(network, x[:, :2], model, priors)
    return priors
