"""Anchors that the ranges put elsewhere than the survey does."""

import numpy as np

from localizer.base.arrays import Ints
from localizer.estimate.local import fix, relax
from localizer.estimate.mirrors.trials import Trials
from localizer.estimate.network import lengths

_EVIDENCE = 12.0  # of cost, that setting an anchor free must save
_STRAINED = 2.5  # sigmas
_OFFSET = 1.0  # metres: the most that a radio's own offset explains


def suspect_anchors(trials: Trials) -> Ints:
    """Return the anchors whose links agree on another place for them, worst first."""
    web = trials.web
    network, positions, degrees = web.network, trials.positions, web.network.graph.degrees
    strained = web.count(np.abs(trials.strains) > _STRAINED)
    rows = np.flatnonzero(network.is_anchor & (strained >= np.maximum(2, 0.2 * degrees)))
    rows = rows[degrees[rows] > network.dim]
    if not len(rows):
        return rows
    points, costs = fix(web, positions, rows, np.ones(network.n))
    hopeful = costs[:, 2] + 1.0 >= costs[:, 0]
    gains, trial = np.zeros(len(rows)), positions.copy()
    for r in np.flatnonzero(hopeful):
        anchor, ring = rows[r : r + 1], trials.ring(rows[r : r + 1])
        links = web.neighbours.links[web.entries(anchor)]
        sigma, misses = web.sigmas[links].mean(), trials.strains[links] * web.sigmas[links]
        shared = np.median(misses)
        if abs(shared) < _OFFSET and np.mean(np.abs(misses - shared) < 3 * sigma) >= 0.8:
            continue  # its radio reads long or short, wherever the other end is
        relax(web, trial, ring[1:])
        before = relax(web, trial, ring, steps=0)
        trial[anchor] = points[r, 0]
        gain = before - relax(web, trial, ring)
        if lengths(trial[anchor] - positions[anchor])[0] > 4 * sigma:
            gains[r] = gain - _EVIDENCE - 0.3 * degrees[rows[r]]
        trial[ring] = positions[ring]
    return rows[np.argsort(-gains)[: np.count_nonzero(gains > 0)]]
