"""Growth by iterative multilateration (Savvides, Han and Srivastava, 2001).

Each wave places the nodes whose position is beyond doubt, those with many links first, and lets the
front relax. Only when there is none is a guess made. Functions here work on `positions` in place.
"""

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.model.mixture import DECISIVE, GATE, MARGIN
from localizer.network.calibrated import CalibratedGraph
from localizer.network.graph import distinct

_INDOORS = 0.2  # of cost: a tag that hears two anchors on a wall is likelier indoors than out
_ADJUST = 1.6  # all that was grown is relaxed whenever it has grown by this factor
_FRONT = 50  # nodes of a front for each guess; a large one is many separate places


def _choose(
    links: CalibratedGraph, positions: Floats, rows: Ints, movable: Bools, middle: Floats | None
) -> tuple[Floats, Floats]:
    """Return the likeliest position of each node, and its lead in cost over the next."""
    points, costs = links.fix(positions, rows, movable)
    lead = costs[:, 1] - np.minimum(costs[:, 0], 1e100)
    if middle is not None and not links.silence_cost:
        away = np.linalg.norm(points[:, :2] - middle, axis=2)
        lead += _INDOORS * np.sign(away[:, 1] - away[:, 0])
    close = np.flatnonzero(lead < 3 * DECISIVE)
    both = links.crowding(
        positions, rows[close].repeat(2), points[close, :2].reshape(-1, points.shape[2])
    )
    lead[close] += both[1::2] - both[::2]
    return np.where(lead[:, None] < 0, points[:, 1], points[:, 0]), np.abs(lead)


def mend(links: CalibratedGraph, positions: Floats, movable: Bools, rounds: int = 3) -> bool:
    """Place afresh the nodes of whose links a quarter are outliers. Say whether any moved."""
    graph, movable = links.graph, movable & ~np.isnan(positions[:, 0])
    near, moved = movable, False
    for _ in range(rounds):
        residuals = links.residuals(positions)  # a short link counts twice: no blocked path is one
        outliers = graph.count(np.abs(residuals) > GATE) + graph.count(residuals < -GATE)
        rows = np.flatnonzero(near & (4 * outliers > graph.count(~np.isnan(residuals))))
        (points, costs), gains = links.fix(positions, rows, np.zeros_like(near)), np.zeros(graph.n)
        gains[rows] = np.where(np.isfinite(costs[:, 0]), costs[:, 2], 0.0) - costs[:, 0]
        # Of two linked nodes only one may move, since each counted on the other to stay.
        gains[np.where(gains[links.first] < gains[links.second], links.first, links.second)] = 0.0
        if not (winners := gains[rows] > 2 * MARGIN).any():
            break
        positions[rows[winners]], moved = points[winners, 0], True
        ring = graph.around(rows[winners], movable)
        links.relax(positions, ring, steps=4)
        near = graph.mask(ring)
    return moved


def grow(
    links: CalibratedGraph, positions: Floats, wanted: Bools, least: int, *, firm: bool
) -> None:
    """Place the `wanted` nodes that have, or come to have, `least` links to placed ones.

    If `firm`, the nodes that were placed before stay where they are."""
    (n, dim), network, graph = positions.shape, links.network, links.graph
    placed, held = ~np.isnan(positions[:, 0]), network.is_anchor & firm
    waiting, movable = wanted & ~placed, placed & (not firm)
    middle = network.anchors[held].mean(axis=0) if held.any() else None
    support, fixed_at = np.zeros((2, n), np.int64)
    points, leads, new = np.empty((n, dim)), np.zeros(n), np.flatnonzero(placed)
    front, grown, adjusted = new[:0], 0, 8
    while True:
        reached = graph.neighbours.nodes[graph.entries(new)]
        np.add.at(support, reached, 1)
        front = np.concatenate([front, reached])
        if not len(front := distinct(front[waiting[front] & (support[front] >= least)])):
            return
        for level in range(min(dim + 3, support[front].max()), least - 1, -1):
            rows = front[support[front] >= level]
            if len(due := rows[fixed_at[rows] != support[rows]]):
                points[due], leads[due] = _choose(links, positions, due, ~held, middle)
                fixed_at[due] = support[due]
            if len(new := rows[leads[rows] > DECISIVE]):
                break
        else:  # guess at the best node, and at all that have no neighbour left to wait for
            pending, degrees = (
                waiting[graph.neighbours.nodes[graph.entries(front)]],
                graph.degrees[front],
            )
            chosen = ~np.logical_or.reduceat(pending, degrees.cumsum() - degrees)
            chosen[np.argsort(-leads[front] - support[front])[: 1 + len(front) // _FRONT]] = True
            new = front[chosen]
        positions[new], waiting[new], movable[new] = points[new], False, True
        grown += len(new)
        if grown > _ADJUST * adjusted:
            adjusted = grown
            links.relax(positions, np.flatnonzero(movable), steps=3, enough=0.02 * grown)
            mend(links, positions, movable, rounds=1)
        else:
            links.relax(positions, graph.around(new, movable), steps=2, sweeps=12, enough=len(new))
