"""Relaxation: Gauss-Newton on some nodes while their neighbours and the calibration stand still.

Steps are found by conjugate gradients with a Jacobi preconditioner. Nothing is factored, so any set
of nodes can be taken up at once, at a cost that is free of the network's size. SciPy's conjugate
gradients, which `factorization.py` uses, cannot be called from a kernel.

Points always have three columns here. Each link is a spring (u, w, c): stiffness w along the unit
vector u, and c all round. The second is the stress stiffness of a link under load. It keeps a node
that is in line with its neighbours, and so free to first order, from taking a huge step.
"""

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.model.factor import Factors, evaluate
from localizer.model.heights import clamped, is_held
from localizer.model.radio import Model
from localizer.network.step import STEP_LENGTHS, next_damping

_RESIDUAL, _STEP, _DIRECTION, _IMAGE, _PRECONDITIONER, _START = range(6)  # the rows of `work`
_STRESS = 0.3  # of the true stress stiffness: enough to bound a step, too little to slow it


@kernel
def _fill_springs(
    factors: Factors, count: int, damping: float, ends: Ints, springs: Floats, work: Floats
) -> None:
    """All the points that stand still share the last three entries of `work`."""
    for k in range(len(factors)):
        f = factors[k]
        i, j = ends[k, 0], ends[k, 1] = 3 * min(f.first, count), 3 * min(f.second, count)
        push, w = f.influence * f.slope, f.weight * f.slope**2
        c = _STRESS * abs(push) / (f.distance + f.sigma / abs(f.slope)) + (1e-5 + damping) * w
        springs[k, 3], springs[k, 4] = w, c
        for a in range(3):
            u = springs[k, a] = f.direction[a]
            work[_RESIDUAL, i + a] += push * u
            work[_RESIDUAL, j + a] -= push * u
            work[_PRECONDITIONER, i + a] += w * u * u + c
            work[_PRECONDITIONER, j + a] += w * u * u + c


@kernel
def _conjugate_gradients(ends: Ints, springs: Floats, sweeps: int, work: Floats) -> float:
    """Solve for the step, and return the fall in cost that it promises."""
    r, step, p, q, M = work[0], work[1], work[2], work[3], work[4]
    gain, before = 0.0, np.inf
    for _ in range(sweeps):
        now = 0.0
        for a in range(len(r)):
            now += M[a] * r[a] * r[a]
        if now <= 2e-4 * gain + 1e-9:
            break
        for a in range(len(r)):
            p[a], q[a] = M[a] * r[a] + now / before * p[a], 0.0
        curve = 1e-100
        for k in range(len(ends)):
            i, j = np.uint64(ends[k, 0]), np.uint64(ends[k, 1])
            one, two = np.uint64(1), np.uint64(2)  # unsigned indices are never wrapped
            gx, gy, gz = p[i] - p[j], p[i + one] - p[j + one], p[i + two] - p[j + two]
            ux, uy, uz, c = springs[k, 0], springs[k, 1], springs[k, 2], springs[k, 4]
            along = springs[k, 3] * (ux * gx + uy * gy + uz * gz)
            fx, fy, fz = along * ux + c * gx, along * uy + c * gy, along * uz + c * gz
            q[i], q[i + one], q[i + two] = q[i] + fx, q[i + one] + fy, q[i + two] + fz
            q[j], q[j + one], q[j + two] = q[j] - fx, q[j + one] - fy, q[j + two] - fz
            curve += fx * gx + fy * gy + fz * gz
        for a in range(len(r)):
            step[a] += now / curve * p[a]
            r[a] -= now / curve * q[a]
        gain, before = gain + 0.5 * now * now / curve, now
    return gain


@kernel
def relax_points(
    factors: Factors, model: Model, x: Floats, heights: Floats, steps: int, sweeps: int,
    convex: bool, enough: float,
) -> float:  # fmt: skip
    """Move the first rows of x downhill, one for each row of `heights`, and return the cost.

    Descent stops once a step promises less than `enough`."""
    count, damping = len(heights), 0.0
    for i in range(count):
        x[i, 2] = clamped(x[i, 2], heights[i])
    cost = evaluate(factors, model, x, convex)
    for _ in range(steps):
        ends, springs = np.empty((len(factors), 2), np.int64), np.empty((len(factors), 5))
        work = np.zeros((6, 3 * count + 3))
        _fill_springs(factors, count, damping, ends, springs, work)
        for entry in range(3 * count + 3):
            i, a = entry // 3, entry % 3
            held = i == count or (a == 2 and is_held(x[i, 2], heights[i], work[_RESIDUAL, entry]))
            work[_PRECONDITIONER, entry] = (not held) / (work[_PRECONDITIONER, entry] + 1e-12)
            work[_START, entry] = x[min(i, count - 1), a]
        if _conjugate_gradients(ends, springs, sweeps, work) < enough:
            break
        for length in (*STEP_LENGTHS, 0.0):
            for i in range(count):
                for a in range(3):
                    x[i, a] = work[_START, 3 * i + a] + length * work[_STEP, 3 * i + a]
                x[i, 2] = clamped(x[i, 2], heights[i])
            trial = evaluate(factors, model, x, convex)
            if trial <= cost:
                break
        if length == 0.0:
            break
        cost, damping = trial, next_damping(damping, length)
    return cost
