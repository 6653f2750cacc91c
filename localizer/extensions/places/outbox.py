"""Zone events on their way out: numbered, written to disk, sent, and kept until confirmed."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from pydantic_core import to_json

from localizer.extensions.interface import Host
from localizer.extensions.places.journal import Announced, Contents, Journal

log = logging.getLogger(__name__)

MAX_EVENTS = 100_000  # unconfirmed; beyond that the oldest are dropped
IN_FLIGHT = 100  # sent and unconfirmed; the most that AWS IoT Core allows a client

Reason = Literal["moved", "stale", "forgotten", "zones_changed"]


class ZoneEvent(NamedTuple):
    id: str
    event: Literal["enter", "leave"]
    zone: str


class Outbox:
    """An event is on disk before it is sent, so a kill can neither lose it nor reuse its `seq`.

    The cycle's thread calls the methods. Writing and sending happen on the outbox's own.
    """

    def __init__(self, host: Host, journal: Journal, found: Contents, *, on_disk: bool) -> None:
        self.seq = found.seq
        self._host, self._journal = host, journal
        self._worker = ThreadPoolExecutor(1, "events")
        self._lock = threading.Lock()
        self._events = deque(found.events)  # unconfirmed, in order
        self._nodes = {} if on_disk else dict(found.nodes)  # not yet written
        self._whole = not on_disk
        self._written = found.seq  # these three are the last `seq` that has come so far
        self._sent = self._confirmed = 0
        self._saves = deque([0], maxlen=3)  # the `seq` of each state file that a start may use
        self._due = self._failed = self._overflowed = False
        host.metrics.events_waiting.set_function(lambda: len(self._events))
        self._wake()

    def add(
        self,
        events: Sequence[ZoneEvent],
        reasons: Mapping[str, Reason],
        inside: Mapping[str, list[str]],
        now: float,
    ) -> None:
        """Take a cycle's events, with each node's reason and the zones that it is in after them."""
        with self._lock:
            for node, event, zone in events:
                self.seq += 1
                message = {"id": node, "t": round(now, 3), "event": event, "zone": zone}
                payload = to_json({**message, "seq": self.seq, "reason": reasons[node]})
                self._events.append((self.seq, payload))
                self._nodes[node] = Announced(inside.get(node, []), self.seq)
            self._drop_surplus()
        self._host.metrics.events.inc(len(events))
        if events or self._failed:
            self._wake()

    def wait(self) -> None:
        """Return once all that was added has been written, and sent if there is room."""
        self._worker.submit(int).result()

    def checkpoint(self) -> int:
        """Return the `seq` for a state about to be saved, once the journal has come as far."""
        self.wait()
        self._saves.append(self.seq)
        return self.seq

    def close(self) -> None:
        self._worker.shutdown()
        self._journal.close()

    def _drop_surplus(self) -> None:
        surplus = max(len(self._events) - MAX_EVENTS, 0)
        for _ in range(surplus):
            self._events.popleft()
        self._host.metrics.events_dropped.inc(surplus)
        if surplus and not self._overflowed:
            log.error("%d zone events wait for the broker, so the oldest are dropped.", MAX_EVENTS)
        self._overflowed = len(self._events) == MAX_EVENTS and (self._overflowed or surplus > 0)

    def _confirm(self, seq: int) -> None:
        """The broker confirms in the order sent, on the connection's thread."""
        with self._lock:
            self._confirmed = seq
            while self._events and self._events[0][0] <= seq:
                self._events.popleft()
        self._wake()

    def _wake(self) -> None:
        if not self._due:
            self._due = True
            with suppress(RuntimeError):  # a confirmation may come after `close`
                self._worker.submit(self._work)

    def _work(self) -> None:
        self._due = False
        with self._lock:
            count = min(self.seq - self._written, len(self._events))
            news = Contents(self.seq, list(islice(reversed(self._events), count)), self._nodes)
            keep_from = self._events[0][0] if self._events else self.seq + 1
            self._nodes = {}
        self._write(news, keep_from)
        with self._lock:
            room = IN_FLIGHT if self._confirmed >= self._sent else 0
            ready = [event for event in islice(self._events, room) if event[0] <= news.seq]
        for seq, payload in ready:
            self._sent = seq
            self._host.deliver(self._host.topics.events, payload, partial(self._confirm, seq))

    def _write(self, news: Contents, keep_from: int) -> None:
        """If the disk fails, events still go out: someone may be waiting to act on them."""
        if self._whole and not (news.seq or news.nodes):
            self._whole = False
            return  # a site that has never had an event needs no file
        try:
            self._journal.write(news, keep_from=keep_from, saved=self._saves[0], whole=self._whole)
        except sqlite3.Error as error:
            with self._lock:
                self._nodes = news.nodes | self._nodes
            self._host.metrics.failures.labels("save").inc()
            if not self._failed:
                log.error("Cannot write %s: %s. Events still go out.", self._journal.path, error)
            self._failed = True
        else:
            self._written, self._whole, self._failed = news.seq, False, False
