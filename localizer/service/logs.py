"""Logging that a flood cannot turn into a full disk."""

import logging
import os
import time
from collections.abc import Callable, Hashable

WINDOW_S = 60.0
LINES_PER_WINDOW = 5


class RateLimit(logging.Filter):
    """Admits `lines` on each subject in each window of time.

    As a filter, its subjects are the places in the code, and it says how many lines it held back.
    """

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        *,
        lines: int = LINES_PER_WINDOW,
        window_s: float = WINDOW_S,
    ) -> None:
        super().__init__()
        self._clock, self._lines, self._window_s = clock, lines, window_s
        self._windows: dict[Hashable, tuple[float, int]] = {}  # start, lines offered

    def admit(self, subject: Hashable) -> bool:
        """Offer a line, and say whether it may be written."""
        now = self._clock()
        start, offered = self._windows.get(subject, (now, 0))
        if now - start >= self._window_s:
            start, offered = now, 0
        self._windows[subject] = start, offered + 1
        return offered < self._lines

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        held_back = self._windows.get(place, (0.0, 0))[1] - self._lines
        admitted = self.admit(place)
        if admitted and held_back > 0:
            record.msg = f"{record.msg} [{held_back} such lines were left out]"
        return admitted


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "  # the journal adds its own
    logging.basicConfig(
        format=f"{stamp}%(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[handler]
    )
    logging.getLogger("localizer").setLevel(logging.INFO)
    logging.captureWarnings(True)
