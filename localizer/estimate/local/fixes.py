"""Where single nodes could stand, given their neighbours."""

import math
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.jit import as_int, kernel
from localizer.estimate.local.web import Web
from localizer.estimate.network import Neighbours
from localizer.estimate.place import RADIUS, SIGMA, SPHERE_COLUMNS, TAIL, place, polish


class Fixes(NamedTuple):
    """Each node's best position, the best other one, and the one nearest downhill from its own."""

    points: Floats  # (count, 3, 3)
    costs: Floats  # (count, 3); infinite where there is no such position


@kernel
def _fix(
    neighbours: Neighbours, table: Floats, kinds: Ints, model: Array, heights: Floats,
    positions: Floats, rows: Ints, hints: Floats, slack: Floats, spheres: Floats, found: Fixes,
) -> None:  # fmt: skip
    start, nodes, links = neighbours
    points, costs = found
    dim = positions.shape[1]
    for r in range(len(rows)):
        i, count, kind = rows[r], 0, 0
        for p in range(start[i], start[i + 1]):
            j, k = nodes[p], links[p]
            if not math.isnan(positions[j, 0]):
                for a in range(dim):
                    spheres[count, a] = positions[j, a]
                spheres[count, RADIUS], spheres[count, TAIL] = table[k, RADIUS], table[k, TAIL]
                spheres[count, SIGMA] = table[k, SIGMA] * slack[j]
                count, kind = count + 1, kinds[k]
        if count < 2:
            continue
        seen, radio, bounds = spheres[:count], model[kind], heights[i]
        costs[r, 0], costs[r, 1] = place(seen, dim, radio, bounds, -np.inf, hints[r], points[r])
        if not math.isnan(positions[i, 0]):
            for a in range(dim):
                points[r, 2, a] = positions[i, a]
            costs[r, 2] = polish(seen, dim, radio, bounds, points[r, 2], as_int(4))


def fix(
    web: Web, positions: Floats, rows: Ints, slack: Floats, hints: Floats | None = None
) -> Fixes:
    """Place each of `rows` afresh. A link's sigma is multiplied by its far end's `slack`."""
    network = web.network
    found = Fixes(np.zeros((len(rows), 3, 3)), np.full((len(rows), 3), np.inf))
    spheres = np.zeros((network.graph.degrees[rows].max(initial=0), SPHERE_COLUMNS))
    _fix(
        web.neighbours, web.spheres, network.kinds, web.model, web.heights, positions, rows,
        positions[rows] if hints is None else hints, slack, spheres, found,
    )  # fmt: skip
    return Fixes(found.points[:, :, : network.dim], found.costs)


@kernel
def _crowding(
    neighbours: Neighbours, positions: Floats, surveyed: Bools, rows: Ints, points: Floats,
    reach: float, slots: Ints, seen: Ints, counts: Floats,
) -> None:  # fmt: skip
    start, nodes, _ = neighbours
    for r in range(len(rows)):
        i, met = rows[r], 1
        slots[i], seen[0] = 0, i
        for p in range(start[i], start[i + 1]):
            slots[nodes[p]], seen[met] = 0, nodes[p]
            met += 1
        for p in range(start[i], start[i + 1]):
            for q in range(start[nodes[p]], start[nodes[p] + 1]):
                j = nodes[q]
                if slots[j] < 0 and not (surveyed[i] and surveyed[j]):
                    slots[j], seen[met] = 0, j
                    met += 1
                    squared = 0.0
                    for a in range(positions.shape[1]):
                        squared += (positions[j, a] - points[r, a]) ** 2
                    if squared < reach * reach:
                        counts[r] += min(4.0 * (1.0 - math.sqrt(squared) / reach), 1.0)
        for p in range(met):
            slots[seen[p]] = -1


def crowding(web: Web, positions: Floats, rows: Ints, points: Floats) -> Floats:
    """Return the cost of each node standing at its point, near nodes that it has no link to."""
    counts = np.zeros(len(rows))
    if len(rows) and web.hint:
        _crowding(
            web.neighbours, positions, web.network.is_anchor, rows, np.ascontiguousarray(points),
            1.1 * web.reach, web.slots, np.empty(web.network.n, np.int64), counts,
        )  # fmt: skip
        counts *= web.hint
    return counts
