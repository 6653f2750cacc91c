"""The way out of a bad optimum: a cold start beside the cycle, kept if it is likelier."""

from concurrent.futures import Executor, Future

import numpy as np

from localizer.network.alternate import Solved
from localizer.network.cold import solve_cold
from localizer.network.graph import Network, find_keys
from localizer.network.refine import Guess
from localizer.network.warm import WORSE, Estimate

_PATIENCE, _LONGEST_WAIT = 12, 5000  # cycles before an attempt; the wait doubles with each one
_GROWN = 1.5  # a network with this many times the links is worth another look at once


def _size(network: Network) -> float:
    """Count the links. Keyframes come with a good start, so theirs count for ever less."""
    sampled = np.count_nonzero(network.keyframes[network.graph.pairs[:, 1]])
    return len(network.ranges) - sampled + np.sqrt(sampled)


def _attempt(network: Network) -> Solved | None:
    """A cold start that fails is no rival, and the standing answer stays."""
    try:
        return solve_cold(network)
    except (FloatingPointError, np.linalg.LinAlgError):
        return None


class Rescue:
    """Decides when to start cold, and holds the job while it runs."""

    def __init__(self, executor: Executor | None) -> None:
        self._executor = executor
        self._job: Future[Solved | None] | None = None
        self._keys = np.empty(0, np.int64)
        self._wait, self._waited, self._links, self._misfit = _PATIENCE, 0, 0.0, 0.0

    @property
    def busy(self) -> bool:
        return self._job is not None or 0 < self._waited < _PATIENCE

    def checked(self, estimate: Estimate, *, cold: bool = True) -> None:
        """Note how large the network was, and how well it fitted, when it was last solved cold."""
        self._links, self._misfit, self._waited = _size(estimate.network), estimate.misfit * cold, 0

    def consider(self, estimate: Estimate) -> None:
        """Start a job if the fit has stayed worse than it was, or the network has much grown."""
        network = estimate.network
        grown = _size(network) > _GROWN * self._links
        if not grown and estimate.misfit <= WORSE * self._misfit + 0.02:
            self._waited, self._wait = 0, max(self._wait - 1, _PATIENCE)
            return
        self._waited += 1
        if self._job or self._waited < (2 if grown else self._wait):
            return
        self._wait, self._keys = min(self._wait * (1 if grown else 2), _LONGEST_WAIT), estimate.keys
        if self._executor:
            self._job = self._executor.submit(lambda: _attempt(network))
        else:
            self._job = Future()
            self._job.set_result(_attempt(network))

    def collect(self, estimate: Estimate) -> Guess | None:
        """Return a finished job's answer for the nodes of this estimate; NaN for newcomers."""
        if not self._job or not self._job.done():
            return None
        solved, self._job = self._job.result(), None
        if solved is None:
            return None
        found, (rows, same) = solved.guess, find_keys(self._keys, estimate.keys)
        positions = np.where(same[:, None], found.positions[rows], estimate.network.anchors)
        offsets = np.where(
            estimate.network.keyframes, estimate.fit.offsets, found.offsets[rows] * same
        )
        return Guess(positions=positions, offsets=offsets, model=found.model)
