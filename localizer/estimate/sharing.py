"""Errors that links share. A wall delays every path through it, which does not average out."""

import math

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.network import Neighbours, Network
from localizer.estimate.refine import Fit
from localizer.estimate.small import distance
from localizer.estimate.uncertainty import Marginals

_SAMPLE = 2000  # links


@kernel
def _likeness(
    neighbours: Neighbours, positions: Floats, links: Array, rows: Ints
) -> tuple[float, float]:
    """Return the correlation between the errors of a node's links to two nodes near each other,
    and the number of such pairs."""
    start, nodes, own = neighbours
    together, alone, count = 0.0, 1e-12, 0.0
    for i in rows:
        end = min(start[i + 1], start[i] + 200)
        for p in range(start[i], end):
            nearest, gap = -1, np.inf
            for q in range(start[i], end):
                apart = distance(positions[nodes[p]], positions[nodes[q]], positions.shape[1])
                if q != p and apart < gap:
                    nearest, gap = q, apart
            first, second = links[own[p]], links[own[nearest]]
            if gap < 0.5 * first.distance:
                a, b = first.force * first.sigma, second.force * second.sigma
                together, alone, count = together + a * b, alone + 0.5 * (a * a + b * b), count + 1
    return together / alone, count


def sharing(network: Network, fit: Fit, found: Marginals) -> float:
    """Return by how much a covariance that takes links for independent is too small.

    This is the design effect of a clustered sample. Its constants are set by experiment, so that
    measured networks are covered and simulated independent errors are left alone."""
    free = np.flatnonzero(~network.is_anchor)
    if not len(free):
        return 1.0
    rows = free[:: 1 + len(network.ranges) // _SAMPLE].copy()
    likeness, count = _likeness(network.graph.neighbours, fit.positions, fit.links, rows)
    likeness += 0.55 * found.leverages.mean()  # fitting alone makes neighbours err oppositely
    significance = likeness / math.sqrt(2 / (count + 1e-9) + 0.05**2)
    chance = 1 / (1 + math.exp(min(3 * (2.2 - significance), 50)))
    return 1 + 1.5 * chance * max(likeness, 0) * min(network.graph.degrees[rows].mean(), 20)
