"""Layouts in a frame of their own, from path lengths and from Algorithm 2."""

import numpy as np
from scipy.sparse import csr_matrix

from localizer.base.arrays import Floats, Ints
from localizer.edg.gram import classical_mds
from localizer.edg.noisy import algorithm2
from localizer.estimate.local import Web

_FEW = 64  # landmarks; also nodes whose paths are found before SciPy's graph module would load


def _embed(paths: Floats, landmarks: Ints, dim: int) -> Floats:
    """Landmark MDS (de Silva and Tenenbaum, 2004). `paths` has a column for each landmark."""
    finite = np.isfinite(paths)
    squared = np.where(finite, paths, paths[finite].max()) ** 2
    squared -= squared[landmarks].mean(axis=0)
    squared -= squared.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(-0.5 * squared[landmarks])
    values, vectors = values[::-1][:dim], vectors[:, ::-1][:, :dim]
    layout = np.zeros((len(paths), dim))
    floor = 1e-4 * values[0] + 1e-12
    layout[:, : len(values)] = -0.5 * squared @ vectors / np.sqrt(np.maximum(values, floor))
    return layout


def _paths_among(web: Web, rows: Ints) -> Floats:
    """Return the shortest paths within a few nodes, by Floyd and Warshall's method."""
    entries, count = web.entries(rows), len(rows)
    web.slots[rows] = np.arange(count)
    far = web.slots[web.neighbours.nodes[entries]]
    web.slots[rows] = -1
    paths = np.full((count, count + 1), np.inf)  # the last column takes links that lead outside
    near = np.arange(count).repeat(web.network.graph.degrees[rows])
    paths[near, far] = web.radii[web.neighbours.links[entries]]
    paths = paths[:, :count]
    np.fill_diagonal(paths, 0.0)
    for k in range(count):
        np.minimum(paths, paths[:, k, None] + paths[k], out=paths)
    return paths


def shortest_paths(web: Web, sources: Ints) -> Floats:
    """Return the length of the shortest path to each node, in a column for each source."""
    n = web.network.n
    if n <= _FEW:
        return _paths_among(web, np.arange(n))[:, sources]
    from scipy.sparse.csgraph import dijkstra

    start, nodes, links = web.neighbours
    graph = csr_matrix((np.maximum(web.radii[links], 1e-3), nodes, start), shape=(n, n))
    return dijkstra(graph, indices=sources).T


def small_mds(web: Web, rows: Ints, dim: int) -> Floats:
    """Return classical MDS of the shortest paths among a few nodes."""
    return _embed(_paths_among(web, rows), np.arange(len(rows)), dim)


def path_mds(web: Web, dim: int) -> Floats:
    """Return MDS of the shortest paths from some landmarks."""
    n = web.network.n
    landmarks = np.random.default_rng(0).permutation(n)[:_FEW]
    return _embed(shortest_paths(web, landmarks), landmarks, dim)


def unfold(web: Web, start: Floats, *, pinned: bool) -> Floats:
    """Spread out a factor of higher rank by Algorithm 2, and flatten it.

    A negative trace weight rewards distance from the centre, which opens folds; the spare columns
    give them room to open through, and are then squeezed out. If anchors are `pinned`, the first
    columns are a layout in their frame."""
    network, dim = web.network, web.network.dim
    squared, weights = web.radii**2, (web.radii + 0.2 * web.reach) ** -2.0
    held = network.is_anchor & pinned
    mobility, factor = ~held / network.graph.degrees, start * ~held[:, None]
    factor[held, :dim] = network.anchors[held]
    centre = factor.mean(axis=0)
    factor -= centre
    for stretch in (0.1, 0.03, 0.01, 0.0, 0.0, 0.0):
        # The pull that would lengthen the links by about this share.
        pull = stretch * float(weights @ squared**2 / (np.sum(factor**2) + 1e-12))
        factor = algorithm2(
            network.pairs, squared, weights, factor,
            trace_weight=-pull, steps=70, mobility=mobility,
        ).factor  # fmt: skip
        factor = factor if pinned else classical_mds(factor, factor.shape[1])
        if pinned or not stretch:
            factor[:, dim:] *= 0.3
    return factor[:, :dim] + centre[:dim]
