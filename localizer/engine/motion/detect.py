"""Noticing that a resting node has started to move.

One changed link proves nothing: a path was blocked, or the far end moved. A node has moved when
one displacement explains the change in several of its links. Three kinds of change are tried:
each link's last reading against its summary (a start), their running mean (a creep), and new
links against the node's position (it was carried out of its neighbours' reach).
"""

import math

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.jit import as_int, kernel
from localizer.engine.motion.evidence import MOST_SPHERES, copy_out, new_spheres, window
from localizer.engine.records import ANCHOR, LOCATED, RECENT, UNLOCATED
from localizer.engine.summary import jitter_variance
from localizer.estimate.errors import distance_of, misfit, unit_of, widths
from localizer.estimate.network import Neighbours
from localizer.estimate.place import RADIUS, SIGMA, TAIL, place, polish
from localizer.estimate.small import distance

_START, _CREEP, _CARRIED, LIVE, SILENT = range(5)  # the columns of a node's scores
SCREEN = 18.0  # excess chi-squared at which a node gets a closer look
_GAIN = 12.0  # log likelihood by which a displacement must beat staying put
_YOUNG = 16  # readings


@kernel
def measure_changes(
    links: Array, nodes: Array, model: Array, jitter: Floats, dim: int, changes: Floats,
    scores: Floats,
) -> None:  # fmt: skip
    """Write each link's three changes with their sigmas, and add up a score for each node."""
    for k in range(len(links)):
        link, low, high = links[k], nodes[links[k].low], nodes[links[k].high]
        changes[k, _START, 1] = changes[k, _CREEP, 1] = changes[k, _CARRIED, 1] = 0.0
        if max(low.track, high.track) >= 0 or max(low.status, high.status) == UNLOCATED:
            continue
        low_live, high_live = (
            low.heard - link.heard <= window(low),
            high.heard - link.heard <= window(high),
        )
        scores[link.low, LIVE if low_live else SILENT] += 1.0
        scores[link.high, LIVE if high_live else SILENT] += 1.0
        if not link.filled or not (low_live or high_live):
            continue
        radio, one = model[link.kind], max(link.given, jitter_variance(link, jitter))
        if link.count + link.strays > 1:
            # A link's bias wanders, so a change well below its size is not motion.
            wander = (0.4 * radio.noise * unit_of(radio, link.value)) ** 2 + 0.01**2
            settled = one / max(link.count - 1, 1) + wander
            changes[k, _START, 0], changes[k, _START, 1] = link.jolt, math.sqrt(one + settled)
            changes[k, _CREEP, 0], changes[k, _CREEP, 1] = link.drift, math.sqrt(one / 9 + settled)
        if link.count < _YOUNG:
            d = distance(low.position, high.position, dim)
            one += (low.accuracy**2 + high.accuracy**2) / 6.0
            wanted = distance_of(radio, link.readings[link.newest], low.offset + high.offset)
            changes[k, _CARRIED, 0] = wanted - d
            changes[k, _CARRIED, 1] = widths(radio, d, one)[0] * unit_of(radio, d)
        for test in range(3):
            if changes[k, test, 1] > 0.0:
                excess = min((changes[k, test, 0] / changes[k, test, 1]) ** 2, 16.0) - 1.0
                scores[link.low, test] += excess * low_live
                scores[link.high, test] += excess * high_live


