"""The test for "this node has moved": a generalized likelihood ratio (Willsky and Jones, 1976).

Each link of a resting node expects a reading: its own summary or, while it is young, the distance
between its ends. Under the null hypothesis the node is where it was. Under the alternative it has
made one displacement, at an unknown onset, and only the links heard since then count. The statistic
is the cost of staying less the cost of the best displacement, with

    cost of a link = min(z² / 2, ceiling),

since any one link may have been blocked. The ceiling is too low for one long link to convict a
node. The onset is either the latest readings, which finds a start, or the last several, which finds
a creep. Nothing here depends on the time between readings, but through the node's own period.
"""

import math

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.engine.site import Site
from localizer.engine.summary import jitter_variance, window
from localizer.engine.tables import ANCHOR, RECENT, UNLOCATED, Link, Links, Node, Nodes
from localizer.model.factor import new_factors
from localizer.model.mixture import GATE
from localizer.model.radio import Model, distance_of, initial_model, unit_of, widths
from localizer.network.graph import Neighbours
from localizer.network.multilaterate import multilaterate
from localizer.network.small import distance

_THRESHOLD = 16.0  # a node at rest passes it about once in ten million tests
# Ceilings on a link's cost: if it has changed; if it is young and long, as a blocked one would be;
# and if it has read short three times running, which neither a blocked path nor a wild value does.
_CHANGED, _YOUNG_AND_LONG, _SHORT = 9.0, 4.5, 18.0
_WANDER, _LEAST_WANDER_M = 0.4, 0.01  # of the noise: a link's bias changes so much with no motion
_ONSETS = 2
# Displacements are found with this model, as the learned one may be fitted to motion.
_GAUSSIAN = initial_model()
_GAUSSIAN["blocked"], _GAUSSIAN["wild"], _GAUSSIAN["wild_width"] = 0.03, 0.01, 3.0


@kernel
def _changes(link: Link, low: Node, high: Node, model: Model, jitter: Floats, out: Floats) -> None:
    """Write, for each onset, by how many metres the link has changed, that change's sigma, and the
    ceiling on its cost. A sigma of 0 means that it cannot tell."""
    radio, one = model[link.kind], max(link.given, jitter_variance(link, jitter))
    if link.count + link.strays > 1:
        wander = (_WANDER * radio.noise * unit_of(radio, link.value)) ** 2 + _LEAST_WANDER_M**2
        settled = one / max(link.count - 1, 1) + wander
        out[0, 0], out[0, 1], out[0, 2] = link.innovation, math.sqrt(one + settled), _CHANGED
        out[1, 0], out[1, 1], out[1, 2] = (
            link.drift + link.shift,
            math.sqrt(one / 9.0 + settled),
            _CHANGED,
        )
    if link.count < RECENT:
        d = math.sqrt(
            (low.position[0] - high.position[0]) ** 2
            + (low.position[1] - high.position[1]) ** 2
            + (low.position[2] - high.position[2]) ** 2
        )
        miss = distance_of(radio, link.readings[link.newest], low.offset + high.offset) - d
        sigma = widths(radio, d, one + (low.accuracy**2 + high.accuracy**2) / 6.0)[0] * unit_of(
            radio, d
        )
        if out[0, 1] == 0.0 or (abs(miss) > GATE * sigma and abs(out[0, 0]) < GATE * out[0, 1]):
            out[0, 0], out[0, 1], out[0, 2] = (
                miss,
                sigma,
                _YOUNG_AND_LONG if miss > 0.0 else _CHANGED,
            )
            if miss < 0.0 and link.count >= 3:
                out[0, 2] = _SHORT
    if link.strays >= 3 and link.innovation < 0.0:
        out[0, 2] = _SHORT


@kernel
def _screen(
    links: Links, nodes: Nodes, model: Model, jitter: Floats, changes: Floats, scores: Floats
) -> None:
    """Fill `changes`, and add up for each node and onset what a displacement could gain at most."""
    for k in range(len(links)):
        link, low, high = links[k], nodes[links[k].low], nodes[links[k].high]
        resting = max(low.track, high.track) < 0 and not (low.gridded or high.gridded)
        if link.filled and resting and max(low.status, high.status) < UNLOCATED:
            _changes(link, low, high, model, jitter, changes[k])
            for onset in range(_ONSETS):
                if changes[k, onset, 1] > 0.0:
                    z = changes[k, onset, 0] / changes[k, onset, 1]
                    gain = max(min(0.5 * z * z, changes[k, onset, 2]) - 0.5, -0.2)
                    scores[link.low, onset] += gain * (low.heard - link.heard <= window(low))
                    scores[link.high, onset] += gain * (high.heard - link.heard <= window(high))


