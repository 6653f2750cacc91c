"""One answer for a network that stood still."""

import sys
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.limits import Limits
from localizer.base.stopwatch import Stopwatch
from localizer.engine.geometry import Anchors, Bounds, Geometry
from localizer.engine.inbox import Ids
from localizer.engine.report import report
from localizer.engine.site import Site
from localizer.engine.solution import Solution
from localizer.engine.survey import Survey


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
) -> Solution:
    """Place every node from ranges in metres, with no first guess and nothing to tune.

    A pair may be measured any number of times, in either direction. Impossible ranges and bad ids
    are dropped, and counted in the solution's `dropped`. The arguments are those of `Localizer`
    and its `add`.
    """
    watch = Stopwatch()
    geometry = Geometry.of(anchors, anchor_sigmas, dim, height, node_heights)
    site = Site(geometry, Limits(nodes=sys.maxsize, links=sys.maxsize))
    site.inbox.add(sources, targets, ranges, 0.0, sigma, signal_strength)
    readings = site.inbox.take(0.0)
    if len(readings):
        site.links.summarize(readings)
    site.nodes["heard"] = np.where(site.graph.degrees > 0, 0.0, -np.inf)
    survey = Survey(site, None)
    survey.update(watch, news=True)
    return report(site, survey, 0.0, stage_seconds=watch.seconds)
