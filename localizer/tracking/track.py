"""The state of one moving node: where it is, how fast it goes, and how its ranges err just now.

A real link's error is not white. Part of it is steady, and part wanders as the node travels through
the reflections of a room. Thousands of readings do not average that away, so it is in the state:

    x = (position, velocity, offset, slope, steady_1, wander_1, steady_2, wander_2, ...)

    reading k = the site's prediction + offset + slope (d - length) + steady_k + wander_k + white

`offset`, `slope` and `steady` are what the site's calibration may still be wrong by. Every state
after the velocity is a first-order Gauss-Markov process, which fades with time and with travel.
Position and velocity always have three entries; in 2-D the third stays zero.
"""

from typing import Annotated

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.base.records import Record

VELOCITY, OFFSET, SLOPE, LINKS = 3, 6, 7, 8  # where these states begin
MOTION = OFFSET  # the number of states that describe the motion
SLOTS = 12  # the links whose errors are states; a radio seldom hears more at one time
SIZE = LINKS + 2 * SLOTS
MODES = 4
RESTING_MODE = 0
_START_SPEED = 0.7  # m/s: the sigma of a velocity that is not known


class Track(Record):
    t: float
    in_use: int  # of the states
    kind: int  # of the radio that `offset` and `slope` belong to
    probabilities: Annotated[Floats, MODES]  # of each mode of motion
    usual: Annotated[Floats, MODES]  # their long-run mean: where a switch is likely to lead
    means: Annotated[Floats, MODES, SIZE]
    covariances: Annotated[Floats, MODES, SIZE, SIZE]
    state: Annotated[Floats, SIZE]  # the modes, mixed
    covariance: Annotated[Floats, MOTION, MOTION]
    # For each error state: its stationary variance, the travel and the time over which it fades
    # (as rates), the variance that it would have with no readings, and the site's value that it is
    # measured from.
    stationary: Annotated[Floats, SIZE]
    per_metre: Annotated[Floats, SIZE]
    per_second: Annotated[Floats, SIZE]
    unread: Annotated[Floats, SIZE]
    centres: Annotated[Floats, SIZE]
    peers: Annotated[Ints, np.int64, SLOTS]  # the key of each link's other end
    heard: Annotated[Floats, SLOTS]


@kernel
def mix(track: Track) -> None:
    """Set the mean of the modes' mixture, and the covariance of its motion."""
    for a in range(track.in_use):
        track.state[a] = 0.0
        for m in range(MODES):
            track.state[a] += track.probabilities[m] * track.means[m, a]
    for a in range(MOTION):
        for b in range(a + 1):
            total = 0.0
            for m in range(MODES):
                apart = (track.means[m, a] - track.state[a]) * (track.means[m, b] - track.state[b])
                total += track.probabilities[m] * (track.covariances[m, a, b] + apart)
            track.covariance[a, b] = track.covariance[b, a] = total


@kernel
def reset_state(track: Track, a: int, mean: float, variance: float) -> None:
    """Make state a independent of the others, in every mode."""
    for m in range(MODES):
        for b in range(track.in_use):
            track.covariances[m, a, b] = track.covariances[m, b, a] = 0.0
        track.means[m, a], track.covariances[m, a, a] = mean, variance
    track.state[a], track.unread[a] = mean, variance


@kernel
def relocate(
    track: Track, t: float, position: Floats, variance: float, dim: int, heights: Floats
) -> None:
    """Put the track at a position, with nothing known of its velocity. It keeps its steady
    errors."""
    track.t = t
    for m in range(MODES):
        track.probabilities[m] = 1.0 / MODES
    for a in range(MOTION):
        spread = (variance if a < VELOCITY else _START_SPEED**2) * (a % 3 < dim)
        spread = min(spread, (heights[1] - heights[0]) ** 2 + 1e-10) if a % 3 == 2 else spread
        reset_state(track, a, position[a] if a < dim else 0.0, spread)
    for slot in range((track.in_use - LINKS) // 2):
        reset_state(track, LINKS + 2 * slot + 1, 0.0, track.stationary[LINKS + 2 * slot + 1])
        track.heard[slot] = -np.inf
    mix(track)


@kernel
def start(
    track: Track, t: float, position: Floats, variance: float, dim: int, heights: Floats
) -> None:
    """Begin at a position, with nothing known of the velocity or of any link."""
    track.in_use = LINKS
    for m in range(MODES):
        track.usual[m] = track.usual[m] or 1.0 / MODES
    for a in range(MOTION, LINKS):
        reset_state(track, a, 0.0, 0.0)
    relocate(track, t, position, variance, dim, heights)
