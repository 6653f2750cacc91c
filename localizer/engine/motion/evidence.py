"""A node's latest ranges, as spheres to place it by."""

from typing import Any

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import kernel
from localizer.engine.records import UNLOCATED
from localizer.estimate.errors import unit_of
from localizer.estimate.network import Neighbours
from localizer.estimate.place import SPHERE_COLUMNS, set_sphere

MOST_SPHERES = 48


@kernel
def window(node: Any) -> float:
    """Return how far back from its last range a node's links still speak of the present."""
    return 1.6 * node.period + 0.2 if node.period else 3.0


@kernel
def links_to_place(node: Any, dim: int) -> int:
    return 2 if node.heights[1] - node.heights[0] < np.inf else dim


@kernel
def new_spheres() -> tuple[Floats, Ints]:
    """Return room for the spheres of one node, and for the links that they came from."""
    return np.empty((MOST_SPHERES, SPHERE_COLUMNS)), np.empty(MOST_SPHERES, np.int64)


@kernel
def copy_out(node: Any, position: Floats, heights: Floats) -> None:
    """Copy a node's fields to plain arrays, for which `place` is already compiled."""
    heights[0], heights[1] = node.heights[0], node.heights[1]
    for a in range(3):
        position[a] = node.position[a]


@kernel
def latest_spheres(
    i: int, neighbours: Neighbours, nodes: Array, links: Array, model: Array, senses: Array,
    dim: int, speed: float, spheres: Floats, used: Ints,
) -> int:  # fmt: skip
    """Fill a sphere for each of node i's current links to a placed node, and return how many.

    Each is carried to the time of the node's last range by both ends' velocities, which may be
    wrong by `speed`."""
    node, count = nodes[i], 0
    for p in range(neighbours.start[i], neighbours.start[i + 1]):
        other, link = nodes[neighbours.nodes[p]], links[neighbours.links[p]]
        age = node.heard - link.heard
        if other.status == UNLOCATED or age > window(node) or not link.filled:
            continue
        if count == MOST_SPHERES:
            break
        reading, radio = link.readings[link.newest], model[link.kind]
        learned = senses[link.kind].variance * unit_of(radio, reading) ** 2
        known = link.given + learned + (speed * age) ** 2
        for a in range(dim):
            known += other.covariance[a, a] / dim
        bias = node.offset + other.offset
        set_sphere(spheres[count], other.position[:dim], radio, reading, known, bias)
        for a in range(dim):
            spheres[count, a] += node.velocity[a] * age
            spheres[count, a] -= other.velocity[a] * min(other.heard - link.heard, 3.0)
        used[count] = neighbours.links[p]
        count += 1
    return count
