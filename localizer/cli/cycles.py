"""The cycles that a daemon would have run over a log."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.errors import InputError
from localizer.base.rangelog import RangeLog
from localizer.engine.solution import Solution

if TYPE_CHECKING:
    from localizer import Localizer

MAX_CYCLES = 10_000_000
MIN_INTERVAL_S = 0.001


def cycle_times(t: Floats, interval: float, stale_after: float) -> Floats:
    """Return the multiples of `interval` that cover the sorted times `t`.

    Those that would only repeat that every node is stale are left out.
    """
    if interval < MIN_INTERVAL_S:
        raise InputError(f"--interval is {interval:g}. Give {MIN_INTERVAL_S} seconds or more.")

    def time_of(cycle: Floats) -> Floats:
        return np.round(cycle * interval, 6)  # as written in the output

    due = np.floor(t / interval)
    due = np.unique(due + (time_of(due) < t))
    runs = np.append(np.minimum(np.diff(due), np.ceil(stale_after / interval) + 2), 1)
    if runs.sum() > MAX_CYCLES:
        raise InputError(
            f"This log takes {runs.sum():,.0f} cycles, and the limit is {MAX_CYCLES:,}. "
            "Raise --interval, and check that t is in seconds."
        )
    before = np.cumsum(runs) - runs
    return time_of(np.repeat(due - before, runs.astype(np.int64)) + np.arange(runs.sum()))


def run_cycles(engine: "Localizer", log: RangeLog, times: Floats) -> Iterator[Solution]:
    """Yield the solution at each of `times`, from a log that is in time order."""
    start = 0
    for t, end in zip(times, np.searchsorted(log.t, times, side="right"), strict=True):
        if end > start:
            new = log[start:end]
            engine.add(
                new.sources,
                new.targets,
                new.ranges,
                new.t,
                sigma=new.sigma,
                signal_strength=new.signal_strength,
            )
            start = end
        yield engine.step(float(t))
