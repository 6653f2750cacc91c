"""The time that a range is given: its sender's plus that clock's offset, or else its arrival."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.rangelog import RangeLog
from localizer.io.mqtt.offsets import LONGEST_BACKLOG_S, NEWS, STILL_S, SenderClocks, learn

MAX_WAITING = 100_000  # ranges; with more, none waits
WRONG_S = 1.5  # a clock that is off by more than this is named
# That takes a sender that was heard over the first of these, and within the second.
KNOWN_S, GONE_S = 2.0, 600.0
MAX_NAMED = 10

_SIDES = ("fast", "slow")
_NOTHING = RangeLog(t=np.zeros(0), sources=[], targets=[], ranges=np.zeros(0), sigma=np.zeros(0))


class Stamper:
    """Puts ranges on the clock of their arrivals, which must never step.

    Those that are stamped on arrival lie at least `tick` seconds apart. With equal times, the
    engine would take two ranges of one pair for a repeat.
    """

    def __init__(self, tick: float) -> None:
        self._tick = tick
        self._last_stamp = -np.inf
        self._clocks = SenderClocks()
        self._waiting, self._waiting_since = _NOTHING, np.zeros(0)

    def __len__(self) -> int:
        """How many ranges wait until their senders' next arrivals explain their times."""
        return len(self._waiting)

    def stamp(self, log: RangeLog, arrivals: Floats, now: float, epoch: float) -> RangeLog:
        """Return the ranges whose time is settled, with those that have waited before them.

        The log has the times that its senders gave, and NaN where they gave none. `epoch` is the
        Unix time at which the clock of `arrivals` read 0. With `now` infinite, nothing waits.
        """
        stamps = self._spread(arrivals)
        if len(self):
            log, arrivals = join([self._waiting, log]), np.append(self._waiting_since, arrivals)
            stamps = np.append(self._waiting_since, stamps)
        waits = np.zeros(len(log), bool)
        if len(timed := np.flatnonzero(~np.isnan(log.t))):
            rows, part = (slice(None), log) if len(timed) == len(log) else (timed, log[timed])
            now = now if len(self) < MAX_WAITING else np.inf
            stamps[rows], waits[rows] = self._correct(
                part, arrivals[rows], stamps[rows], now, epoch
            )
        self._waiting, self._waiting_since = log[np.flatnonzero(waits)], arrivals[waits]
        log = replace(log, t=stamps)
        return log[np.flatnonzero(~waits)] if len(self) else log

    def warnings(self, now: float, epoch: float) -> list[str]:
        """Return a sentence that names the senders whose clocks are wrong, if any are."""
        clocks = self._clocks.rows
        slow = clocks["offset"] + epoch
        known = (clocks["heard"] - clocks["met"] >= KNOWN_S) & (now - clocks["heard"] < GONE_S)
        if not len(wrong := np.flatnonzero(known & (np.abs(slow) > WRONG_S))):
            return []
        named = [
            f"{self._clocks.ids[row]} ({abs(slow[row]):.1f} s {_SIDES[int(slow[row] > 0)]})"
            for row in wrong[:MAX_NAMED].tolist()
        ]
        more = ", and more" if len(wrong) > MAX_NAMED else ""
        return [
            f"These senders' clocks are wrong, which is allowed for: {', '.join(named)}{more}. "
            "Set them and this machine by NTP, or leave t out of their ranges."
        ]

    def _correct(
        self, log: RangeLog, arrivals: Floats, spread: Floats, now: float, epoch: float
    ) -> tuple[Floats, Bools]:
        """Learn from ranges that all have a time. Return their stamps, and which must wait."""
        rows = self._clocks.rows_of(log.sources)
        present = np.bincount(rows) > 0
        senders, sender = np.flatnonzero(present), (np.cumsum(present) - 1)[rows]
        before = self._clocks.rows.take(senders)
        clocks, waits = learn(before, _news(log, arrivals, sender, before), now, -epoch)
        self._clocks.rows.put(senders, clocks)
        self._clocks.trim()
        stamps = log.t + clocks["offset"][sender]
        if len(astray := np.flatnonzero(stamps < arrivals - LONGEST_BACKLOG_S)):
            # The clock was set after these. They go just before the sender's other ranges.
            stamps[astray] = arrivals[astray]
            oldest = _least(stamps, sender, len(senders))
            stamps[astray] = oldest[sender[astray]] - (arrivals - spread)[astray]
        if len(odd := np.flatnonzero(~clocks["regular"][sender])):
            stamps[odd] = _by_message(
                log.t[odd], arrivals[odd], spread[odd], sender[odd], before["heard"]
            )
        return np.minimum(stamps, arrivals + STILL_S), waits[sender]

    def _spread(self, arrivals: Floats) -> Floats:
        """Return distinct times just before the arrivals, and after those of the last batch."""
        if not len(arrivals):
            return np.zeros(0)
        ticks = max(self._tick, 2 * np.spacing(arrivals[-1])) * np.arange(1, len(arrivals) + 1)
        spread = np.maximum(arrivals - ticks[::-1], self._last_stamp + ticks)
        self._last_stamp = spread[-1]
        return spread


