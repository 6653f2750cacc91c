"""The learner: the error mixture and the calibration's priors, from the residuals of any fit.

A fit bends towards each link, so its residuals are too small, and most so where links are few.
With h a link's leverage, w its weight and psi its influence, the error that it would have had if
left out of the fit is, to first order (Cook and Weisberg, 1982),

    e' = e + v psi,    with the added variance v = h / ((1 - h) w).

The mixture is fitted to these by expectation-maximization, each link counting for 1 - h. One
that is only a share of an independent link counts for the root of that, as alike errors still show
their spread. The sum
of -log p(e') is the *leave-one-out log loss*, which compares any two fits of the same ranges.
"""

import math
from dataclasses import dataclass

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.model.calibration import learn_offset_sigma, learn_term_priors
from localizer.model.factor import Factors
from localizer.model.mixture import components
from localizer.model.radio import (
    USUAL_NOISE,
    USUAL_WILD_WIDTH,
    Model,
    Radio,
    log_length,
    unit_of,
    widths,
)

_SAMPLE = 3000  # links that the mixture is fitted to; more would change nothing
# The priors of the mixture, each as the number of links that it counts for.
_NOISE_PRIOR, _SHARE_PRIOR, _WIDTH_PRIOR = 1.5, 6.0, 3.0
_GROWTH_SIGMA = 0.4  # the prior on `growth`, which is centred on none


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """What a fit shows. The first four have a row for each link, and the next three for each
    node."""

    factors: Factors
    variances: Floats
    shares: Floats  # of an independent link, that each counts for
    leverages: Floats
    offsets: Floats
    offset_variances: Floats
    offset_kinds: Ints  # whose offset it is; -1 if it was held
    covariances: Floats  # of the calibration, for each kind in use
    stated_sigma: float  # the typical sigma that the radios state, or infinity
    scaled: bool  # anchors fix the scale
    level: bool  # anchors are at one height, so an offset and a change of height look alike


@dataclass(frozen=True, kw_only=True, eq=False)
class NoiseFit:
    model: Model
    log_loss: float
    inflation: float  # by which the fit's covariances are too small


