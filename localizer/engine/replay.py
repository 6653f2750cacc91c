"""The cycles that a daemon would have run over a log, as they came or smoothed after the fact."""

from collections.abc import Iterator

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.errors import InputError
from localizer.base.rangelog import RangeLog
from localizer.engine.localizer import Localizer
from localizer.engine.smoothing import smoothed
from localizer.engine.solution import Solution
from localizer.engine.tracks import Tracks

MAX_CYCLES = 10_000_000
MIN_INTERVAL_S = 0.001
# Before smoothing, the engine runs this many cycles, or one for every so many ranges if that is
# more.
_GUIDE_CYCLES, _RANGES_A_GUIDE = 4000, 200


def cycle_times(t: Floats, interval: float, stale_after: float) -> Floats:
    """Return the multiples of `interval` that cover the sorted times `t`.

    Those that would only repeat that every node is stale are left out.
    """
    if not MIN_INTERVAL_S <= interval < np.inf:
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


def run_cycles(engine: Localizer, log: RangeLog, times: Floats) -> Iterator[Solution]:
    """Yield the solution at each of `times`, from a log that is in time order."""
    start = 0
    for t, end in zip(times, np.searchsorted(log.t, times, side="right"), strict=True):
        if end > start:
            engine.add_log(log[start:end])
            start = end
        yield engine.step(float(t))


def smooth_log(engine: Localizer, log: RangeLog, times: Floats) -> Tracks:
    """Return the same cycles as `run_cycles`, each from the whole log. The engine must be new."""
    count = min(len(times), max(_GUIDE_CYCLES, len(log) // _RANGES_A_GUIDE))
    some, held = times[np.linspace(len(times) - 1, 0, count).round().astype(int)[::-1]], []

    def cycles() -> Iterator[Solution]:
        for solution in run_cycles(engine, log, some):
            held.append(engine.site.nodes["position"].copy())  # with heights, even in a plan view
            yield solution

    live = Tracks.of(cycles())
    guides = np.full((*live.listed.shape, 3), np.nan)
    guides[live.listed] = np.concatenate(held)
    return smoothed(engine.site, log, live, guides, times)
