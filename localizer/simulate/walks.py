"""Tags that walk among the fixed nodes."""

import numpy as np
from scipy.sparse import csr_array

from localizer.base.arrays import Floats, Ints
from localizer.simulate.network import Network

_WAYPOINTS = 64


class Walks:
    """Each tag walks straight legs between waypoints, out and back, for ever.

    Waypoints lie on links that follow one another, so a walk stays inside any layout. In 3-D
    it keeps to one `height` above the lowest node.
    """

    def __init__(
        self,
        network: Network,
        tags: int,
        speed: float,
        pause: float,
        height: float,
        rng: np.random.Generator,
    ) -> None:
        out = _waypoints(network, tags, rng)
        out[:, :, 2:] = network.positions[:, 2:].min(axis=0) + height
        loop = np.concatenate([out, out[:, -2::-1]], axis=1)
        self._points = np.repeat(loop, 2, axis=1)  # each waypoint is arrived at, then left
        seconds = np.linalg.norm(np.diff(self._points, axis=1), axis=2) / speed
        seconds[:, ::2] = rng.exponential(pause, seconds[:, ::2].shape)
        self._times = np.cumsum(np.pad(seconds + 1e-6, ((0, 0), (1, 0))), axis=1)
        self._periods = self._times[:, -1]
        # Laid end to end, all the walks can be looked up in one sorted array.
        self._starts = np.cumsum(self._periods + 1) - self._periods - 1
        self._line = (self._times + self._starts[:, None]).ravel()

    def at(self, tags: Ints, t: Floats | float) -> Floats:
        """Return where each of `tags` is, at one time or at a time each."""
        points = self._points.reshape(-1, self._points.shape[2])
        if not len(tags):
            return points[:0]
        moments = self._starts[tags] + t % self._periods[tags]
        return np.column_stack([np.interp(moments, self._line, axis) for axis in points.T])


def _waypoints(network: Network, tags: int, rng: np.random.Generator) -> Floats:
    points = np.empty((tags, _WAYPOINTS, network.dim))
    if not tags:
        return points
    ends = np.concatenate([network.pairs, network.pairs[:, ::-1]]).T
    graph = csr_array((np.ones(ends.shape[1]), tuple(ends)))
    here = rng.choice(ends[0], tags)
    for step in range(_WAYPOINTS):
        there = graph.indices[rng.integers(graph.indptr[here], graph.indptr[here + 1])]
        along = rng.uniform(0.25, 0.75, (tags, 1))
        points[:, step] = (1 - along) * network.positions[here] + along * network.positions[there]
        here = there
    return points
