"""Refining some nodes among fixed ones, by Gauss-Newton steps and conjugate gradients.

Nothing is factored, so any set of nodes can be taken up at once. Points always have three
columns here. A link's spring is (u, w, c): stiffness w along the unit vector u, and c all round.
"""

import math

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.errors import loss
from localizer.estimate.local.web import Web
from localizer.estimate.network import Neighbours
from localizer.estimate.place import RADIUS, SIGMA, TAIL, miss

_KNEE = 2.0  # sigmas beyond which the convex loss pulls no harder


@kernel
def _gather(
    neighbours: Neighbours, positions: Floats, rows: Ints, slots: Ints, ends: Ints, far: Floats
) -> int:
    """List the links of `rows` as (slot, slot, link). A fixed end has slot len(rows), and its
    position goes to `far`."""
    start, nodes, links = neighbours
    count = 0
    for r in range(len(rows)):
        slots[rows[r]] = r
    for r in range(len(rows)):
        for p in range(start[rows[r]], start[rows[r] + 1]):
            j = nodes[p]
            if slots[j] < r and not math.isnan(positions[j, 0]):
                ends[count, 0], ends[count, 2] = r, links[p]
                ends[count, 1] = slots[j] if slots[j] >= 0 else len(rows)
                for a in range(positions.shape[1]):
                    far[count, a] = positions[j, a] if slots[j] < 0 else 0.0
                count += 1
    for r in range(len(rows)):
        slots[rows[r]] = -1
    return count


@kernel
def _linearize(
    ends: Ints, far: Floats, spheres: Floats, kinds: Ints, model: Array, convex: bool, x: Floats,
    springs: Floats, push: Floats, diagonal: Floats,
) -> float:  # fmt: skip
    cost = 0.0
    for k in range(len(ends)):
        i, j, link = ends[k, 0], ends[k, 1], ends[k, 2]
        d, radio, sigma = 1e-12, model[kinds[link]], spheres[link, SIGMA]
        for a in range(3):
            springs[k, a] = x[i, a] - x[j, a] - far[k, a]
            d += springs[k, a] ** 2
        d = math.sqrt(d)
        error, slope = miss(radio, spheres[link, RADIUS], d)
        if convex:  # in metres even if errors are multiplicative, so that nodes can pass each other
            error, slope = spheres[link, RADIUS] - d, 1.0
            root = math.sqrt(1.0 + (error / (_KNEE * sigma)) ** 2)
            own, weight = _KNEE**2 * root, 1.0 / (root * sigma * sigma)
            force = weight * error
        else:
            own, force, weight, _ = loss(radio, error, sigma, spheres[link, TAIL])
        cost += own
        force, weight = force * slope, weight * slope * slope
        # The sideways stiffness of a link under load keeps a node in line with its neighbours,
        # which is free to first order, from taking a huge step.
        springs[k, 3], springs[k, 4] = weight, 0.3 * abs(force) / (d + sigma) + 1e-5 * weight
        for a in range(3):
            u = springs[k, a] = springs[k, a] / d
            push[i, a] += force * u
            push[j, a] -= force * u
            diagonal[i, a] += weight * u * u + springs[k, 4]
            diagonal[j, a] += weight * u * u + springs[k, 4]
    return cost


@kernel
def _solve(ends: Ints, springs: Floats, ease: Floats, sweeps: int, work: Floats) -> float:
    """Solve for work[1] from the right side in work[0]; all are flat. Return the expected gain."""
    rest, step, p, q = work[0], work[1], work[2], work[3]
    gain, before = 0.0, np.inf
    for _ in range(sweeps):
        now = 0.0
        for a in range(len(rest)):
            now += ease[a] * rest[a] * rest[a]
        if now <= 2e-4 * gain + 1e-9:
            break
        for a in range(len(rest)):
            p[a], q[a] = ease[a] * rest[a] + now / before * p[a], 0.0
        curve = 1e-100
        for k in range(len(ends)):
            i, j = np.uint64(3 * ends[k, 0]), np.uint64(3 * ends[k, 1])
            one, two = np.uint64(1), np.uint64(2)  # unsigned indices are never wrapped
            gx, gy, gz = p[i] - p[j], p[i + one] - p[j + one], p[i + two] - p[j + two]
            ux, uy, uz, c = springs[k, 0], springs[k, 1], springs[k, 2], springs[k, 4]
            along = springs[k, 3] * (ux * gx + uy * gy + uz * gz)
            fx, fy, fz = along * ux + c * gx, along * uy + c * gy, along * uz + c * gz
            q[i], q[i + one], q[i + two] = q[i] + fx, q[i + one] + fy, q[i + two] + fz
            q[j], q[j + one], q[j + two] = q[j] - fx, q[j + one] - fy, q[j + two] - fz
            curve += fx * gx + fy * gy + fz * gz
        for a in range(len(rest)):
            step[a] += now / curve * p[a]
            rest[a] -= now / curve * q[a]
        gain, before = gain + 0.5 * now * now / curve, now
    return gain


def relax(
    web: Web, positions: Floats, rows: Ints, *, steps: int = 8, sweeps: int = 40,
    convex: bool = False, enough: float = 0.1,
) -> float:  # fmt: skip
    """Move `rows` of `positions` downhill, and return the cost of their links to placed nodes.

    The convex loss never lets go of a link, so it draws a part in from afar. Descent stops once a
    step promises less than `enough`."""
    count, dim = len(rows), positions.shape[1]
    most = web.network.graph.degrees[rows].sum()
    ends, far = np.empty((most, 3), np.int64), np.zeros((most, 3))
    ends = ends[: _gather(web.neighbours, positions, rows, web.slots, ends, far)]
    springs, x = np.empty((len(ends), 5)), np.zeros((count + 1, 3))
    x[:count, :dim] = positions[rows]
    if dim == 3:
        low, high = web.heights[rows].T
    best, kept, fallen = np.inf, x, 0
    for remaining in range(steps, -1, -1):
        if dim == 3:
            z = x[:count, 2] = np.minimum(np.maximum(x[:count, 2], low), high)
        work = np.zeros((5, count + 1, 3))
        push, step, diagonal = work[0], work[1], work[4]
        cost = _linearize(
            ends, far, web.spheres, web.network.kinds, web.model, convex, x, springs, push, diagonal
        )
        if cost > best:  # overshot: go most of the way back
            x, fallen = kept + 0.3 * (x - kept), fallen + 1
            if fallen > 3:
                break
            continue
        best, kept, fallen = cost, x, 0
        if not remaining:
            break
        ease = 1.0 / (diagonal + 1e-12)
        ease[count] = 0.0
        if dim == 3:
            ease[:count, 2] *= z != np.where(push[:count, 2] > 0, high, low)
        if _solve(ends, springs, ease.ravel(), sweeps, work.reshape(5, -1)) < enough:
            break
        x = x + step
    positions[rows] = kept[:count, :dim]
    return best
