"""The time that a range is given: its sender's if that is believable, else its arrival."""

from dataclasses import replace

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.rangelog import RangeLog

CLOCK_TOLERANCE_S = 30.0  # a node's own `t` is believed within this of the arrival time
AHEAD_S = 0.05  # a node's clock that leads by more than this would delay its ranges
_REMEMBERED_AHEAD = 100_000


class Stamper:
    """Ranges that are stamped on arrival lie at least `tick` seconds apart.

    With equal times, the engine would take two ranges of one pair for a repeat.
    """

    def __init__(self, tick: float) -> None:
        self._tick = tick
        self._last_arrival = self._last_stamp = -np.inf
        self._ahead: dict[tuple[str, str, float], float] = {}  # -> the stamp that it was given

    def stamp(self, log: RangeLog, arrivals: Floats, epoch: float = 0.0) -> RangeLog:
        """Return the log on the clock of `arrivals`, which read 0 at the Unix time `epoch`.

        The log comes with the Unix times that its senders gave, and NaN where they gave none.
        """
        if not len(log):
            return log
        arrivals = self._spread(arrivals)
        own = log.t - epoch
        believed = np.abs(own - arrivals) <= CLOCK_TOLERANCE_S
        stamps = np.where(believed, own, arrivals)
        # No range comes from the future. One that claims to is stamped on arrival, and that stamp
        # is remembered, so that its repeat gets the same one.
        ahead = stamps > arrivals + AHEAD_S
        known = self._ahead
        rows = np.flatnonzero(believed if known else ahead)
        for row, claimed in zip(rows.tolist(), log.t[rows].tolist(), strict=True):
            key = log.sources[row], log.targets[row], claimed
            if ahead[row]:
                stamps[row] = known.setdefault(key, arrivals[row])
            elif key in known:
                stamps[row] = known[key]
        self._age_out(arrivals[-1])
        return replace(log, t=stamps)

    def _spread(self, arrivals: Floats) -> Floats:
        """Return distinct times just before the arrivals, and after those of the last batch."""
        if arrivals[0] < self._last_arrival:  # the clock was set back
            self._last_stamp = -np.inf
        ticks = max(self._tick, 2 * np.spacing(arrivals[-1])) * np.arange(1, len(arrivals) + 1)
        spread = np.maximum(arrivals - ticks[::-1], self._last_stamp + ticks)
        self._last_arrival, self._last_stamp = arrivals[-1], spread[-1]
        return spread

    def _age_out(self, now: float) -> None:
        oldest = next(iter(self._ahead.values()), now)
        if oldest < now - 2 * CLOCK_TOLERANCE_S or len(self._ahead) > _REMEMBERED_AHEAD:
            newest = list(self._ahead.items())[-_REMEMBERED_AHEAD // 2 :]
            self._ahead = {key: t for key, t in newest if t > now - CLOCK_TOLERANCE_S}
