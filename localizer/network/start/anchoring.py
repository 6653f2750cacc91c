"""Bringing a shape into the site's frame, although it has drifted and anchors may be wrong."""

from dataclasses import replace

import numpy as np

from localizer.base.arrays import Floats
from localizer.model.mixture import GATE
from localizer.network.frame import align
from localizer.network.graph import Network, lengths
from localizer.network.refine import Guess, refine

MISREAD = 1.3  # ranges that are off by a smaller factor are miscalibrated, not in other units
_DRAWS = np.random.default_rng(0).random((24, 4))
_SOFTENING = 0.12  # of an anchor's miss: the sigma of the spring that draws it


def _size_ratio(points: Floats, targets: Floats) -> float:
    """Return how many times farther apart the points are than their targets, typically."""
    step = 1 + len(points) // 40
    found, wanted = (np.linalg.norm(x[::step, None] - x[::step], axis=2) for x in (points, targets))
    far = wanted > 0.5 * wanted.mean()
    return float(np.median(found[far] / wanted[far])) if far.any() else 1.0


def _least_median_misses(here: Floats, there: Floats) -> tuple[Floats, float]:
    """Fit by least median of squares (Rousseeuw, 1984). Return the misses and their median."""
    count, dim = here.shape
    fits = [lengths(align(here, there, rounds=3) - there)]
    for draw in (
        (_DRAWS[:, : dim + 1] * count).astype(int) if fits[0].max() > 0.05 * there.std() else ()
    ):
        few = np.full_like(there, np.nan)
        few[draw] = there[draw]
        fits.append(lengths(align(here, few) - there))
    medians = np.sort(fits)[:, (count + dim) // 2]
    return fits[medians.argmin()], medians.min() if len(fits) > 1 else np.inf


def lay(points: Floats, targets: Floats) -> Floats:
    """Fit a shape to the rows of `targets` that are not NaN, most of which should be right."""
    known, dim, targets = np.flatnonzero(~np.isnan(targets[:, 0])), points.shape[1], targets.copy()
    if (
        len(known) > dim
        and 1 / MISREAD < (ratio := _size_ratio(points[known], targets[known])) < MISREAD
    ):
        points = points / ratio
    if len(known) > dim + 1:
        misses, median = _least_median_misses(points[known], targets[known])
        targets[known[misses > GATE * median]] = np.nan
    return align(points, targets, rounds=3) if len(known) else points


def pull_to_anchors(network: Network, guess: Guess, sigma: float) -> Guess:
    """Bend a layout until its anchors are where they were surveyed.

    They are drawn by springs that weaken with distance, which is enough to take out drift, but not
    to drag a firm network after an anchor that is wrong. It ends when the misses stop falling."""
    rows, before = np.flatnonzero(network.is_anchor), np.inf
    for _ in range(5):
        misses = lengths(guess.positions[rows] - network.anchors[rows])
        total = np.maximum(misses - GATE * sigma, 0).sum()
        if not 0.002 * sigma * len(rows) < total < 0.8 * before:
            break
        sigmas, before = network.anchor_sigmas.copy(), total
        sigmas[rows] = np.maximum(sigmas[rows], sigma + _SOFTENING * misses)
        softened = replace(network, anchor_sigmas=sigmas)
        guess = refine(softened, guess, steps=1 if network.is_large else 2, tolerance=3.0)
    positions = np.where(network.is_anchor[:, None], network.anchors, guess.positions)
    return Guess(positions=positions, offsets=guess.offsets, model=guess.model)
