"""The posterior of a device that is heard by signal strength, as a probability for each cell.

It is as wide as a room and far from Gaussian. With the prior π of `building.py`:

    p ∝ π N(m; 0, tau²) Π_heard (1 + w (e - m)² / (nu sigma²))^-((nu + 1) / 2) Π_silent P(unheard)

Here e is a link's smoothed reading less what `pathloss.py` expects in the cell, and m is the part
that all links share, as when a phone goes into a pocket. Errors have Student's t distribution, as
bodies make some far larger than the rest. A reading's weight w falls with its age.

Each link counts once, however often it is read, for its shadowing stays while the device does. A
recursive filter takes every reading for news, and grows sure of the wrong room.
"""

import math

import numpy as np
from numpy.typing import NDArray

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.base.records import Record, Records

Cells = NDArray[np.float32]

_FREEDOM = 5.0  # nu; the power is then 3, which takes no logarithm
_COMMON = 0.28  # tau, in units of sigma
_MISSED = 0.02  # the chance that a receiver within reach has nonetheless not heard a device
_SURER = 0.6  # of the probability, that another storey must have before a device is put there
_RINGS = 64


class Sighting(Record):
    """What one receiver says of a device, as a natural logarithm of distance."""

    table: int  # the receiver's row in the tables of log distances and walls
    storey: int
    silent: bool  # then `value` is the farthest that it could have read
    value: float  # less the levels of both radios
    weight: float


@kernel
def _errors(
    s: Sighting, logs: Cells, walls: NDArray[np.uint8], storeys: int, losses: Floats, e: Cells
) -> None:
    size, slope, wall = len(e) // storeys, np.float32(losses[0]), np.float32(losses[2])
    for storey in range(storeys):
        value, start = np.float32(s.value - losses[1] * abs(storey - s.storey)), storey * size
        part, its_logs, its_walls = (
            e[start : start + size],
            logs[s.table, start:],
            walls[s.table, start:],
        )
        for c in range(size):
            part[c] = value - slope * its_logs[c] - wall * np.float32(its_walls[c])


@kernel
def posterior(
    seen: Records[Sighting], prior: Cells, logs: Cells, walls: NDArray[np.uint8], storeys: int,
    losses: Floats, sigma: float, work: Cells,
) -> Cells:  # fmt: skip
    """`losses` are for log distance, a floor and a wall. The result is one of three rows of
    `work`."""
    p, shared, e = work[0], work[1], work[2]
    one, weights = np.float32(1.0), 1.0 / _COMMON**2
    for c in range(len(p)):
        shared[c] = 0.0
    for s in seen:
        weights += s.weight * (not s.silent)
    for s in seen:
        if not s.silent:
            _errors(s, logs, walls, storeys, losses, e)
            share = np.float32(s.weight / weights)
            for c in range(len(p)):
                shared[c] += share * e[c]
    sharpness, total = np.float32(1.0 / (_FREEDOM * (_COMMON * sigma) ** 2)), np.float32(0.0)
    for c in range(len(p)):
        ratio = one + sharpness * shared[c] * shared[c]
        p[c] = prior[c] / (ratio * ratio * ratio)
        total += p[c]
    for s in seen:
        _errors(s, logs, walls, storeys, losses, e)
        scale, total = one / total, np.float32(0.0)  # which keeps p from underflow
        if s.silent:  # by an algebraic sigmoid in place of the normal distribution function
            loss, per_sigma = np.float32(0.5 * s.weight * (1.0 - _MISSED)), np.float32(0.9 / sigma)
            for c in range(len(p)):
                z = (e[c] - shared[c]) * per_sigma
                p[c] *= scale * (one - loss * (one + z / np.sqrt(one + z * z)))
                total += p[c]
        else:
            sharpness = np.float32(s.weight / (_FREEDOM * sigma**2))
            for c in range(len(p)):
                ratio = one + sharpness * (e[c] - shared[c]) ** 2
                p[c] = p[c] * scale / (ratio * ratio * ratio) + np.float32(1e-20) * prior[c]
                total += p[c]
    for c in range(len(p)):
        p[c] /= total
    return p


@kernel
def draw(p: Cells, share: float) -> int:
    """Return the cell at which the running sum of p passes `share`."""
    for c in range(len(p)):
        share -= p[c]
        if share < 0.0:
            return c
    return len(p) - 1


@kernel
def summarize(
    p: Cells, x: Floats, y: Floats, z: Floats, rooms: Ints, storey: int, shown: int, out: Floats,
    by_room: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Return the device's storey, given its last, and the radius that holds 95% of the posterior.

    out[0] gets the posterior mean on that storey, and the next three rows the spread about that."""
    size, masses = len(x) * len(y), np.zeros(len(z))
    for r in range(len(by_room)):
        by_room[r] = 0.0
    for c in range(len(p)):
        masses[c // size] += p[c]
        by_room[rooms[c]] += p[c]
    for other in range(len(z)):
        if storey < 0 or masses[other] * (1.0 - _SURER) > masses[storey] * _SURER:
            storey = other if storey < 0 or masses[other] > masses[storey] else storey
    mean_x = mean_y = 0.0
    for j in range(len(y)):
        for i in range(len(x)):
            weight = p[storey * size + j * len(x) + i] / masses[storey]
            mean_x, mean_y = mean_x + weight * x[i], mean_y + weight * y[j]
    xx = xy = yy = zz = 0.0
    for k in range(len(z)):
        zz += masses[k] * (z[k] - z[storey]) ** 2
        for j in range(len(y)):
            for i in range(len(x)):
                weight, dx, dy = p[k * size + j * len(x) + i], x[i] - mean_x, y[j] - mean_y
                xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
    own = (x[1] - x[0]) ** 2 / 12.0  # the variance within a cell
    out[0, 0], out[0, 1], out[0, 2] = mean_x, mean_y, z[storey]
    out[1, 0], out[1, 1], out[2, 0], out[2, 1], out[3, 2] = xx + own, xy, xy, yy + own, zz
    # By Markov's inequality, 95% lies within a squared radius of twenty times the mean one.
    rings, per_ring = np.zeros(_RINGS + 1), _RINGS / (20.0 * (xx + yy + zz * (shown == 3)) + own)
    for k in range(len(z)):
        for j in range(len(y)):
            rest = (y[j] - mean_y) ** 2 + (z[k] - z[storey]) ** 2 * (shown == 3)
            for i in range(len(x)):
                rings[min(int(((x[i] - mean_x) ** 2 + rest) * per_ring), _RINGS)] += p[
                    k * size + j * len(x) + i
                ]
    ring, held = 0, 0.0
    while ring < _RINGS and held + rings[ring] < 0.95:
        ring, held = ring + 1, held + rings[ring]
    return storey, math.sqrt((ring + (0.95 - held) / (rings[ring] + 1e-12)) / per_ring + 6.0 * own)
