"""Which nodes can be given coordinates at all, and how a shape is laid into the site's frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.network import Neighbours, Network, lengths

_FLAT = 1e-3  # points thinner than this share of their width lie on a line, or in a plane


def span(points: Floats) -> int:
    """Return how many dimensions the points spread over: 0 for one point, -1 for none."""
    if len(points) < 2:
        return len(points) - 1
    spread = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return int((spread > max(_FLAT * spread[0], 1e-6)).sum())


def thickness(points: Floats) -> float:
    """Return how far the points stand off their best line, or plane, in all."""
    if len(points) <= points.shape[1]:
        return 0.0
    centred = points - points.mean(axis=0)
    return float(np.sqrt(max(np.linalg.eigvalsh(centred.T @ centred)[0], 0.0)))


def frame_of(anchors: Floats) -> Literal["site", "relative"]:
    """Anchors give a site's frame if they stop the map turning; a mirror may remain."""
    return "site" if span(anchors) >= anchors.shape[1] - 1 else "relative"


@kernel
def _groups(neighbours: Neighbours, needed: Ints) -> Ints:
    """Peel off nodes with too few links (group -1), and number the groups that stay linked."""
    start, nodes, _ = neighbours
    n = len(needed)
    left, group, stack = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    top = 0
    for i in range(n):
        left[i], group[i] = start[i + 1] - start[i], -2
        if left[i] < needed[i]:
            group[i], stack[top] = -1, i
            top += 1
    label, seed = -1, 0
    while top > 0 or seed < n:
        if top == 0:
            if group[seed] == -2:
                label += 1
                group[seed], stack[0], top = label, seed, 1
            seed += 1
            continue
        top -= 1
        i = stack[top]
        for p in range(start[i], start[i + 1]):
            j = nodes[p]
            left[j] -= 1
            if group[j] == -2 and (label >= 0 or left[j] < needed[j]):
                group[j], stack[top] = label, j
                top += 1
    return group


def components(network: Network, among: Bools) -> Ints:
    """Number the groups that links join, of the nodes `among`; other nodes get -1."""
    return _groups(network.graph.neighbours, np.where(among, -network.n, network.n))


@dataclass(frozen=True, kw_only=True, eq=False)
class Selection:
    """The part of a network that shares one frame."""

    rows: Ints
    links: Ints


def links_needed(network: Network) -> Ints:
    """Return the fewest links that leave each node a finite choice of positions."""
    bounded = np.isfinite(network.heights[:, 1] - network.heights[:, 0])
    return np.where(network.is_anchor, 0, np.where(bounded, 2, network.dim))


def is_floppy(network: Network) -> bool:
    """Say whether links are so scarce that countless layouts fit, and a search is wasted."""
    free = np.count_nonzero(~network.is_anchor)
    return bool(free > 60 and len(network.ranges) < 1.3 * network.dim * free)


def select(network: Network) -> Selection:
    """Choose the groups whose anchors stop them turning or, if the site has none, the largest."""
    group = _groups(network.graph.neighbours, links_needed(network))
    sizes = np.bincount(group[group >= 0])
    anchors = np.flatnonzero(network.is_anchor)
    keep = np.zeros(len(sizes) + 1, bool)  # the last entry stands for group -1
    if frame_of(network.anchors[anchors]) == "site":
        for label in np.unique(group[anchors[sizes[group[anchors]] > 1]]):
            keep[label] = frame_of(network.anchors[anchors[group[anchors] == label]]) == "site"
    elif len(sizes) and sizes.max() > 1:
        keep[sizes.argmax()] = True
    rows = np.flatnonzero(keep[group])
    return Selection(rows=rows, links=network.links_within(rows))


def align(points: Floats, targets: Floats, *, rounds: int = 1) -> Floats:
    """Move `points` rigidly, mirrored if need be, onto the rows of `targets` that are not NaN.

    Points with more columns than the targets are flattened by the same map. Further rounds
    discount the rows that fit worst."""
    known = ~np.isnan(targets[:, 0])
    source, target = points[known], targets[known]
    weights = np.full(len(source), 1 / len(source))
    for remaining in range(rounds, 0, -1):
        here, there = weights @ source, weights @ target
        covariance = (source - here).T @ ((target - there) * weights[:, None])
        # Where the targets leave a turn or a mirror open, take the one that changes least.
        covariance += np.eye(*covariance.shape) * 1e-9 * (np.abs(covariance).max() + 1e-9)
        left, _, right = np.linalg.svd(covariance, full_matrices=False)
        moved = (points - here) @ (left @ right) + there
        if remaining > 1:
            misses = lengths(moved[known] - target)
            weights = 1 / (misses**2 + np.median(misses) ** 2 + 1e-12)
            weights /= weights.sum()
    return moved


def free_motions(network: Network, positions: Floats) -> Floats:
    """Return the rigid motions, (n, dim, count), that no anchor and no fixed height prevents."""
    dim = network.dim
    centred = positions - positions.mean(axis=0)
    centred /= lengths(centred).max() + 1e-9
    planes = [(a, b) for a in range(dim) for b in range(a)]
    motions = np.zeros((network.n, dim, dim + len(planes)))
    motions[:, :, :dim] = np.eye(dim)
    for column, (a, b) in enumerate(planes, dim):
        motions[:, a, column], motions[:, b, column] = -centred[:, b], centred[:, a]
    bounded = np.isfinite(network.heights[:, 1] - network.heights[:, 0])
    held = np.vstack(
        [motions[network.is_anchor].reshape(-1, motions.shape[2]), motions[bounded, -1]]
    )
    stiffness, axes = np.linalg.eigh(held.T @ held)
    return motions @ axes[:, stiffness <= _FLAT**2 * stiffness[-1]]
