"""Each cycle's look at the resting nodes: a cheap screen of all, then a close look at a few."""

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.engine.motion.aliasing import aliased
from localizer.engine.motion.detect import (
    LIVE,
    SCREEN,
    SILENT,
    confirm,
    find_strayed,
    measure_changes,
)
from localizer.engine.site import Site
from localizer.estimate.errors import initial_model
from localizer.estimate.network import RANGING

_DOUBTFUL_JITTER = 0.35  # metres: more than this may be motion between slow rounds
# A change in a link is judged by fixed shares: the learned ones may have been fitted to motion.
_USUAL = initial_model()
_USUAL["blocked"], _USUAL["wild"], _USUAL["breadth"] = 0.03, 0.01, 3.0


def find_starts(site: Site, heard: Bools) -> tuple[Ints, Ints, Floats]:
    """Among the nodes just `heard`, return those that have begun to move, and those that went out
    of reach, with the time of that for each node."""
    nodes, links, jitter, dim = site.nodes, site.links.rows, site.links.jitter, site.dim
    changes, scores = np.empty((len(links), 3, 2)), np.zeros((len(nodes), SILENT + 1))
    measure_changes(links, nodes, site.model, jitter, dim, changes, scores)
    started, since = np.zeros(len(nodes), bool), np.full(len(nodes), -np.inf)
    best = np.maximum.reduce(list(scores.T[:LIVE]))
    if len(rows := np.flatnonzero(heard & (best > SCREEN))):
        rows = rows[np.argsort(-best[rows], kind="stable")]
        confirm(rows, site.graph.neighbours, nodes, links, changes, scores, _USUAL, dim, started)
    if len(rows := np.flatnonzero(heard & ~started & (scores[:, SILENT] >= scores[:, LIVE]))):
        find_strayed(rows, site.graph.neighbours, nodes, links, site.model, jitter, dim, since)
    if jitter[RANGING] > _DOUBTFUL_JITTER:
        rows = np.flatnonzero(heard & (since == -np.inf))
        if aliased(rows, site.graph.neighbours, nodes, links, _USUAL, dim, started):
            # What was learned of the radios was the motion too.
            site.links.histogram[RANGING] = jitter[RANGING] = 0.0
            site.model["noise"][RANGING] = _USUAL["noise"][RANGING]
    return np.flatnonzero(started), np.flatnonzero(since > -np.inf), since
