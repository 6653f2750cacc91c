"""Ranges on their way in: checked, given rows, and held until their time has come."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Array, Bools, Ints
from localizer.base.limits import MAX_RANGE_M, MIN_RANGE_M
from localizer.base.rangelog import RangeLog
from localizer.base.records import concatenated
from localizer.engine.roster import BAD_ID, FULL, Roster
from localizer.engine.tables import BOTH_ROLES, MUTUAL, Reading, Readings

Ids = Sequence[str] | Sequence[int] | Array  # a number stands for its digits


def _as_list(name: str, ids: Ids) -> list[str]:
    if isinstance(ids, str):
        raise ValueError(f"{name} must be a sequence of ids, not one string")
    listed = ids.tolist() if hasattr(ids, "tolist") else ids
    return cast(list[str], listed if isinstance(listed, list) else list(listed))


def as_log(
    sources: Ids, targets: Ids, ranges: ArrayLike, t: ArrayLike, sigma: ArrayLike | None,
    signal_strength: ArrayLike,
) -> RangeLog:  # fmt: skip
    """Check the shapes of a caller's arguments, and give each a value for every range."""
    sources, targets, values = (
        _as_list("sources", sources),
        _as_list("targets", targets),
        np.asarray(ranges, float),
    )
    if values.shape != (len(sources),) or len(targets) != len(sources):
        raise ValueError(
            f"sources, targets and ranges must be equally long, not {len(sources)}, "
            f"{len(targets)} and {values.size}"
        )
    columns = np.empty((3, len(values)))
    try:
        columns[0], columns[1], columns[2] = t, 0.0 if sigma is None else sigma, signal_strength
    except (ValueError, TypeError):
        raise ValueError(
            "t, sigma and signal_strength must each be one number, or one for each range"
        ) from None
    return RangeLog(
        t=columns[0],
        sources=sources,
        targets=targets,
        ranges=values,
        sigma=None if sigma is None else columns[1],
        signal_strength=columns[2] != 0,
    )


class Inbox:
    def __init__(self, roster: Roster, dropped: Counter[str]) -> None:
        self._roster, self._dropped = roster, dropped
        self._waiting = Reading.zeros(0)  # in time order
        self._new: list[Readings] = []
        self._calls = 0

    def add(self, log: RangeLog) -> None:
        if not len(log):
            return
        sources, targets, values, batch = (
            log.sources,
            log.targets,
            log.ranges,
            Reading.zeros(len(log)),
        )
        self._calls = (self._calls + 1) % 2**30
        batch["t"], batch["kind"], batch["value"], batch["call"] = (
            log.t,
            log.signal_strength,
            values,
            self._calls,
        )
        if log.sigma is not None:
            batch["sigma"] = np.where((log.sigma > 0) & (log.sigma <= MAX_RANGE_M), log.sigma, 0.0)
        possible = (values >= MIN_RANGE_M) & (values <= MAX_RANGE_M)
        timed = np.isfinite(batch["t"])
        if not (possible.all() and timed.all()):  # dropped first, so that they make no nodes
            kept = np.flatnonzero(self._sift(bad_range=~possible, bad_time=possible & ~timed))
            batch = batch[kept]
            sources, targets = ([ids[k] for k in kept.tolist()] for ids in (sources, targets))
        first, second = self._roster.rows_of(sources), self._roster.rows_of(targets)
        batch["source"], batch["target"] = first, second
        lowest = np.minimum(first, second)
        if ((lowest < 0) | (first == second)).any():
            own = (first == second) & (lowest >= 0)
            batch = batch[
                self._sift(bad_id=lowest == BAD_ID, too_many_nodes=lowest == FULL, self_range=own)
            ]
        if log.signal_strength.any():
            roles, signal = self._roster.nodes["roles"], batch["kind"] > 0
            roles[batch["source"][signal]] |= 1
            roles[batch["target"][signal]] |= 2
            signal &= np.minimum(roles[batch["source"]], roles[batch["target"]]) >= BOTH_ROLES
            a, b = (batch[end][signal].astype(np.int64) for end in ("source", "target"))
            roles[a[np.isin(a * len(roles) + b, b * len(roles) + a)]] |= MUTUAL
        self._new.append(batch)

    def _sift(self, **faults: Bools) -> Bools:
        """Count each fault, and return the rows that have none."""
        self._dropped += Counter({reason: int(rows.sum()) for reason, rows in faults.items()})
        return ~np.logical_or.reduce(list(faults.values()))

    def take(self, t: float) -> Readings:
        """Remove and return the readings up to time t, oldest first."""
        if self._new:
            parts = [self._waiting, *self._new] if len(self._waiting) else self._new
            joined = parts[0] if len(parts) == 1 else concatenated(parts)
            times = joined["t"]
            in_order = (times[1:] >= times[:-1]).all()
            self._waiting = joined if in_order else joined.take(times.argsort(kind="stable"))
            self._new = []
        due = len(self._waiting)
        if due and self._waiting["t"][-1] > t:
            due = int(np.searchsorted(self._waiting["t"], t, side="right"))
        taken, rest = self._waiting[:due], self._waiting[due:]
        self._waiting = rest if len(rest) else rest.copy()
        return taken

    def awaited(self) -> Array:
        """Return the rows of the nodes whose readings still wait."""
        return np.concatenate([self._waiting["source"], self._waiting["target"]])

    def renumber(self, rows: Ints) -> None:
        for end in ("source", "target"):
            self._waiting[end] = rows[self._waiting[end]]
