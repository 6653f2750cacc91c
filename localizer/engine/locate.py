"""One answer for a network that stood still."""

import sys
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.limits import Limits
from localizer.base.stopwatch import Stopwatch
from localizer.engine.devices import Devices
from localizer.engine.geometry import Anchors, Bounds, Geometry
from localizer.engine.inbox import Ids, as_log
from localizer.engine.report import report
from localizer.engine.resting import RestingNetwork
from localizer.engine.site import Site
from localizer.engine.solution import Solution
from localizer.tracking.building import Plan


def locate(
    sources: Ids,
    targets: Ids,
    ranges: ArrayLike,
    anchors: Anchors | None = None,
    *,
    sigma: ArrayLike | None = None,
    dim: int | None = None,
    height: Bounds | None = None,
    anchor_sigmas: Mapping[str, float] | None = None,
    node_heights: Sequence[tuple[str, Bounds]] = (),
    signal_strength: ArrayLike = False,
    plan: Plan | None = None,
) -> Solution:
    """Place every node from ranges in metres, with no first guess and nothing to tune.

    A pair may be measured any number of times, in either direction. Impossible ranges and bad ids
    are dropped, and counted in the solution's `dropped`. The arguments are those of `Localizer`
    and its `add`.
    """
    watch = Stopwatch()
    geometry = Geometry.of(anchors, anchor_sigmas, dim, height, node_heights)
    site = Site(geometry, Limits(nodes=sys.maxsize, links=sys.maxsize))
    site.inbox.add(as_log(sources, targets, ranges, 0.0, sigma, signal_strength))
    readings = site.inbox.take(0.0)
    if len(readings):
        site.links.summarize(readings)
    site.nodes["heard"] = np.where(site.graph.degrees > 0, 0.0, -np.inf)
    resting, devices = RestingNetwork(site, None), Devices(site, plan or Plan())
    devices.classify()
    resting.update(watch, news=True)
    devices.place_all()
    return report(site, resting, devices, 0.0, stage_seconds=watch.seconds)
