"""A range factor: one reading between two points, and its linearization.

With u the unit vector from the second point to the first, the prediction's Jacobian is

    by the first point:  slope u        by the calibration:  (1, by_scale, by_bend)
    by the second:      -slope u        by either offset:    1

Every solver and filter reads it from this record. Each factor is read under its own kind of radio.
"""

import math
from typing import Annotated

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import kernel
from localizer.base.records import Int32, Record, Records
from localizer.model.mixture import loss
from localizer.model.radio import Model, Radio, distance_of, predict, unit_of, widths

_KNEE = 2.0  # sigmas beyond which the convex (pseudo-Huber) loss pulls no harder


class Factor(Record):
    first: Int32  # the rows of its points
    second: Int32
    kind: int
    reading: float
    bias: float  # the sum of both nodes' offsets
    length: float  # the distance that the reading stands for; set by `calibrate`
    sigma: float
    tail: float
    # The rest is set by `linearize` and `evaluate`.
    distance: float
    direction: Annotated[Floats, 3]
    error: float
    slope: float
    by_scale: float
    by_bend: float
    cost: float
    influence: float
    weight: float
    clear: float


Factors = Records[Factor]
_DTYPE = Factor.dtype


@kernel
def new_factors(count: int) -> Factors:
    return np.zeros(count, _DTYPE)  # type: ignore[return-value]


@kernel
def calibrate(radio: Radio, factor: Factor, variance: float) -> float:
    """Set the length and the widths from the reading alone. Return the sigma in metres."""
    factor.length = distance_of(radio, factor.reading, factor.bias)
    factor.sigma, factor.tail = widths(radio, factor.length, variance)
    factor.slope = max(predict(radio, factor.reading, factor.length, factor.bias)[1], 1e-6)
    return factor.sigma / factor.slope


@kernel
def linearize(radio: Radio, factor: Factor, dx: float, dy: float, dz: float) -> None:
    """Set the error and the Jacobian, where the first point is (dx, dy, dz) from the second."""
    d = factor.distance = math.sqrt(dx * dx + dy * dy + dz * dz + 1e-18)
    factor.direction[0], factor.direction[1], factor.direction[2] = dx / d, dy / d, dz / d
    factor.error, factor.slope, factor.by_bend = predict(radio, factor.reading, d, factor.bias)
    factor.by_scale = 1.0 if radio.multiplicative else d


@kernel
def evaluate(factors: Factors, model: Model, x: Floats, convex: bool) -> float:
    """Linearize and weigh each factor at the points x, and return their cost.

    The `convex` loss never lets go of a link, so it draws a part in from afar. It is linear in the
    distance even where errors are multiplicative, so that nodes can pass each other."""
    total = 0.0
    for f in factors:
        i, j, radio = f.first, f.second, model[f.kind]
        dz = x[i, 2] - x[j, 2] if x.shape[1] == 3 else 0.0
        linearize(radio, f, x[i, 0] - x[j, 0], x[i, 1] - x[j, 1], dz)
        if convex:
            f.slope = 1.0 / unit_of(radio, f.length)
            f.error = (f.length - f.distance) * f.slope
            root = math.sqrt(1.0 + (f.error / (_KNEE * f.sigma)) ** 2)
            f.cost, f.weight = _KNEE**2 * root, 1.0 / (root * f.sigma**2)
            f.influence = f.weight * f.error
        else:
            f.cost, f.influence, f.weight, f.clear = loss(radio, f.error, f.sigma, f.tail)
        total += f.cost
    return total
