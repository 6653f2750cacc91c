"""A trilateration ordering (Eren and others, 2004): how a layout can be built up node by node.

A node is *sure* once its links to earlier nodes rule out its mirror image. If no node is, the one
with most links is taken on trust. Every fold of the layout begins at such a *guess*.
"""

import math
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.network.calibrated import CalibratedGraph
from localizer.network.graph import Neighbours
from localizer.network.small import eigenvalues, weakest_direction

_SURE = 80.0  # the chi-squared that a mirror image must exceed; generous, as neighbours give way


class Order(NamedTuple):
    ranks: Ints  # when each node's turn came; -1 for those that were given
    supports: Ints  # the links that a guessed node had by then; -1 for all other nodes
    parents: Ints  # a neighbour that came earlier and was not given, or -1
    planes: Floats  # (n, 4): through a node's earlier neighbours


@kernel
def _mirror_misfit(
    neighbours: Neighbours, positions: Floats, weights: Floats, ranks: Ints, i: int, M: Floats,
    plane: Floats,
) -> float:  # fmt: skip
    """Fit a plane to node i's earlier neighbours, and return the chi-squared of its image in it.

    Mirroring a node at height h changes its link to one at height g by 2 h g / d, so with weights
    1 / (d sigma)² that is 4 h² times the neighbours' least moment."""
    start, nodes, links = neighbours
    dim, total = positions.shape[1], 1e-100
    for a in range(4):
        M[a, 0] = M[a, 1] = M[a, 2] = 0.0
    for p in range(start[i], start[i + 1]):
        j, weight = nodes[p], weights[links[p]]
        if ranks[j] < len(ranks):
            total += weight
            for a in range(dim):
                arm = weight * (positions[j, a] - positions[i, a])
                M[3, a] += arm
                for b in range(dim):
                    M[a, b] += arm * (positions[j, b] - positions[i, b])
    for a in range(dim):
        for b in range(dim):
            M[a, b] -= M[3, a] * M[3, b] / total
    least, height, plane[3] = eigenvalues(M, dim)[2], 0.0, 0.0
    weakest_direction(M, dim, plane)
    for a in range(dim):
        height += plane[a] * M[3, a] / total
        plane[3] += plane[a] * (positions[i, a] + M[3, a] / total)
    # Nearer to the plane than this, the cost has no second valley.
    return 4.0 * least * max(height * height, 8.0 * least / total)


@kernel
def _retrace(
    neighbours: Neighbours, positions: Floats, weights: Floats, given: Ints, seed: int, heads: Ints,
    order: Order,
) -> None:  # fmt: skip
    """Nodes wait in stacks: one for each count of links up to dim + 1, and on top one of nodes
    that may have become sure. An entry is (node, the entry below it)."""
    (start, nodes, links), (ranks, supports, parents, planes) = neighbours, order
    (n, dim), M = positions.shape, np.empty((4, 3))
    entries, counts = np.empty((len(weights) + n, 2), np.int64), np.zeros(n, np.int64)
    turn, used, bare = -len(given), 0, 0
    while turn < n - len(given):
        level = dim + 2
        while level > 0 and heads[level] < 0:
            level -= 1
        if turn < 0:
            i = given[turn]
        elif level < dim + 2 and ranks[seed] == n:
            i = seed
        elif level == 0:
            i, bare = bare, bare + 1
        else:
            i, heads[level] = entries[heads[level], 0], entries[heads[level], 1]
        if turn >= 0:
            if ranks[i] < n:
                continue
            misfit = _mirror_misfit(neighbours, positions, weights, ranks, i, M, planes[i])
            if level < dim + 2:
                supports[i] = counts[i]
            elif misfit < _SURE:
                continue
        ranks[i] = max(turn, -1)
        for p in range(start[i], start[i + 1]):
            j = nodes[p]
            if ranks[j] == n and weights[links[p]] > 0.0:
                counts[j] += 1
                parents[j] = i if turn >= 0 else -1
                level = min(counts[j], dim + 2)
                for stack in range(level, dim + 3 if level > dim else level + 1):
                    entries[used, 0], entries[used, 1], heads[stack] = j, heads[stack], used
                    used += 1
        turn += 1


def retrace(
    links: CalibratedGraph, positions: Floats, inliers: Bools, given: Bools, seed: int
) -> Order:
    """Build up from the `given` nodes over the inlying links. The first guess is `seed`."""
    n, dim = positions.shape
    order = Order(np.where(given, -1, n), np.full(n, -1), np.full(n, -1), np.zeros((n, 4)))
    weights, heads = (
        inliers / ((links.lengths + links.sigmas) * links.sigmas) ** 2,
        np.full(dim + 3, -1),
    )
    _retrace(links.neighbours, positions, weights, np.flatnonzero(given), seed, heads, order)
    return order


@kernel
def flood(
    neighbours: Neighbours, positions: Floats, slack: Floats, ranks: Ints, plane: Floats,
    spare: int, slots: Ints, rows: Ints,
) -> int:  # fmt: skip
    """List in `rows` the later nodes that must go along if rows[0] is mirrored in the plane.

    A link may change by its `slack`. Return how many nodes there are, or 0 if links to more than
    `spare` earlier nodes would break. With a plane of NaN, all links with a finite slack break."""
    start, nodes, links = neighbours
    count, done, broken = 1, 0, 0
    slots[rows[0]] = 0
    while done < count and broken <= spare:
        i, done = rows[done], done + 1
        for p in range(start[i], start[i + 1]):
            j, squared, here, there = nodes[p], 0.0, -plane[3], -plane[3]
            if slots[j] == 0 or slack[links[p]] == np.inf:
                continue
            for a in range(positions.shape[1]):
                squared += (positions[i, a] - positions[j, a]) ** 2
                here, there = here + plane[a] * positions[i, a], there + plane[a] * positions[j, a]
            change = math.sqrt(abs(squared + 4.0 * here * there)) - math.sqrt(squared)
            if abs(change) < slack[links[p]]:
                continue
            slots[j] = 0
            if ranks[j] > ranks[rows[0]]:
                rows[count], count = j, count + 1
            else:
                broken += 1
                rows[-broken] = j
    for r in range(-broken, count):
        slots[rows[r]] = -1
    return count if broken <= spare else 0
