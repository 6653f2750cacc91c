"""From the node table to a Solution."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.engine.diagnose import Findings, diagnose
from localizer.engine.records import AMBIGUOUS, ANCHOR, LOCATED, STALE, UNLOCATED
from localizer.engine.site import Site
from localizer.engine.solution import STATUSES, Solution
from localizer.engine.survey import Survey
from localizer.estimate.calibration import wrong_scale
from localizer.estimate.network import lengths

_NAMES = np.array(STATUSES)
# How fast the accuracy of a resting node grows, in m/s, once its ranges are overdue. One that has
# moved before may have been carried off; one that never has is most likely just quiet.
_WALKING, _CREEPING = 1.5, 0.005
_IN_TOUCH = 15.0  # seconds before a node was last heard in which a link still says where it is


@kernel
def _read_nodes(
    nodes: Array, t: float, stale_after: float, origin: Floats, codes: Ints, positions: Floats,
    covariances: Floats, accuracy: Floats, alternatives: Floats, velocities: Floats, moving: Bools,
) -> None:  # fmt: skip
    dim = positions.shape[1]
    for i in range(len(nodes)):
        node, silence = nodes[i], t - nodes[i].heard
        stale = silence > stale_after and node.status != ANCHOR and node.status != UNLOCATED
        codes[i], moving[i] = STALE if stale else node.status, node.moving and not stale
        blank = np.nan if node.status == UNLOCATED else 0.0
        growth = 0.0
        if node.track < 0 and node.status != ANCHOR and node.period > 0.0:
            overdue = max(min(silence, stale_after) - 2.0 * node.period - 0.5, 0.0)
            growth = overdue * (_WALKING if node.restless > 20.0 else _CREEPING)
        accuracy[i] = node.accuracy + growth + blank
        for a in range(dim):
            positions[i, a] = node.position[a] + origin[a] + blank
            alternatives[i, a] = node.alternative[a] + origin[a] + blank
            velocities[i, a] = node.velocity[a] * moving[i] + blank
            for b in range(dim):
                covariances[i, a, b] = node.covariance[a, b] + (a == b) * growth**2 / 6.0 + blank


@kernel
def _find_nearest(nodes: Array, links: Array, nearest: Ints, ranges: Floats) -> None:
    for link in links:
        for row, peer in ((link.low, link.high), (link.high, link.low)):
            if nodes[row].status >= AMBIGUOUS > nodes[peer].status:
                latest = link.readings[link.newest] if link.filled else link.value
                if link.heard >= nodes[row].heard - _IN_TOUCH and latest < ranges[row]:
                    nearest[row], ranges[row] = peer, latest


@kernel
def _residual(links: Array) -> float:
    total = count = 1e-12
    for k in range(len(links)):
        total += links[k].clear * (links[k].error / links[k].slope) ** 2
        count += links[k].clear
    return math.sqrt(total / count) if count > 1e-12 else 0.0


def report(
    site: Site, survey: Survey, t: float, *, stale_after: float = math.inf,
    silent_after: float = 0.0, forgotten: Sequence[str] = (), residual: float = 0.0,
    stage_seconds: Mapping[str, float],
) -> Solution:  # fmt: skip
    """Describe the site at time t. `residual` stands in where no resting link gives one."""
    nodes, dim, geometry = site.nodes, site.dim, site.roster.geometry
    n, estimate = len(nodes), survey.estimate
    codes, moving, accuracy = np.empty(n, np.int64), np.empty(n, bool), np.empty(n)
    positions, alternatives, velocities = np.empty((3, n, dim))
    covariances = np.empty((n, dim, dim))
    _read_nodes(
        nodes, t, stale_after, site.roster.origin, codes, positions, covariances, accuracy,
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
    findings = Findings(
        ids=ids,
        geometry=geometry,
        frame=survey.frame,
        codes=codes,
        silent=heard < silent_after,
        degrees=site.graph.degrees,
        model=site.model.copy(),
        estimate=estimate,
        rows=survey.rows,
        kinds=site.links.kinds(),
    )
    return Solution(
        t=t,
        frame=survey.frame,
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
        moved=moving | (nodes["arrived"] > -np.inf),
        nearest=nearest,
        nearest_range=nearest_range,
        link_count=len(site.links.rows),
        residual=_residual(estimate.fit.links) if estimate else residual,
        forgotten=forgotten,
        dropped=dict(site.dropped),
        stage_seconds=stage_seconds,
        diagnose=partial(diagnose, findings),
    )
