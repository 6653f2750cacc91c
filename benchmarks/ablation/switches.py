"""Each start, flip candidate, repair and special case, with a patch that switches it off."""

from unittest.mock import patch

import numpy as np

from localizer.network.flips.trials import Trials
from localizer.network.start.layouts import Starts
from localizer.network.start.patches import stitch


def _off(name, replacement):
    return patch(f"localizer.{name}", replacement)


def _nothing(*_, **__):
    return None


def _second(_, value, *__):
    return value


def _largest_patch_only(links, patches, *rest):
    return stitch(links, sorted(patches, key=lambda each: -len(each[0]))[:1], *rest)


_STARTS, _MULTISTART = "network.start.layouts.Starts.", "network.start.multistart."
_PARTS, _SEARCH = "network.flips.parts.Parts.", "network.flips.search."

SWITCHES = {
    "nothing": _off("network.warm.WORSE", 1.5),
    "Algorithm 2 in the warm cycle": _off(
        "network.warm.lift", lambda network, point, spare, _: (point.x[:, : network.dim], spare)
    ),
    "start: growth": _off(_STARTS + "grown", lambda self, **_: Starts.scaled(self)),
    "start: stitching patches": _off("network.start.layouts.stitch", _largest_patch_only),
    "start: unfolding": _off(_STARTS + "unfolded", lambda self, **_: Starts.scaled(self)),
    "the pilot": _off("network.cold._PILOT_NODES", 10**6),
    "least median fit to anchors": _off(
        "network.start.anchoring._least_median_misses",
        lambda here, _: (np.zeros(len(here)), np.inf),
    ),
    "pulling to anchors": _off(_MULTISTART + "pull_to_anchors", _second),
    "mending nodes": _off(_MULTISTART + "mend", _nothing),
    "flips within a start": _off(_MULTISTART + "_unflipped", _second),
    "crossing two starts": _off(_MULTISTART + "_crossed", _second),
    "other units": _off("network.cold._in_other_units", _second),
    "errors by a factor": _off("network.cold._with_errors_by_a_factor", _second),
    "flips: single nodes": _off(_SEARCH + "_try_nodes", _nothing),
    "flips: bodies": _off(_PARTS + "unions", lambda _: ()),
    "flips: flaps": _off(_PARTS + "flaps", lambda _: ()),
    "flips: twists": _off(_PARTS + "twist", _nothing),
    "flips: other poses": _off(_SEARCH + "_try_other_poses", _nothing),
    "flips: in the plan of a low hall": _off(_SEARCH + "is_layer", lambda _: False),
    "bending a region round a body": _off("network.flips.trials.Trials._body", Trials._few),
    "the cost of missing links": _off(
        "network.calibrated.CalibratedGraph.crowding", lambda _, __, rows, ___: np.zeros(len(rows))
    ),
    "the case of scarce links": _off("network.graph.Network.is_underconstrained", False),
    "shrinking to the crowd": _off("network.priors._shrink_to_crowd", _nothing),
    "stiffening flat nodes": _off("network.refine.stiffen_flat_nodes", _nothing),
    "the design effect": _off("network.alternate.design_effect", lambda *_: 1.0),
}