@kernel
def confirm(
    rows: Ints, neighbours: Neighbours, nodes: Array, links: Array, changes: Floats,
    scores: Floats, usual: Array, dim: int, started: Bools,
) -> None:  # fmt: skip
    """Mark the suspects that moved. The links of each one found no longer count against others.

    `usual` is a model whose shares of blocked and wild links are the ones assumed at first."""
    spheres, _ = new_spheres()
    out, here, heights = np.zeros((2, 3)), np.empty(3), np.empty(2)
    for turn in range(2 * len(rows)):
        i, second_pass = rows[turn % len(rows)], turn >= len(rows)
        node = nodes[i]
        for test in range(3):
            if started[i] or node.status == ANCHOR or scores[i, test] <= SCREEN:
                continue
            # A link not heard since the new ones appeared cannot vouch for the old place.
            since = node.heard if test == _CARRIED else node.heard - window(node)
            for k in neighbours.links[neighbours.start[i] : neighbours.start[i + 1]]:
                if abs(changes[k, test, 0]) > 3.5 * changes[k, test, 1] > 0.0:
                    since = max(min(since, links[k].heard), node.heard - window(node))
            count = strained = current = 0
            for p in range(neighbours.start[i], neighbours.start[i + 1]):
                j, k = neighbours.nodes[p], neighbours.links[p]
                if started[j] or links[k].heard < since:
                    continue
                current += changes[k, _START, 1] > 0.0 or changes[k, test, 1] > 0.0
                if changes[k, test, 1] > 0.0 and count < MOST_SPHERES:
                    change, sigma = changes[k, test, 0], changes[k, test, 1]
                    for a in range(3):
                        spheres[count, a] = nodes[j].position[a]
                    spheres[count, RADIUS] = (
                        distance(node.position, nodes[j].position, dim) + change
                    )
                    spheres[count, SIGMA], spheres[count, TAIL] = sigma, 15.0 * sigma
                    strained += abs(change) > 3.5 * sigma
                    count += 1
            if second_pass:  # among others that move, no one displacement explains a node's links
                started[i] = test == _CREEP and strained >= max(2, 0.6 * current)
                continue
            if count < 2 or (test == _CARRIED and strained < 0.7 * current):
                continue
            copy_out(node, here, heights)
            seen = spheres[:count]
            staying = polish(seen, dim, usual[0], heights, here, as_int(0))
            moved, _ = place(seen, dim, usual[0], heights, -np.inf, here, out)
            explained = 0.0
            for sphere in seen:
                before = (sphere[RADIUS] - distance(here, sphere, dim)) / sphere[SIGMA]
                after = (sphere[RADIUS] - distance(out[0], sphere, dim)) / sphere[SIGMA]
                if abs(before) > 2.0 and abs(after) < min(3.0, abs(before) - 1.0):
                    explained += 1.5 if before < -10.0 else 1.0  # no blocked path reads short
            enough = dim + 1.0 if test == _CARRIED else 2.0
            started[i] = staying - moved > _GAIN and explained >= enough


@kernel
def find_strayed(
    rows: Ints, neighbours: Neighbours, nodes: Array, links: Array, model: Array, jitter: Floats,
    dim: int, since: Floats,
) -> None:  # fmt: skip
    """Find the nodes that went where too few hear them to place them, and write when.

    Their old links are silent, and each live one has contradicted them three times running."""
    for i in rows:
        node, first, telling = nodes[i], np.inf, False
        if node.track >= 0 or node.status == ANCHOR or node.status == UNLOCATED:
            continue
        for p in range(neighbours.start[i], neighbours.start[i + 1]):
            other, link = nodes[neighbours.nodes[p]], links[neighbours.links[p]]
            if node.heard - link.heard > window(node):
                continue
            radio, d = model[link.kind], distance(node.position, other.position, dim)
            doubt = jitter_variance(link, jitter) + (node.accuracy**2 + other.accuracy**2) / 6.0
            sigma = widths(radio, d, max(doubt, link.given))[0]
            against = link.filled >= 3 and other.track < 0 and other.status <= LOCATED
            short = True
            for back in range(min(link.filled, 3)):
                slot = (link.newest + RECENT - back) % RECENT
                e = misfit(radio, link.readings[slot], d, node.offset + other.offset)[0]
                against, short = against and abs(e) > 3.5 * sigma, short and e < 0.0
                first = min(first, link.times[slot])
            # A blocked path can make a range as long as it likes; a signal, only so weak.
            telling |= short or link.kind > 0
            if not against:
                first = np.inf
                break
        if telling and first < np.inf:
            since[i] = first
