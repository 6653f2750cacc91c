"""From the node table to a Solution."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.engine.devices import Devices
from localizer.engine.diagnose import Observed, diagnose
from localizer.engine.resting import RestingNetwork
from localizer.engine.site import Site
from localizer.engine.solution import STATUSES, Solution
from localizer.engine.tables import AMBIGUOUS, ANCHOR, LOCATED, STALE, UNLOCATED, Links, Nodes
from localizer.model.calibration import wrong_scale
from localizer.model.factor import Factors
from localizer.network.graph import lengths
from localizer.tracking.predict import WALKING

_NAMES = np.array(STATUSES)
# How fast the accuracy of a resting node grows, in m/s, once its ranges are overdue. One that has
# moved before may have been carried off; one that never has is most likely just quiet.
_CREEPING = 0.005
_NEWS_S = 900.0  # for which an upheaval is reported
_IN_TOUCH = 15.0  # seconds before a node was last heard in which a link still says where it is


@kernel
def _read_nodes(
    nodes: Nodes, t: float, origin: Floats, plan: bool, codes: Ints, positions: Floats,
    covariances: Floats, accuracy: Floats, alternatives: Floats, velocities: Floats, moving: Bools,
) -> None:  # fmt: skip
    dim = positions.shape[1]
    for i in range(len(nodes)):
        node, silence = nodes[i], t - nodes[i].heard
        stale = silence > node.stale_after and node.status != ANCHOR and node.status != UNLOCATED
        codes[i], moving[i] = STALE if stale else node.status, node.moving and not stale
        # In a plan view, a candidate that differs mostly in height is the same place.
        apart = math.hypot(
            node.alternative[0] - node.position[0], node.alternative[1] - node.position[1]
        )
        twofold = node.status == AMBIGUOUS and not (
            plan and apart < abs(node.alternative[2] - node.position[2])
        )
        codes[i] = LOCATED if codes[i] == AMBIGUOUS and not twofold else codes[i]
        blank = np.nan if node.status == UNLOCATED else 0.0
        growth = 0.0
        if node.track < 0 and node.status != ANCHOR and node.period > 0.0:
            overdue = max(min(silence, node.stale_after) - 2.0 * node.period - 0.5, 0.0)
            growth = overdue * (WALKING if node.restless > 20.0 else _CREEPING)
        accuracy[i] = node.accuracy + growth + blank
        for a in range(dim):
            positions[i, a] = node.position[a] + origin[a] + blank
            alternatives[i, a] = node.alternative[a] + origin[a] if twofold else np.nan
            velocities[i, a] = node.velocity[a] * moving[i] + blank
            for b in range(dim):
                covariances[i, a, b] = node.covariance[a, b] + (a == b) * growth**2 / 6.0 + blank


@kernel
def _find_nearest(nodes: Nodes, links: Links, nearest: Ints, ranges: Floats) -> None:
    for link in links:
        for row, peer in ((link.low, link.high), (link.high, link.low)):
            if nodes[row].status >= AMBIGUOUS > nodes[peer].status:
                latest = link.readings[link.newest] if link.filled else link.value
                if link.heard >= nodes[row].heard - _IN_TOUCH and latest < ranges[row]:
                    nearest[row], ranges[row] = peer, latest


@kernel
def _residual(links: Factors) -> float:
    total = count = 1e-12
    for k in range(len(links)):
        total += links[k].clear * (links[k].error / links[k].slope) ** 2
        count += links[k].clear
    return math.sqrt(total / count) if count > 1e-12 else 0.0


def report(
    site: Site, resting: RestingNetwork, devices: Devices, t: float, *, began: float = -math.inf,
    forgotten: Sequence[str] = (), residual: float = 0.0, stage_seconds: Mapping[str, float],
) -> Solution:  # fmt: skip
    """Describe the site at time t, listened to since `began`. `residual` stands in where no resting
    link gives one."""
    nodes, geometry = site.nodes, site.roster.geometry
    n, dim, estimate = len(nodes), geometry.shown, resting.estimate
    frame: Literal["site", "relative"] = "relative" if site.relative else "site"
    codes, moving, accuracy = np.empty(n, np.int64), np.empty(n, bool), np.empty(n)
    positions, alternatives, velocities = np.empty((3, n, dim))
    covariances = np.empty((n, dim, dim))
    _read_nodes(
        nodes, t, site.roster.origin, dim < site.dim, codes, positions, covariances, accuracy,
        alternatives, velocities, moving,
    )  # fmt: skip
    anchor_rows = site.roster.rows_of(geometry.anchor_ids)
    positions[anchor_rows] = geometry.anchors[:, :dim]  # as given, to the last digit
    if scale := wrong_scale(site.model):  # the other candidate is the map at the ranges' own size
        placed = (codes == LOCATED) | (codes == AMBIGUOUS)
        shift = (positions[placed] - positions[anchor_rows].mean(axis=0)) * scale
        codes[placed], alternatives[placed] = AMBIGUOUS, positions[placed] + shift
        accuracy[placed] += lengths(shift)
    heard, ids = nodes["heard"].copy(), site.roster.ids
    nearest, nearest_range = np.full(n, -1), np.full(n, np.inf)
    if ((codes == AMBIGUOUS) | (codes == UNLOCATED)).any():
        _find_nearest(nodes, site.links.rows, nearest, nearest_range)
    observed = Observed(
        ids=ids,
        geometry=geometry,
        codes=codes,
        silent=np.maximum(heard, began) < np.where(began > -math.inf, t - nodes["stale_after"], t),
        degrees=site.graph.degrees,
        model=site.model,
        estimate=estimate,
        assembly=resting.assembly if estimate else None,
        offsets=nodes["offset"].copy(),
        path_loss=site.path_loss if nodes["gridded"].any() else None,
        upheaval=t - site.upheaval < _NEWS_S,
        freed=np.flatnonzero(nodes["suspect"]),
        kinds=site.links.kinds(),
    )
    return Solution(
        t=t,
        frame=frame,
        ids=ids,
        status=_NAMES[codes],
        positions=positions,
        covariances=covariances,
        accuracy=accuracy,
        alternatives=alternatives,
        moving=moving,
        velocities=velocities,
        links=site.graph.degrees.copy(),
        heard=heard,
        moved=moving | (nodes["arrived"] > -np.inf) | nodes["gridded"],
        nearest=nearest,
        nearest_range=nearest_range,
        link_count=len(site.links.rows),
        residual=_residual(estimate.fit.factors) if estimate else residual,
        forgotten=forgotten,
        dropped=dict(site.dropped),
        rooms=devices.room_probabilities(),
        algorithm2=dict(site.algorithm2),
        stage_seconds=stage_seconds,
        diagnose=partial(diagnose, observed),
    )
