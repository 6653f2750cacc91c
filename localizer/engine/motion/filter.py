"""The motion of one node: interacting models, from at rest to darting about.

Each model is a Kalman filter on position, velocity and acceleration. Beside its state
it carries the state's slope by the site's offset and scale (Friedland's two-stage filter). So the
calibration stays the site's own: a track adds its evidence to the model that the resting network
solves for, and follows when the answer changes.
"""

import math
from typing import Any

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import kernel
from localizer.estimate.errors import components, misfit, stretch_of, unit_of

# A row for each model. Velocity takes random kicks (m^2/s^3) and loses a share of itself each
# second. Acceleration takes random kicks (m^2/s^5), fades likewise, and swings round at a rate of
# turn (rad/s). The first model is at rest.
KICKS, DRAG, JERK, EASE, TURN = np.array(
    [
        (0.0, 0.0, 0.0, 0.0, 0.0),
        (0.002, 0.0, 0.0, 0.0, 0.0),  # gliding
        (0.03, 0.25, 0.001, 0.1, 0.5),  # pottering, and turning back
        (0.4, 0.05, 0.0, 0.0, 0.0),  # walking
        (25.0, 0.5, 0.0, 0.0, 0.0),  # turning on the spot
        (0.0, 0.0, 0.0003, 0.03, 0.3),  # circling
        (0.0, 0.0, 0.005, 0.05, 0.05),  # curving gently
        (0.0, 0.0, 0.2, 0.25, 0.0),  # steering
    ]
).T.copy()
MODELS = len(KICKS)
_SWITCHING = 0.12  # changes of model per second
_COAST, _FADE = 2.0, 2.0  # seconds that a velocity holds with no range, and then takes to fade
_UNSEEN_SPEED = 1.5  # m/s

TRACK = np.dtype(
    [
        ("t", float),
        ("chances", float, MODELS),
        ("habits", float, MODELS),  # their long-run mean: where a switch is likely to lead
        ("states", float, (MODELS, 3, 9)),  # the state, its slope by offset, and by scale
        ("covariances", float, (MODELS, 9, 9)),
        ("state", float, (3, 9)),  # the models, mixed
        ("covariance", float, (9, 9)),
        ("inherited", float),  # the mean variance of the nodes that it ranges to
        ("anchored", float),  # the share of those that are anchors
        ("basis", np.int64),  # how many links it was last placed from; 0 after a silence
        ("sure", float),  # when its ranges last left one answer
        ("linked", float),  # when it last had two current links, or came back from a silence
        ("stirred", float),  # when it last clearly moved
        ("still", float),  # since when it has stayed at `stay`
        ("stay", float, 3),
        ("stay_radius", float),  # how well that was known
        ("shaky", np.bool_),  # updated from too vague a prediction, and not checked since
        ("home", float, 3),  # where it rested before
        ("departed", np.bool_),  # it has really left there, so its old links are void
        ("looked", float),  # its last range, as of the last look at all its links together
    ],
    align=True,
)

# What the tracks have shown of each kind of radio, beyond any sigma that it states.
SENSE = np.dtype([("variance", float), ("weight", float), ("strays", float), ("residual", float)])


@kernel
def coast(dt: float) -> tuple[float, float]:
    """Return how long a velocity carries a node over a gap, and the share of it that is left."""
    if dt <= _COAST:
        return dt, 1.0
    left = math.exp((_COAST - dt) / _FADE)
    return _COAST + _FADE * (1.0 - left), left


@kernel
def blend(track: Any, weights: Floats, size: int, state: Floats, covariance: Floats) -> None:
    """Write the mean and covariance of the models' mixture."""
    for a in range(size):
        for row in range(3):
            total = 0.0
            for m in range(MODELS):
                total += weights[m] * track.states[m, row, a]
            state[row, a] = total
        for b in range(a + 1):
            total = 0.0
            for m in range(MODELS):
                apart = (track.states[m, 0, a] - state[0, a]) * (
                    track.states[m, 0, b] - state[0, b]
                )
                total += weights[m] * (track.covariances[m, a, b] + apart)
            covariance[a, b] = covariance[b, a] = total