@kernel
def _em_round(
    radio: Radio, usual: float, factors: Factors, variances: Floats, shares: Floats,
    leverages: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Update `radio`, by Fisher scoring for noise and growth. Return the loss and the inflation."""
    level = radio.noise**2
    noise_top, noise_bottom = _NOISE_PRIOR * usual**2 / level**2, _NOISE_PRIOR / level**2
    growth_slope, growth_curve = -radio.growth / _GROWTH_SIGMA**2, 1.0 / _GROWTH_SIGMA**2
    blocked_count = wild_count = delays = count = log_loss = 0.0
    farness = 2.0 * _WIDTH_PRIOR / (1.0 + (radio.wild_width / USUAL_WILD_WIDTH) ** 2)
    assumed = lost = 1.0
    for k in range(len(factors)):
        f, free = factors[k], math.sqrt(shares[k]) * (1.0 - leverages[k])
        sigma, tail = widths(radio, f.distance, variances[k])
        added = leverages[k] / ((1.0 - leverages[k]) * f.weight)
        e = f.error + added * f.influence
        spread = sigma * math.sqrt(1.0 + added / f.sigma**2)
        clear, blocked, wild, delay, width = components(radio, e, spread, max(tail, spread))
        total = clear + blocked + wild
        log_loss -= shares[k] * math.log(total / unit_of(radio, f.reading))
        clear, blocked, wild = free * clear / total, free * blocked / total, free * wild / total
        stretch = log_length(radio, f.distance)
        grown = math.exp(radio.growth * stretch)
        own, excess = level * (grown / sigma) ** 2, (e / spread) ** 2 - 1.0
        noise_top += clear * own * (own + excess) / level
        noise_bottom += clear * (own / level) ** 2
        growth_slope += stretch * (clear * own * excess + blocked * (delay / tail - 1.0))
        growth_curve += stretch * stretch * (2.0 * clear * own * own + blocked)
        count, blocked_count, wild_count = count + free, blocked_count + blocked, wild_count + wild
        farness += 2.0 * wild / (1.0 + (width / (abs(e - 0.5 * width) + 1e-9)) ** 2)
        delays += blocked * delay / grown
        # Not knowing whether a path was clear loses information (Louis, 1982).
        assumed += clear + 0.3 * blocked
        lost += clear * (blocked * delay**2 + wild * e * e) / (free * spread**2)
    # Each round may change the noise threefold. In metres, a longer link is never the sharper.
    radio.noise = math.sqrt(min(max(noise_top / noise_bottom, level / 9.0, 1e-8), level * 9.0))
    least = -0.5 if radio.multiplicative else 0.0
    radio.growth = min(max(radio.growth + 0.7 * growth_slope / growth_curve, least), 1.5)
    # Most links are clear. A fit hides wild links among blocked ones, so some are assumed there.
    radio.blocked = min((blocked_count + 0.5) / (count + _SHARE_PRIOR), 0.4)
    wild = (wild_count + 0.15) / (count + _SHARE_PRIOR)
    radio.wild = min(max(wild, 0.25 * radio.blocked), 0.3)
    radio.wild_width = min(max(radio.wild_width * farness / (wild_count + _WIDTH_PRIOR), 0.7), 10.0)
    radio.tail = (delays + 4.0 * max(radio.noise, usual)) / (blocked_count + 1.0)
    # A noise level taken from few residuals may be too low: Student's t, not a Gaussian.
    student = 1.0 + 3.0 / (count + _NOISE_PRIOR)
    return log_loss, student * assumed / max(assumed - lost + 1.0, 0.5 * assumed)


def learn(model: Model, seen: Evidence, rounds: int) -> NoiseFit:
    """Return the model that the evidence calls for, after so many rounds from `model`."""
    model, kinds = model.copy(), seen.factors["kind"]
    log_loss = inflation = 0.0
    for kind, covariance in enumerate(seen.covariances):
        radio, mine = model[kind], np.flatnonzero(kinds == kind)
        learn_term_priors(radio, covariance, seen.stated_sigma, seen.scaled, seen.level)
        if not len(mine):
            continue
        some = mine[:: 1 + len(mine) // _SAMPLE]
        factors, shares, leverages = (
            seen.factors.take(some),
            seen.shares[some],
            seen.leverages[some],
        )
        usual = USUAL_NOISE[int(radio.multiplicative)]
        if not radio.multiplicative:  # radios that state a sigma have little noise beyond it
            usual = min(usual, 0.3 * seen.stated_sigma)
        for _ in range(rounds):
            total, ratio = _em_round(radio, usual, factors, seen.variances[some], shares, leverages)
        own = seen.offset_kinds == kind
        learn_offset_sigma(
            radio, seen.factors, kinds == kind, seen.offsets[own], seen.offset_variances[own]
        )
        log_loss += total * len(mine) / len(some)
        inflation += ratio * len(mine) / len(kinds)
    return NoiseFit(model=model, log_loss=log_loss, inflation=inflation)


def model_change(before: Model, after: Model, known: float) -> float:
    """Return roughly by what share a new model would change the weights of a fit, in which each
    link has a variance of at least `known`."""
    if ((before["offset_sigma"] > 0) != (after["offset_sigma"] > 0)).any():
        return 1.0
    old, new = (m["noise"] ** 2 + known * ~m["multiplicative"] for m in (before, after))
    offsets = after["offset_sigma"] - before["offset_sigma"]
    terms = np.abs(after["calibration"]) * (1 / after["prior_sigma"] - 1 / before["prior_sigma"])
    changes = [
        np.log(new / old) / 2,
        offsets / (after["noise"] + after["offset_sigma"]),
        0.05 * terms.max(axis=1),
        after["blocked"] - before["blocked"],
        0.3 * (after["growth"] - before["growth"]),
    ]
    return float(np.abs(changes).max())
