"""Placing one node from its distances to points that are already placed, with no first guess.

The evidence is an array of spheres, a row each: x, y, z (0 in 2-D), then the calibrated distance,
its clear-path sigma and its mean delay if blocked, all in metres.
"""

import math
from typing import Any

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import as_int, kernel
from localizer.estimate.errors import NEAR, SCALE, distance_of, loss, unit_of, widths
from localizer.estimate.small import distance, invert

RADIUS, SIGMA, TAIL, SPHERE_COLUMNS = 3, 4, 5, 6
_SUBSETS = 16
_TIE = 1.0  # of cost: candidates this close are chosen between by rule


@kernel
def set_sphere(
    sphere: Floats, centre: Floats, radio: Any, reading: float, known: float, bias: float
) -> None:
    """Fill one row from a reading whose known variance, in square metres, is `known`."""
    sphere[2] = 0.0
    for a in range(len(centre)):
        sphere[a] = centre[a]
    d = distance_of(radio, reading, bias)
    sigma, tail = widths(radio, d, known)
    unit = (
        unit_of(radio, d)
        if radio.multiplicative
        else 1.0 / max(1.0 + radio.calibration[SCALE], 1e-4)
    )
    sphere[RADIUS], sphere[SIGMA], sphere[TAIL] = d, sigma * unit, tail * unit


@kernel
def miss(radio: Any, radius: float, d: float) -> tuple[float, float]:
    """Return a sphere's error at distance d, in metres at its radius, and the error's fall by d."""
    if radio.multiplicative:
        ratio = (radius + NEAR) / (d + NEAR)
        return (radius + NEAR) * math.log(ratio), ratio
    return radius - d, 1.0


@kernel
def polish(spheres: Floats, dim: int, radio: Any, bounds: Floats, x: Floats, steps: int) -> float:
    """Move x downhill, within `bounds` on z, and return its cost. With no steps, only score it."""
    H, push, previous = np.empty((3, 3)), np.empty(3), np.empty(3)
    best, damping = np.inf, 0.01
    for step in range(steps + 1):
        if dim == 3:
            x[2] = min(max(x[2], bounds[0]), bounds[1])
        for a in range(3):
            push[a] = H[a, 0] = H[a, 1] = H[a, 2] = 0.0
        cost = total = 0.0
        for k in range(len(spheres)):
            d = distance(x, spheres[k], dim)
            error, slope = miss(radio, spheres[k, RADIUS], d)
            own, force, weight, _ = loss(radio, error, spheres[k, SIGMA], spheres[k, TAIL])
            force, weight = force * slope, weight * slope * slope
            cost, total = cost + own, total + weight
            for a in range(dim):
                push[a] += force * (x[a] - spheres[k, a]) / d
                for b in range(dim):
                    H[a, b] += weight * (x[a] - spheres[k, a]) * (x[b] - spheres[k, b]) / (d * d)
        if cost > best:  # overshot: go most of the way back
            for a in range(dim):
                x[a] = previous[a] + (0.3 * (x[a] - previous[a]) if step < steps else 0.0)
            damping *= 4.0
            continue
        gained, best = best - cost, cost
        if step == steps or gained < 1e-3:
            break
        for a in range(dim):
            H[a, a] += damping * 0.1 * total
            previous[a] = x[a]
        if dim == 3 and x[2] == (bounds[1] if push[2] > 0.0 else bounds[0]):
            H[2, 2] *= 1e9
        invert(H, dim, H)
        for a in range(dim):
            for b in range(dim):
                x[a] += H[a, b] * push[b]
    return best


