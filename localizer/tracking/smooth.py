"""The smoother: the filter forward and backward in time, and the two merged (Fraser and Potter,
1969).

Both passes use the `predict` and `update` of live tracking, so they allow for changes of pace and
for blocked paths as it does. With x and P the motion's mean and covariance from each side,

    P^-1 = P_forward^-1 + P_backward^-1,
    x = P (P_forward^-1 x_forward + P_backward^-1 x_backward).

A link's steady error is the same on both sides, so the two are not quite independent, and P is
widened for that. Each pass is linearized at a *guide*, an earlier estimate of the track, which
keeps it in the valley that the guide's own fixes chose.
"""

from typing import Annotated

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import kernel
from localizer.base.records import Record, Records
from localizer.model.factor import new_factors
from localizer.model.radio import Model
from localizer.network.small import distance
from localizer.tracking.predict import new_work, predict, projected
from localizer.tracking.track import MOTION, VELOCITY, Track, relocate, start
from localizer.tracking.update import Peer, update

_SHARED = 1.5  # by which the merged covariance is widened
_ASTRAY = 3.0  # radii of the guide: a pass that is farther from it starts again there
_PASSES = ((0, 1), (1, -1), (0, 1))


class Observation(Record):
    """One range of the node that is smoothed, with all that its update needs."""

    t: float
    kind: int
    reading: float
    bias: float
    white: float
    key: int  # of the peer
    peer: Annotated[Floats, 3]
    peer_variance: float
    guide: Annotated[Floats, 3]
    guide_radius: float
    guided: bool  # the guide has a point near this time; if not, a pass is linearized at its own


@kernel
def _sweep(
    track: Track, seen: Records[Observation], times: Floats, way: int, model: Model,
    heights: Floats, dim: int, means: Floats, covariances: Floats,
) -> None:  # fmt: skip
    """Filter one `way` through time, 1 or -1, and write the motion at each of `times`."""
    factors, work, at = new_factors(1), new_work(), np.empty(3)
    f, r, begun = factors[0], 0 if way > 0 else len(seen) - 1, False
    for c in range(len(times)) if way > 0 else range(len(times) - 1, -1, -1):
        # A range at the very time counts once, on the way forward.
        while 0 <= r < len(seen) and (seen[r].t <= times[c]) == (way > 0):
            one, r = seen[r], r + way
            at[0], at[1], at[2] = one.guide[0], one.guide[1], one.guide[2]
            if begun:
                predict(track, way * one.t, dim, one.reading, heights, work)
            if not begun or distance(track.state, at, dim) > _ASTRAY * one.guide_radius + 1.0:
                relocate(track, way * one.t, at, one.guide_radius**2, dim, heights)
                begun = True
            if not one.guided:
                at[0], at[1], at[2] = track.state[0], track.state[1], track.state[2]
            f.kind, f.reading, f.bias = one.kind, one.reading, one.bias
            peer = Peer(one.key, one.peer[0], one.peer[1], one.peer[2], one.peer_variance)
            update(track, model[f.kind], f, peer, one.white, 0.0, heights, at, work[0])
        if begun:
            projected(track, way * times[c] - track.t, dim, means[c], covariances[c])
            for a in range(VELOCITY, MOTION):
                means[c, a] *= way
                for b in range(VELOCITY):
                    covariances[c, a, b] = covariances[c, b, a] = way * covariances[c, a, b]


def smooth(
    seen: Records[Observation], times: Floats, model: Model, heights: Floats, dim: int
) -> tuple[Floats, Floats]:
    """Return the position and velocity, (times, 6), and the position's covariance, (times, 3,
    3)."""
    means, covariances = (
        np.zeros((2, len(times), MOTION)),
        np.zeros((2, len(times), MOTION, MOTION)),
    )
    covariances += 1e9 * np.eye(MOTION)  # until a pass has met its first range
    track = Track.zeros(1)[0]
    track.kind = seen["kind"].min(initial=1)
    start(track, 0.0, np.zeros(3), 1.0, dim, heights)
    # The first pass only learns the steady errors, so that both others know them from their start.
    for side, way in _PASSES:
        _sweep(track, seen, times, way, model, heights, dim, means[side], covariances[side])
    total = covariances.sum(axis=0) + 1e-12 * np.eye(MOTION)
    gains = np.linalg.solve(total, covariances[0]).transpose(0, 2, 1)
    merged = means[0] + np.einsum("tab,tb->ta", gains, means[1] - means[0])
    merged[:, 2] = np.clip(merged[:, 2], *heights)
    spread = (gains @ covariances[1])[:, :VELOCITY, :VELOCITY]
    return merged, _SHARED * (spread + spread.transpose(0, 2, 1)) / 2
