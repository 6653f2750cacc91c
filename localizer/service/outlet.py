"""Everything that the daemon sends to the broker."""

from collections.abc import Callable, Collection, Iterable, Sequence
from math import inf
from time import thread_time
from typing import Protocol

from localizer.engine.solution import Solution
from localizer.io.metrics import Metrics
from localizer.io.mqtt.topics import Topics
from localizer.service.hooks import Hooks
from localizer.service.positions import Ledger, position_payloads
from localizer.service.summary import Reporter

SUMMARY_GAP_S = 0.9  # so every cycle has one at the default interval
SUMMARY_SHARE = 0.005  # of a core, at most: diagnostics of a large site take a while
LONGEST_SUMMARY_GAP_S = 10.0
_ROWS_AT_ONCE = 500  # more would outlive the young generation, and set off full collections


class Link(Protocol):
    """The sending side of a `Connection`."""

    connected: bool

    @property
    def congested(self) -> bool: ...

    def publish_all(self, messages: Iterable[tuple[str, bytes]], *, retain: bool = ...) -> bool: ...

    def deliver(self, topic: str, payload: bytes, on_confirmed: Callable[[], None]) -> None: ...


class Outlet:
    def __init__(self, link: Link, topics: Topics, hooks: Hooks, metrics: Metrics) -> None:
        self.ledger = Ledger()
        self._link = link
        self._topics = topics
        self._hooks = hooks
        self._metrics = metrics
        self._reporter = Reporter(metrics)
        self._solution: Solution | None = None
        self._summary = b""
        self._next_summary = -inf

    def report(self, solution: Solution, now: float, forced: Collection[str]) -> bool:
        """Publish a cycle's news, and say whether any status changed."""
        self._reporter.count(solution)
        changed = self.ledger.update(solution, now, forced)
        self._solution = solution
        self._send_positions()
        return changed

    def summarize(
        self, solution: Solution, now: float, steady: float, warnings: Sequence[str]
    ) -> None:
        if steady >= self._next_summary:
            began = thread_time()
            self._summary = self._reporter.summarize(solution, now, warnings)
            gap = min((thread_time() - began) / SUMMARY_SHARE, LONGEST_SUMMARY_GAP_S)
            self._next_summary = steady + max(gap, SUMMARY_GAP_S)
            if not self._link.congested:
                self._link.publish_all([(self._topics.summary, self._summary)], retain=True)

    def announce(self) -> None:
        """Send all that is retained, and then `online`: the broker may have lost everything."""
        self.ledger.owe_all()
        self._send_positions()
        if self._summary:
            self._link.publish_all([(self._topics.summary, self._summary)], retain=True)
        self._hooks.on_connect()
        self._link.publish_all([(self._topics.status, b"online")], retain=True)

    def _send_positions(self) -> None:
        solution = self._solution
        if solution is None or not self._link.connected or self._link.congested:
            return
        topic = self._topics.position
        if self._link.publish_all([(topic(n), b"") for n in self.ledger.to_clear], retain=True):
            self.ledger.to_clear.clear()
        owed, times = self.ledger.take_owed()
        for start in range(0, len(owed), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            rows = owed[part]
            extras = self._hooks.position_fields(solution, rows)
            topics = [topic(solution.ids[row]) for row in rows]
            payloads = position_payloads(solution, rows, times[part], extras)
            if self._link.publish_all(zip(topics, payloads, strict=True), retain=True):
                self._metrics.published.inc(len(rows))
