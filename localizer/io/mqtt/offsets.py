"""Each sender's clock offset, learned from when its ranges arrive.

A range's lag is its arrival less its sender's `t`: the clock's offset plus a delay, which is never
negative. So the least lag estimates the offset, as in NTP's clock filter. A lower lag counts at
once. A higher one is either delay or a clock that has fallen behind, and time tells which: a
backlog is worked off, so its lag falls, whereas a slow clock's lag stays.
"""

from collections.abc import Sequence

import numpy as np

from localizer.base.arrays import Array, Bools, Ints

STILL_S = 0.05  # an offset ignores less than this, so that a repeated `t` gets the same stamp
JUMP_S = 1.5  # more than jitter and whole-second times explain
# A rise in lag counts once its size times its duration reaches this: 1 s after 3 s, and 0.1 s after
# 30 s. Small rises do little harm, and are mostly the network's.
PROOF_S2 = 3.0
LEAST_PROOF_S = 1.5
CATCHING_UP = 0.1  # a lag that falls by more than this many seconds a second is a backlog's
DRIFT = 0.05  # the rate error of an RC oscillator, which times a tag's sleep
LONGEST_BACKLOG_S = 86_400.0  # a range that seems older was timed by another setting of the clock
LONGEST_REPEAT_S = 30.0
ASLEEP_S = 10.0  # a sender that was silent for this long may have restarted its clock
# Ranges wait while the next arrivals could change their time: through a burst, which is over after
# the first of these, and never for longer than the second.
BURST_GAP_S, LONGEST_WAIT_S = 0.3, 3.0
MAX_SENDERS = 100_000

CLOCK = np.dtype(
    [
        ("offset", float),  # arrival time less the sender's time; NaN for a new sender
        ("regular", bool),  # it keeps time; if not, each message is timed by its own arrival
        ("newest", float),  # the latest `t`, and a range that came with it
        ("sample", float),
        ("met", float),  # the first and the last arrival
        ("heard", float),
        ("risen_at", float),  # since when the lag has been above the offset, or NaN
        ("risen_to", float),  # the lag then, and the least since
        ("risen_least", float),
    ],
    align=True,
)
_UNKNOWN = np.array((np.nan, True, -np.inf, np.nan, np.nan, -np.inf, np.nan, 0, 0), CLOCK)

# What a batch shows of one sender.
NEWS = np.dtype(
    [
        ("lag", float),  # the least
        ("newest", float),
        ("sample", float),
        ("repeats", bool),  # it holds the clock's `sample` again, and no later `t`
        ("first", float),  # the first and the last arrival
        ("last", float),
        ("gained_at", float),  # the arrival that brought the least lag
    ],
    align=True,
)


def learn(clocks: Array, news: Array, now: float, right: float) -> tuple[Array, Bools]:
    """Return the clocks after this news, and which senders' ranges should wait for more.

    `right` is the offset of a clock that agrees with ours. Ranges that wait are shown again.
    """
    after = clocks.take(np.arange(len(clocks)))  # many times quicker than `copy` for records
    lag, offset, regular = news["lag"], clocks["offset"], clocks["regular"]
    new, excess = np.isnan(offset), lag - offset
    silence = news["first"] - clocks["heard"]
    ticked = news["newest"] > clocks["newest"]
    repeated = news["repeats"] & (excess < LONGEST_REPEAT_S)
    patient = now - news["first"] < LONGEST_WAIT_S

    proven = _follow_rise(after, news, (excess > STILL_S) & ~repeated)
    late = (excess > JUMP_S) & ~repeated
    stuck = news["newest"] == clocks["newest"]
    restarted = (silence > ASLEEP_S) & (news["newest"] < clocks["newest"] + JUMP_S)
    drifted = late & (excess < DRIFT * silence) & ~patient
    fell_behind = late & (
        (proven & (after["risen_least"] > offset + JUMP_S))
        | stuck
        | ((restarted | (excess > LONGEST_BACKLOG_S)) & ~patient)
    )
    after["regular"] = np.where(
        regular, ~(fell_behind | (excess < -JUMP_S)), ticked & (np.abs(excess) < JUMP_S / 2)
    )
    # A right clock is believed from the start, so its first ranges keep their exact times.
    on_time = new & (lag > right - STILL_S) & (lag < right + JUMP_S)
    at_once = new | drifted | (excess < -STILL_S) | ~(regular & after["regular"])
    after["offset"] = np.select(
        [on_time, at_once, proven], [right, lag, after["risen_least"]], offset
    )
    after["risen_at"][at_once | proven] = np.nan

    in_burst = new & (np.abs(lag - right) > STILL_S) & (now - news["gained_at"] < BURST_GAP_S)
    waits = patient & (in_burst | (late & regular & after["regular"]))
    fresh = ticked | ~after["regular"]
    after["newest"][fresh], after["sample"][fresh] = news["newest"][fresh], news["sample"][fresh]
    after["met"][new], after["heard"] = news["first"][new], news["last"]
    for field in ("offset", "newest", "sample", "heard"):
        after[field][waits] = clocks[field][waits]
    return after, waits


def _follow_rise(clocks: Array, news: Array, risen: Bools) -> Bools:
    """Note which lags are above their offsets, and return those that have been for long enough."""
    lag, at = news["lag"], news["last"]
    holds = lag >= clocks["risen_to"] - CATCHING_UP * (at - clocks["risen_at"])  # False for NaN
    clocks["risen_at"] = np.where(risen, np.where(holds, clocks["risen_at"], at), np.nan)
    clocks["risen_to"] = np.where(holds, clocks["risen_to"], lag)
    clocks["risen_least"] = np.where(holds, np.minimum(clocks["risen_least"], lag), lag)
    lasted, rise = at - clocks["risen_at"], clocks["risen_least"] - clocks["offset"]
    return (lasted >= LEAST_PROOF_S) & (lasted * rise >= PROOF_S2)


class SenderClocks:
    """A row of `CLOCK` for each sender that gives times. Those longest silent make room."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.rows = np.zeros(0, CLOCK)
        self._index: dict[str, int] = {}

    def rows_of(self, senders: Sequence[str]) -> Ints:
        try:
            return np.fromiter(map(self._index.__getitem__, senders), np.int64, len(senders))
        except KeyError:
            self._admit(senders)
            return self.rows_of(senders)

    def trim(self) -> None:
        """Keep to `MAX_SENDERS`. This renumbers the rows."""
        if len(self.ids) > MAX_SENDERS:
            kept = self.rows["heard"][: len(self.ids)].argsort()[-MAX_SENDERS * 9 // 10 :]
            self.ids, self.rows = [self.ids[row] for row in kept.tolist()], self.rows[kept]
            self._index = {sender: row for row, sender in enumerate(self.ids)}

    def _admit(self, senders: Sequence[str]) -> None:
        for sender in dict.fromkeys(senders):
            if sender not in self._index:
                self._index[sender] = len(self.ids)
                self.ids.append(sender)
        if len(self.ids) > len(self.rows):  # with spare rows, which count as never heard
            spare = np.full(len(self.ids) * 5 // 4 - len(self.rows), _UNKNOWN)
            self.rows = np.concatenate([self.rows, spare])
