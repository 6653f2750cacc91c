"""Bounds on a node's height, and the rule that chooses between two heights that fit alike.

Every solver and filter keeps to the bounds by projection (Bertsekas, 1982): z is clamped after each
step, and held for the next while the cost pushes it outward. Within the bounds, a Gaussian prior
as wide as they are keeps the variance of z finite.
"""

import math

from localizer.base.arrays import Floats
from localizer.base.jit import kernel

_SUNK_M = 0.25  # how far noise may put a node on the floor below it
UPRIGHT = 0.7  # a move is one in height if this share of it is


@kernel
def clamped(z: float, bounds: Floats) -> float:
    return min(max(z, bounds[0]), bounds[1])


@kernel
def is_held(z: float, bounds: Floats, push: float) -> bool:
    return z == (bounds[1] if push > 0.0 else bounds[0])


@kernel
def height_vote(here: float, there: float, apart: float, floor: float) -> float:
    """Choose between two heights of points that are so far apart: 1 for `there`, -1 for `here`.

    The lower is guessed, unless it is below the floor. Just below the floor there is no vote, so
    that noise does not move a node back and forth."""
    rise, depth = there - here, floor - min(here, there)
    allowed = min(_SUNK_M, 0.1 * abs(rise))
    if abs(rise) <= UPRIGHT * apart or 0.5 * allowed <= depth <= allowed:
        return 0.0
    return math.copysign(1.0, rise * (depth - allowed))
