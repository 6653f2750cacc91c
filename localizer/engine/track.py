"""Tracks from a whole log."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.defaults import INTERVAL_S, STALE_AFTER_S
from localizer.engine.geometry import Anchors, Bounds
from localizer.engine.inbox import Ids, as_log
from localizer.engine.localizer import Localizer
from localizer.engine.replay import cycle_times, run_cycles, smooth_log
from localizer.engine.tracks import Tracks
from localizer.tracking.building import Plan


def track(
    sources: Ids,
    targets: Ids,
    ranges: ArrayLike,
    t: ArrayLike,
    anchors: Anchors | None = None,
    *,
    interval: float = INTERVAL_S,
    smooth: bool = False,
    sigma: ArrayLike | None = None,
    signal_strength: ArrayLike = False,
    dim: int | None = None,
    height: Bounds | None = None,
    anchor_sigmas: Mapping[str, float] | None = None,
    node_heights: Sequence[tuple[str, Bounds]] = (),
    stale_after: float = STALE_AFTER_S,
    plan: Plan | None = None,
) -> Tracks:
    """Return every node at each multiple of `interval`, as `localizer replay` does.

    A cycle uses no range later than itself or, with `smooth`, the whole log. The other arguments
    are those of `Localizer` and its `add`.
    """
    engine = Localizer(
        anchors,
        dim=dim,
        height=height,
        anchor_sigmas=anchor_sigmas,
        node_heights=node_heights,
        stale_after=stale_after,
        plan=plan,
    )
    log = as_log(sources, targets, ranges, t, sigma, signal_strength).in_time_order()
    if not np.isfinite(log.t).any():
        raise ValueError("there is no range with a finite time, so there is nothing to track")
    times = cycle_times(log.t[np.isfinite(log.t)], interval, stale_after)
    return smooth_log(engine, log, times) if smooth else Tracks.of(run_cycles(engine, log, times))
