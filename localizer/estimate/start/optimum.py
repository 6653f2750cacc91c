"""Bringing one start to its optimum, and judging whether that is the right one."""

from operator import attrgetter

import numpy as np

from localizer.base.arrays import Array, Floats
from localizer.estimate.errors import SCALE
from localizer.estimate.frame import frame_of, is_floppy
from localizer.estimate.local import Web, relax
from localizer.estimate.mirrors.search import search
from localizer.estimate.mirrors.trials import Trials
from localizer.estimate.network import Network, lengths
from localizer.estimate.refine import Fit, Guess, refine
from localizer.estimate.start.anchoring import pull_to_anchors
from localizer.estimate.start.growth import mend

FEW_NODES = 16  # among so few, another start is cheaper than a search for folds
COST = attrgetter("cost")
TOO_TIGHT = 0.1  # if this share of links reads short, the fault is the model's


def is_large(network: Network) -> bool:
    """Say whether a factorization costs so much that each one must count."""
    return len(network.ranges) > 40_000 and network.n > 2000


def _widened(model: Array, factor: float) -> Array:
    """Return the model with more noise, whose cost has fewer and broader valleys."""
    model = model.copy()
    model["noise"] *= factor
    model["tail"] *= factor**0.5
    return model


def calibrated(web: Web, positions: Floats) -> Array:
    """Return the model with the scale of this layout, which anchors may have stretched."""
    model = web.model.copy()
    every = slice(None, None, 1 + len(web.radii) // 500)
    distances = lengths(positions[web.first[every]] - positions[web.second[every]])
    ratio = np.median((web.radii[every] + 0.01) / (distances + 0.01))
    kind = np.bincount(web.network.kinds[every]).argmax()
    if model["doubt"][kind, SCALE] > 1e-5 and 0.75 < ratio < 1.33:
        scale = model["calibration"][kind, SCALE]
        logarithmic = model["multiplicative"][kind]
        model["calibration"][kind, SCALE] += (
            np.log(ratio) if logarithmic else (ratio - 1) * (1 + scale)
        )
    return model


def refined(network: Network, positions: Floats, model: Array) -> Fit:
    if large := is_large(network):  # local steps cost a fraction of a factorization
        web, positions = Web(network, model), positions.copy()
        mend(web, positions, ~network.is_anchor)
        relax(web, positions, np.flatnonzero(~network.is_anchor), steps=3, sweeps=20)
    guess = Guess(positions=positions, offsets=np.zeros(network.n), model=model)
    return refine(network, guess, steps=1 if large else 8, tolerance=1.0)


def descend(network: Network, positions: Floats, model: Array) -> Fit:
    """Refine, and move the nodes that are caught on the wrong side of their neighbours."""
    fit = refined(network, positions, model)
    for _ in range(0 if is_large(network) else 2):
        positions = fit.positions.copy()
        hopeless = misfits(fit)[0] > 1.5 * TOO_TIGHT
        if hopeless or not mend(Web(network, fit.model), positions, ~network.is_anchor):
            break
        fit = refined(network, positions, fit.model)
    return fit


def _unfolded(network: Network, fit: Fit) -> Fit:
    """Turn back the parts that are folded over a hinge."""
    relative = frame_of(network.anchors[network.is_anchor]) == "relative"
    for _ in range(2):
        web = Web(network, fit.model)
        trials = Trials(web, fit.positions, np.full(network.n, 4 * web.sigma), relative=relative)
        search(trials, np.ones(network.n, bool), np.zeros(network.n, bool))
        if (better := trials.better()) is None:
            break
        fit = min(fit, descend(network, better, fit.model), key=COST)
        if evident(network, fit):
            break
    return fit


def _sharp(fit: Fit) -> bool:
    """Say whether the noise is small beside the links. If not, the cost has few valleys."""
    links = fit.links
    return bool((links["sigma"] / links["slope"]).mean() < 0.04 * links["distance"].mean())


def misfits(fit: Fit) -> tuple[float, float]:
    """Return the shares of links that read far too short, and far too long."""
    strains = fit.links["error"] / fit.links["sigma"]
    limit = 4.5 * np.clip(1.5 * np.abs(strains).mean(), 1.0, 1.6)  # the noise may be a little more
    return float((strains < -limit).mean()), float((strains > limit).mean())


def evident(network: Network, fit: Fit) -> bool:
    """Say whether a fit is too good to be a wrong one."""
    # Many links fix a layout although some are blocked. No blocked link reads short.
    blocked = fit.model["blocked"].max()
    stray = 5e-4 * is_large(network)  # a few nodes astray there are left to the review
    allowed = 0.01 if network.n <= 200 else 2 * stray + 1.3 * blocked * (blocked > 0.035)
    short, long = misfits(fit)
    return _sharp(fit) and short <= stray / 2 and long <= allowed


def optimum(web: Web, layout: Floats, fits: list[Fit]) -> Fit:
    """Return the best fit that a start leads to. `fits` are those of earlier starts."""
    network, model = web.network, calibrated(web, layout)
    guess = Guess(positions=layout, offsets=np.zeros(network.n), model=model)
    guess = pull_to_anchors(network, guess, web.sigma, 1 if is_large(network) else 2)
    fit = descend(network, guess.positions, guess.model)

    def done() -> bool:
        return evident(network, fit) or any(same_optimum(fit, other) for other in fits)

    if not _sharp(fit) or done() or is_floppy(network):
        return fit
    if not is_large(network):
        eased = refined(network, guess.positions, _widened(guess.model, 4.0))
        model["calibration"] = eased.model["calibration"]
        fit = min(fit, descend(network, eased.positions, model), key=COST)
    promising = len(fits) < 2 or fit.cost < fits[1].cost
    if promising and network.n > FEW_NODES and misfits(fit)[0] < TOO_TIGHT and not done():
        fit = _unfolded(network, fit)
    return fit


def same_optimum(one: Fit, other: Fit) -> bool:
    return abs(one.cost - other.cost) < 0.5 + len(one.links) * (5e-4 if _sharp(one) else 5e-3)
