"""Jitter: the white part of a range's error, which repeated readings of one link reveal.

A fit sees only each link's mean, so `learn.py` cannot know it. It is measured by how far a reading
lies off the line through its two neighbours in time, which steady motion does not disturb, and is
the median of that over the site. It is in metres for ranging, and a share of the range otherwise.
"""

import math

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.jit import kernel
from localizer.model.radio import KINDS

USUAL_JITTER = 0.15  # until a link has been read twice
_BINS, _PER_OCTAVE, _SMALLEST = 96, 4, 1e-4
_MEMORY = 20_000.0  # samples


def new_histogram() -> Floats:
    return np.zeros((len(KINDS), _BINS))


@kernel
def jitter_unit(kind: int, reading: float) -> float:
    return max(reading, 0.3) if kind else 1.0


@kernel
def tally(histogram: Floats, kind: int, size: float) -> None:
    histogram[kind, min(int(_PER_OCTAVE * math.log2(max(size / _SMALLEST, 1.0))), _BINS - 1)] += 1.0


@kernel
def learn_jitter(histogram: Floats, jitter: Floats) -> None:
    """Write each kind's sigma of one reading, or 0 if it is not known, and let old samples fade."""
    for kind in range(len(histogram)):
        total = passed = jitter[kind] = 0.0
        for b in range(_BINS):
            total += histogram[kind, b]
        for b in range(_BINS):
            count = histogram[kind, b]
            if passed < 0.5 * total <= passed + count:
                median = _SMALLEST * 2.0 ** ((b + (0.5 * total - passed) / count) / _PER_OCTAVE)
                jitter[kind] = 1.4826 * median * (1.0 + 3.0 / total)  # more, if samples are few
            passed += count
            histogram[kind, b] *= min(1.0, _MEMORY / max(total, 1.0))
