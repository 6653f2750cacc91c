"""The cycle's thread: when to solve, and what to do when that fails."""

import logging
import queue
import threading
import time
from collections.abc import Callable

from localizer.io.metrics import Metrics
from localizer.service.site import SiteService

log = logging.getLogger(__name__)

# With no new ranges only time passes, so cycles are spaced out to take this share of a core.
IDLE_SHARE = 0.003
SHORTEST_IDLE_GAP_S, LONGEST_IDLE_GAP_S = 0.95, 10.0
GIVE_UP_AFTER_S, GIVE_UP_AFTER_FAILURES = 60.0, 10


class CycleLoop:
    def __init__(self, site: SiteService, interval: float, metrics: Metrics) -> None:
        self.progressed = time.monotonic()
        self.failures = 0  # in a row
        self._site = site
        self._interval = interval
        self._metrics = metrics
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="cycle", daemon=True)
        self._last_good = self._next_idle = self.progressed

    def start(self) -> None:
        """Run the first cycle here, so that there is something to announce."""
        self._cycle()
        self._thread.start()

    def submit(self, job: Callable[[], None]) -> None:
        """Run a job between two cycles, as soon as can be. Safe in a signal handler."""
        self._jobs.put(job)

    def stop(self, timeout: float) -> bool:
        """Take in the last ranges and end. Return whether the engine is now fit to be saved."""
        self._jobs.put(None)
        self._thread.join(timeout)
        return not self.alive and not self.failures

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def _run(self) -> None:
        due = time.monotonic()
        while not self._hopeless():
            self.progressed = now = time.monotonic()
            try:
                job = self._jobs.get(timeout=min(max(due - now, 0.0), 1.0))
            except queue.Empty:
                if (now := time.monotonic()) >= due:
                    if len(self._site.intake) or self.failures or now >= self._next_idle:
                        self._cycle()
                    due = max(due + self._interval, now)  # late cycles are not made up for
            else:
                if job is None:
                    return self._cycle() if len(self._site.intake) else None
                job()
            if not self.failures:
                self._site.keeper.save_if_due()

    def _cycle(self) -> None:
        began, cpu, idle = time.monotonic(), time.thread_time(), not len(self._site.intake)
        try:
            self._site.cycle()
        except Exception:
            self.failures += 1
            self._metrics.failures.labels("cycle").inc()
            log.exception("A cycle failed. The last good positions stand.")
            return
        self.failures, self._last_good = 0, began
        gap = min((time.thread_time() - cpu) / IDLE_SHARE, LONGEST_IDLE_GAP_S) if idle else 0.0
        self._next_idle = began + max(gap, SHORTEST_IDLE_GAP_S)

    def _hopeless(self) -> bool:
        long_ago = time.monotonic() - self._last_good > GIVE_UP_AFTER_S
        return long_ago and self.failures >= GIVE_UP_AFTER_FAILURES
