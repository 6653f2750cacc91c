"""When a node's zone or floor follows its position, and when it holds."""

import numpy as np

from localizer.base.arrays import Array, Floats, Ints

NOWHERE = -1
UNDECIDED = -2  # the node has no position to judge by, so the first one counts at once

# Evidence is in margins. Less than a lean never changes anything.
LEAN, FIRM_LEAN, PROOF = 0.15, 0.35, 1.0
DWELL_S = 3.0

_HOLD = np.dtype(
    [
        ("held", np.int64),
        ("toward", np.int64),  # where it leans, and since when
        ("since", float),
        ("left", np.int64),  # the place that it last left on a lean, where, and with what margin
        ("spot", float, 3),
        ("reach", float),  # 0 once it has gone further than that from the spot
    ]
)


def undecided(count: int) -> Array:
    holds = np.zeros(count, _HOLD)
    holds["held"] = holds["toward"] = UNDECIDED
    return holds


def settle(
    holds: Array, found: Ints, evidence: Floats, points: Floats, margins: Floats, t: float
) -> None:
    """Move each node to the place `found`, if the evidence allows.

    A whole margin is proof. But with signal strength a margin can be as wide as a room, so a lean
    that lasts counts too. Until the node has gone a margin from where it leaned, only proof takes
    it back, and so one that rests on a border does not flap.
    """
    held, toward, reach = holds["held"], holds["toward"], holds["reach"]
    rows = np.flatnonzero(reach)
    reach[rows[np.linalg.norm(points[rows] - holds["spot"][rows], axis=1) > reach[rows]]] = 0.0
    rows = np.flatnonzero((found != held) | (toward != UNDECIDED))
    if not len(rows):
        return
    old, new, weight, spent = held[rows], found[rows], evidence[rows], reach[rows] > 0.0
    proven = (new != old) & ((weight > PROOF) | (old == UNDECIDED) | (new == UNDECIDED))
    # Beyond an outer wall there is seldom anywhere to be, so that takes a firm lean as well.
    leaning = (
        (new != old) & ~proven & (weight > np.where(spent | (new == NOWHERE), FIRM_LEAN, LEAN))
    )
    leaning &= ~(spent & (new == holds["left"][rows]))
    holds["since"][rows[new != toward[rows]]] = t
    lasted = leaning & (t - holds["since"][rows] >= DWELL_S)
    toward[rows] = np.where(leaning & ~lasted, new, UNDECIDED)
    held[rows] = np.where(proven | lasted, new, old)
    reach[rows[proven]] = 0.0
    rows = rows[lasted]
    holds["left"][rows], holds["spot"][rows], reach[rows] = old[lasted], points[rows], margins[rows]
