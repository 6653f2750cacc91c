"""The normal equations of a network: their fixed sparsity pattern, and their factorization.

The unknowns are one block per node (its coordinates, then its offset if offsets are in use),
followed by the calibration terms. Only the upper triangle is stored, by column. A node's column
holds the blocks of its lower-numbered neighbours, then its own.
"""

from typing import NamedTuple

import numpy as np
import qdldl
from scipy.sparse import csc_matrix

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.inverse import entry_places, selected_inverse
from localizer.estimate.network import Graph

_SMALL = 500  # unknowns; fewer are factored in no time
_LEFT = 0.1  # the share of a step that an iterative solve may leave for the next one


class Layout(NamedTuple):
    """Where entries go: row a, column b of link k's block is at `columns[j*B+b] + below[k] + a`."""

    columns: Ints
    below: Ints
    block: int
    terms: int


@kernel
def _fill_rows(pairs: Ints, layout: Layout, rows: Ints) -> None:
    columns, below, block, terms = layout
    for k in range(len(pairs)):
        for b in range(block):
            for a in range(block):
                rows[columns[pairs[k, 1] * block + b] + below[k] + a] = pairs[k, 0] * block + a
    size = len(columns) - 1
    for column in range(size):
        own = column % block + 1 if column < size - terms else column + 1
        for back in range(own):
            rows[columns[column + 1] - 1 - back] = column - back


class System:
    """A factorization that is ordered once and then redone for each new set of values."""

    def __init__(self, graph: Graph, block: int, terms: int) -> None:
        n, pairs = graph.n, graph.pairs
        lower = np.bincount(pairs[:, 1], minlength=n)
        order = np.argsort(pairs[:, 1] * n + pairs[:, 0])
        below = np.empty(len(pairs), np.int64)
        below[order] = (np.arange(len(pairs)) - (np.cumsum(lower) - lower)[pairs[order, 1]]) * block
        node_columns = (lower[:, None] * block + np.arange(1, block + 1)).ravel()
        columns = np.cumsum(np.r_[0, node_columns, n * block + np.arange(1, terms + 1)])
        self.layout = Layout(columns, below, block, terms)
        self.size = n * block + terms
        self._rows = np.empty(columns[-1], np.int64)
        _fill_rows(pairs, self.layout, self._rows)
        self._matrix = csc_matrix(
            (np.zeros(columns[-1]), self._rows, columns), shape=(self.size, self.size)
        )
        self._solver: qdldl.Solver | None = None
        self._places: Ints | None = None
        self._patience: int | None = None  # iterations that cost half a factorization

    @staticmethod
    def of(graph: Graph, block: int, terms: int) -> "System":
        """Return the graph's system of this shape. Only the latest shape is kept."""
        if (block, terms) not in graph.systems:
            graph.systems.clear()
            graph.systems[block, terms] = System(graph, block, terms)
        return graph.systems[block, terms]

    def factor(self, values: Floats) -> None:
        self._matrix.data = values
        if self._solver is None:
            self._solver = qdldl.Solver(self._matrix, upper=True)
        else:
            self._solver.update(self._matrix, upper=True)

    def solve(self, right: Floats) -> Floats:
        assert self._solver is not None
        return self._solver.solve(right)

    def solve_near(self, values: Floats, right: Floats) -> Floats | None:
        """Solve with other values, by conjugate gradients on the factor that is already there.

        Return None if there is none, or as soon as factoring anew would have been cheaper."""
        if self._solver is None or self.size < _SMALL:
            return None
        if self._patience is None:
            heights = np.diff(self._solver.factors()[0].indptr).astype(float)
            self._patience = min(int(heights @ heights / (heights.sum() + len(values)) / 8), 20)
        self._matrix.data, diagonal = values, values[self.layout.columns[1:] - 1]
        x, residual = np.zeros(self.size), right.copy()
        direction = self.solve(residual)
        first = size = residual @ direction
        for _ in range(self._patience):
            image = self._matrix @ direction + self._matrix.T @ direction - diagonal * direction
            length = size / (direction @ image + 1e-300)
            x += length * direction
            residual -= length * image
            smoothed = self.solve(residual)
            size, before = residual @ smoothed, size
            if size <= _LEFT**2 * first:
                return x
            direction = smoothed + size / before * direction
        return None

    def inverse(self) -> Floats:
        """Return the entries of the factored matrix's inverse, in the matrix's own layout."""
        assert self._solver is not None
        lower, diagonal, order = self._solver.factors()
        if not (diagonal > 0).all():  # qdldl reports no failure of its own
            raise FloatingPointError("the normal equations are not positive definite")
        starts, rows = lower.indptr.astype(np.int64), lower.indices.astype(np.int32, copy=False)
        if self._places is None:
            rank = np.argsort(order)
            self._places = entry_places(self.layout.columns, self._rows, rank, starts, rows)
        return selected_inverse(starts, rows, lower.data, diagonal)[self._places]
