"""How far the calibration may stray: its priors, by empirical Bayes.

Each of offset, scale and bend has a spike-and-slab prior (Mitchell and Beauchamp, 1988). With L and
g the information matrix and vector that the ranges give the terms, a choice D of prior sigmas has

    log evidence = g'D (I + D L D)^-1 D g / 2 - log det (I + D L D) / 2.

All eight choices are weighed, as the terms can stand in for each other. The next fit gets the
average sigma, so a term that the geometry does not show stays near its prior mean.
"""

import itertools
import math

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.model.factor import Factors
from localizer.model.radio import (
    BEND,
    HELD,
    LARGE_TERMS,
    RANGING,
    SCALE,
    SMALL_TERMS,
    TERMS,
    Model,
    Radio,
)

_CHOICES = np.array(list(itertools.product([False, True], repeat=TERMS)))
_ODDS_OF_BEING_OFF = np.array([1.0, 0.3, 1.0])  # a clock seldom runs wrong, an antenna often
_WRONG_WAY = 0.3  # of its spike: the prior sigma of a bend that comes out negative
_ODDS_IF_LEVEL = 0.1  # a further factor, where each term can stand in for height too
_LARGEST_SCALE_ERROR = 0.15  # more is a mistake in the units, not calibration
_USUAL_OFFSET_SIGMA = 0.25  # of the noise
_ENOUGH_POWER = 128.0  # offsets of a quarter of the noise would stand out by eight standard errors
_OFFSET_PRIOR = 3.0  # nodes that this counts for
_FREEDOM = 4.0  # of the offsets' Student's t: one radio may be far worse than the rest


def learn_term_priors(
    radio: Radio, covariance: Floats, stated_sigma: float, scaled: bool, level: bool
) -> None:
    """Set each term's prior sigma, given the covariance that a fit under the present ones had."""
    axis, found = int(radio.multiplicative), radio.calibration - radio.prior_mean
    # Radios that state a sigma claim to be no further off than that.
    small = np.minimum(SMALL_TERMS[axis], np.inf if axis else stated_sigma)
    D = np.where(_CHOICES, np.maximum(LARGE_TERMS[axis], np.abs(found)), small)
    if found[BEND] < 0 and not axis:  # a radio's delay grows as its signal fades, and never falls
        D[:, BEND] = small[BEND] * _WRONG_WAY
    if not scaled:
        D[:, SCALE] = HELD
    precision = np.linalg.inv(covariance)
    values, axes = np.linalg.eigh(precision - np.diag(radio.prior_sigma**-2))
    L, Dg = (axes * np.maximum(values, 0)) @ axes.T, D * (precision @ found)
    whitened = np.eye(TERMS) + L * D[:, None] * D[:, :, None]
    gains = (Dg * np.linalg.solve(whitened, Dg[:, :, None])[:, :, 0]).sum(axis=1)
    odds = _CHOICES @ np.log(_ODDS_OF_BEING_OFF * _ODDS_IF_LEVEL**level)
    odds += 0.5 * (gains - np.linalg.slogdet(whitened)[1])
    chances = np.exp(odds - odds.max())
    chances /= chances.sum()
    radio.prior_sigma, radio.covariance = chances @ D, covariance
    if not axis:  # a false scale costs the more the farther a node is, so it must be the likelier
        radio.prior_sigma[SCALE] = np.exp(chances @ np.log(D[:, SCALE]))


def offset_precision(offsets: Floats, sigmas: Floats | float) -> Floats:
    """Return the weight of the Student's t prior on each offset."""
    return (_FREEDOM + 1.0) / (_FREEDOM * np.maximum(sigmas, HELD) ** 2 + offsets**2 * (sigmas > 0))


def learn_offset_sigma(
    radio: Radio, factors: Factors, mine: Bools, offsets: Floats, variances: Floats
) -> None:
    """Size the prior of the per-node offsets, by MacKay's fixed point for the evidence.

    They triple the cost of a solve, so they are left out of a network that has links enough to
    show them and does not. A score test, of whether a node's links err together, brings them in."""
    ends, sigmas = np.r_[factors["first"][mine], factors["second"][mine]], factors["sigma"][mine]
    degrees, sigma = np.bincount(ends), sigmas.mean()
    power = math.sqrt(degrees @ degrees / 2)  # standard errors, for offsets as large as the noise
    optional = factors["kind"][mine.argmax()] == RANGING and power > _ENOUGH_POWER
    usual = _USUAL_OFFSET_SIGMA * radio.noise
    if radio.offset_sigma:
        precisions = offset_precision(offsets, radio.offset_sigma)
        determined = max((1 - variances * precisions).sum(), 0)
        shown = radio.offset_sigma**2 * precisions @ offsets**2
        learned = math.sqrt((shown + _OFFSET_PRIOR * usual**2) / (determined + _OFFSET_PRIOR))
        radio.offset_sigma = 0.0 if optional and learned < 0.1 * sigma else learned
        return
    scores = np.tile(factors["influence"][mine] * sigmas, 2)
    alone = np.bincount(ends, scores**2)
    shared = (np.bincount(ends, scores) ** 2 - alone).sum() / (alone @ degrees + 1e-12)
    if not optional or shared > max(3 / power, 0.2**2):  # (offset sigma / link sigma) squared
        radio.offset_sigma = max(2 * usual, sigma * math.sqrt(max(shared, 0)))


def wrong_scale(model: Model) -> float:
    """Return the scale term if it is surely too large to be calibration, else 0."""
    radio = model[RANGING]
    scale = float(radio.calibration[SCALE])
    if radio.multiplicative or abs(scale) < _LARGEST_SCALE_ERROR:
        return 0.0
    return scale * (abs(scale) > _LARGEST_SCALE_ERROR + 2 * radio.covariance[SCALE, SCALE] ** 0.5)
