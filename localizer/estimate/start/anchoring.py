"""Bringing a shape into the site's frame, although it has drifted and anchors may be wrong."""

from dataclasses import replace

import numpy as np

from localizer.base.arrays import Floats
from localizer.estimate.frame import align
from localizer.estimate.network import Network, lengths
from localizer.estimate.refine import Guess, refine

_CALIBRATION = 1.3  # a shape may be too large or small by this factor and still be stretched to fit
_DRAWS = np.random.default_rng(0).random((24, 4))


def size_ratio(points: Floats, targets: Floats) -> float:
    """Return how many times farther apart the points are than their targets, typically."""
    step = 1 + len(points) // 40
    here, there = points[::step], targets[::step]
    first, second = np.triu_indices(len(here), 1)
    wanted = lengths(there[first] - there[second])
    if not wanted.any():
        return 1.0
    far = wanted >= 0.5 * wanted.mean()
    return float(np.median(lengths(here[first] - here[second])[far] / wanted[far])) or 1.0


def lay(points: Floats, targets: Floats) -> Floats:
    """Fit a shape to the rows of `targets` that are not NaN, most of which should be right."""
    known, dim = np.flatnonzero(~np.isnan(targets[:, 0])), points.shape[1]
    if not len(known):
        return points
    here, there = points[known], targets[known]
    ratio = size_ratio(here, there) if len(known) > dim else 1.0
    if 1 / _CALIBRATION < ratio < _CALIBRATION:
        points, here = points / ratio, here / ratio
    misses = lengths(align(here, there, rounds=3) - there)
    if len(known) > dim + 1 and misses.max() > 0.05 * there.std():
        # Least median of squares: a fit to a few right points is not dragged by the wrong ones.
        most = (len(known) + dim) // 2
        for draw in (_DRAWS[:, : dim + 1] * len(known)).astype(int):
            few = np.full_like(there, np.nan)
            few[draw] = there[draw]
            others = lengths(align(here, few) - there)
            if np.sort(others)[most] < np.sort(misses)[most]:
                misses = others
        targets = targets.copy()
        targets[known[misses > 4 * np.sort(misses)[most]]] = np.nan
    return align(points, targets, rounds=3)


def pull_to_anchors(network: Network, guess: Guess, sigma: float, steps: int) -> Guess:
    """Bend a layout until its anchors are where they were surveyed.

    They are drawn by springs that weaken with distance, which is enough to take out drift, but not
    to drag a firm network after an anchor that is wrong."""
    rows, before = np.flatnonzero(network.is_anchor), np.inf
    for _ in range(5):
        misses = lengths(guess.positions[rows] - network.anchors[rows])
        total = np.maximum(misses - 4 * sigma, 0).sum()
        if not 0.002 * sigma * len(rows) < total < 0.8 * before:
            break
        sigmas, before = network.anchor_sigmas.copy(), total
        sigmas[rows] = np.maximum(sigmas[rows], sigma + 0.12 * misses)
        guess = refine(replace(network, anchor_sigmas=sigmas), guess, steps=steps, tolerance=3.0)
    positions = np.where(network.is_anchor[:, None], network.anchors, guess.positions)
    return Guess(positions=positions, offsets=guess.offsets, model=guess.model)
