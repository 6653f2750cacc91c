"""One draw of pairs, solved one way, as in section V of the paper."""

import time
import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

from localizer import edg
from localizer.base.arrays import Floats, Ints
from localizer.edg.operator import measure
from localizer.edg.problem import adjacency

NAMES = {
    "sphere": "Sphere",
    "cow": "Cow",
    "cities": "US cities",
    "1ptq": "1PTQ",
    "1ax8": "1AX8",
    "1rgs": "1RGS",
}
OBJECTS = ("sphere", "cow", "cities")
RATES = (0.01, 0.02, 0.03, 0.05)
DRAWS = 5


@dataclass(frozen=True, eq=False)
class Trial:
    points: Floats
    error: float
    seconds: float
    steps: int


class Experiments:
    """Runs each trial once, however many tables and figures show it."""

    def __init__(self, data: Path, seed: int) -> None:
        self.seed = seed
        self.truth = {
            name: np.genfromtxt(data / f"paper-{name}" / "truth.csv", delimiter=",")[1:, 1:]
            for name in NAMES
        }
        self.trial = cache(self._trial)

    def cell(self, name: str, rate: float, noisy: bool, settings: str) -> list[Trial]:
        return [self.trial(name, rate, noisy, settings, draw) for draw in range(DRAWS)]

    def _trial(self, name: str, rate: float, noisy: bool, settings: str, draw: int) -> Trial:
        truth = self.truth[name]
        n, dim = truth.shape
        rng = np.random.default_rng([self.seed, zlib.crc32(f"{name} {rate}".encode()), draw])
        while not connected(n, pairs := sample_pairs(n, round(rate * n * (n - 1) / 2), rng)):
            pass
        squared = measure(pairs, truth)
        if noisy:
            squared += squared[squared > 0].min() * rng.normal(3.0, 1.0, len(squared))
        options, rank = _options(settings, rate, noisy), 5 if settings.startswith("long") else 10
        solver = edg.solve_noisy if noisy else edg.solve_exact
        began = time.process_time()
        fit = solver(n, pairs, squared, dim, rank=rank, options=options)
        seconds = time.process_time() - began
        return Trial(fit.points, error_of(fit, options, truth), seconds, fit.steps)


def _options(settings: str, rate: float, noisy: bool) -> edg.Options:
    """The paper's text and the authors' code disagree, so there is a setting for each."""
    if settings == "default":
        return edg.Options()
    if settings.startswith("long "):  # Table VI
        return replace(
            _options(settings.removeprefix("long "), rate, noisy), rounds=200, tolerance=0.0
        )
    if settings == "text":
        noisy_text = replace(edg.PAPER_NOISY, penalty=100 * rate, rescale=False, rounds=100)
        return noisy_text if noisy else edg.PAPER_EXACT
    return edg.PAPER_NOISY if noisy else replace(edg.PAPER_EXACT, penalty=2.0, rescale=True)


def error_of(fit: edg.Fit, options: edg.Options, truth: Floats) -> float:
    """The paper scores the whole factor. The defaults are scored on the points they return."""
    return edg.gram_error(fit.points if options.refine else fit.factor, truth)


def sample_pairs(n: int, m: int, rng: np.random.Generator) -> Ints:
    """Draw m distinct pairs uniformly, by their places in the list of all pairs."""
    places = np.sort(rng.choice(n * (n - 1) // 2, m, replace=False))
    rows = np.arange(n)
    first = rows * (2 * n - rows - 1) // 2  # the place of the pair (i, i + 1)
    i = np.searchsorted(first, places, side="right") - 1
    return np.c_[i, places - first[i] + i + 1]


def connected(n: int, pairs: Ints) -> bool:
    return connected_components(adjacency(n, pairs, np.ones(len(pairs))))[0] == 1
