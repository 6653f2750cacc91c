"""Learning the error model from the residuals.

A fit bends towards each link, so its residuals are too small, and most so where links are few.
Each link is therefore judged by its leave-one-out error: what it would miss by, had the fit been
made without it. Expectation-maximization on those errors gives the mixture.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.calibration import learn_doubts, learn_node_sigma
from localizer.estimate.errors import (
    USUAL_BREADTH,
    USUAL_NOISE,
    components,
    stretch_of,
    unit_of,
    widths,
)
from localizer.estimate.network import Network
from localizer.estimate.refine import Fit
from localizer.estimate.sharing import sharing
from localizer.estimate.uncertainty import Marginals

_SAMPLE = 3000  # links that the mixture is fitted to; more would change nothing
_FAITH = 1.5  # the usual noise level counts as this many residuals


@dataclass(frozen=True, kw_only=True, eq=False)
class Lesson:
    """What one fit's residuals say."""

    model: Array
    surprise: float  # minus the mean log density of a left-out range; compares any two fits
    inflation: float  # by which the fit's covariances are too small


@kernel
def _mixture_round(
    radio: Any,
    usual: float,
    sample: Ints,
    ranges: Floats,
    variances: Floats,
    links: Array,
    leverages: Floats,
) -> tuple[float, float, float]:
    """Update `radio` in place. Return the surprise, the information ratio and the freedom."""
    level = radio.noise**2
    noise_top, noise_bottom = _FAITH * usual**2 / level**2, _FAITH / level**2
    growth_slope, growth_curve = -radio.growth / 0.4**2, 1.0 / 0.4**2
    blocked_count = wild_count = delays = count = surprise = 0.0
    farness = 6.0 / (1.0 + (radio.breadth / USUAL_BREADTH) ** 2)
    assumed = lost = 1.0
    for k in sample:
        link, free = links[k], 1.0 - leverages[k]
        sigma, tail = widths(radio, link.distance, variances[k])
        # The doubt that the other links leave on this one, relative to its own variance.
        doubt = leverages[k] / (free * link.weight)
        e = link.error + doubt * link.force
        spread = sigma * math.sqrt(1.0 + doubt / link.sigma**2)
        clear, blocked, wild, delay, width = components(radio, e, spread, max(tail, spread))
        total = clear + blocked + wild
        surprise -= math.log(total / unit_of(radio, ranges[k]))
        clear, blocked, wild = free * clear / total, free * blocked / total, free * wild / total
        stretch = stretch_of(radio, link.distance)
        grown = math.exp(radio.growth * stretch)
        share, excess = level * (grown / sigma) ** 2, (e / spread) ** 2 - 1.0
        noise_top += clear * share * (share + excess) / level
        noise_bottom += clear * (share / level) ** 2
        growth_slope += stretch * (clear * share * excess + blocked * (delay / tail - 1.0))
        growth_curve += stretch * stretch * (2.0 * clear * share * share + blocked)
        count += free
        blocked_count += blocked
        wild_count += wild
        farness += 2.0 * wild / (1.0 + (width / (abs(e - 0.5 * width) + 1e-9)) ** 2)
        delays += blocked * delay / grown
        # Not knowing whether a path was clear loses information that the weights do not show.
        assumed += clear + 0.3 * blocked
        lost += clear * (blocked * delay**2 + wild * e * e) / (free * spread**2)
    radio.noise = math.sqrt(min(max(noise_top / noise_bottom, level / 9.0, 1e-8), level * 9.0))
    least = -0.5 if radio.multiplicative else 0.0  # in metres, a longer link is never the sharper
    radio.growth = min(max(radio.growth + 0.7 * growth_slope / growth_curve, least), 1.5)
    radio.blocked = min((blocked_count + 0.5) / (count + 6.0), 0.4)
    # A fit hides wild links among blocked ones, so some are assumed wherever paths are blocked.
    radio.wild = min(max((wild_count + 0.15) / (count + 6.0), 0.25 * radio.blocked), 0.3)
    radio.breadth = min(max(radio.breadth * farness / (wild_count + 3.0), 0.7), 10.0)
    radio.tail = (delays + 4.0 * max(radio.noise, usual)) / (blocked_count + 1.0)
    return surprise, assumed / max(assumed - lost + 1.0, 0.5 * assumed), count


def _widen_at_once(radio: Any, links: Array, leverages: Floats) -> None:
    """Where most links miss by far more than assumed, the noise is what is wrong. Left to itself,
    expectation-maximization would first call them all blocked, and be slow to take that back."""
    misses = np.abs(links["error"]) / links["sigma"] / np.sqrt(1 - leverages)
    if (misses > 1.3).mean() > 0.5 and radio["noise"] > 0.5 * links["sigma"].mean():
        factor = 1.4826 * np.median(misses)
        radio["noise"], radio["tail"] = radio["noise"] * factor, radio["noise"] * factor * 4


def learn(network: Network, fit: Fit, found: Marginals, *, scaled: bool, rounds: int = 6) -> Lesson:
    """Fit the error model to the residuals. `scaled` says whether anchors fix the scale."""
    model = fit.model.copy()
    surprise = inflation = 0.0
    level = scaled and network.dim == 3
    level = level and np.ptp(network.anchors[network.is_anchor, 2]) < 0.1 * model["reach"].min()
    for kind, covariance in enumerate(found.terms):
        radio, mine = model[kind], np.flatnonzero(network.kinds == kind)
        learn_doubts(radio, covariance, scaled=scaled, stated=network.stated_sigma, level=level)
        if not len(mine):
            continue
        sample = mine[:: 1 + len(mine) // _SAMPLE].copy()
        usual = USUAL_NOISE[int(radio["multiplicative"])]
        if not radio["multiplicative"]:
            usual = min(usual, 0.3 * network.stated_sigma)
        _widen_at_once(radio, fit.links[sample], found.leverages[sample])
        for _ in range(rounds):
            total, ratio, freedom = _mixture_round(
                radio, usual, sample, network.ranges, network.variances, fit.links, found.leverages
            )
        learn_node_sigma(network, fit, found, radio, kind)
        share = len(mine) / len(network.kinds)
        surprise += share * total / len(sample)
        # A noise level taken from few residuals may be too low: Student's t, not a Gaussian.
        inflation += share * ratio * (1 + 3 / (freedom + _FAITH))
    return Lesson(
        model=model, surprise=surprise, inflation=inflation * sharing(network, fit, found)
    )
