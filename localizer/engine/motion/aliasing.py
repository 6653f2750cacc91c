"""Motion that passes for noise.

A tag that ranges every few seconds while it walks gives readings that jump about, and on a site
with little else they set the noise level, so that no change stands out. What gives it away is that
each round, taken alone, fits one point far better than such noise would allow.
"""

import math

import numpy as np

from localizer.base.arrays import Array, Bools, Ints
from localizer.base.jit import kernel
from localizer.engine.motion.evidence import MOST_SPHERES, copy_out, new_spheres
from localizer.engine.records import ANCHOR, UNLOCATED
from localizer.estimate.network import RANGING, Neighbours
from localizer.estimate.place import RADIUS, SIGMA, TAIL, place
from localizer.estimate.small import distance

_ROUND = 1.0  # seconds within which ranges count as simultaneous
_CHANCE = 1.5  # what a round of true noise gains, with room to spare
_CONVINCED = 9.0


@kernel
def aliased(
    rows: Ints, neighbours: Neighbours, nodes: Array, links: Array, usual: Array, dim: int,
    started: Bools,
) -> bool:  # fmt: skip
    """Weigh each of these nodes' latest round. Mark those that move, and say if there are any."""
    spheres, _ = new_spheres()
    out, here, heights, found = np.zeros((2, 3)), np.empty(3), np.empty(2), False
    for i in rows:
        node, count = nodes[i], 0
        if node.track >= 0 or node.status == ANCHOR or node.status == UNLOCATED:
            continue
        for p in range(neighbours.start[i], neighbours.start[i + 1]):
            other, link = nodes[neighbours.nodes[p]], links[neighbours.links[p]]
            new = link.heard > max(node.weighed, node.heard - _ROUND) and link.filled > 1
            if new and link.kind == RANGING and other.status == ANCHOR and count < MOST_SPHERES:
                for a in range(3):
                    spheres[count, a] = other.position[a]
                spheres[count, RADIUS] = link.readings[link.newest]
                spheres[count, SIGMA], spheres[count, TAIL] = 0.5, 2.0
                count += 1
        if count <= dim:
            continue
        node.weighed = node.heard
        copy_out(node, here, heights)
        place(spheres[:count], dim, usual[0], heights, -np.inf, here, out)
        staying = moving = 0.0
        for sphere in spheres[:count]:
            staying += (sphere[RADIUS] - distance(here, sphere, dim)) ** 2 / count
            moving += (sphere[RADIUS] - distance(out[0], sphere, dim)) ** 2 / (count - dim)
        gain = 0.5 * (count - dim) * math.log(staying / (moving + 0.03**2)) - _CHANCE
        node.suspicion = max(node.suspicion + gain, 0.0)
        if node.suspicion > _CONVINCED:
            node.suspicion, started[i], found = 0.0, True, True
    return found
