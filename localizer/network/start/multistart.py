"""Multistart: several layouts, each brought to its optimum, and the likeliest kept."""

from itertools import islice
from operator import attrgetter

import numpy as np

from localizer.base.arrays import Floats
from localizer.model.mixture import DECISIVE, GATE
from localizer.model.radio import ROUGH, Model
from localizer.network.calibrated import CalibratedGraph
from localizer.network.flips.search import search
from localizer.network.flips.sides import on_one_side
from localizer.network.flips.trials import Trials
from localizer.network.frame import align
from localizer.network.graph import Network, lengths
from localizer.network.refine import Fit, Guess, refine
from localizer.network.start.anchoring import pull_to_anchors
from localizer.network.start.growth import grow, mend
from localizer.network.start.layouts import Starts

MOST_STARTS = 12
_EFFORT = 60_000  # the number of starts times a network's size, in links
_TOO_TIGHT = 0.1  # if this share of links reads short, the fault is the model's
_STRAYS = 5e-4  # the share of a large network's links that may be left for the flip search to mend
_COST = attrgetter("cost")


def _is_sharp(fit: Fit) -> bool:
    factors = fit.factors
    return bool((factors["sigma"] / factors["slope"]).mean() < ROUGH * factors["distance"].mean())


def _outliers(fit: Fit) -> tuple[float, float]:
    """Return the shares of links that read far too short, and far too long."""
    residuals = fit.factors["error"] / fit.factors["sigma"]
    limit = GATE * np.clip(1.7 * np.abs(residuals).mean(), 1.1, 1.8)  # the noise may be a bit more
    return float((residuals < -limit).mean()), float((residuals > limit).mean())


def is_evident(network: Network, fit: Fit) -> bool:
    """Say whether a fit is too good to be a wrong one: no link is short, and few are long.

    Links are excused as blocked only by a share that was learned, which small networks lack."""
    blocked, stray, (short, long) = (
        fit.model["blocked"].max(),
        _STRAYS * network.is_large,
        _outliers(fit),
    )
    allowed = 0.01 if network.n <= 200 else 2 * stray + 1.3 * blocked * (blocked > 0.035)
    return _is_sharp(fit) and short <= stray / 2 and long <= allowed


def _is_same(one: Fit, other: Fit) -> bool:
    return abs(one.cost - other.cost) < 0.5 + len(one.factors) * (5e-4 if _is_sharp(one) else 5e-3)


def _descend(network: Network, positions: Floats, model: Model) -> Fit:
    """Refine, and move the nodes that are caught on the wrong side of their neighbours."""
    free, offsets, positions = ~network.is_anchor, np.zeros(network.n), positions.copy()
    if network.is_large:  # local steps cost a fraction of a factorization
        links = CalibratedGraph(network, model)
        mend(links, positions, free)
        links.relax(positions, np.flatnonzero(free), steps=3, sweeps=20)
    for remaining in range(0 if network.is_large else 2, -1, -1):
        guess = Guess(positions=positions, offsets=offsets, model=model)
        fit = refine(network, guess, steps=1 if network.is_large else 8, tolerance=1.0)
        positions, model = fit.positions.copy(), fit.model
        hopeful = remaining and _outliers(fit)[0] < 1.5 * _TOO_TIGHT
        if not (hopeful and mend(CalibratedGraph(network, model), positions, free)):
            break
    return fit


def _unflipped(network: Network, fit: Fit) -> Fit:
    """Turn back the parts that are folded over a hinge."""
    everything = np.ones(network.n, bool)
    for _ in range(2):
        links = CalibratedGraph(network, fit.model)
        search(
            trials := Trials(links, fit.positions, everything * GATE * links.sigma),
            everything,
            ~everything,
        )
        if (better := trials.better()) is None:
            break
        if is_evident(network, fit := min(fit, _descend(network, better, fit.model), key=_COST)):
            break
    return fit


def _crossed(links: CalibratedGraph, best: Fit, other: Fit) -> Fit:
    """Take over from another fit each region in which that one is the likelier."""
    network = links.network
    positions = (
        align(other.positions, best.positions, rounds=4) if network.relative else other.positions
    )
    apart = lengths(positions - best.positions) > max(0.1 * links.reach, 1.5 * links.sigma)
    regions = network.graph.components(apart & ~network.is_anchor) + 1
    gains = best.factors["cost"] - other.factors["cost"]
    gains = np.bincount(regions[network.graph.pairs].max(axis=1), gains)
    if not (taken := (gains > DECISIVE)[regions] & (regions > 0)).any():
        return best
    positions = np.where(taken[:, None], positions, best.positions)
    return min(best, _descend(network, positions, best.model), key=_COST)


def _likeliest(network: Network, model: Model, most: int) -> Fit:
    links, fits = CalibratedGraph(network, model), list[Fit]()
    starts = min(max(_EFFORT // (len(network.ranges) + 6 * network.n), 2), most)
    for layout in islice(Starts(links), 1 if network.is_underconstrained else starts):
        guess = Guess(positions=layout, offsets=np.zeros(network.n), model=model)
        guess = pull_to_anchors(network, guess, links.sigma)
        fit = _descend(network, guess.positions, guess.model)
        known = is_evident(network, fit) or any(_is_same(fit, other) for other in fits)
        promising = (len(fits) < 2 or fit.cost < fits[1].cost) and _outliers(fit)[0] < _TOO_TIGHT
        if promising and _is_sharp(fit) and not (known or network.is_underconstrained):
            fit = _unflipped(network, fit)
        if fits and not _is_same(fit, fits[0]):
            better, fit = sorted([fit, fits[0]], key=_COST)
            fits[0] = _crossed(links, better, fit)
        fits = sorted([*fits, fit], key=_COST)[:3]
        if is_evident(network, fits[0]) or (len(fits) == 3 and _is_same(fits[0], fits[2])):
            break
    return fits[0]


def multistart(network: Network, model: Model, most: int = MOST_STARTS) -> Fit:
    """Return the likeliest of up to `most` layouts. `model` holds what is assumed of the errors."""
    group = network.graph.components(np.ones(network.n, bool))
    positions, fit = network.anchors.copy(), None
    for label in np.argsort(np.bincount(group)):  # the largest comes last, and gives the model
        if not network.is_anchor[nodes := group == label].all():
            fit = _likeliest(network.part(nodes) if group.any() else network, model, most)
            positions[nodes] = fit.positions
    positions = on_one_side(network, positions, ~network.is_anchor)
    if fit is not None and np.array_equal(positions, fit.positions):
        return fit
    return _descend(network, positions, model if fit is None else fit.model)


def extended(network: Network, guess: Guess) -> Floats:
    """Return the positions with their NaN rows placed, as far as links to placed nodes allow."""
    positions, new = guess.positions.copy(), np.isnan(guess.positions[:, 0])
    if not new.any():
        return positions
    links = CalibratedGraph(network, guess.model, guess.offsets)
    for least in range(network.dim, 1, -1):
        grow(links, positions, new, least, firm=True)
    return on_one_side(network, positions, new)
