"""Growing a layout: placing the best-constrained nodes from those already placed."""

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.estimate.local import Web, crowding, fix, relax
from localizer.estimate.mirrors.sides import to_one_side
from localizer.estimate.network import Network

_SLACK = 1.7  # a neighbour at the front is itself only roughly placed
_DECISIVE = 5.0  # the lead, in cost, that lets a position be taken without waiting for more links
_STRAINED = 4.0  # sigmas


def _choose(
    web: Web, positions: Floats, rows: Ints, slack: Floats, middle: Floats | None
) -> tuple[Floats, Floats]:
    """Return the likeliest position of each node, and its lead over the next."""
    points, costs = fix(web, positions, rows, slack)
    lead = costs[:, 1] - np.minimum(costs[:, 0], 1e100)
    if middle is not None:  # a tag that hears two anchors on a wall is likelier indoors than out
        away = np.linalg.norm(points[:, :2] - middle, axis=2)
        lead += 0.2 * np.sign(away[:, 1] - away[:, 0]) * (not web.hint)
    close = np.flatnonzero(lead < 3 * _DECISIVE)
    if len(close):
        both = crowding(
            web, positions, rows[close].repeat(2), points[close, :2].reshape(-1, points.shape[2])
        )
        lead[close] += both[1::2] - both[::2]
    chosen = np.where(lead[:, None] < 0, points[:, 1], points[:, 0])
    return chosen, np.abs(lead)


def mend(web: Web, positions: Floats, movable: Bools, rounds: int = 3) -> bool:
    """Place afresh the nodes whose links are strained. Say whether any moved."""
    slack, moved = np.ones(len(positions)), False
    near = movable & ~np.isnan(positions[:, 0])
    for _ in range(rounds):
        strains = web.strains(positions)
        strained = web.count(np.abs(strains) > _STRAINED) + web.count(strains < -_STRAINED)
        rows = np.flatnonzero(near & (4 * strained > web.count(~np.isnan(strains))))
        points, costs = fix(web, positions, rows, slack)
        gains = np.zeros(len(positions))
        gains[rows] = np.where(np.isfinite(costs[:, 0]), costs[:, 2], 0.0) - costs[:, 0]
        # Of two linked nodes only one may move, since each counted on the other to stay.
        first, second = gains[web.first], gains[web.second]
        gains[np.where(first < second, web.first, web.second)] = 0.0
        winners = gains[rows] > 2.0
        if not winners.any():
            break
        positions[rows[winners]], moved = points[winners, 0], True
        ring = web.around(rows[winners], movable & ~np.isnan(positions[:, 0]))
        relax(web, positions, ring, steps=4)
        near = np.zeros_like(near)
        near[ring] = True
    return moved


def grow(web: Web, positions: Floats, wanted: Bools, least: int, *, firm: bool = False) -> None:
    """Place the `wanted` nodes that have, or come to have, `least` links to placed ones.

    Each wave takes the nodes whose position is beyond doubt, those with many links first, and
    lets the front settle. Only when there is none is a guess made. If `firm`, nodes that were
    placed before stay where they are."""
    n, dim = positions.shape
    network, nodes = web.network, web.neighbours.nodes
    placed = ~np.isnan(positions[:, 0])
    waiting, movable = wanted & ~placed, placed & (not firm)
    slack = np.where(network.is_anchor & firm, 1.0, _SLACK)
    anchored = firm and network.is_anchor.any()
    middle = network.anchors[network.is_anchor].mean(axis=0) if anchored else None
    support, fixed_at = np.zeros(n, np.int64), np.zeros(n, np.int64)
    points, leads = np.empty((n, dim)), np.zeros(n)
    new, front = np.flatnonzero(placed), np.zeros(0, np.int64)
    grown, adjusted = 0, 8
    while True:
        reached = nodes[web.entries(new)]
        np.add.at(support, reached, 1)
        front = np.concatenate([front, reached])
        front = web.distinct(front[waiting[front] & (support[front] >= least)])
        if not len(front):
            return
        for level in range(min(dim + 3, support[front].max()), least - 1, -1):
            rows = front[support[front] >= level]
            if len(due := rows[fixed_at[rows] != support[rows]]):
                points[due], leads[due] = _choose(web, positions, due, slack, middle)
                fixed_at[due] = support[due]
            if len(new := rows[leads[rows] > _DECISIVE]):
                break
        else:
            new = _guesses(
                web, front, np.minimum(leads[front], _DECISIVE) + support[front], waiting
            )
        positions[new], waiting[new], movable[new] = points[new], False, True
        grown += len(new)
        if grown > 1.6 * adjusted:
            adjusted = grown
            relax(web, positions, np.flatnonzero(movable), steps=3, enough=0.02 * grown)
            mend(web, positions, movable, rounds=1)
        else:
            relax(web, positions, web.around(new, movable), steps=2, sweeps=12, enough=len(new))


def _guesses(web: Web, front: Ints, merits: Array, waiting: Bools) -> Ints:
    """Return the best node to guess at, and all that have no neighbour left to wait for."""
    degrees = web.network.graph.degrees[front]
    pending = waiting[web.neighbours.nodes[web.entries(front)]]
    chosen = ~np.logical_or.reduceat(pending, degrees.cumsum() - degrees)
    # A large front is many separate places, and one guess at a time would take too long.
    chosen[np.argsort(-merits)[: 1 + len(front) // 50]] = True
    return front[chosen]


def extend(network: Network, positions: Floats, offsets: Floats, model: Array) -> Floats:
    """Return `positions` with its NaN rows placed, as far as links to placed nodes allow."""
    positions, new = positions.copy(), np.isnan(positions[:, 0])
    if new.any():
        web = Web(network, model, offsets)
        for least in range(network.dim, 1, -1):
            grow(web, positions, new, least, firm=True)
        to_one_side(network, positions, new)
    return positions
