"""Time per stage of a cycle."""

from collections import defaultdict
from time import perf_counter


class Stopwatch:
    """Each `lap` books the time since the one before to a stage."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        now = perf_counter()
        self.seconds[stage] += now - self._last
        self._last = now
