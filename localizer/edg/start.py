"""Factors to start from, in the problem's scaled unit."""

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Floats, Ints
from localizer.edg.gram import centred, classical_mds
from localizer.edg.operator import measure
from localizer.edg.problem import Problem, adjacency

_PIVOTS = 20


def given_start(problem: Problem, start: ArrayLike) -> Floats:
    P = centred(start, "start")
    if len(P) != problem.n:
        raise ValueError(f"start has {len(P)} rows, but needs one for each of {problem.n} points")
    return P / np.sqrt(problem.unit)


def widen(problem: Problem, points: Floats, rank: int, rng: np.random.Generator) -> Floats:
    """Bring points to `rank` columns. Spare ones get noise: at zero, their gradient is zero."""
    P = classical_mds(points, rank)
    # Noise on the scale of the misfit lets a poor start move, and leaves a good one nearly alone.
    noise = 0.1 * np.sqrt(np.abs(problem.residuals(P)).mean() / rank)
    spare = P.std(axis=0) < noise
    P[:, spare] += noise * rng.normal(size=(problem.n, spare.sum()))
    return P


def pivot_mds(n: int, pairs: Ints, lengths: Floats, dim: int, pivots: int = _PIVOTS) -> Floats:
    """Place the points of a connected graph by their shortest paths to a few far-flung pivots.

    Where only near neighbours are paired, a random start ends folded, and this one does not. It is
    the pivot MDS of Brandes and Pich (2006), scaled to the given lengths.
    """
    from scipy.sparse.csgraph import dijkstra

    graph = adjacency(n, pairs, np.maximum(lengths, 1e-6))
    graph.data /= adjacency(n, pairs, np.ones(len(pairs))).data  # the mean of repeats
    paths, nearest = np.empty((n, min(max(pivots, 2 * dim), n))), np.full(n, np.inf)
    for column in paths.T:
        column[:] = dijkstra(graph, indices=nearest.argmax())
        np.minimum(nearest, column, out=nearest)
    inner = paths**2
    points = classical_mds(inner - inner.mean(axis=1, keepdims=True), dim)
    # An axis of that matrix is as long as the square of the true one.
    points /= np.sqrt(np.maximum(points.std(axis=0), 1e-300))
    return points * np.sqrt(lengths @ lengths / measure(pairs, points).sum())


def path_start(problem: Problem, dim: int) -> Floats:
    return pivot_mds(problem.n, problem.pairs, np.sqrt(np.maximum(problem.squared, 0.0)), dim)