@kernel
def _statistic(
    i: int, onset: int, neighbours: Neighbours, nodes: Nodes, links: Links, changes: Floats,
    moved: Bools, gaussian: Model, samples: Floats, dim: int,
) -> tuple[float, float]:  # fmt: skip
    """Return the statistic, and the time of the onset."""
    node, first, end = nodes[i], neighbours.start[i], neighbours.start[i + 1]
    since, earliest = np.inf, node.heard - window(node)
    # A link that was not heard since the change cannot vouch for the place.
    for k in neighbours.links[first:end]:
        if (
            abs(changes[k, onset, 0]) > GATE * changes[k, onset, 1] > 0.0
            and links[k].heard >= earliest
        ):
            back = (
                min(max(links[k].strays, 3 * (changes[k, onset, 2] == _SHORT), 1), links[k].filled)
                - 1
            )
            since = min(
                since, max(links[k].times[(links[k].newest + RECENT - back) % RECENT], earliest)
            )
    since = earliest if since == np.inf or onset else since
    star, x, ceilings = (
        new_factors(end - first),
        np.zeros((end - first + 1, 3)),
        np.empty(end - first),
    )
    here, bounds, out, count, freedom = np.empty(3), np.empty((1, 2)), np.zeros((2, 3)), 0, np.inf
    here[0], here[1], here[2] = node.position[0], node.position[1], node.position[2]
    bounds[0, 0], bounds[0, 1] = node.heights[0], node.heights[1]
    for p in range(first, end):
        j, k = neighbours.nodes[p], neighbours.links[p]
        if changes[k, onset, 1] > 0.0 and links[k].heard >= since and not moved[j]:
            f, ceilings[count], count = star[count], changes[k, onset, 2], count + 1
            for a in range(3):
                x[count, a] = nodes[j].position[a]
            f.second, f.sigma, f.tail = count, changes[k, onset, 1], 15.0 * changes[k, onset, 1]
            f.reading = f.length = distance(here, x[count], dim) + changes[k, onset, 0]
            freedom = min(freedom, samples[links[k].kind] + 2.0)
    if count > 1:
        multilaterate(star[:count], gaussian, x, dim, bounds, -np.inf, here, out)
    z = np.zeros((count, 2))  # squared, if it stayed and if it moved
    for r in range(count):
        z[r, 0] = ((star[r].length - distance(here, x[r + 1], dim)) / star[r].sigma) ** 2
        z[r, 1] = ((star[r].length - distance(out[0], x[r + 1], dim)) / star[r].sigma) ** 2 * (
            count > 1
        )
    # While the jitter is known from few samples, what no displacement explains may be noise: an F
    # test.
    scale, gain = freedom, 0.0
    for r in range(count):
        scale += min(z[r, 1], GATE**4)
    scale = max(scale / (freedom + max(count - dim, 0)), 1.0)
    for r in range(count):
        gain += min(0.5 * z[r, 0] / scale, ceilings[r]) - min(0.5 * z[r, 1] / scale, ceilings[r])
    return gain, since


@kernel
def _test(
    rows: Ints, neighbours: Neighbours, nodes: Nodes, links: Links, changes: Floats, scores: Floats,
    gaussian: Model, samples: Floats, dim: int, moved: Bools, onsets: Floats,
) -> None:  # fmt: skip
    for i in rows:
        for onset in range(_ONSETS):
            if not moved[i] and nodes[i].status != ANCHOR and scores[i, onset] > 0.7 * _THRESHOLD:
                gain, onsets[i] = _statistic(
                    i, onset, neighbours, nodes, links, changes, moved, gaussian, samples, dim
                )
                moved[i] = gain > _THRESHOLD


def find_moved(site: Site, heard: Bools) -> tuple[Ints, Floats]:
    """Return those of the resting nodes, just `heard`, that have moved, and since when.

    The likeliest are tested first, and the links of each one found do not count against others."""
    nodes, links, moved = site.nodes, site.links.rows, np.zeros(len(heard), bool)
    changes, scores = np.zeros((len(links), _ONSETS, 3)), np.zeros((len(nodes), _ONSETS))
    _screen(links, nodes, site.model, site.links.jitter, changes, scores)
    onsets, best = np.empty(len(nodes)), np.maximum(scores[:, 0], scores[:, 1])
    if len(rows := np.flatnonzero(heard & (best > 0.7 * _THRESHOLD))):
        rows, samples = (
            rows[np.argsort(-best[rows], kind="stable")],
            site.links.histogram.sum(axis=1),
        )
        _test(
            rows,
            site.graph.neighbours,
            nodes,
            links,
            changes,
            scores,
            _GAUSSIAN,
            samples,
            site.dim,
            moved,
            onsets,
        )
    return np.flatnonzero(moved), onsets[moved]
