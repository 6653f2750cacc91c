"""How a simulated tag's ranges err from place to place, as measured ones do.

Each path between a tag and a node has a steady error, one that wanders as the tag travels, and
stretches in which it is blocked. All three are fixed functions of the path and of where the tag is,
so a tag that rests keeps its errors, and no state is needed.
"""

import numpy as np
from scipy.special import ndtr

from localizer.base.arrays import Floats, Ints

_PATHS = 4099  # a prime: a tag's path to a node is one of this many, by a hash of the two
_WAVES = 8  # in each random field; their sum is near enough to a Gaussian
_WANDER_M, _STRETCH_M = 1.0, 4.0  # the travel over which an error, and a blockage, lasts


class PathErrors:
    def __init__(self, dim: int, rng: np.random.Generator) -> None:
        self._steady, self._delays = rng.normal(size=_PATHS), rng.exponential(size=_PATHS)
        self._waves = rng.normal(size=(2, _PATHS, _WAVES, dim)) / np.reshape(
            [_WANDER_M, _STRETCH_M], (2, 1, 1, 1)
        )
        self._phases = rng.uniform(0, 2 * np.pi, (2, _PATHS, _WAVES))

    def at(self, tags: Ints, nodes: Ints, places: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return each path's steady and wandering errors, both of unit variance; how open it is,
        from 0 to 1 uniformly; and its delay if blocked, of unit mean."""
        paths = (tags * 7919 + nodes) % _PATHS
        angles = np.einsum("fpwd,pd->fpw", self._waves[:, paths], places) + self._phases[:, paths]
        wander, openness = np.sqrt(2 / _WAVES) * np.cos(angles).sum(axis=2)
        return self._steady[paths], wander, ndtr(openness), self._delays[paths]
