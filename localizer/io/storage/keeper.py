"""When to save: soon enough to lose nothing, and seldom enough to spare a flash card."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf

from localizer.io.metrics import Metrics
from localizer.io.storage.store import State, Store

log = logging.getLogger(__name__)

GAP_S = 5.0  # between saves; a new or moved node waits no longer than this
LINKS_EVERY_S = 285.0

# Saves beyond those two promises come out of an allowance: a change of status or zone, and links
# that go along with a new node. A small site never exhausts it; a large, restless one soon does.
ALLOWANCE_BYTES = 8e6
ALLOWANCE_PER_S = 20e6 / 86_400


class Keeper:
    """Takes snapshots on the caller's thread, and writes them on its own."""

    def __init__(
        self,
        store: Store,
        snapshot: Callable[[], State],
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        self.nodes_changed = False  # a node was placed, moved or forgotten
        self.status_changed = False
        self.links_changed = False
        self._store = store
        self._snapshot = snapshot
        self._metrics = metrics
        self._clock = clock
        self._writer = ThreadPoolExecutor(1, "state")
        self._writing: Future[None] | None = None
        self._failed = False
        self._saved_at = -inf
        self._links_saved_at = clock()
        self._allowance = ALLOWANCE_BYTES

    def save_if_due(self) -> None:
        now = self._clock()
        if now - self._saved_at < GAP_S or (self._writing and not self._writing.done()):
            return
        unsaved = self.links_changed or self.status_changed or self.nodes_changed
        allowance = min(self._allowance + ALLOWANCE_PER_S * (now - self._saved_at), ALLOWANCE_BYTES)
        promised = self._failed or (unsaved and now - self._links_saved_at >= LINKS_EVERY_S)
        extra = (self.nodes_changed or self.status_changed) and allowance > 0 and not promised
        if promised or extra or self.nodes_changed:
            self._allowance = allowance
            self._save(links=promised or extra, charge=extra)

    def wait(self) -> None:
        """Return once the save in progress, if any, is over."""
        if self._writing:
            self._writing.result()

    def close(self, *, save: bool) -> None:
        if save:
            self._save(links=True, charge=False)
        self._writer.shutdown()

    def _save(self, *, links: bool, charge: bool) -> None:
        self._saved_at = self._clock()
        self._writing = self._writer.submit(self._write, self._snapshot(), links, charge)
        self.nodes_changed = self.status_changed = False
        self.links_changed = not links
        if links:
            self._links_saved_at = self._saved_at

    def _write(self, state: State, links: bool, charge: bool) -> None:
        try:
            size = self._store.save(state, links=links)
        except Exception as error:
            self._metrics.failures.labels("save").inc()
            if not self._failed:
                log.error("Cannot save in %s: %s. Solving goes on.", self._store.directory, error)
            self._failed = True
            return
        if self._failed:
            log.info("State is being saved again.")
        self._failed = False
        self._allowance -= size * charge
        self._metrics.saved_bytes.inc(size)
        self._metrics.last_save.set(time.time())
