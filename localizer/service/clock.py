"""The time that the engine is given."""

import time
from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Floats

_DRIFT_S = 0.05
PAUSE_S = 1e-3  # what a pause counts for, so that ranges measured during it keep their order
MAX_PAUSES = 200  # remembered; beyond that the shortest is forgotten


class _Run(NamedTuple):
    """Site time is linear in steady time between the knots, and keeps pace after the last."""

    steady: tuple[float, ...]  # the knots: a start, and then both ends of each pause
    site: tuple[float, ...]
    until: float  # the steady time at which it pauses

    def site_at(self, steady: float) -> float:
        return self.site[-1] + (min(steady, self.until) - self.steady[-1])


class SiteClock:
    """Seconds for which the site has been listened to, over all runs.

    It stands still while paused, so an outage is nobody's silence, and it takes no notice when
    the wall clock is set. It starts paused. One thread may pause and resume it while others read.
    """

    _run: _Run

    def __init__(
        self,
        steady: Callable[[], float] = time.monotonic,
        wall: Callable[[], float] = time.time,
    ) -> None:
        self.steady = steady
        self.wall = wall
        self._epoch = 0.0
        self.restore(0.0)

    def now(self) -> float:
        return self._run.site_at(self.steady())

    def pause(self) -> None:
        self.resume(0.0)

    def resume(self, lease: float = inf) -> None:
        """Run on, and pause after `lease` seconds unless resumed again."""
        run, now = self._run, self.steady()
        if now - run.until <= PAUSE_S:
            self._run = run._replace(until=now + lease)
        elif lease:
            stopped = run.site_at(now)
            steady, site = [*run.steady, run.until, now], [*run.site, stopped, stopped + PAUSE_S]
            if len(steady) > 2 * MAX_PAUSES + 1:
                first = 1 + 2 * int(np.diff(steady[:-2])[1::2].argmin())
                del steady[first : first + 2], site[first : first + 2]
            self._run = _Run(tuple(steady), tuple(site), now + lease)

    def epoch(self) -> float:
        """Return the Unix time of steady time 0. It holds still until the wall clock is set."""
        epoch = self.wall() - self.steady()
        if abs(epoch - self._epoch) > _DRIFT_S:
            self._epoch = epoch
        return self._epoch

    def site_times(self, steady: Floats) -> Floats:
        """Return the site time at each of these steady times."""
        run = self._run
        return _through(np.minimum(steady, run.until), run.steady, run.site)

    def ages(self, site: Floats) -> Floats:
        """Return how long ago each of these site times really was, with the pauses since."""
        run = self._run
        return self.steady() - _through(site, run.site, run.steady)

    def history(self) -> list[tuple[float, float]]:
        """Return the knots as Unix time and site time, for `restore`. The last is the present."""
        run, now, epoch = self._run, self.steady(), self.epoch()
        knots = [*zip(run.steady, run.site, strict=True), (min(now, run.until), run.site_at(now))]
        return [(steady + epoch, site) for steady, site in knots]

    def restore(self, t: float, history: Sequence[tuple[float, float]] = ()) -> None:
        """Stand paused at site time `t`, or at the end of the history that was saved with it."""
        now = self.steady()
        if len(history) < 2:
            self._run = _Run((now,), (t,), now)
            return
        wall, site = zip(*history, strict=True)
        # A gateway with no battery may wake with its wall clock behind the time of the save.
        steady = [each - max(self.epoch(), wall[-1] - now) for each in wall]
        self._run = _Run(tuple(steady[:-1]), site[:-1], steady[-1])


def _through(x: Floats, xs: Sequence[float], ys: Sequence[float]) -> Floats:
    """Interpolate between the knots, and go on at a slope of one beyond them."""
    y = ys[-1] + (x - xs[-1])
    if len(rows := np.flatnonzero(x < xs[-1])):
        y[rows] = np.interp(x[rows], xs, ys) + np.minimum(x[rows] - xs[0], 0.0)
    return y
