"""Range logs: `t,source,target,range[,sigma]`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.errors import InputError
from localizer.base.limits import MAX_RANGE_M, MIN_RANGE_M
from localizer.io.files import cells
from localizer.io.files.table import BLOCK_ROWS, read_blocks

MAX_RANGE_ROWS = 20_000_000
MAX_TIME_S = 1e11  # the year 5138: anything later is Unix time in a smaller unit
_DAY_NUMBERS = 36_526, 73_051  # of the years 2000 and 2100


@dataclass(frozen=True, kw_only=True, eq=False)
class RangeLog:
    """Measured ranges, one row each."""

    t: Floats
    sources: list[str]
    targets: list[str]
    ranges: Floats
    sigma: Floats | None = None  # NaN where a row has none
    skipped: int = 0  # rows of the file with an impossible range or none

    def __len__(self) -> int:
        return len(self.ranges)

    def __getitem__(self, rows: slice | Ints) -> "RangeLog":
        def pick(ids: list[str]) -> list[str]:
            if isinstance(rows, slice):
                return ids[rows]
            return list(map(ids.__getitem__, rows.tolist()))

        return RangeLog(
            t=self.t[rows],
            sources=pick(self.sources),
            targets=pick(self.targets),
            ranges=self.ranges[rows],
            sigma=None if self.sigma is None else self.sigma[rows],
            skipped=self.skipped,
        )

    def in_time_order(self) -> "RangeLog":
        """Return the rows by time. Those of one moment keep their order."""
        if np.all(self.t[1:] >= self.t[:-1]):
            return self
        return self[np.argsort(self.t, kind="stable")]

    def batches(self, size: int) -> Iterator["RangeLog"]:
        return (self[start : start + size] for start in range(0, len(self), size))


def _are_day_numbers(t: Floats) -> bool:
    """Taken as seconds, days since 1900 would make a brief log of thousands of times a second."""
    if not _DAY_NUMBERS[0] < t.min() < t.max() < min(_DAY_NUMBERS[1], t.min() + 30):
        return False
    return bool(np.median(np.diff(np.unique(t))) < 1e-3)


def read_ranges(path: Path | str, *, timed: bool = True) -> RangeLog:
    """Read a range log, or raise InputError.

    With `timed`, every row needs a `t`. Without, that column is not looked at, and `t` is 0.
    """
    path = Path(path)
    required = ("t",) * timed + ("source", "target", "range")
    sources: list[str] = []
    targets: list[str] = []
    parts: dict[str, list[Floats]] = {"t": [], "range": [], "sigma": []}
    known: dict[str, str] = {}
    for block in read_blocks(path, required, ("sigma",), MAX_RANGE_ROWS):
        sources += cells.read_ids(block, "source", known)
        targets += cells.read_ids(block, "target", known)
        numbers = cells.read_numbers(block)
        if timed and (bad := np.flatnonzero(~(np.abs(numbers["t"]) < MAX_TIME_S))).size:
            raise block.error(
                bad[0],
                f"t is {block.columns['t'][bad[0]][:40]!r}. Write seconds or an ISO date, or "
                "name the column 't (ms)' if it holds milliseconds.",
            )
        if "sigma" in numbers and (bad := np.flatnonzero(numbers["sigma"] < 0)).size:
            raise block.error(bad[0], "sigma is negative. Give a standard deviation, or nothing.")
        for name, values in numbers.items():
            parts[name].append(values)
    if not sources:
        raise InputError(f"{path}: has no ranges. Add a row for each, under the header.")

    ranges = np.concatenate(parts["range"])
    sigma = np.concatenate(parts["sigma"]) if parts["sigma"] else np.full(1, np.nan)
    sigma[(sigma == 0) | np.isinf(sigma)] = np.nan  # how firmware says that it does not know
    possible = np.flatnonzero((ranges >= MIN_RANGE_M) & (ranges <= MAX_RANGE_M))
    log = RangeLog(
        t=np.concatenate(parts["t"]) if timed else np.zeros(len(ranges)),
        sources=sources,
        targets=targets,
        ranges=ranges,
        sigma=None if np.isnan(sigma).all() else sigma,
        skipped=len(ranges) - len(possible),
    )
    if timed and _are_day_numbers(log.t):
        raise InputError(
            f"{path}: t looks like a spreadsheet's day numbers ({log.t[0]:g}). Format the column "
            "as ISO dates or, if these are seconds, count them from the start of the log."
        )
    return log[possible] if log.skipped else log


class RangeWriter:
    """Writes a range log, a batch at a time."""

    def __init__(self, file: TextIO, *, sigma: bool = False, header: bool = True) -> None:
        self._file, self._sigma = file, sigma
        if header:
            file.write("t,source,target,range" + ",sigma" * sigma + "\n")

    def write(self, log: RangeLog) -> None:
        cell = cells.IdCells().__getitem__
        for batch in log.batches(BLOCK_ROWS):
            columns = [
                cells.time_cells(batch.t),
                list(map(cell, batch.sources)),
                list(map(cell, batch.targets)),
                cells.number_cells(batch.ranges),
            ]
            if self._sigma:
                given = np.full(len(batch), np.nan) if batch.sigma is None else batch.sigma
                columns.append(cells.number_cells(given))
            cells.write_rows(self._file, columns)
