"""The prediction step: interacting multiple models (Blom and Bar-Shalom, 1988).

A node switches between modes of motion, from resting to darting about. Each mode is a Kalman
filter whose velocity takes white acceleration of density q, and is slowed by a little drag:

    p' = p + v dt,    v' = v exp(-drag dt),    Q = q [[dt³/3, dt²/2], [dt²/2, dt]]
    e' = r e,         r = exp(-dt (speed per_metre + per_second)),    Q = (1 - r²) stationary

for each axis, and for each error state e. A switch leads to a mode by how usual that has been, and
not by where it comes from, so every mode is mixed with the same pool of all of them.
"""

import math

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import kernel
from localizer.tracking.track import MODES, MOTION, RESTING_MODE, SIZE, VELOCITY, Track

# A column for each mode: resting, gliding, walking and darting.
_AGILITY = np.array([1e-4, 0.01, 0.2, 1.5])  # q across, in m²/s³
_CLIMB = np.array([1e-4, 0.001, 0.03, 0.2])  # q upward
_DRAG = np.array([10.0, 0.02, 0.05, 0.1])  # per second, across
_CLIMB_DRAG = 0.5  # per second: a rise or fall soon ends
_SWITCHING = 0.1  # changes of mode per second
_HABIT_S = 40.0  # over which a node's usual modes are learned
_SURPRISE = 0.1  # the share of switches that lead to any mode alike
_COAST_S, _FADE_S = 2.0, 2.0  # that a velocity holds with no range, and then takes to fade
WALKING = 1.5  # m/s: how fast a node may go while it is not heard


@kernel
def coast(dt: float) -> tuple[float, float]:
    """Return how long a velocity carries a node over a gap, and the share of it that is left."""
    if dt <= _COAST_S:
        return dt, 1.0
    left = math.exp((_COAST_S - dt) / _FADE_S)
    return _COAST_S + _FADE_S * (1.0 - left), left


@kernel
def _interact(track: Track, dt: float, work: Floats) -> None:
    """Let each mode take in the probability that switches to it, with the pool's state."""
    n, pool, apart = track.in_use, work[:SIZE], work[SIZE:]
    for m in range(MODES):
        for a in range(n):
            apart[m, a] = track.means[m, a] - track.state[a]
    for a in range(n):
        for b in range(n):
            total = 0.0
            for m in range(MODES):
                total += track.probabilities[m] * (
                    track.covariances[m, a, b] + apart[m, a] * apart[m, b]
                )
            pool[a, b] = total
    switched = 1.0 - math.exp(-_SWITCHING * dt)
    for m in range(MODES):
        track.usual[m] += (track.probabilities[m] - track.usual[m]) * min(dt, 1.0) / _HABIT_S
        arriving = switched * ((1.0 - _SURPRISE) * track.usual[m] + _SURPRISE / MODES)
        track.probabilities[m] = (1.0 - switched) * track.probabilities[m] + arriving
        new, P = arriving / track.probabilities[m], track.covariances[m]
        for a in range(n):
            track.means[m, a] -= new * apart[m, a]
            for b in range(n):
                P[a, b] += new * (pool[a, b] - P[a, b] + (1.0 - new) * apart[m, a] * apart[m, b])


@kernel
def new_work() -> Floats:
    """Return the scratch that `predict` needs. Any of its rows will do for `update`."""
    return np.zeros((SIZE + MODES, SIZE))


@kernel
def projected(track: Track, dt: float, dim: int, x: Floats, C: Floats) -> None:
    """Write the mean and covariance that the motion will have dt later, and leave the track
    alone."""
    (carried, left), P = coast(dt), track.covariance
    q = climb = 0.0
    for m in range(MODES):
        q, climb = (
            q + track.probabilities[m] * _AGILITY[m],
            climb + track.probabilities[m] * _CLIMB[m],
        )
    for a in range(VELOCITY):
        v = VELOCITY + a
        x[a], x[v] = track.state[a] + carried * track.state[v], left * track.state[v]
        for b in range(VELOCITY):
            w, kick = VELOCITY + b, (a == b and a < dim) * (climb if a == 2 else q) * carried
            unseen = (a == b and a < dim) * 0.5 * WALKING**2
            C[a, b] = P[a, b] + carried * (P[a, w] + P[v, b] + carried * P[v, w])
            C[a, b] += kick * carried**2 / 3.0 + unseen * (dt - carried) ** 2
            C[a, w] = C[w, a] = left * (P[a, w] + carried * P[v, w] + kick * carried / 2.0)
            C[v, w] = left**2 * (P[v, w] + kick) + unseen * (1.0 - left**2)


@kernel
def predict(track: Track, t: float, dim: int, reach: float, heights: Floats, work: Floats) -> None:
    """Bring the track to time t, when the node is known to be within `reach` of another."""
    dt, n = t - track.t, track.in_use
    if dt <= 0.0:
        return
    track.t = t
    _interact(track, dt, work)
    (carried, left), brief, fade = coast(dt), min(dt, _COAST_S + _FADE_S), work[0]
    speed = math.sqrt(track.state[3] ** 2 + track.state[4] ** 2 + track.state[5] ** 2)
    room = 0.1 * (heights[1] - heights[0]) ** 2 + 1e-10  # the variance of a height within bounds
    travel = speed * carried + WALKING * (dt - carried)
    for a in range(MOTION, n):
        fade[a] = math.exp(-travel * track.per_metre[a] - dt * track.per_second[a])
        track.unread[a] += (1.0 - fade[a] ** 2) * (track.stationary[a] - track.unread[a])
    for m in range(MODES):
        x, P = track.means[m], track.covariances[m]
        for p in range(3):
            v, drag = VELOCITY + p, max(_DRAG[m], _CLIMB_DRAG * (p == 2))
            fade[p], fade[v] = 1.0, left * math.exp(-drag * brief)
            step = carried * (1.0 - fade[v] / left) / (drag * brief) if left > 1e-9 else carried
            x[p] += step * x[v]
            for b in range(n):
                P[p, b] += step * P[v, b]
            for b in range(n):
                P[b, p] += step * P[b, v]
        for a in range(n):
            x[a] *= fade[a]
            for b in range(n):
                P[a, b] *= fade[a] * fade[b]
        for a in range(MOTION, n):
            P[a, a] += (1.0 - fade[a] ** 2) * track.stationary[a]
        unseen = 0.5 * (speed**2 + WALKING**2) * (m != RESTING_MODE)  # a velocity's, on one axis
        for p in range(dim):
            v, q = VELOCITY + p, (_CLIMB[m] if p == 2 else _AGILITY[m]) * brief
            P[p, p] += q * brief**2 / 3.0 + unseen * (dt - carried) ** 2
            P[v, v] += q + unseen * (1.0 - left**2)
            P[p, v] = P[v, p] = P[p, v] + left * q * brief / 2.0
            for a in (p, v):  # a node that has so little room cannot keep up much speed either
                limit = min((abs(reach) + 1.0) ** 2, room if p == 2 else np.inf) * (
                    1.0 if a == p else 10.0
                )
                if P[a, a] > limit:
                    shrink = math.sqrt(limit / P[a, a])
                    for b in range(n):
                        P[a, b] *= shrink
                        P[b, a] *= shrink
    for a in range(n):
        track.state[a] = 0.0
        for m in range(MODES):
            track.state[a] += track.probabilities[m] * track.means[m, a]