@kernel
def predict(track: Any, t: float, dim: int, heights: Floats, reach: float, work: Floats) -> None:
    """Bring the models to time t, when the node is known to be within `reach` of another."""
    dt, size = t - track.t, 3 * dim
    if dt <= 0.0:
        return
    track.t = t
    switched, weights, pool, pool_covariance = (
        1.0 - math.exp(-_SWITCHING * dt),
        work[0],
        work[1:4],
        work[4:],
    )
    for m in range(MODELS):
        weights[m] = track.chances[m]
    blend(track, weights, size, pool, pool_covariance)
    carried, left = coast(dt)
    brief = min(dt, _COAST + _FADE)
    for m in range(MODELS):
        x, P = track.states[m], track.covariances[m]
        track.habits[m] += (track.chances[m] - track.habits[m]) * min(dt, 1.0) / 40.0
        arriving = switched * (0.85 * track.habits[m] + 0.15 / MODELS)
        track.chances[m] = (1.0 - switched) * track.chances[m] + arriving
        new = arriving / track.chances[m]
        speed = 0.0
        for a in range(size):
            for b in range(size):
                apart = (x[0, a] - pool[0, a]) * (x[0, b] - pool[0, b])
                P[a, b] += new * (pool_covariance[a, b] - P[a, b] + (1.0 - new) * apart)
        for a in range(size):
            speed += x[0, a] ** 2 * (dim <= a < 2 * dim)
            for row in range(3):
                x[row, a] += new * (pool[row, a] - x[row, a])
        # Position gains `step` times the velocity and `bend` times the acceleration.
        step, kept = (carried / (1.0 + 0.5 * DRAG[m] * brief), left) if m else (0.0, 0.0)
        kept *= math.exp(-DRAG[m] * dt)
        push = min(dt, _COAST) * left * (JERK[m] > 0.0)
        bend, lasting = 0.5 * push * push, left * math.exp(-EASE[m] * dt)
        lasting = lasting if JERK[m] > 0.0 else 0.0
        swing = TURN[m] ** 2 * push
        unseen = 0.5 * (speed + _UNSEEN_SPEED**2) * (m > 0)
        for a in range(dim):
            v, w = dim + a, 2 * dim + a
            for k in range(3 + 2 * size):  # the states, then P from the left, then from the right
                y = x[k] if k < 3 else P[:, k - 3] if k < 3 + size else P[k - 3 - size]
                y[a], y[v], y[w] = (
                    y[a] + step * y[v] + bend * y[w],
                    kept * y[v] + push * y[w],
                    lasting * y[w] - swing * (y[v] + 0.5 * push * y[w]),
                )
            calm = 0.2 if a == 2 else 1.0
            q, j = calm * KICKS[m] * brief, calm * JERK[m] * min(dt, _COAST)
            P[a, a] += (
                (q / 3.0 + j * push**2 / 20.0) * brief**2 + unseen * (dt - carried) ** 2 + 1e-7 * dt
            )
            P[v, v] += q + j * push**2 / 3.0 + unseen * (1.0 - left * left)
            P[w, w] += j
            P[a, v] = P[v, a] = P[a, v] + left * (q / 2.0 + j * push**2 / 8.0) * brief
            P[a, w] = P[w, a] = P[a, w] + j * push**2 / 6.0
            P[v, w] = P[w, v] = P[v, w] + j * push / 2.0
        room = 0.1 * (heights[1] - heights[0]) ** 2
        for a in range(size):
            largest = reach * reach if a < dim else np.inf
            if dim == 3 and a % 3 == 2:
                largest = min(largest, room if a < dim else 10.0 * room)
            if P[a, a] > largest:
                factor = math.sqrt(largest / P[a, a])
                for b in range(size):
                    P[a, b] *= factor
                    P[b, a] *= factor


