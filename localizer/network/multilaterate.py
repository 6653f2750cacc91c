"""Multilateration: one node from its ranges to points that are already placed, with no first guess.

Candidates are where two or three of the spheres meet, as in RANSAC (Fischler and Bolles, 1981), so
some wrong ranges do no harm. The best few are relaxed, and the two best distinct results are kept.

The evidence is a *star*: x[0] is room for the node, and factor k joins it to the point x[k + 1].
"""

import math

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import as_int, kernel
from localizer.model.factor import Factors
from localizer.model.heights import height_vote
from localizer.model.mixture import GATE, MARGIN
from localizer.model.radio import Model
from localizer.network.relax import relax_points
from localizer.network.small import distance

_SUBSETS, _RELAXED, _STEPS = 16, 4, 12  # at most
# Of a radius: where spheres fail to meet, the candidates stand this far off their line.
_ASIDE = 0.05


@kernel
def polish(
    factors: Factors, model: Model, x: Floats, bounds: Floats, at: Floats, steps: int
) -> float:
    """Relax the point `at` within `bounds`, (1, 2), and return its cost. With no steps, only score
    it."""
    for a in range(3):
        x[0, a] = at[a]
    cost = relax_points(factors, model, x, bounds, steps, as_int(3), steps < 0, 1e-3)
    for a in range(3):
        at[a] = x[0, a]
    return cost


@kernel
def _intersect(
    factors: Factors, x: Floats, i: int, j: int, k: int, z: float, side: float, out: Floats
) -> None:
    """Write a point on spheres i and j, and on k or, if z is a number, at that height."""
    p, q, r = x[i + 1], x[j + 1], x[k + 1]
    ex, ey, ez = q[0] - p[0], q[1] - p[1], q[2] - p[2]
    flat, first, second = not math.isnan(z), factors[i].length ** 2, factors[j].length ** 2
    if flat:
        first, second, ez = first - (z - p[2]) ** 2, second - (z - q[2]) ** 2, 0.0
    d = math.sqrt(ex * ex + ey * ey + ez * ez) + 1e-9
    ex, ey, ez = ex / d, ey / d, ez / d
    along = (first - second + d * d) / (2.0 * d)
    if flat:
        across = side * math.sqrt(max(first - along * along, _ASIDE**2 * abs(first)))
        out[0], out[1], out[2] = p[0] + along * ex - across * ey, p[1] + along * ey + across * ex, z
        return
    fx, fy, fz = r[0] - p[0], r[1] - p[1], r[2] - p[2]
    u = ex * fx + ey * fy + ez * fz
    fx, fy, fz = fx - u * ex, fy - u * ey, fz - u * ez
    v = math.sqrt(fx * fx + fy * fy + fz * fz) + 1e-9
    fx, fy, fz = fx / v, fy / v, fz / v
    across = (first - factors[k].length ** 2 + u * u + v * v - 2.0 * u * along) / (2.0 * v)
    across = min(max(across, -factors[i].length), factors[i].length)
    up = side * math.sqrt(max(first - along * along - across * across, _ASIDE**2 * first))
    out[0] = p[0] + along * ex + across * fx + up * (ey * fz - ez * fy)
    out[1] = p[1] + along * ey + across * fy + up * (ez * fx - ex * fz)
    out[2] = p[2] + along * ez + across * fz + up * (ex * fy - ey * fx)


@kernel
def multilaterate(
    factors: Factors, model: Model, x: Floats, dim: int, bounds: Floats, floor: float, hint: Floats,
    out: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Write the best position to out[0] and the best other one to out[1]. Return their costs.

    The second is infinite if all candidates lead to one place. `hint`, which may be NaN, is tried
    too. A tie goes by the rule of heights, or else to the position that is nearer to the hint."""
    count, low, high = len(factors), bounds[0, 0], bounds[0, 1]
    subsets = min(_SUBSETS, count * (count - 1) // 2 * (dim - 1))
    tried, costs = np.zeros((2 * subsets + 1, 3)), np.empty(2 * subsets + 1)
    for s in range(subsets):  # strides that spread the subsets over all the spheres
        i, turn = s % count + s * max(count // subsets - 1, 0), s // count
        j = (i + 1 + (turn + (count - 1) // 3 + i * (count > 6)) % (count - 1)) % count
        k = (j + 1 + (s * 7) % count) % count
        while count > 2 and (k == i or k == j):
            k = (k + 1) % count
        z = 0.0 if dim == 2 else np.nan
        if dim == 3 and high - low < np.inf and (count == 2 or s % 2 == 0):
            z = 0.5 * (low + high)
        for side in range(2):
            _intersect(factors, x, i, j, k, z, 2.0 * side - 1.0, tried[2 * s + side])
    for a in range(dim):
        tried[-1, a] = tried[0, a] if math.isnan(hint[0]) else hint[a]
    for c in range(len(costs)):
        costs[c] = polish(factors, model, x, bounds, tried[c], as_int(0))
    apart = first = second = np.inf
    for f in factors:
        apart = min(apart, GATE * f.sigma / abs(f.slope))
    for _ in range(_RELAXED):
        c = 0
        for other in range(len(costs)):
            c = other if costs[other] < costs[c] else c
        if costs[c] == np.inf:
            break
        at = tried[c]
        cost = polish(factors, model, x, bounds, at, as_int(_STEPS))
        for other in range(len(costs)):
            if distance(tried[other], at, dim) < 2.0 * apart:
                costs[other] = np.inf
        same = first < np.inf and distance(at, out[0], dim) < apart
        if cost < first:
            for a in range(3):
                out[1, a], out[0, a] = out[1, a] if same else out[0, a], at[a]
            first, second = cost, second if same else first
        elif cost < second and not same:
            out[1, 0], out[1, 1], out[1, 2], second = at[0], at[1], at[2], cost
    if second < first + MARGIN:
        vote = height_vote(out[0, 2], out[1, 2], distance(out[0], out[1], dim), floor)
        if vote > 0 or (vote == 0 and distance(out[1], hint, dim) < distance(out[0], hint, dim)):
            for a in range(3):
                out[0, a], out[1, a] = out[1, a], out[0, a]
            return second, first
    return first, second
