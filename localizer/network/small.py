"""Symmetric 2-by-2 and 3-by-3 matrices in closed form: LAPACK calls would cost far more."""

import math

from localizer.base.arrays import Floats
from localizer.base.jit import kernel


@kernel
def invert(M: Floats, dim: int, out: Floats) -> float:
    """Write the inverse of M's leading block to `out`, which may be M. Return the determinant."""
    a, b, d = M[0, 0], M[0, 1], M[1, 1]
    c, e, f = (M[0, 2], M[1, 2], M[2, 2]) if dim == 3 else (0.0, 0.0, 1.0)
    det = a * (d * f - e * e) + b * (c * e - b * f) + c * (b * e - c * d)
    out[0, 0], out[1, 1] = (d * f - e * e) / det, (a * f - c * c) / det
    out[0, 1] = out[1, 0] = (c * e - b * f) / det
    if dim == 3:
        out[0, 2] = out[2, 0] = (b * e - c * d) / det
        out[1, 2] = out[2, 1] = (b * c - a * e) / det
        out[2, 2] = (a * d - b * b) / det
    return det


@kernel
def eigenvalues(M: Floats, dim: int) -> tuple[float, float, float]:
    """Return the largest, middle (0 in 2-D) and smallest eigenvalue of M's leading block."""
    a, b, d = M[0, 0], M[0, 1], M[1, 1]
    if dim == 2:
        half = math.sqrt(0.25 * (a - d) ** 2 + b * b)
        return 0.5 * (a + d) + half, 0.0, 0.5 * (a + d) - half
    c, e, f = M[0, 2], M[1, 2], M[2, 2]
    mean = (a + d + f) / 3.0
    a, d, f = a - mean, d - mean, f - mean
    p = math.sqrt((a * a + d * d + f * f + 2.0 * (b * b + c * c + e * e)) / 6.0) + 1e-100
    det = a * (d * f - e * e) + b * (c * e - b * f) + c * (b * e - c * d)
    angle = math.acos(min(1.0, max(-1.0, 0.5 * det / p / p / p))) / 3.0
    top = mean + 2.0 * p * math.cos(angle)
    bottom = mean + 2.0 * p * math.cos(angle + 2.0 * math.pi / 3.0)
    return top, 3.0 * mean - top - bottom, bottom


@kernel
def weakest_direction(M: Floats, dim: int, out: Floats) -> None:
    """Write the unit eigenvector of the smallest eigenvalue to `out`. M is overwritten."""
    top, _, bottom = eigenvalues(M, dim)
    for a in range(dim):
        for b in range(dim):
            M[a, b] = (M[a, b] - bottom * (a == b)) / (top + 1e-100) + 1e-6 * (a == b)
    invert(M, dim, M)  # now all but a multiple of v v'
    best = 0
    for a in range(dim):
        if M[a, a] >= M[best, best]:
            best = a
    norm = 0.0
    for a in range(dim):
        norm += M[a, best] ** 2
    for a in range(dim):
        out[a] = M[a, best] / math.sqrt(norm)


@kernel
def distance(x: Floats, y: Floats, dim: int) -> float:
    """Return the distance between two points, never quite zero, so that it can be divided by."""
    total = 1e-18
    for a in range(dim):
        total += (x[a] - y[a]) ** 2
    return math.sqrt(total)
