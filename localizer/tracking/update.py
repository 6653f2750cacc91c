"""The update step: one range, by probabilistic data association (Bar-Shalom and Tse, 1975).

With H the Jacobian, R the white variance, e the innovation, g = P H' and S = H g + R, a Kalman
filter takes x += g e / S and P -= g g' / S. Here the range is clear only with the probability c
that the model's mixture gives it. Taking it in and leaving it out are merged into one Gaussian:

    x += c g e / S,    P -= c (1 - (1 - c) e² / S) g g' / S

A blocked path lasts, so a range that seems blocked widens its link's wander, to take up the delay.
"""

import math
from typing import NamedTuple

from localizer.base.arrays import Floats
from localizer.base.jit import as_int, kernel
from localizer.model import radio as terms
from localizer.model.factor import Factor, linearize
from localizer.model.heights import clamped
from localizer.model.mixture import components
from localizer.model.radio import Radio, common_variance, unit_of, widths
from localizer.tracking.track import (
    LINKS,
    MODES,
    OFFSET,
    SLOPE,
    SLOTS,
    VELOCITY,
    Track,
    mix,
    reset_state,
)

_LEAST_WHITE_M = 0.05  # radios smooth their ranges, and so seem to jitter less than they err
_STEADY_M = 0.02  # what a link may be off by everywhere, beyond the radios' offsets
# Of the variance that the site gives its scale; a track's own idea of it is biased.
_UNSURE_SLOPE = 0.1
_WANDER_M, _WANDER_SHARE = 0.2, 0.1  # an error fades over this travel, plus this share of the link
_WANDER_S, _STEADY_S = 20.0, 600.0  # and over these times
_HEAVY = 0.5  # of a wander's square adds to its variance: a large error is apt to change much
_LEASH = 0.7  # of a blocked reading's delay, squared, adds to the variance of the wander
_FADING = 0.3  # m²/s³: how fast a track's velocity stops telling where it was
_REPEATS = 10.0  # readings that share one error, as assumed of a link with no slot
_STEADY = 2.0
_PEER = 0.8  # of a peer's variance counts, as part of it is shared with this node
# A link that is silent for so long gives up its slot to another, once this many are in use.
_IDLE_S, _FEW_SLOTS = 5.0, 8


class Peer(NamedTuple):
    """The other end of a range, at the time of the range."""

    key: int
    x: float
    y: float
    z: float
    variance: float  # of its position, along the link


@kernel
def _slot_of(track: Track, key: int) -> tuple[int, bool]:
    """Return the link's slot, or -1 if all are busy, and whether the slot is new to it."""
    count, oldest = (track.in_use - LINKS) // 2, 0
    for slot in range(count):
        if track.peers[slot] == key:
            return slot, False
        oldest = slot if track.heard[slot] < track.heard[oldest] else oldest
    if count < _FEW_SLOTS or track.t - track.heard[oldest] < _IDLE_S:
        if count == SLOTS:
            return -1, False
        oldest, track.in_use = count, track.in_use + 2
    track.peers[oldest] = key
    return oldest, True


@kernel
def _follow_site(track: Track, a: int, centre: float, variance: float, per_second: float) -> None:
    """Measure error state a from the site's present value. If that has changed by c, the prior has
    moved by c: x += P[:, a] c / prior variance, so what the track has learned for itself stays."""
    track.stationary[a], track.per_metre[a], track.per_second[a] = variance, 0.0, per_second
    change, track.centres[a] = centre - track.centres[a], centre
    if track.unread[a] == 0.0:
        reset_state(track, a, 0.0, variance)
    elif change != 0.0:
        for m in range(MODES):
            for b in range(track.in_use):
                track.means[m, b] += track.covariances[m, a, b] * change / track.unread[a]
            track.means[m, a] -= change
        mix(track)


@kernel
def _follow_calibration(track: Track, radio: Radio) -> None:
    """The offset and the slope are those at the typical length, where the bend is zero."""
    c, C, o, s, b = radio.calibration, radio.covariance, terms.OFFSET, terms.SCALE, terms.BEND
    lever, per_bend = 1.0 if radio.multiplicative else radio.length, 1.0 / radio.length
    by_scale = 0.0 if radio.multiplicative else 1.0
    variance = common_variance(radio)
    _follow_site(track, as_int(OFFSET), c[o] + lever * c[s], variance + 1e-8, 1.0 / _STEADY_S)
    variance = per_bend**2 * C[b, b] if radio.multiplicative else _UNSURE_SLOPE * C[s, s]
    slope = by_scale * c[s] + per_bend * c[b]
    _follow_site(track, as_int(SLOPE), slope, variance + 1e-12, 1.0 / _STEADY_S)