@kernel
def _intersect(p: Floats, q: Floats, r: Floats, z: float, side: float, out: Floats) -> None:
    """Write a point on spheres p and q, and on r or, if z is a number, at that height."""
    ex, ey, ez = q[0] - p[0], q[1] - p[1], q[2] - p[2]
    flat = not math.isnan(z)
    first, second = p[RADIUS] ** 2, q[RADIUS] ** 2
    if flat:
        first, second, ez = first - (z - p[2]) ** 2, second - (z - q[2]) ** 2, 0.0
    d = math.sqrt(ex * ex + ey * ey + ez * ez) + 1e-9
    ex, ey, ez = ex / d, ey / d, ez / d
    along = (first - second + d * d) / (2.0 * d)
    if flat:
        across = side * math.sqrt(max(first - along * along, 0.0025 * abs(first)))
        out[0], out[1] = p[0] + along * ex - across * ey, p[1] + along * ey + across * ex
        out[2] = z
        return
    fx, fy, fz = r[0] - p[0], r[1] - p[1], r[2] - p[2]
    i = ex * fx + ey * fy + ez * fz
    fx, fy, fz = fx - i * ex, fy - i * ey, fz - i * ez
    j = math.sqrt(fx * fx + fy * fy + fz * fz) + 1e-9
    fx, fy, fz = fx / j, fy / j, fz / j
    across = (first - r[RADIUS] ** 2 + i * i + j * j - 2.0 * i * along) / (2.0 * j)
    across = min(max(across, -p[RADIUS]), p[RADIUS])
    up = side * math.sqrt(max(first - along * along - across * across, 0.0025 * first))
    out[0] = p[0] + along * ex + across * fx + up * (ey * fz - ez * fy)
    out[1] = p[1] + along * ey + across * fy + up * (ez * fx - ex * fz)
    out[2] = p[2] + along * ez + across * fz + up * (ex * fy - ey * fx)


@kernel
def prefers(x: Floats, y: Floats, dim: int, hint: Floats, floor: float) -> bool:
    """Choose between two positions that fit equally: is y the better guess?

    Of two heights the lower, unless it is below the floor; else the one nearer to the hint."""
    if dim == 3 and abs(x[2] - y[2]) > 0.7 * distance(x, y, dim):
        return (y[2] < x[2]) == (min(x[2], y[2]) >= floor)
    return distance(y, hint, dim) < distance(x, hint, dim)


@kernel
def place(
    spheres: Floats, dim: int, radio: Any, bounds: Floats, floor: float, hint: Floats, out: Floats
) -> tuple[float, float]:
    """Write the best position to out[0] and the best other one to out[1]. Return their costs.

    Candidates are where a few of the spheres meet, so some wrong ranges do no harm. `hint`, which
    may be NaN, is tried too. The second cost is infinite if all lead to one place."""
    count = len(spheres)
    subsets = min(_SUBSETS, count * (count - 1) // 2 * (dim - 1))
    tried, costs = np.zeros((2 * subsets + 1, 3)), np.empty(2 * subsets + 1)
    bounded = bounds[1] - bounds[0] < np.inf
    for s in range(subsets):
        i, turn = s % count, s // count
        j = (i + 1 + (turn + (count - 1) // 3 + i * (count > 6)) % (count - 1)) % count
        k = (j + 1 + (s * 7) % count) % count
        while count > 2 and (k == i or k == j):
            k = (k + 1) % count
        z = 0.0 if dim == 2 else np.nan
        if dim == 3 and bounded and (count == 2 or s % 2 == 0):
            z = 0.5 * (bounds[0] + bounds[1])
        for side in range(2):
            _intersect(spheres[i], spheres[j], spheres[k], z, 2.0 * side - 1.0, tried[2 * s + side])
    for a in range(dim):
        tried[-1, a] = tried[0, a] if math.isnan(hint[0]) else hint[a]
    apart = np.inf
    for k in range(count):
        apart = min(apart, 4.0 * spheres[k, SIGMA])
    for c in range(len(costs)):
        costs[c] = polish(spheres, dim, radio, bounds, tried[c], as_int(0))
    first = second = np.inf
    for _ in range(4):
        c = 0
        for other in range(len(costs)):
            if costs[other] < costs[c]:
                c = other
        if costs[c] == np.inf:
            break
        x = tried[c]
        cost = polish(spheres, dim, radio, bounds, x, as_int(12))
        for other in range(len(costs)):
            if other == c or distance(tried[other], x, dim) < 2.0 * apart:
                costs[other] = np.inf
        same = first < np.inf and distance(x, out[0], dim) < apart
        if cost < first:
            for a in range(3):
                out[1, a], out[0, a] = out[1, a] if same else out[0, a], x[a]
            first, second = cost, second if same else first
        elif cost < second and not same:
            for a in range(3):
                out[1, a] = x[a]
            second = cost
    if second < first + _TIE and prefers(out[0], out[1], dim, hint, floor):
        for a in range(3):
            out[0, a], out[1, a] = out[1, a], out[0, a]
        return second, first
    return first, second
