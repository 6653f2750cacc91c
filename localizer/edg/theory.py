"""The paper's theory as tools: the basis w, its dual v, the coherence ν and the sample bound."""

import math

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Floats
from localizer.edg.gram import centred
from localizer.edg.problem import check_count, check_pairs


def basis(n: int, i: int, j: int) -> Floats:
    """Return the n by n matrix w of equation 3: <X, w> is the squared distance from i to j."""
    a, b = _centred_units(n, i, j)
    gap = np.round(a - b)
    return np.outer(gap, gap)


def dual_basis(n: int, i: int, j: int) -> Floats:
    """Return the n by n matrix v of equation 6: a Gram matrix is the sum of d_ij^2 v over i < j.

    The paper defines v through the inverse of an L by L matrix. Writing X = -J D J / 2 pair by pair
    gives it directly: v = -(a b' + b a') / 2, where a and b are columns i and j of J = I - 11'/n.
    """
    a, b = _centred_units(n, i, j)
    return -0.5 * (np.outer(a, b) + np.outer(b, a))


def coherence(points: ArrayLike) -> float:
    """Return the least ν for which the points' Gram matrix meets Definition 1."""
    return max(coherence_conditions(points))


def coherence_conditions(points: ArrayLike) -> tuple[float, float, float]:
    """Return the least ν that meets each of equations 12, 13 and 14.

    r is the rank of the centred points. The sums over all pairs β have a closed form, since for a
    symmetric Y whose rows sum to zero

        sum_β <Y, w_β>^2 = n |diag Y|^2 + (trace Y)^2 + 2 |Y|_F^2.

    So the time grows as n^2 rather than n^4, and the memory as n.
    """
    P = centred(points, "points")
    n, r = len(P), int(np.linalg.matrix_rank(P))
    if r == 0:
        raise ValueError("the points all coincide, so their coherence has no meaning")
    U = np.linalg.svd(P, full_matrices=False).U[:, :r]
    h = np.sum(U * U, axis=1)  # the diagonal of the projection U U'
    # Sums over all points of products of entries of p = U x and q = U y, by way of moments.
    Z = (U[:, :, None] * U[:, None, :]).reshape(n, r * r)
    R = np.linalg.qr(Z).R
    fourth = Z @ R.T  # sum p^2 q^2 = fourth[i] . fourth[j], for x = U[i] and y = U[j]
    third = Z @ (Z.T @ U)  # sum p^2 q = third[i] . U[j]

    worst = np.zeros(3)
    for i in range(n - 1):
        j = slice(i + 1, n)
        c = U[j] @ U[i]

        # w = a a' with a = e_i - e_j. With p = U U' a, Y = p a' + a p' - p p'.
        p_i, p_j = h[i] - c, c - h[j]
        gap = p_i - p_j  # |p|^2, which is both <w, U U'> and the trace of Y
        squares = fourth[i] + fourth[j] - 2.0 * U[j] @ (R.reshape(-1, r, r) @ U[i]).T
        diagonal = np.sum(squares**2, axis=1) + 4 * (p_i**2 * (1 - p_i) + p_j**2 * (1 + p_j))
        w_sum = n * diagonal + gap**2 + 2 * gap * (4 - gap)

        # v = -sym(a b'). With p = U U' a and q = U U' b, Y = -sym(p b' + a q' - p q'). Its
        # diagonal is (p + q)/n + p q, less c at entries i and j.
        diagonal = (
            (h[i] + h[j] + 2 * c) / n**2
            + 2 / n * (U[j] @ third[i] + third[j] @ U[i])
            + fourth[j] @ fourth[i]
            - 2 * c * ((h[i] + h[j] + 2 * c) / n + c * (h[i] + h[j]))
            + 2 * c**2
        )
        twice_norm = (1 - 1 / n) * (h[i] + h[j]) - h[i] * h[j] - c * (c + 2 / n)
        v_sum = n * diagonal + c**2 + twice_norm

        worst = np.maximum(worst, [w_sum.max(), v_sum.max(), gap.max() ** 2])
    return (
        float(worst[0] * n / (2 * r)),
        float(worst[1] * n / (4 * r)),
        float(worst[2] * 4 * n**2 / r),
    )


def sample_bound(n: int, rank: int, nu: float, beta: float = 2.0) -> int:
    """Return how many uniformly drawn pairs Theorem 1 needs to promise exact recovery.

    The promise holds with probability 1 - n^-β. The bound is loose: below millions of
    points it asks for more pairs than there are, and far fewer are enough in practice.
    """
    check_count("n", n, 2)
    check_count("rank", rank, 1)
    if not 0 < nu < math.inf:
        raise ValueError(f"nu is {nu}, but must be positive and finite")
    if not 1 < beta < math.inf:
        raise ValueError(f"beta is {beta}, but must be above 1 and finite")
    n, r = int(n), int(rank)
    L = n * (n - 1) / 2
    batches = math.log2(4 * math.sqrt(8 * L * r) * n)
    confidence = beta * math.log(n) + math.log(4 * math.log2(4 * L * math.sqrt(r)))
    return math.ceil(n * r * batches * 96 * (nu + 1 / (n * r)) * confidence)


def _centred_units(n: int, i: int, j: int) -> Floats:
    check_count("n", n, 2)
    units = np.full((2, n), -1.0 / n)
    units[[0, 1], check_pairs(n, [(i, j)])[0]] += 1.0
    return units
