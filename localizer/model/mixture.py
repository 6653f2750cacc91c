"""How a calibrated range errs: a mixture of clear, blocked and wild readings.

    p(e) = (1 - blocked - wild) N(e; 0, sigma²)
         + blocked ExGauss(e; sigma, tail)        the same noise, plus an exponential delay
         + wild Cauchy(e; w / 2, w)               with w = wild_width (sigma + tail)

The cost of a link is -log p(e). Its slope is the link's *influence*, and a positive stand-in for
its curvature is the link's *weight*, as in iteratively reweighted least squares.
"""

import math

from localizer.base.jit import kernel
from localizer.model.radio import Radio

GATE = 4.0  # sigmas beyond which an error is an outlier; a clear link passes 15,000 times in one
# Costs are minus log likelihoods, so a difference in cost is the logarithm of odds.
DECISIVE = 5.5  # odds of 250 to 1: a rival that costs less than this more is still possible
MARGIN = 1.0  # by which a rival must win to replace the standing answer


@kernel
def components(
    radio: Radio, e: float, sigma: float, tail: float
) -> tuple[float, float, float, float, float]:
    """Return the three terms of p(e), the expected delay if blocked, and the wild width w."""
    z = e / sigma
    bell = 0.3989422804014327 * math.exp(-0.5 * z * z) if abs(z) < 12.0 else 0.0
    clear = (1.0 - radio.blocked - radio.wild) * bell / sigma
    u = z - sigma / tail
    blocked, delay = 0.0, 0.0
    if u > -8.0:  # below that the term underflows
        passed = 0.5 * math.erfc(-0.7071067811865476 * u)
        decay = math.exp(0.5 * (sigma / tail) ** 2 - e / tail) * passed
        blocked = radio.blocked * decay / tail
        delay = sigma * (u + bell / max(decay, 1e-300))
    width = radio.wild_width * (tail + sigma)
    wild = radio.wild * width / (math.pi * (width * width + (e - 0.5 * width) ** 2))
    return clear, blocked, wild, delay, width


@kernel
def loss(radio: Radio, e: float, sigma: float, tail: float) -> tuple[float, float, float, float]:
    """Return the cost, the influence, the weight, and the probability of a clear path."""
    clear, blocked, wild, delay, width = components(radio, e, sigma, tail)
    total = clear + blocked + wild
    precision = 1.0 / (sigma * sigma)
    off = e - 0.5 * width
    wild_weight = 2.0 / (width * width + off * off)
    influence = (clear * e + blocked * (e - delay)) * precision + wild * wild_weight * off
    # A blocked path stops a link from reading short, and hardly minds how long it reads. This
    # rational function follows the ex-Gaussian's curvature, which is 0.6 / sigma² at e = 0.
    long = max(e, 0.0)
    blocked_weight = 0.6 * precision / (1.0 + 0.6 * long * precision * min(tail, 2.0 * long))
    weight = clear * precision + blocked * blocked_weight + wild * wild_weight
    return -math.log(total), influence / total, weight / total, clear / total
