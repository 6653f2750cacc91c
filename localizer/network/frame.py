"""Frames: which nodes can be given coordinates at all, and the rigid motions of a shape."""

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.network.graph import Network, lengths

_FLAT = 1e-3  # points thinner than this share of their width lie on a line, or in a plane


def _spread(points: Floats) -> Floats:
    return np.linalg.svd(points - points.mean(axis=0), compute_uv=False)


def span(points: Floats) -> int:
    """Return how many dimensions the points spread over: 0 for one point, -1 for none."""
    if len(points) < 2:
        return len(points) - 1
    spread = _spread(points)
    return int((spread > max(_FLAT * spread[0], 1e-6)).sum())


def thickness(points: Floats) -> float:
    """Return how far the points stand off their best line, or plane, in all."""
    return float(_spread(points)[-1]) if len(points) > points.shape[1] else 0.0


def is_relative(anchors: Floats) -> bool:
    """Anchors give a site's frame if they stop the map turning; a mirror may remain."""
    return span(anchors) < anchors.shape[1] - 1


def select(network: Network) -> Bools:
    """Choose the groups whose anchors stop them turning or, if the site has none, the largest."""
    needed = np.where(network.is_anchor, 0, np.where(network.is_bounded, 2, network.dim))
    group, anchors = network.graph.cores(needed), np.flatnonzero(network.is_anchor)
    sizes = np.bincount(group[group >= 0])
    keep = np.zeros(len(sizes) + 1, bool)  # the last entry stands for group -1
    if not network.relative:
        for label in np.unique(group[anchors[sizes[group[anchors]] > 1]]):
            keep[label] = not is_relative(network.anchors[anchors[group[anchors] == label]])
    elif len(sizes) and sizes.max() > 1:
        keep[sizes.argmax()] = True
    return keep[group]


def align(points: Floats, targets: Floats, *, rounds: int = 1) -> Floats:
    """Move `points` rigidly, mirrored if need be, onto the rows of `targets` that are not NaN.

    This is orthogonal Procrustes (Schönemann, 1966). Points with more columns than the targets are
    flattened by the same map. Further rounds discount the rows that fit worst."""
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


def align_held(points: Floats, guide: Floats, held: Floats, targets: Floats) -> Floats:
    """Align the points `held` with their targets and, as far as that leaves free, all with
    `guide`."""
    copies = max(len(points), 1000)
    both = (
        np.vstack([points, held.repeat(copies, 0)]),
        np.vstack([guide, targets.repeat(copies, 0)]),
    )
    return align(*both, rounds=1 if len(held) else 3)[: len(points)]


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
    anchored = motions[network.is_anchor].reshape(-1, motions.shape[2])
    held = np.vstack([anchored, motions[network.is_bounded, -1]])
    stiffness, axes = np.linalg.eigh(held.T @ held)
    return motions @ axes[:, stiffness <= _FLAT**2 * stiffness[-1]]


def best_plane(points: Floats, weights: Floats | None = None) -> Floats:
    """Return the plane, or in 2-D the line, nearest to the points: a unit normal, then its
    level."""
    weights = np.ones(len(points)) if weights is None else weights
    plane, centre = np.zeros(4), weights @ points / weights.sum()
    normal = np.linalg.eigh((points - centre).T * weights @ (points - centre))[1][:, 0]
    plane[: len(normal)], plane[3] = normal, normal @ centre
    return plane


def reflect(points: Floats, plane: Floats) -> Floats:
    """Mirror points in a plane, or each in its own."""
    normal = plane[..., : points.shape[1]]
    return points - 2 * ((points * normal).sum(axis=1) - plane[..., 3])[:, None] * normal
