"""Ranges from arrival until a cycle takes them: checked, counted, stamped and bounded."""

import logging
import threading
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from localizer.base.rangelog import RangeLog
from localizer.io.metrics import Metrics
from localizer.io.mqtt.ranges import REASONS, RangeParser
from localizer.io.mqtt.stamps import Stamper
from localizer.service.clock import SiteClock
from localizer.service.logs import RateLimit

log = logging.getLogger(__name__)

EXPLAIN_EVERY_S = 600.0
_TICK_S = 1e-8  # small enough that a full queue is spread over a few milliseconds


class Intake:
    """One thread calls `parser` and `commit`; another calls `drain`.

    The ranges wait in the parser. Those that have an arrival time are committed.
    """

    def __init__(
        self, clock: SiteClock, metrics: Metrics, capacity: int, rewrite_id: Callable[[str], str]
    ) -> None:
        self.parser = RangeParser(self.reject, rewrite_id)
        self._clock = clock
        self._metrics = metrics
        self._capacity = capacity
        self._lock = threading.Lock()
        self._arrivals = array("d")
        self._stamper = Stamper(_TICK_S)
        self._rejected: Counter[str] = Counter()
        self._culprits: dict[str, str | None] = {}
        self._explanations = RateLimit(clock.steady, lines=1, window_s=EXPLAIN_EVERY_S)
        for reason in REASONS:
            metrics.rejected.labels(reason)

    def __len__(self) -> int:
        return len(self._arrivals) + len(self._stamper)

    def reject(self, reason: str, source: str | None = None) -> None:
        self._rejected[reason] += 1
        self._culprits[reason] = source

    def commit(self) -> None:
        """Queue what the parser has found, as having arrived now."""
        with self._lock:
            if count := len(self.parser) - len(self._arrivals):
                self._metrics.ranges.inc(count)
                self._arrivals.extend(array("d", [self._clock.steady()]) * count)
                if len(self._arrivals) > self._capacity:
                    self._shed_oldest()
        while self._rejected:
            self._report(*self._rejected.popitem())

    def skip(self, count: int) -> None:
        """Count ranges that were given up unread."""
        self._metrics.ranges.inc(count)
        self._count_shed(count, "Ranges arrive faster than they can be read")

    def drain(self) -> RangeLog:
        """Remove and return the committed ranges whose time is settled, in site time."""
        with self._lock:
            arrivals, self._arrivals = self._arrivals, array("d")
            waiting = self.parser.take(len(arrivals))
        clock = self._clock
        now = clock.steady()
        new = self._stamper.stamp(waiting, np.frombuffer(arrivals), now, clock.epoch())
        return replace(new, t=clock.site_times(new.t))

    def warnings(self) -> list[str]:
        """Return what is wrong with the senders' clocks. For the thread that drains."""
        return self._stamper.warnings(self._clock.steady(), self._clock.epoch())

    def _shed_oldest(self) -> None:
        count = len(self._arrivals) - self._capacity * 9 // 10  # leave room, so that this is rare
        self.parser.take(count)
        del self._arrivals[:count]
        self._count_shed(count, "More ranges arrive in a cycle than limits.queue holds")

    def _count_shed(self, count: int, cause: str) -> None:
        self._metrics.shed.inc(count)
        if self._explanations.admit(cause):
            log.warning("%s, so the oldest are shed. See localizer_shed_total.", cause)

    def _report(self, reason: str, count: int) -> None:
        self._metrics.rejected.labels(reason).inc(count)
        if self._explanations.admit(reason):
            source = self._culprits.get(reason)
            origin = f" from {source!r}" if source else ""
            log.warning("Dropped input%s: %s.", origin, REASONS.get(reason, reason))
