"""The measurement model's parameters: one record for each kind of radio.

A link of length d between nodes with offsets b_i and b_j reads

    additive:        r     = d (1 + scale) + offset + bend log(d / length) + b_i + b_j + e
    multiplicative:  log r = log d + scale          + bend log(d / length) + b_i + b_j + e

The second is the log-distance path-loss model, in which scale is the transmit power, bend the
error of the exponent, and b a radio's gain. Errors, widths and offsets are on the model's *axis*:
metres in the first case, and natural logarithms in the second. `mixture.py` describes e.
"""

import math
from typing import Annotated

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import kernel
from localizer.base.records import Record, Records

RANGING, SIGNAL_STRENGTH = 0, 1
KINDS = ("ranging", "signal_strength")
OFFSET, SCALE, BEND = 0, 1, 2
TERMS = 3

NEAR_M = 0.1  # added inside logarithms, so that a range of zero is not infinitely far off
HELD = 1e-6  # the prior sigma of a term that must stay as it is
ROUGH = 0.04  # noise over a link's length; above it the cost has broad valleys, not sharp ones

# What is believed before any range is seen. Pairs are (additive, multiplicative).
USUAL_NOISE = (0.08, 0.2)  # UWB on a clear path, and about 2 dB
USUAL_WILD_WIDTH = 1.5
# The spike and the slab: a calibration term is either about right as shipped, or really off.
SMALL_TERMS = np.array([[0.02, 0.001, 0.06], [HELD, 0.05, 0.02]])
LARGE_TERMS = np.array([[0.5, 0.05, 0.15], [HELD, 0.35, 0.15]])


class Radio(Record):
    multiplicative: bool
    length: float  # of a typical link, in metres
    noise: float  # sigma of a clear link of that length, beyond its known variance
    growth: float  # noise and tail grow with this power of the length
    tail: float  # the mean delay of a blocked path
    blocked: float  # share of links
    wild: float  # share of links
    wild_width: float  # in units of a link's sigma plus tail
    offset_sigma: float  # of the per-node offsets; 0 leaves them out
    calibration: Annotated[Floats, TERMS]
    prior_mean: Annotated[Floats, TERMS]
    prior_sigma: Annotated[Floats, TERMS]
    covariance: Annotated[Floats, TERMS, TERMS]  # of the calibration, given all evidence


Model = Records[Radio]


def initial_model(*, multiplicative: bool = False) -> Model:
    """Return the model that is assumed at first. Signal strength is always multiplicative."""
    model, axes = Radio.zeros(len(KINDS)), np.array([multiplicative, 1])
    model["multiplicative"], model["length"] = axes, 8.0
    model["noise"] = np.take(USUAL_NOISE, axes)
    model["tail"] = 5 * model["noise"]
    model["blocked"], model["wild"], model["wild_width"] = 0.1, 0.03, USUAL_WILD_WIDTH
    model["prior_sigma"] = LARGE_TERMS[axes] / 2
    model["covariance"] = model["prior_sigma"][:, None] ** 2 * np.eye(TERMS)
    return model


def relative_noise(model: Model) -> Floats:
    """Return each kind's noise as a share of a typical link's length."""
    return model["noise"] / np.where(model["multiplicative"], 1.0, model["length"])


@kernel
def predict(radio: Radio, reading: float, d: float, bias: float) -> tuple[float, float, float]:
    """Return a reading's error at distance d, and the prediction's slopes by d and by the bend."""
    curve = math.log((d + NEAR_M) / (radio.length + NEAR_M))
    offset, scale, bend = radio.calibration[0], radio.calibration[1], radio.calibration[2]
    shift = offset + bend * curve + bias
    if radio.multiplicative:
        seen = math.log((max(reading, 0.0) + NEAR_M) / (radio.length + NEAR_M))
        return seen - curve - scale - shift, (1.0 + bend) / (d + NEAR_M), curve
    return reading - d * (1.0 + scale) - shift, 1.0 + scale + bend / (d + NEAR_M), curve


@kernel
def distance_of(radio: Radio, reading: float, bias: float) -> float:
    """Return the distance that a reading stands for, by Newton's method on `predict`."""
    d = max(reading, 0.0)
    for _ in range(3):
        error, slope, _ = predict(radio, reading, d, bias)
        if radio.multiplicative:
            d = (d + NEAR_M) * math.exp(error / (slope * (d + NEAR_M))) - NEAR_M
        else:
            d += error / max(slope, 0.5 * (1.0 + radio.calibration[SCALE]))
        d = max(d, 0.0)
    return d


@kernel
def common_variance(radio: Radio) -> float:
    """Return the variance of the calibration at the typical length, where the bend is zero."""
    C, lever = radio.covariance, 1.0 if radio.multiplicative else radio.length
    return C[OFFSET, OFFSET] + lever * (2.0 * C[OFFSET, SCALE] + lever * C[SCALE, SCALE])


@kernel
def unit_of(radio: Radio, reading: float) -> float:
    """Return by how many metres a reading changes for one unit on the model's axis."""
    return max(reading, 0.0) + NEAR_M if radio.multiplicative else 1.0


@kernel
def log_length(radio: Radio, d: float) -> float:
    """Return the logarithm that `growth` multiplies. It levels off at both extremes of d."""
    return math.log((min(d, 10.0 * radio.length) / radio.length + 0.2) / 1.2)


@kernel
def widths(radio: Radio, d: float, variance: float) -> tuple[float, float]:
    """Return a link's clear-path sigma and its mean delay if blocked. `variance` is in m²."""
    grown = math.exp(radio.growth * log_length(radio, d)) if radio.growth else 1.0
    sigma = math.sqrt(variance / unit_of(radio, d) ** 2 + (radio.noise * grown) ** 2)
    return sigma, max(radio.tail * grown, 2.0 * sigma)
