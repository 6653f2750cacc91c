"""Mirror images in flat anchors, and what height bounds say of a mirror image."""

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.model.heights import UPRIGHT
from localizer.network.calibrated import CalibratedGraph
from localizer.network.frame import best_plane, reflect, span
from localizer.network.graph import Network, lengths


def is_layer(links: CalibratedGraph) -> bool:
    """Say whether height bounds keep most nodes within a layer that is thin beside their links."""
    room = np.ptp(links.heights[~links.network.is_anchor], axis=1)
    return bool(2 * np.count_nonzero(room < 0.5 * links.reach) > len(room))


def ruled_out(heights: Floats, here: Floats, images: Floats) -> Bools:
    """Return which mirror images lie beyond the height bounds, by a quarter of the way there."""
    beyond = np.maximum(heights[:, 0] - images[:, -1], images[:, -1] - heights[:, 1])
    return beyond > 0.25 * lengths(images - here)


def anchor_images(network: Network, positions: Floats) -> tuple[Floats, Bools, Floats] | None:
    """If the anchors all lie in one plane, return each node's image in it, whether the height
    bounds let its whole group go there, and the plane."""
    anchors, free = network.anchors[network.is_anchor], ~network.is_anchor
    if span(anchors) != network.dim - 1:
        return None
    plane = best_plane(anchors)
    plane *= np.sign(plane[:3] @ [0.01, 1.0, 100.0])  # not to depend on the order of the anchors
    images, (low, high) = reflect(positions, plane), network.heights.T
    out = free & ((images[:, -1] < low + 0.01) | (images[:, -1] > high - 0.01))
    if abs(plane[2]) > 0.1 and out.any():
        group = network.graph.components(free)
        free &= ~np.isin(group, group[out])
    return images, free, plane


def on_one_side(
    network: Network, positions: Floats, rows: Bools, like: Floats | None = None
) -> Floats:
    """Mirror groups of these rows in upright flat anchors: all to one side, or each to its side in
    `like`."""
    if (found := anchor_images(network, positions)) is None or abs(found[2][2]) > UPRIGHT:
        return positions
    (images, free, plane), group = found, network.graph.components(~network.is_anchor) + 1
    sides = np.bincount(group, positions @ plane[: network.dim] - plane[3])
    if like is not None:
        sides *= np.bincount(group, like @ plane[: network.dim] - plane[3])
    flipped = (sides < 0) & (np.bincount(group, ~rows | ~free) == 0)
    return np.where(flipped[group, None], images, positions)
