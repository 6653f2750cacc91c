"""Anchors that the ranges put elsewhere than the survey does: a likelihood-ratio test of each."""

import numpy as np

from localizer.base.arrays import Floats
from localizer.model.mixture import DECISIVE, GATE, MARGIN
from localizer.network.calibrated import CalibratedGraph
from localizer.network.flips.trials import Trials
from localizer.network.graph import lengths

_EVIDENCE = 2 * DECISIVE + MARGIN  # of cost, that setting an anchor free must save
_EVIDENCE_A_LINK = 0.3  # and this for each link, as real errors are not independent
_EVIDENCE_IF_BLOCKED = 120.0  # and this times the blocked share: walls also seem to move an anchor
_STRAINED = 2.5  # sigmas; a fit spreads an anchor's error, so this screen is below the gate
_MOST, _CLEAN = 0.8, 0.95  # shares of an anchor's links, and of all the others
_LARGEST_OFFSET_M = 1.0  # the most that a radio's own offset explains


def suspect_anchors(trials: Trials, offsets: Floats) -> dict[int, Floats]:
    """Return the anchors whose links agree on another place for them, worst first, and that
    place."""
    if np.ptp(offsets) > _LARGEST_OFFSET_M:  # then they may be hiding a wrong anchor
        plausible = np.median(offsets) + np.clip(
            offsets - np.median(offsets), -0.5 * _LARGEST_OFFSET_M, 0.5 * _LARGEST_OFFSET_M
        )
        trials = Trials(
            CalibratedGraph(trials.network, trials.links.model, plausible),
            trials.positions,
            trials.radii,
        )
    links, network, graph = trials.links, trials.network, trials.links.graph
    strained = graph.count(np.abs(trials.residuals) > _STRAINED) >= np.maximum(
        2, 0.2 * graph.degrees
    )
    if not len(
        rows := np.flatnonzero(network.is_anchor & strained & (graph.degrees > network.dim))
    ):
        return {}
    points, costs = links.fix(trials.positions, rows, np.zeros(network.n, bool))
    worst = graph.mask(
        rows[np.argsort(-graph.count(~trials.inliers)[rows])[:2]]
    )  # two may be swapped
    elsewhere, found = np.r_[trials.inliers[graph.links_within(~worst)], True].mean(), []
    for r in np.flatnonzero(costs[:, 2] + MARGIN >= costs[:, 0]):
        anchor, ring = rows[r : r + 1], trials.ring(rows[r : r + 1])
        own = links.neighbours.links[graph.entries(anchor)]
        sigma, misses = links.sigmas[own].mean(), trials.residuals[own] * links.sigmas[own]
        shared = np.median(misses)
        if (
            abs(shared) < _LARGEST_OFFSET_M
            and np.mean(np.abs(misses - shared) < 3 * sigma) >= _MOST
        ):
            continue  # its radio reads long or short, wherever the other end is
        if elsewhere < _CLEAN and np.mean(trials.residuals[own] < -_STRAINED) < 1 - _MOST:
            continue  # where many paths are blocked, only short ranges accuse an anchor
        others = trials.relaxed(ring[1:], trials.positions[ring[1:]])[1]
        before = trials.relaxed(ring, np.vstack([trials.positions[anchor], others]), steps=0)[0]
        after, there = trials.relaxed(ring, np.vstack([points[r, 0], others]))
        gain = (before - after - _EVIDENCE_A_LINK * len(own)) * network.shares[
            own
        ].mean() - _EVIDENCE
        gain -= _EVIDENCE_IF_BLOCKED * links.model["blocked"][network.offset_kinds[rows[r]]]
        if gain > 0 and lengths(there[:1] - trials.positions[anchor])[0] > GATE * sigma:
            found.append((-gain, int(rows[r]), there[0]))
    return {row: place for _, row, place in sorted(found)}