@kernel
def correct(
    track: Any, dim: int, heights: Floats, radio: Any, sense: Any, other: Floats, doubt: float,
    reading: Any, bias: float, teach: bool, work: Floats,
) -> None:  # fmt: skip
    """Update the models by one range to the point `other`, whose variance is `doubt`.

    A range older than the track is tied to the position that the velocity gives for its time."""
    size, lag = 3 * dim, max(track.t - reading.t, 0.0)
    H, gain = work[0], work[1]
    total = clear_sum = top = bottom = square = 0.0
    e00 = e01 = e11 = p0 = p1 = 0.0
    for m in range(MODELS):
        x, P = track.states[m], track.covariances[m]
        d = 1e-12
        for a in range(dim):
            H[a] = x[0, a] - lag * x[0, dim + a] - other[a]
            d += H[a] ** 2
        d = math.sqrt(d)
        e, slope, by_scale, _ = misfit(radio, reading.value, d, bias)
        across = 0.0
        for a in range(dim):
            H[a] *= slope / d
            H[dim + a], H[2 * dim + a] = -lag * H[a], 0.0
        for a in range(dim):
            across += P[a, a]
            for b in range(dim):
                across -= H[a] * P[a, b] * H[b] / (slope * slope)
        # Doubt across the line of sight makes the range longer on average, and less certain.
        e -= slope * min(0.5 * across / d, 0.02 * d)
        grown = math.exp(radio.growth * stretch_of(radio, d))
        learned = sense.variance * grown * grown
        unsure = doubt + (KICKS[m] + JERK[m]) * lag**3 / 3.0 + min(0.5 * (across / d) ** 2, across)
        S = learned + (reading.sigma / unit_of(radio, d)) ** 2 + unsure * slope * slope
        s0, s1 = 1.0, by_scale
        for a in range(size):
            gain[a] = 0.0
            for b in range(size):
                gain[a] += P[a, b] * H[b]
            S += H[a] * gain[a]
            s0, s1 = s0 + H[a] * x[1, a], s1 + H[a] * x[2, a]
        if reading.kind:  # the slopes follow the first kind of radio only
            s0, s1 = s0 - 1.0, s1 - by_scale
        C = radio.covariance
        wide = S + (reading.kind == 0) * (
            s0 * (s0 * C[0, 0] + 2.0 * s1 * C[0, 1]) + s1 * s1 * C[1, 1]
        )
        spread = math.sqrt(wide)
        clear, blocked, wild, _, _ = components(
            radio, e, spread, max(radio.tail * grown, 3.0 * spread)
        )
        clear *= (1.0 - sense.strays) / (1.0 - radio.blocked - radio.wild)
        likelihood = clear + (blocked + wild) * sense.strays / (radio.blocked + radio.wild)
        clear /= likelihood
        shrink = clear * (1.0 - (1.0 - clear) * min(e * e / S, 1.0 / max(1.0 - clear, 1e-9))) / S
        for a in range(size):
            x[0, a] += clear * gain[a] * e / S
            x[1, a] -= clear * gain[a] * s0 / S
            # With e in this slope, a change of scale stretches the anchors, not the track. Else a
            # track that is smoother or rougher than its model would pass for a scale error.
            x[2, a] -= clear * gain[a] * (s1 + e * (reading.kind == 0)) / S
            for b in range(size):
                P[a, b] -= shrink * gain[a] * gain[b]
        if dim == 3 and not heights[0] <= x[0, 2] <= heights[1]:
            x[0, 2], x[0, 5] = min(max(x[0, 2], heights[0]), heights[1]), 0.0
        w = track.chances[m] = track.chances[m] * likelihood
        total += w
        w *= clear
        clear_sum, square = clear_sum + w, square + w * (e / slope) ** 2
        top += w * learned / wide * (e * e / wide - 1.0)
        bottom += w * (learned / wide) ** 2
        w /= S
        e00, e01, e11 = e00 + w * s0 * s0, e01 + w * s0 * s1, e11 + w * s1 * s1
        p0, p1 = p0 + w * s0 * e, p1 + w * s1 * e
    for m in range(MODELS):
        track.chances[m] = max(track.chances[m] / total, 1e-9)
    if not (teach and total > 0.0):
        return
    sense.weight = min(sense.weight + bottom / total, 300.0)
    sense.variance = max(sense.variance * math.exp(min(top / total / sense.weight, 0.5)), 1e-6)
    sense.strays += (1.0 - clear_sum / total - sense.strays) / (sense.weight + 20.0)
    sense.strays = min(max(sense.strays, 0.01), 0.5)
    sense.residual += 0.02 * (square - sense.residual * clear_sum) / total
    # A self-surveyed node's position rests on the calibration, so it is no witness to it.
    # Nor is a range that is nearly level, from a doubtful height: that would pass for an offset.
    level = dim == 3 and (track.state[0, 2] - other[2]) ** 2 < 16.0 * track.covariance[2, 2]
    if track.anchored > 0.9 and reading.kind == 0 and not (level and track.covariance[2, 2] > 0.01):
        c0, c1 = radio.calibration[0], radio.calibration[1]
        radio.evidence[0, 0] += e00 / total
        radio.evidence[1, 1] += e11 / total
        radio.evidence[0, 1] = radio.evidence[1, 0] = radio.evidence[0, 1] + e01 / total
        radio.pull[0] += (p0 + e00 * c0 + e01 * c1) / total
        radio.pull[1] += (p1 + e01 * c0 + e11 * c1) / total
