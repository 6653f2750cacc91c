"""The way out of a bad optimum: a cold start beside the cycle, kept if it is likelier."""

from concurrent.futures import Executor, Future
from dataclasses import replace

import numpy as np

from localizer.base.arrays import Array, Ints
from localizer.estimate.network import Graph, Network, find_keys
from localizer.estimate.refine import Guess
from localizer.estimate.settle import Settled, solve_cold

_PATIENCE = 12  # cycles before the first attempt; the wait doubles with each one
_LONGEST_WAIT = 5000


class Rescue:
    """Decides when to start cold, and holds the job while it runs."""

    def __init__(self, executor: Executor | None) -> None:
        self._executor = executor
        self._job: Future[Settled] | None = None
        self._keys = np.empty(0, np.int64)
        self._wait, self._waited = _PATIENCE, 0
        self._links = 0
        self._misfit = 0.0

    @property
    def busy(self) -> bool:
        return self._job is not None or 0 < self._waited < _PATIENCE

    def started_cold(self, network: Network, misfit: float) -> None:
        """Note how large the network was, and how well it fitted, when last solved cold."""
        self._links, self._misfit, self._waited = len(network.ranges), misfit, 0

    def consider(
        self, network: Network, keys: Ints, model: Array, misfit: float, *, relative: bool
    ) -> None:
        """Start a job if the fit has stayed worse than it was, or the network has much grown."""
        grown = len(network.ranges) > 1.5 * self._links
        if not grown and misfit <= 1.5 * self._misfit + 0.02:
            self._waited, self._wait = 0, max(self._wait - 1, _PATIENCE)
            return
        self._waited += 1
        if self._job or self._waited < (2 if grown else self._wait):
            return
        self._wait = min(self._wait * (1 if grown else 2), _LONGEST_WAIT)
        self._keys = keys
        own = replace(network, graph=Graph(network.n, network.pairs))  # shares no factorization

        prior = model.copy()

        def job() -> Settled:
            return solve_cold(own, relative=relative, prior=prior)[0]

        if self._executor:
            self._job = self._executor.submit(job)
        else:
            self._job = Future()
            self._job.set_result(job())

    def collect(self, keys: Ints) -> Guess | None:
        """Return a finished job's answer for the nodes with these keys; NaN for newcomers."""
        if not self._job or not self._job.done():
            return None
        job, self._job = self._job, None
        found = job.result().guess
        rows, same = find_keys(self._keys, keys)
        return Guess(
            positions=np.where(same[:, None], found.positions[rows], np.nan),
            offsets=found.offsets[rows] * same,
            model=found.model,
        )
