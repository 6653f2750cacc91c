"""Barzilai-Borwein descent on the energy that Algorithms 1 and 2 share.

    E(P) = t |P|^2 + 1/2 sum_k w_k e_k^2,    e = A(P P') - b
    dE/dP = 2 t P + 2 A*(w e) P

Dividing the paper's equation 45 by λ gives t = 1/λ and w = 1. Departures: the weights w, a
diagonal preconditioner, and the line search of Zhang and Hager (2004), without which the
Barzilai-Borwein step can diverge on a quartic.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Final

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.edg.lanes import LANES, add_pull, squared_gap

_MEMORY = 0.85  # Zhang and Hager's η: how slowly the reference energy forgets
_SUFFICIENT = 1e-4  # the share of the predicted fall that a step must achieve
_BACKTRACKS = 30
_FADE = 0.6  # how slowly the stopping test forgets a change in energy
ROUNDING = 1e-13  # residuals under this share of the squared distances count as none
_FEWEST_STEPS = 4  # the first steps are short, so their small gains prove nothing
_PLAIN: Final = ("C", "W")  # any other layout would compile the kernels a second time


class StopReason(StrEnum):
    CONVERGED = "converged"  # the energy changes by less than the tolerance, or cannot fall
    OUT_OF_STEPS = "out_of_steps"  # the factor is the best so far; pass it as `start` to go on
    INEXACT = "inexact"  # `solve_exact` came to rest on points that do not meet the distances


@dataclass(frozen=True, eq=False, slots=True)
class Descent:
    factor: Floats
    energy: float
    steps: int
    stop_reason: StopReason


def descend(
    pairs: Ints,
    squared: Floats,
    weights: Floats,
    start: Floats,
    *,
    trace_weight: float,
    steps: int,
    tolerance: float,
    mobility: Floats | None = None,
) -> Descent:
    """Take up to `steps` steps from `start`, and return the lowest point met. Checks nothing.

    `mobility` scales the step, with one value for each row or for each entry.
    """
    n, rank = start.shape
    width = -(-rank // LANES) * LANES  # the padding is zero, so its gradient is zero too
    # P, its gradient, a trial P, its gradient, the best P, and the mobility of each entry.
    work = _aligned(6 * n * width).reshape(6, n, width)
    work[0] = 0.0
    work[0, :, :rank] = start
    if mobility is None or mobility.ndim == 1:
        work[5] = 1.0 if mobility is None else mobility[:, None]
    else:
        work[5] = 0.0
        work[5, :, :rank] = mobility
    energy, taken, converged = _descend(
        np.require(pairs, np.int64, _PLAIN),
        np.require(squared, np.float64, _PLAIN),
        np.require(weights, np.float64, _PLAIN),
        float(trace_weight),
        width,
        int(steps),
        float(tolerance),
        *work.reshape(6, n * width),
    )
    reason = StopReason.CONVERGED if converged else StopReason.OUT_OF_STEPS
    return Descent(work[4, :, :rank].copy(), energy, taken, reason)


def _aligned(size: int) -> Floats:
    """An empty array that starts on a 64-byte cache line, so that no vector straddles two."""
    spare = np.empty(size + 8)
    skip = -spare.ctypes.data % 64 // 8
    return spare[skip : skip + size]


@kernel
def energy_and_gradient(
    pairs: Ints, b: Floats, w: Floats, t: float, width: int, P: Floats, G: Floats
) -> float:
    """Return E(P) and write its gradient to G, applying A and A* in one pass over the pairs.

    P and G are flat. A row has `width` entries, a multiple of LANES.
    """
    trace = misfit = 0.0
    for x in range(len(P)):
        trace += P[x] * P[x]
        G[x] = 2.0 * t * P[x]
    for k in range(len(b)):
        i, j = pairs[k, 0] * width, pairs[k, 1] * width
        e = squared_gap(P, i, j) - b[k]
        for c in range(LANES, width, LANES):
            e += squared_gap(P, i + c, j + c)
        misfit += w[k] * e * e
        pull = 2.0 * w[k] * e
        add_pull(G, pull, P, i, j)
        for c in range(LANES, width, LANES):
            add_pull(G, pull, P, i + c, j + c)
    return t * trace + 0.5 * misfit


@kernel
def _descend(
    pairs: Ints,
    b: Floats,
    w: Floats,
    t: float,
    width: int,
    steps: int,
    tolerance: float,
    P: Floats,
    G: Floats,
    trial: Floats,
    trial_G: Floats,
    best: Floats,
    M: Floats,
) -> tuple[float, int, bool]:
    """Step along -M G. Leave the lowest P in `best`; return its energy, the steps, convergence."""
    size = len(P)
    energy = energy_and_gradient(pairs, b, w, t, width, P, G)
    slope = trace = 0.0
    for x in range(size):
        slope += M[x] * G[x] * G[x]
        trace += P[x] * P[x]
        best[x] = P[x]
    lowest = reference = energy
    mass, change, floor = 1.0, 0.0, 0.0
    for k in range(len(b)):
        floor += w[k] * b[k] * b[k]
    floor *= 0.5 * ROUNDING * ROUNDING
    # The first length would take a linear energy to zero, whatever the units.
    length = (energy + (abs(t) - t) * trace) / slope

    for step in range(steps):
        if not 0.0 < length * slope < np.inf:  # exact convergence makes the length 0/0
            return lowest, step, True
        for _ in range(_BACKTRACKS):
            for x in range(size):
                trial[x] = P[x] - length * M[x] * G[x]
            reached = energy_and_gradient(pairs, b, w, t, width, trial, trial_G)
            if -np.inf < reached <= reference - _SUFFICIENT * length * slope:
                break
            # Go to the minimum of the parabola through what is known, within bounds.
            shrink = 0.5 * length * slope / (reached - energy + length * slope)
            length *= 0.5 if shrink > 0.5 else shrink if shrink > 0.1 else 0.1
        else:
            return lowest, step, True

        # With s = -length M G and y the change in G, the two lengths are s'M^-1 s / s'y and
        # s'y / y'M y. They take turns.
        sy = yy = next_slope = 0.0
        for x in range(size):
            y = trial_G[x] - G[x]
            sy += M[x] * G[x] * y
            yy += M[x] * y * y
            next_slope += M[x] * trial_G[x] * trial_G[x]
        length *= abs(sy) / yy if step % 2 == 0 else slope / abs(sy)
        P, trial, G, trial_G = trial, P, trial_G, G
        change = _FADE * change + abs(reached - energy)
        energy, slope = reached, next_slope
        if energy < lowest:
            lowest = energy
            for x in range(size):
                best[x] = P[x]

        # A step may rise, as long as it stays under this fading mean of past energies.
        mass = _MEMORY * mass + 1.0
        reference += (energy - reference) / mass
        if step + 1 >= _FEWEST_STEPS and change <= tolerance * abs(lowest) + floor:
            return lowest, step + 1, True
    return lowest, steps, False
