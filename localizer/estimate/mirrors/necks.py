"""Twists: a stretch of a long, thin network mirrored in its own axis, from one neck to the next.

Its anchors lie near that axis, and the stretch bends to meet them. The necks need not be where
bodies meet, so they are found as the cut that a mirror changes least.
"""

import numpy as np
from scipy.sparse import csr_matrix

from localizer.base.arrays import Bools, Floats, Ints
from localizer.estimate.local import Web
from localizer.estimate.mirrors.parts import best_plane
from localizer.estimate.network import lengths

_BENDING = 0.1  # the share of a change to an anchor's links that bending does not take up
_ENDLESS = 1_000_000


def twisted(
    web: Web, positions: Floats, given: Bools, firm: Bools, rows: Ints, cut: Ints, most: float
) -> tuple[Ints, Floats] | None:
    """Return the best stretch around the middle of `rows` and its axis, if mirroring it changes
    its links by less than `most` sigmas in all. `cut` holds the links that leave `rows`."""
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    (n, dim), ends = positions.shape, web.network.pairs[cut]
    to_anchor = given[ends].any(axis=1)
    anchors, joints = np.unique(ends[given[ends]]), ends[~to_anchor].ravel()
    if not len(anchors) or not len(joints):
        return None
    weights = np.r_[np.ones(len(anchors)), np.full(len(joints), 0.2 / len(joints))]
    plane = best_plane(positions[np.r_[anchors, joints]], weights)
    heights = np.abs(positions @ plane[:dim] - plane[3])
    spread, width = lengths(positions[rows] - positions[rows].mean(axis=0)), heights[rows].max()
    if heights[anchors].max() > 0.5 * web.reach or width > min(2.5 * web.reach, 0.8 * spread.max()):
        return None
    changes = 2 * heights[web.first] * heights[web.second] / (web.radii + web.sigma) / web.sigmas
    changes *= firm * np.where(given[web.first] | given[web.second], _BENDING, 1.0)
    middle, held = rows[spread <= np.median(spread)], np.flatnonzero(given)
    source, sink = n, n + 1
    tails = np.r_[web.first, web.second, np.full(len(middle), source), held]
    heads = np.r_[web.second, web.first, middle, np.full(len(held), sink)]
    capacities = np.r_[changes, changes, np.full(len(middle) + len(held), _ENDLESS)]
    capacities = np.ceil(np.minimum(capacities, _ENDLESS)).astype(np.int32)
    graph = csr_matrix((capacities, (tails, heads)), shape=(n + 2, n + 2))
    flow = maximum_flow(graph, source, sink)
    if flow.flow_value > most:
        return None
    reached = breadth_first_order(graph - flow.flow > 0, source, return_predecessors=False)
    return np.sort(reached[1:]).astype(np.int64), plane
