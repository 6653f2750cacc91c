"""How a range errs: a calibration, then a mixture of clear, blocked and wild readings.

A link of length d between nodes with offsets b_i and b_j reads, on the model's own axis,

    additive:        r     = d (1 + scale) + offset + bend log(d / reach) + b_i + b_j + e
    multiplicative:  log r = log d + scale          + bend log(d / reach) + b_i + b_j + e

The error e is Gaussian on a clear path; a blocked path adds an exponential delay; and a wild
value comes from a wide Cauchy distribution. A model is an array with one record for each kind of
radio.
"""

import math
from typing import Any

import numpy as np

from localizer.base.arrays import Array
from localizer.base.jit import kernel
from localizer.estimate.network import KINDS, SIGNAL_STRENGTH

OFFSET, SCALE, BEND = 0, 1, 2
TERMS = 3

MODEL = np.dtype(
    [
        ("multiplicative", np.bool_),
        ("reach", float),  # the typical length of a link
        ("noise", float),  # of a clear link at that length, beyond its known variance
        ("growth", float),  # noise and tail grow with this power of the length
        ("tail", float),  # the mean delay of a blocked path
        ("blocked", float),  # share of links
        ("wild", float),  # share of links
        ("breadth", float),  # of the wild values, in units of a link's sigma plus tail
        ("node_sigma", float),  # of the per-node offsets; 0 leaves them out
        ("calibration", float, TERMS),
        ("doubt", float, TERMS),  # each term's prior standard deviation
        ("covariance", float, (TERMS, TERMS)),  # of the terms, given all evidence
        ("evidence", float, (TERMS, TERMS)),  # what moving nodes have shown of the terms:
        ("pull", float, TERMS),  # they add c'Ec/2 - p'c to the cost
    ],
    align=True,
)

# What is believed before any range is seen; the first row is additive, the second multiplicative.
USUAL_NOISE = (0.08, 0.2)
USUAL_BREADTH = 1.5
# A calibration term is either about right as shipped, or really off.
SMALL_TERMS = np.array([[0.02, 0.001, 0.06], [1e-6, 0.05, 0.02]])
LARGE_TERMS = np.array([[0.5, 0.05, 0.15], [1e-6, 0.35, 0.15]])
NEAR = 0.1  # metres added inside logarithms, so that a range of zero is not infinitely far off


def initial_model() -> Array:
    """Return the model that is assumed until residuals say otherwise."""
    model = np.zeros(len(KINDS), MODEL)
    for kind in range(len(KINDS)):
        reset_kind(model, kind, multiplicative=kind == SIGNAL_STRENGTH)
    return model


def reset_kind(model: Array, kind: int, *, multiplicative: bool) -> None:
    """Forget all that was learned about one kind of radio."""
    model[kind] = np.zeros((), MODEL)
    radio, axis = model[kind], int(multiplicative)
    radio["multiplicative"], radio["reach"] = multiplicative, 8.0
    radio["noise"], radio["tail"] = USUAL_NOISE[axis], 5 * USUAL_NOISE[axis]
    radio["blocked"], radio["wild"], radio["breadth"] = 0.1, 0.03, USUAL_BREADTH
    radio["doubt"] = LARGE_TERMS[axis] / 2
    radio["covariance"] = np.diag(radio["doubt"] ** 2)


@kernel
def misfit(radio: Any, reading: float, d: float, bias: float) -> tuple[float, float, float, float]:
    """Return a reading's error, and the slope of its prediction by d, by scale and by bend."""
    curve = math.log((d + NEAR) / (radio.reach + NEAR))
    offset, scale, bend = radio.calibration[0], radio.calibration[1], radio.calibration[2]
    shift = offset + bend * curve + bias
    if radio.multiplicative:
        seen = math.log((max(reading, 0.0) + NEAR) / (radio.reach + NEAR))
        return seen - curve - scale - shift, (1.0 + bend) / (d + NEAR), 1.0, curve
    return reading - d * (1.0 + scale) - shift, 1.0 + scale + bend / (d + NEAR), d, curve


@kernel
def distance_of(radio: Any, reading: float, bias: float) -> float:
    """Return the distance that a reading stands for: the calibration undone."""
    d = max(reading, 0.0)
    for _ in range(3):
        error, slope, _, _ = misfit(radio, reading, d, bias)
        if radio.multiplicative:
            d = (d + NEAR) * math.exp(error / (slope * (d + NEAR))) - NEAR
        else:
            d += error / max(slope, 0.5 * (1.0 + radio.calibration[1]))
        d = max(d, 0.0)
    return d


@kernel
def unit_of(radio: Any, d: float) -> float:
    """Return the metres in one unit of the model's axis, at this distance."""
    return max(d, 0.0) + NEAR if radio.multiplicative else 1.0


@kernel
def stretch_of(radio: Any, d: float) -> float:
    """Return the logarithm of a link's relative length, which `growth` multiplies."""
    return math.log((min(d, 10.0 * radio.reach) / radio.reach + 0.2) / 1.2)


@kernel
def widths(radio: Any, d: float, known: float) -> tuple[float, float]:
    """Return a link's clear-path sigma and its mean delay if blocked, on the model's axis."""
    grown = math.exp(radio.growth * stretch_of(radio, d))
    sigma = math.sqrt(known / unit_of(radio, d) ** 2 + (radio.noise * grown) ** 2)
    return sigma, max(radio.tail * grown, 2.0 * sigma)


@kernel
def components(
    radio: Any, e: float, sigma: float, tail: float
) -> tuple[float, float, float, float, float]:
    """Return the density of error e if clear, blocked and wild, each times its share.

    The fourth value is the expected delay if blocked, and the fifth the width of wild errors."""
    z = e / sigma
    bell = 0.3989422804014327 * math.exp(-0.5 * z * z) if abs(z) < 12.0 else 0.0
    clear = (1.0 - radio.blocked - radio.wild) * bell / sigma
    u = z - sigma / tail
    blocked, delay = 0.0, 0.0
    if u > -8.0:
        passed = 0.5 * math.erfc(-0.7071067811865476 * u)
        decay = math.exp(0.5 * (sigma / tail) ** 2 - e / tail) * passed
        blocked = radio.blocked * decay / tail
        delay = sigma * (u + bell / max(decay, 1e-300))
    width = radio.breadth * (tail + sigma)
    wild = radio.wild * width / (math.pi * (width * width + (e - 0.5 * width) ** 2))
    return clear, blocked, wild, delay, width


@kernel
def loss(radio: Any, e: float, sigma: float, tail: float) -> tuple[float, float, float, float]:
    """Return -log p(e), its slope, a positive stand-in for its curvature, and P(clear)."""
    clear, blocked, wild, delay, width = components(radio, e, sigma, tail)
    total = clear + blocked + wild
    precision = 1.0 / (sigma * sigma)
    off = e - 0.5 * width
    wild_weight = 2.0 / (width * width + off * off)
    force = (clear * e + blocked * (e - delay)) * precision + wild * wild_weight * off
    # A blocked path stops a link from reading short, and hardly minds how long it reads.
    long = max(e, 0.0)
    blocked_weight = 0.6 * precision / (1.0 + 0.6 * long * precision * min(tail, 2.0 * long))
    weight = clear * precision + blocked * blocked_weight + wild * wild_weight
    return -math.log(total), force / total, weight / total, clear / total
