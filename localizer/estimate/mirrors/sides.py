"""The rules that choose between mirror images, where the ranges cannot."""

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.estimate.frame import components, span
from localizer.estimate.local import Web
from localizer.estimate.mirrors.parts import best_plane, reflect
from localizer.estimate.network import Network, lengths

_SUNK = 0.25  # metres that noise may put a node on the floor below it


def height_vote(here: Floats, there: Floats, floor: float) -> Floats:
    """Return, for each pair of positions, 1 for `there`, -1 for `here`, or 0 to leave it be.

    Of two heights the lower is guessed, unless it is below the floor. Just below the floor there
    is no vote, so that noise does not move a node back and forth."""
    if here.shape[1] == 2:
        return np.zeros(len(here))
    rise = there[:, 2] - here[:, 2]
    depth = floor - np.minimum(here[:, 2], there[:, 2])
    allowed = np.minimum(_SUNK, 0.1 * np.abs(rise))
    upper = (depth > allowed) * 1.0 - (depth < 0.5 * allowed)
    return upper * np.sign(rise) * (np.abs(rise) > 0.7 * lengths(there - here))


def is_level(web: Web) -> bool:
    """Say whether height bounds keep most nodes within a layer that is thin beside their links."""
    free = ~web.network.is_anchor
    return bool(
        2 * np.count_nonzero(np.ptp(web.heights[free], axis=1) < 0.5 * web.reach) > free.sum()
    )


def anchor_plane(network: Network) -> Floats | None:
    """Return the plane, or in 2-D the line, if the anchors all lie in one and fix it."""
    anchors = network.anchors[network.is_anchor]
    if span(anchors) != network.dim - 1:
        return None
    plane = best_plane(anchors)
    # Its sign must not depend on the order of the anchors.
    return plane * np.sign(plane[:3] @ [0.01, 1.0, 100.0])


def free_to_mirror(network: Network, positions: Floats, plane: Floats) -> Bools:
    """Return the nodes whose whole group could be mirrored, given the height bounds."""
    free = ~network.is_anchor
    if abs(plane[2]) < 0.1:
        return free
    (low, high), z = network.heights.T, reflect(positions, plane)[:, 2]
    if (out := free & ((z < low + 0.01) | (z > high - 0.01))).any():
        group = components(network, free)
        free &= ~np.isin(group, group[out])
    return free


def ruled_out(heights: Floats, here: Floats, images: Floats) -> Bools:
    """Return which mirror images lie well beyond the height bounds."""
    if here.shape[1] == 2:
        return np.zeros(len(here), bool)
    beyond = np.maximum(heights[:, 0] - images[:, 2], images[:, 2] - heights[:, 1])
    return beyond > 0.25 * lengths(images - here)


def to_one_side(network: Network, positions: Floats, rows: Bools) -> None:
    """Mirror groups of these rows onto the same side of flat anchors; review sees to heights."""
    plane = anchor_plane(network)
    if plane is None or abs(plane[2]) > 0.7 or not rows.any():
        return
    group, images = components(network, ~network.is_anchor) + 1, reflect(positions, plane)
    sides = np.bincount(group, positions @ plane[: network.dim] - plane[3])
    held = np.bincount(group, ~rows | ~free_to_mirror(network, positions, plane))
    flipped = ((sides < 0) & (held == 0))[group]
    positions[flipped] = images[flipped]
