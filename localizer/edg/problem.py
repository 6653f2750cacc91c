"""A caller's pairs and distances, checked and brought to a standard scale."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Floats, Ints
from localizer.edg.operator import measure


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    n: int
    pairs: Ints
    squared: Floats  # over `unit`, so that the largest is 1
    weights: Floats  # with a mean of 1
    unit: float  # the caller's largest squared distance
    stiffness: Floats  # for each point, about the curvature of the misfit as it moves
    neighbours: Ints  # for each point, how many others it is paired with

    def residuals(self, points: Floats) -> Floats:
        return measure(self.pairs, points) - self.squared

    def misfit(self, points: Floats, offset: float = 0.0) -> float:
        """The weighted root mean square of the residuals, as a share of the squared distances'."""
        errors = self.residuals(points) + offset
        return float(np.sqrt((self.weights @ errors**2) / (self.weights @ self.squared**2)))

    def per_point(self, values: Floats) -> Floats:
        """Sum one value for each pair onto both of its points."""
        return _per_point(self.n, self.pairs, values)


def check_problem(
    n: int, pairs: ArrayLike, squared: ArrayLike, weights: ArrayLike | None
) -> Problem:
    """Raise a ValueError that names the first fault, or return the scaled problem.

    A pair may repeat, in either order. Noise may make a squared distance negative. A pair of
    weight zero counts as absent.
    """
    check_count("n", n, 2)
    ends = check_pairs(n, pairs)
    b = _check_values("squared", squared, len(ends))
    w = np.ones(len(b)) if weights is None else _check_values("weights", weights, len(ends))
    if (w < 0).any():
        k = np.argmax(w < 0)
        raise ValueError(f"weights[{k}] is {w[k]}, but must not be negative")
    if not w.all():
        ends, b, w = ends[w > 0], b[w > 0], w[w > 0]
    if n > 2 * len(ends) + 1_000_000:  # too many points even to list the pieces
        raise ValueError(f"the graph is in pieces: {len(ends)} pairs cannot join {n} points")
    graph = adjacency(n, ends, np.ones(len(ends)))
    _check_connected(graph)
    if b.max() <= 0:
        raise ValueError("no squared distance is positive, so there is no shape to recover")
    unit = float(b.max())
    b, w = b / unit, w / w.max()
    w /= w.mean()
    # The floor serves a point whose neighbours all lie on top of it.
    stiffness = _per_point(n, ends, w * (np.abs(b) + 0.01 * np.abs(b).mean()))
    return Problem(
        n=int(n),
        pairs=ends,
        squared=b,
        weights=w,
        unit=unit,
        stiffness=stiffness,
        neighbours=np.diff(graph.indptr),
    )


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} is {value!r}, but must be a whole number, {least} or more")


def check_pairs(n: int, pairs: ArrayLike) -> Ints:
    """Return the pairs as an (m, 2) array of distinct indices below n."""
    given = np.asarray(pairs)
    if given.ndim != 2 or given.shape[1] != 2:
        raise ValueError(f"pairs has shape {given.shape}, but must have shape (m, 2)")
    if given.dtype.kind not in "iuf":
        raise ValueError(f"pairs holds values of type {given.dtype}, but must hold indices")
    valid = (given >= 0) & (given < n)
    if given.dtype.kind == "f":
        valid &= given == np.floor(given)
    if not valid.all():
        k, end = np.argwhere(~valid)[0]
        raise ValueError(
            f"pairs[{k}] holds the index {given[k, end]}, which is out of range: "
            f"with n = {n}, an index is a whole number from 0 to {n - 1}"
        )
    ends = np.array(given, np.int64, order="C")
    if (same := ends[:, 0] == ends[:, 1]).any():
        k = np.argmax(same)
        raise ValueError(f"pairs[{k}] joins point {ends[k, 0]} to itself; leave that pair out")
    return ends


def _check_values(name: str, values: ArrayLike, m: int) -> Floats:
    array = np.asarray(values, np.float64)
    if array.shape != (m,):
        raise ValueError(
            f"{name} has shape {array.shape}, but needs one value for each of {m} pairs"
        )
    if not np.isfinite(array).all():
        k = np.argmin(np.isfinite(array))
        raise ValueError(f"{name}[{k}] is {array[k]}, but must be finite; leave that pair out")
    return array


def adjacency(n: int, pairs: Ints, values: Floats) -> Any:
    """Return the symmetric sparse matrix of the pairs' values. A repeated pair holds its sum."""
    # SciPy's graphs are slow to load, and the unchecked core has no use for them.
    from scipy.sparse import coo_array

    graph = coo_array((values, tuple(pairs.T.astype(np.int32))), shape=(n, n)).tocsr()
    return graph + graph.T


def _check_connected(graph: Any) -> None:
    from scipy.sparse.csgraph import connected_components

    count, labels = connected_components(graph, directed=False)
    if count > 1:
        main = labels == np.bincount(labels).argmax()
        raise ValueError(
            f"the graph is in {count} pieces: no chain of pairs joins point {main.argmin()} "
            f"to point {main.argmax()}. Add pairs, or solve each piece alone"
        )


def _per_point(n: int, pairs: Ints, values: Floats) -> Floats:
    return np.add(np.bincount(pairs[:, 0], values, n), np.bincount(pairs[:, 1], values, n))
