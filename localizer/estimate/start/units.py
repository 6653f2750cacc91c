"""Ranges and anchors that are in different units."""

from dataclasses import replace

import numpy as np

from localizer.base.arrays import Array
from localizer.estimate.errors import SCALE
from localizer.estimate.local import Web
from localizer.estimate.network import RANGING, Network
from localizer.estimate.start.shapes import shortest_paths

_SOURCES = 12


def unit_ratio(network: Network, model: Array) -> float:
    """Return roughly how many times longer the ranges read than the anchors imply.

    Paths between anchors are at least as long as the straight line, and the best come close."""
    anchors = np.flatnonzero(network.is_anchor)
    sources = anchors[:: 1 + len(anchors) // _SOURCES]
    paths = shortest_paths(Web(network, model), sources)[anchors]
    straight = np.linalg.norm(network.anchors[anchors, None] - network.anchors[sources], axis=2)
    usable = np.isfinite(paths) & (straight > 0.3 * straight.mean())
    if not usable.any():
        return 1.0
    return float(np.quantile(paths[usable] / straight[usable], 0.25)) or 1.0


def rescaled(network: Network, ratio: float) -> Network:
    """Return the network with its ranges divided by `ratio`."""
    return replace(
        network,
        ranges=network.ranges / ratio,
        variances=network.variances / ratio**2,
        stated_sigma=network.stated_sigma / ratio,
    )


def model_for_original(model: Array, ratio: float) -> Array:
    """Turn the additive model of a rescaled network into one for the ranges as they read."""
    model = model.copy()
    radio = model[RANGING]
    for name in ("noise", "tail", "node_sigma", "calibration", "doubt"):
        radio[name] *= ratio
    radio["calibration"][SCALE] += ratio - 1
    radio["doubt"][SCALE] = max(abs(radio["calibration"][SCALE]), radio["doubt"][SCALE])
    radio["covariance"] *= ratio**2
    radio["evidence"] = radio["pull"] = 0.0
    return model
