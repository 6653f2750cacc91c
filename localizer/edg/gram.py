"""What the Gram matrix X = J P P' J holds, read from its factor P. J centres; nothing is n by n."""

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Floats


def classical_mds(factor: ArrayLike, dim: int) -> Floats:
    """Return the n points in `dim` dimensions whose Gram matrix is nearest to the factor's.

    They are centred, with the widest axis first and each axis pointing along its longer tail, so
    that like shapes come out alike. Axes that the factor lacks are zero.
    """
    if dim < 1:
        raise ValueError(f"dim is {dim}, but must be at least 1")
    P = centred(factor, "factor")
    axes = np.linalg.svd(np.linalg.qr(P, mode="r"), full_matrices=False).Vh[:dim]
    points = np.zeros((len(P), dim))
    points[:, : len(axes)] = P @ axes.T
    return points * np.where(np.sum(points * np.abs(points), axis=0) < 0, -1.0, 1.0)


def gram_spectrum(factor: ArrayLike) -> Floats:
    """Return the Gram matrix's leading eigenvalues, largest first, one for each column."""
    P = centred(factor, "factor")
    return np.sum(classical_mds(P, P.shape[1]) ** 2, axis=0)


def gram_error(factor: ArrayLike, truth: ArrayLike) -> float:
    """Return the paper's error |X - M|_F / |M|_F, which ignores shifts, turns and mirrors."""
    P, T = centred(factor, "factor"), centred(truth, "truth")
    if len(P) != len(T):
        raise ValueError(f"factor has {len(P)} rows and truth has {len(T)}; they must match")
    size = np.abs(T).max()
    if size == 0:
        raise ValueError("the true points all coincide, so a relative error has no meaning")
    # With [P T] = Q [A B], X - M = Q (A A' - B B') Q'. Expanding the square of the norm
    # instead would cancel, and hide every error below 1e-8.
    A, B = np.hsplit(np.linalg.qr(np.hstack([P, T]) / size, mode="r"), [P.shape[1]])
    return float(np.linalg.norm(A @ A.T - B @ B.T) / np.linalg.norm(B @ B.T))


def centred(rows: ArrayLike, name: str) -> Floats:
    """Check an array with a row for each point, and move its mean to the origin."""
    P = np.asarray(rows, np.float64)
    if P.ndim != 2 or P.size == 0:
        raise ValueError(f"{name} has shape {P.shape}, but needs a row of numbers for each point")
    if not np.isfinite(P).all():
        row, column = np.argwhere(~np.isfinite(P))[0]
        raise ValueError(f"{name}[{row}, {column}] is {P[row, column]}, but must be finite")
    P = P - P[0]  # first, so that a far origin leaves no rounding error in the mean
    return P - P.mean(axis=0)