@kernel
def update(
    track: Track, radio: Radio, f: Factor, peer: Peer, white: float, lag: float, heights: Floats,
    at: Floats, g: Floats,
) -> float:  # fmt: skip
    """Take in the reading of factor f, and return the probability that it was a clear one.

    It was taken `lag` seconds before the track's time, with the white variance `white` in m², and
    is linearized at the position `at`. The calibration states belong to ranging, if the node has
    both kinds of link. `g` is scratch, of a state's size."""
    x, x_at, y_at, z_at = track.state, at[0], at[1], at[2]
    linearize(
        radio, f, x_at - lag * x[3] - peer.x, y_at - lag * x[4] - peer.y, z_at - lag * x[5] - peer.z
    )
    hx, hy, hz = f.slope * f.direction[0], f.slope * f.direction[1], f.slope * f.direction[2]
    error = f.error + hx * (x_at - lag * x[3]) + hy * (y_at - lag * x[4]) + hz * (z_at - lag * x[5])
    unit, (sigma, tail) = unit_of(radio, f.distance), widths(radio, f.distance, 0.0)
    R = (white + _LEAST_WHITE_M**2) / unit**2 + (
        _FADING * lag**3 + _PEER * peer.variance
    ) * f.slope**2
    wander = sigma**2
    steady = (_STEADY * radio.offset_sigma) ** 2 + (_STEADY_M / unit) ** 2
    slot, new = _slot_of(track, peer.key)
    own, k = f.kind == track.kind, LINKS + 2 * max(slot, 0)
    if own:
        _follow_calibration(track, radio)
    if slot < 0:  # with no states of its own, it counts for as little as a repeat would
        R += _REPEATS * (wander + steady)
    else:
        if new:
            track.unread[k] = 0.0
            reset_state(track, k + 1, 0.0, wander)
        _follow_site(track, k, f.bias, steady, 1.0 / _STEADY_S)
        track.heard[slot], track.stationary[k + 1] = track.t, wander + _HEAVY * x[k + 1] ** 2
        track.per_metre[k + 1] = 1.0 / (_WANDER_M + _WANDER_SHARE * f.distance)
        track.per_second[k + 1] = 1.0 / _WANDER_S
    lever = radio.length * f.by_bend if radio.multiplicative else f.distance - radio.length
    columns = (0, 1, 2, 3, 4, 5, OFFSET, SLOPE, k, k + 1)
    H = (
        hx,
        hy,
        hz,
        -lag * hx,
        -lag * hy,
        -lag * hz,
        1.0 * own,
        lever * own,
        1.0 * (slot >= 0),
        1.0 * (slot >= 0),
    )
    n, total, total_clear = track.in_use, 0.0, 0.0
    for m in range(MODES):
        x, P, e, S = track.means[m], track.covariances[m], error, R
        for a in range(n):
            g[a] = 0.0
        for c in range(len(H)):
            if H[c] != 0.0:
                h, row = H[c], P[columns[c]]
                e -= h * x[columns[c]]
                for a in range(n):
                    g[a] += h * row[a]
        for c in range(len(H)):
            S += H[c] * g[columns[c]]
        clear, blocked, wild, delay, _ = components(
            radio, e, math.sqrt(S), max(tail, 2.0 * math.sqrt(S))
        )
        likelihood = clear + blocked + wild
        clear, blocked = clear / likelihood, blocked / likelihood
        shrink = max(clear * (1.0 - (1.0 - clear) * e * e / S), 0.0) / S
        for a in range(n):
            x[a] += g[a] * clear * e / S
            for b in range(n):
                P[a, b] -= shrink * g[a] * g[b]
        P[k + 1, k + 1] += _LEASH * blocked * min(delay**2, S) * (slot >= 0)
        beyond = x[2] - clamped(x[2], heights)
        if beyond:  # project in the metric of P
            for a in range(n):
                x[a] -= beyond * P[2, a] / (P[2, 2] + 1e-12)
            x[2], x[VELOCITY + 2] = clamped(x[2], heights), 0.0
        track.probabilities[m] *= likelihood
        total, total_clear = (
            total + track.probabilities[m],
            total_clear + track.probabilities[m] * clear,
        )
    for m in range(MODES):
        track.probabilities[m] = max(track.probabilities[m] / total, 1e-12)
    mix(track)
    return total_clear / total
