"""Ranges from arrival until a cycle takes them: checked, counted, stamped and bounded."""

import logging
import threading
from array import array
from collections import Counter
from collections.abc import Callable, MutableSequence
from dataclasses import dataclass

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.io.metrics import Metrics
from localizer.io.mqtt.ranges import CLOCK_TOLERANCE_S, REASONS, RangeParser, Ranges
from localizer.service.clock import SiteClock

log = logging.getLogger(__name__)

EXPLAIN_EVERY_S = 600.0
AHEAD_S = 0.05  # a node's clock that leads by more than this would delay its ranges
_REMEMBERED_AHEAD = 100_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Stamped:
    """The arguments of `Localizer.add`."""

    sources: list[str]
    targets: list[str]
    ranges: Floats
    t: Floats
    sigma: Floats
    signal_strength: Bools


class Intake:
    """One thread calls `parser` and `commit`; another calls `drain`."""

    def __init__(
        self, clock: SiteClock, metrics: Metrics, capacity: int, rewrite_id: Callable[[str], str]
    ) -> None:
        self.parser = RangeParser(self.reject, rewrite_id)
        self._clock = clock
        self._metrics = metrics
        self._capacity = capacity
        self._lock = threading.Lock()
        self._empty()
        self._rejected: Counter[str] = Counter()
        self._culprits: dict[str, str | None] = {}
        self._explained: dict[str, float] = {}
        self._ahead: dict[tuple[str, str, float], float] = {}  # -> the stamp that it was given
        for reason in REASONS:
            metrics.rejected.labels(reason)

    def __len__(self) -> int:
        return len(self._waiting)

    def reject(self, reason: str, source: str | None = None) -> None:
        self._rejected[reason] += 1
        self._culprits[reason] = source

    def commit(self, signal_strength: bool = False) -> None:
        """Queue what the parser has found, as having arrived now."""
        if count := len(found := self.parser.take()):
            self._metrics.ranges.inc(count)
            with self._lock:
                for column, more in zip(_columns(self._waiting), _columns(found), strict=True):
                    column.extend(more)
                self._arrivals.extend(array("d", [self._clock.now()]) * count)
                self._kinds.extend(bytes([signal_strength]) * count)
                if len(self._waiting) > self._capacity:
                    self._shed_oldest()
        while self._rejected:
            self._report(*self._rejected.popitem())

    def skip(self, count: int) -> None:
        """Count ranges that were given up unread."""
        self._metrics.ranges.inc(count)
        self._count_shed(count, "Ranges arrive faster than they can be read")

    def drain(self) -> Stamped:
        with self._lock:
            waiting, arrivals, kinds = self._waiting, self._arrivals, self._kinds
            self._empty()
        return Stamped(
            sources=waiting.sources,
            targets=waiting.targets,
            ranges=np.frombuffer(waiting.ranges),
            t=self._stamp(waiting, np.frombuffer(arrivals)),
            sigma=np.frombuffer(waiting.sigmas),
            signal_strength=np.frombuffer(kinds, np.bool_),
        )

    def _empty(self) -> None:
        self._waiting, self._arrivals, self._kinds = Ranges(), array("d"), bytearray()

    def _shed_oldest(self) -> None:
        count = len(self._waiting) - self._capacity * 9 // 10  # leave room, so that this is rare
        for column in (*_columns(self._waiting), self._arrivals, self._kinds):
            del column[:count]
        self._count_shed(count, "More ranges arrive in a cycle than limits.queue holds")

    def _count_shed(self, count: int, cause: str) -> None:
        self._metrics.shed.inc(count)
        if self._time_to_explain(cause):
            log.warning("%s, so the oldest are shed. See localizer_shed_total.", cause)

    def _report(self, reason: str, count: int) -> None:
        self._metrics.rejected.labels(reason).inc(count)
        if self._time_to_explain(reason):
            source = self._culprits.get(reason)
            origin = f" from {source!r}" if source else ""
            log.warning("Dropped input%s: %s.", origin, REASONS.get(reason, reason))

    def _time_to_explain(self, subject: str) -> bool:
        now = self._clock.steady()
        due = now - self._explained.get(subject, -np.inf) >= EXPLAIN_EVERY_S
        if due:
            self._explained[subject] = now
        return due

    def _stamp(self, waiting: Ranges, arrivals: Floats) -> Floats:
        """Return each range's site time: its own if believable, else its arrival."""
        # Ranges that arrive together get distinct times, or the engine would see repeats.
        tick = max(1e-8, 2 * np.spacing(arrivals.max(initial=0.0)))
        arrivals = arrivals - tick * np.arange(len(arrivals), 0, -1)
        own = np.frombuffer(waiting.times) - self._clock.epoch()
        believed = np.abs(own - arrivals) <= CLOCK_TOLERANCE_S
        stamps = np.where(believed, own, arrivals)
        # No range comes from the future. One that claims to is stamped on arrival, and that stamp
        # is remembered, so that its repeat gets the same one.
        ahead = stamps > arrivals + AHEAD_S
        known = self._ahead
        for row in np.flatnonzero(believed if known else ahead).tolist():
            key = waiting.sources[row], waiting.targets[row], waiting.times[row]
            if ahead[row]:
                stamps[row] = known.setdefault(key, arrivals[row])
            elif key in known:
                stamps[row] = known[key]
        self._age_out(self._clock.now())
        return stamps

    def _age_out(self, now: float) -> None:
        oldest = next(iter(self._ahead.values()), now)
        if oldest < now - 2 * CLOCK_TOLERANCE_S or len(self._ahead) > _REMEMBERED_AHEAD:
            newest = list(self._ahead.items())[-_REMEMBERED_AHEAD // 2 :]
            self._ahead = {key: t for key, t in newest if t > now - CLOCK_TOLERANCE_S}


def _columns(found: Ranges) -> tuple[MutableSequence, ...]:
    return found.sources, found.targets, found.ranges, found.sigmas, found.times
