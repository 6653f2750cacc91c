"""The entries of a sparse matrix's inverse that lie on the pattern of its LDL' factor.

Takahashi's recurrence: with S the rows below the diagonal in column j of L,

    Z[S, j] = -Z[S, S] L[S, j]        Z[j, j] = 1 / d[j] - L[S, j]' Z[S, j]

Columns are done last to first. A run of columns that share their rows (a supernode) gathers
Z[S, S] into a dense block once, so that most of the work is over contiguous memory.
"""

import numpy as np
from numpy.typing import NDArray

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel


@kernel
def selected_inverse(starts: Ints, rows: NDArray[np.int32], lower: Floats, d: Floats) -> Floats:
    """Return Z: first its entries below the diagonal, laid out as L's are, then its diagonal."""
    size, count = len(d), len(lower)
    Z = np.empty(count + size)
    widest = 0
    for j in range(size):
        widest = max(widest, starts[j + 1] - starts[j] + 1)
    space, column = np.empty(widest * widest), np.empty(widest)
    last = size - 1
    while last >= 0:
        first = last
        while (
            first > 0
            and starts[first] - starts[first - 1] == starts[first + 1] - starts[first] + 1
            and rows[starts[first - 1]] == first
        ):
            first -= 1
        # The block is indexed from the last row up, so that it grows at its end.
        end = starts[last + 1] - 1
        known = end + 1 - starts[last]
        width = known + last - first + 1
        for a in range(known):
            r = rows[end - a]
            space[a * width + a] = Z[count + r]
            p = starts[r + 1] - 1
            for b in range(a):
                while rows[p] != rows[end - b]:
                    p -= 1
                space[a * width + b] = space[b * width + a] = Z[p]
        for j in range(last, first - 1, -1):
            end = starts[j + 1] - 1
            for a in range(known):
                column[a] = lower[end - a]
            own = 1.0 / d[j]
            for a in range(known):
                total, base = 0.0, np.uint64(a * width)  # unsigned, or the loop is not vectorized
                for c in range(np.uint64(known)):
                    total -= space[base + c] * column[c]
                Z[end - a] = space[a * width + known] = space[known * width + a] = total
                own -= column[a] * total
            Z[count + j] = space[known * width + known] = own
            known += 1
        last = first - 1
    return Z


@kernel
def entry_places(
    columns: Ints, entries: Ints, rank: Ints, starts: Ints, rows: NDArray[np.int32]
) -> Ints:
    """Return where `selected_inverse` puts each stored entry of the unpermuted matrix."""
    places = np.empty(len(entries), np.int64)
    for column in range(len(rank)):
        for p in range(columns[column], columns[column + 1]):
            j, i = min(rank[column], rank[entries[p]]), max(rank[column], rank[entries[p]])
            low, high = starts[j], starts[j + 1] - 1
            while low < high:
                middle = (low + high) // 2
                if rows[middle] < i:
                    low = middle + 1
                else:
                    high = middle
            places[p] = len(rows) + j if i == j else low
    return places
