"""Range logs: `t,source,target,range[,sigma][,signal_strength]`, with `rssi` for `range`."""

from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.base.errors import InputError
from localizer.base.limits import MAX_RANGE_M, MIN_RANGE_M
from localizer.base.rangelog import RangeLog
from localizer.base.rssi import MAX_RSSI_DBM, MIN_RSSI_DBM, range_from_rssi
from localizer.io.files import cells
from localizer.io.files.table import BLOCK_ROWS, Block, read_blocks

MAX_RANGE_ROWS = 20_000_000
MAX_TIME_S = 1e11  # the year 5138: anything later is Unix time in a smaller unit
_DAY_NUMBERS = 36_526, 73_051  # of the years 2000 and 2100


def _are_day_numbers(t: Floats) -> bool:
    """Taken as seconds, days since 1900 would make a brief log of thousands of times a second."""
    if not _DAY_NUMBERS[0] < t.min() < t.max() < min(_DAY_NUMBERS[1], t.min() + 30):
        return False
    return bool(np.median(np.diff(np.unique(t))) < 1e-3)


def _read_numbers(block: Block) -> tuple[dict[str, Floats], Bools]:
    """Return the numbers, with each rssi that counts as a range, and the signal-strength rows."""
    columns = dict(block.columns)
    # Where a row has a range, its rssi is only a note, and may hold anything.
    notes = columns.pop("rssi", None) if "range" in columns else None
    numbers = cells.read_numbers(replace(block, columns=columns))
    ranges = numbers.setdefault("range", np.full(len(block.lines), np.nan))
    if notes and (absent := np.isnan(ranges)).any():
        columns["rssi"] = [cell * use for cell, use in zip(notes, absent.tolist(), strict=True)]
        numbers["rssi"] = cells.read_numbers(replace(block, columns=columns))["rssi"]
    marks = cells.read_flags(block, "signal_strength")
    if (rssi := numbers.pop("rssi", None)) is not None:
        heard = (rssi >= MIN_RSSI_DBM) & (rssi < MAX_RSSI_DBM)
        ranges[heard], marks[heard] = range_from_rssi(rssi[heard]), True
    return numbers, marks


def read_ranges(path: Path | str, *, timed: bool = True, signal_strength: bool = False) -> RangeLog:
    """Read a range log, or raise InputError.

    With `timed`, every row needs a `t`. Without, that column is not looked at, and `t` is 0.
    `signal_strength` marks every row so, whatever the file says.
    """
    path = Path(path)
    required = ("t",) * timed + ("source", "target", "range")
    sources: list[str] = []
    targets: list[str] = []
    parts: dict[str, list[Floats]] = {"t": [], "range": [], "sigma": []}
    known: dict[str, str] = {}
    marks: list[Bools] = []
    for block in read_blocks(path, required, ("sigma", "rssi", "signal_strength"), MAX_RANGE_ROWS):
        sources += cells.read_ids(block, "source", known)
        targets += cells.read_ids(block, "target", known)
        numbers, marked = _read_numbers(block)
        marks.append(marked | signal_strength)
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
        signal_strength=np.concatenate(marks),
        skipped=len(ranges) - len(possible),
    )
    if timed and _are_day_numbers(log.t):
        raise InputError(
            f"{path}: t looks like a spreadsheet's day numbers ({log.t[0]:g}). Format the column "
            "as ISO dates or, if these are seconds, count them from the start of the log."
        )
    return log[possible] if log.skipped else log


class RangeWriter:
    """Writes a range log, a batch at a time. `every_column` adds the two optional ones."""

    def __init__(self, file: TextIO, *, every_column: bool = False, header: bool = True) -> None:
        self._file, self._every_column = file, every_column
        if header:
            file.write("t,source,target,range" + ",sigma,signal_strength" * every_column + "\n")

    def write(self, log: RangeLog) -> None:
        cell = cells.IdCells().__getitem__
        for batch in log.batches(BLOCK_ROWS):
            columns = [
                cells.time_cells(batch.t),
                list(map(cell, batch.sources)),
                list(map(cell, batch.targets)),
                cells.number_cells(batch.ranges),
            ]
            if self._every_column:
                given = np.full(len(batch), np.nan) if batch.sigma is None else batch.sigma
                columns.append(cells.number_cells(given))
                columns.append(np.where(batch.signal_strength, "1", "0").tolist())
            cells.write_rows(self._file, columns)