def _news(log: RangeLog, arrivals: Floats, sender: Ints, clocks: Array) -> Array:
    """Sum up a batch for each of `clocks`. `sender` gives each range's row there."""
    count, lags = len(clocks), arrivals - log.t
    news = np.zeros(count, NEWS)
    news["lag"] = least = _least(lags, sender, count)
    news["newest"] = newest = _greatest(log.t, sender, count)
    news["first"] = _least(arrivals, sender, count)
    news["last"] = _greatest(arrivals, sender, count)
    best, latest = lags == least[sender], log.t == newest[sender]
    news["gained_at"] = _least(arrivals[best], sender[best], count)
    news["sample"][sender[latest]] = log.ranges[latest]
    news["repeats"][sender[latest & (log.ranges == clocks["sample"][sender])]] = True
    news["repeats"] &= newest == clocks["newest"]
    return news


def _by_message(t: Floats, arrivals: Floats, spread: Floats, sender: Ints, heard: Floats) -> Floats:
    """Return stamps for senders whose clocks jump, stand still or race.

    The newest range of each arrival is taken to be fresh. The others keep their spacing if that
    fits after the sender's arrival before, and are drawn together if not.
    """
    keys, message = np.unique(sender + 1j * arrivals, return_inverse=True)  # by sender, then time
    owner, arrived = keys.real.astype(np.int64), keys.imag
    previous = np.where(np.diff(owner, prepend=-1) == 0, np.roll(arrived, 1), heard[owner])
    newest = _greatest(t, message, len(keys))
    span = newest - _least(t, message, len(keys))
    room = 0.99 * (arrived - previous)  # short of all, so that the oldest is still the later
    scale = np.divide(room, span, out=np.ones(len(keys)), where=span > room)
    return spread - scale[message] * (newest[message] - t)


def _least(values: Floats, groups: Ints, count: int) -> Floats:
    least = np.full(count, np.inf)
    np.minimum.at(least, groups, values)
    return least


def _greatest(values: Floats, groups: Ints, count: int) -> Floats:
    return -_least(-values, groups, count)


def join(logs: Sequence[RangeLog]) -> RangeLog:
    """Return the rows of these logs from the parser, one log after the other."""
    logs = [_NOTHING, *logs]
    return RangeLog(
        t=np.concatenate([log.t for log in logs]),
        sources=[source for log in logs for source in log.sources],
        targets=[target for log in logs for target in log.targets],
        ranges=np.concatenate([log.ranges for log in logs]),
        sigma=np.concatenate([log.sigma for log in logs if log.sigma is not None]),
        signal_strength=np.concatenate([log.signal_strength for log in logs]),
    )
