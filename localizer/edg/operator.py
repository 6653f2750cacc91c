"""The paper's operator A and its adjoint (section IV-A), over the sampled pairs alone.

For pair k = (i, j), A(X)_k = <X, w_k> = X_ii + X_jj - 2 X_ij. With X = P P' that is
|P_i - P_j|^2, and A*(y) = sum_k y_k w_k is the Laplacian of the graph with edge weights y.
Neither X nor A*(y) is ever formed.
"""

import numpy as np

from localizer.base.arrays import Floats, Ints


def measure(pairs: Ints, factor: Floats) -> Floats:
    """Return A(P P'): the squared distance between the two rows of each pair."""
    squared = np.zeros(len(pairs))
    for column in np.ascontiguousarray(factor.T):
        squared += (column[pairs[:, 0]] - column[pairs[:, 1]]) ** 2
    return squared


def adjoint(pairs: Ints, values: Floats, factor: Floats) -> Floats:
    """Return A*(y) P, for y = `values`."""
    i, j = pairs.T
    product = np.empty(factor.shape)
    for c, column in enumerate(factor.T):
        pull = values * (column[i] - column[j])
        product[:, c] = np.bincount(i, pull, len(factor)) - np.bincount(j, pull, len(factor))
    return product
