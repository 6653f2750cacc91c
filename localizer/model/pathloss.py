"""Learning the path loss of devices, whose places are known only as posteriors.

It is the multiplicative model of `radio.py`, with a loss for each floor and wall in the way:

    log r = slope log d + floor_loss floors + wall_loss walls + level + gain + power + e

where the gain is the receiver's and the power the device's. `learn.py` needs a point for each node,
and the mode of so wide a posterior is a poor one. So this is stochastic EM (Celeux and Diebolt,
1985): a ridge regression, solved by backfitting, on places that are drawn from the posteriors. Each
link keeps the weight and the mean of its draws, and the site their scatter about those means.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.model.calibration import offset_precision

DB = math.log(10) / 27  # of log distance, as receivers reckon it: with an exponent of 2.7
LESSON = (
    5  # numbers that a link keeps: its weight, then the means of log d, floors, walls and log r
)
# The priors of the three losses and the level. Measured exponents are from 1.4 to 2.4, and too low
# a guess draws every device to the middle of the site.
_SLOPE, _SLOPE_SIGMA = 2.4 / 2.7, 0.07
_FLOOR_DB, _FLOOR_SIGMA_DB = 9.0, 3.0
_WALL_DB, _WALL_SIGMA_DB = 3.5, 1.5
_LEVEL_SIGMA_DB, _POWER_SIGMA_DB, _GAIN_SIGMA_DB = 10.0, 3.0, 2.0
_PIVOT = math.log(
    4.0
)  # the level's prior is for a link this long, so that the slope does not move it
_SIGMA_DB, _SIGMA_WEIGHT = 6.0, 100.0  # the scatter, and the readings that this counts for
_MOST_LESSONS = 200.0  # that one link remembers, so that what was learned fades
_SWEEPS = 4


def _usual() -> Floats:
    return np.array([_SLOPE, _FLOOR_DB * DB, _WALL_DB * DB, (1 - _SLOPE) * _PIVOT])


@dataclass
class PathLoss:
    terms: Floats = field(default_factory=_usual)  # the slope, the two losses and the level
    sigma: float = field(default_factory=lambda: _SIGMA_DB * DB)
    scatter: Floats = field(default_factory=lambda: np.zeros((4, 4)))

    def remember(self, lessons: Floats, weights: Floats, draws: Floats, kept: float) -> Floats:
        """Return the lessons of some links after a draw for each, by Welford's update.

        `kept` is the weight of all the site's lessons. The scatter fades as they do."""
        totals, steps = lessons[:, 0] + weights, draws - lessons[:, 1:]
        shares = weights / np.maximum(totals, 1e-12)
        self.scatter += (steps.T * (shares * lessons[:, 0])) @ steps
        self.scatter *= kept / (kept + np.maximum(totals - _MOST_LESSONS, 0).sum()) if kept else 1
        return np.column_stack(
            [np.minimum(totals, _MOST_LESSONS), lessons[:, 1:] + shares[:, None] * steps]
        )

    def learn(
        self, lessons: Floats, receivers: Ints, devices: Ints, offsets: Floats, centres: Floats
    ) -> Floats:
        """Fit the terms, and return each node's gain or power, whose prior is round its centre."""
        weights, y, n = lessons[:, 0] / self.sigma**2, lessons[:, 4], len(offsets)
        X = np.column_stack([lessons[:, 1:4], np.ones(len(y))])
        rows = np.eye(4)
        rows[3, 0] = _PIVOT
        rows /= (
            np.array([_SLOPE_SIGMA / DB, _FLOOR_SIGMA_DB, _WALL_SIGMA_DB, _LEVEL_SIGMA_DB])[:, None]
            * DB
        )
        normal, known = (X.T * weights) @ X + rows.T @ rows, rows.T @ rows @ _usual()
        normal[:3, :3] += self.scatter[:3, :3] / self.sigma**2
        known[:3] += self.scatter[:3, 3] / self.sigma**2
        for _ in range(_SWEEPS):
            right = X.T @ (weights * (y - offsets[receivers] - offsets[devices]))
            terms = np.maximum(np.linalg.solve(normal, known + right), [0.2, 0, 0, -np.inf])
            for ends, others, sigma in (
                (devices, receivers, _POWER_SIGMA_DB),
                (receivers, devices, _GAIN_SIGMA_DB),
            ):
                totals = np.bincount(ends, weights, n)
                pulls = np.bincount(ends, weights * (y - X @ terms - offsets[others]), n)
                precision = offset_precision(offsets - centres, sigma * DB)
                offsets = np.where(
                    totals > 0, (pulls + precision * centres) / (totals + precision), offsets
                )
        errors, along = y - X @ terms - offsets[receivers] - offsets[devices], np.r_[terms[:3], -1]
        squares = (
            lessons[:, 0] @ errors**2
            + along @ self.scatter @ along
            + _SIGMA_WEIGHT * (_SIGMA_DB * DB) ** 2
        )
        self.terms, self.sigma = terms, math.sqrt(squares / (lessons[:, 0].sum() + _SIGMA_WEIGHT))
        return offsets
