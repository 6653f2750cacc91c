"""The sparsity pattern of a network's normal matrix, and its LDL' factorization by QDLDL.

Only the upper triangle is stored, by column. A node's column holds the blocks of its lower-numbered
neighbours, then its own. The calibration's columns come last, and are full.
"""

import weakref
from collections import deque
from copy import copy
from typing import NamedTuple

import numpy as np
import qdldl
from scipy.sparse import csc_matrix

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.network.graph import Graph
from localizer.network.inverse import entry_places, selected_inverse

_FEW_UNKNOWNS = 500  # fewer are factored in less time than an iteration takes to set up
_RESIDUAL = 0.05  # the share of the gradient that an iterative solve may leave for the next step
_MOST_ITERATIONS = 20


class Storage(NamedTuple):
    """Where entries go: row a, column b of link k's block is at `columns[j*B+b] + below[k] + a`."""

    columns: Ints
    below: Ints
    block: int
    terms: int


@kernel
def _fill_rows(pairs: Ints, storage: Storage, rows: Ints) -> None:
    columns, below, block, terms = storage
    for k in range(len(pairs)):
        for b in range(block):
            for a in range(block):
                rows[columns[pairs[k, 1] * block + b] + below[k] + a] = pairs[k, 0] * block + a
    size = len(columns) - 1
    for column in range(size):
        for back in range(column % block + 1 if column < size - terms else column + 1):
            rows[columns[column + 1] - 1 - back] = column - back


class Pattern:
    def __init__(self, graph: Graph, block: int, terms: int) -> None:
        n, pairs = graph.n, graph.pairs
        lower = np.bincount(pairs[:, 1], minlength=n)
        order = np.argsort(pairs[:, 1] * n + pairs[:, 0])
        below = np.empty(len(pairs), np.int64)
        below[order] = (np.arange(len(pairs)) - (np.cumsum(lower) - lower)[pairs[order, 1]]) * block
        node_columns = (lower[:, None] * block + np.arange(1, block + 1)).ravel()
        columns = np.cumsum(np.r_[0, node_columns, n * block + np.arange(1, terms + 1)])
        self.storage, self.size = Storage(columns, below, block, terms), n * block + terms
        self.diagonal, self.rows = columns[1:] - 1, np.empty(columns[-1], np.int64)
        _fill_rows(pairs, self.storage, self.rows)
        self._blank = csc_matrix((np.zeros(columns[-1]), self.rows, columns), (self.size,) * 2)
        # What follows from the pattern alone is kept: a solver that nobody owns any longer, for its
        # ordering; where the inverse's entries lie; and the iterations that cost half a
        # factorization.
        self.idle: deque[tuple[qdldl.Solver, csc_matrix]] = deque(maxlen=1)
        self.places: Ints | None = None
        self.iterations: int | None = None

    def matrix(self, values: Floats) -> csc_matrix:
        matrix = copy(self._blank)
        matrix.data = values
        return matrix


_patterns: weakref.WeakKeyDictionary[Graph, Pattern] = weakref.WeakKeyDictionary()


def pattern_of(graph: Graph, block: int, terms: int) -> Pattern:
    """Return the graph's pattern. The latest shape is remembered for as long as the graph lives."""
    if graph not in _patterns or _patterns[graph].storage[2:] != (block, terms):
        _patterns[graph] = Pattern(graph, block, terms)
    return _patterns[graph]


class Factorization:
    """One matrix, factored. It never changes."""

    def __init__(self, pattern: Pattern, values: Floats) -> None:
        self.pattern = pattern
        try:
            self._solver, self._matrix = pattern.idle.pop()
        except IndexError:
            self._matrix = pattern.matrix(values)
            self._solver = qdldl.Solver(self._matrix, upper=True)
        else:
            self._matrix.data = values
            self._solver.update(self._matrix, upper=True)

    def __del__(self) -> None:
        if hasattr(self, "_solver"):
            self.pattern.idle.append((self._solver, self._matrix))

    def solve(self, right: Floats) -> Floats:
        return self._solver.solve(right)

    def solve_near(self, values: Floats, right: Floats) -> Floats | None:
        """Solve with other values, by conjugate gradients that this factorization preconditions.

        Return None as soon as factoring anew would have been cheaper."""
        pattern = self.pattern
        if pattern.size < _FEW_UNKNOWNS:
            return None
        from scipy.sparse.linalg import LinearOperator, cg

        if pattern.iterations is None:
            heights = np.diff(self._solver.factors()[0].indptr).astype(float)
            cheaper = int(heights @ heights / (heights.sum() + len(values)) / 8)
            pattern.iterations = min(cheaper + 1, _MOST_ITERATIONS)
        upper, diagonal = pattern.matrix(values), values[pattern.diagonal]
        lower = upper.T
        H = LinearOperator(upper.shape, lambda x: upper @ x + lower @ x - diagonal * x, dtype=float)
        M = LinearOperator(upper.shape, self.solve, dtype=float)
        x, unfinished = cg(H, right, rtol=_RESIDUAL, maxiter=pattern.iterations, M=M)
        return None if unfinished else x

    def inverse(self) -> Floats:
        """Return the entries of the matrix's inverse, stored as the matrix is."""
        pattern, (lower, diagonal, order) = self.pattern, self._solver.factors()
        if not (diagonal > 0).all():  # qdldl reports no failure of its own
            raise FloatingPointError("the normal equations are not positive definite")
        starts, rows = lower.indptr.astype(np.int64), lower.indices.astype(np.int32, copy=False)
        if pattern.places is None:
            rank, columns = np.argsort(order), pattern.storage.columns
            pattern.places = entry_places(columns, pattern.rows, rank, starts, rows)
        return selected_inverse(starts, rows, lower.data, diagonal)[pattern.places]
