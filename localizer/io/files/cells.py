"""Turns cells into ids, numbers and times, and back."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TextIO

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.base.ids import id_problem
from localizer.io.files.table import Block

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@]")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "null", "none"}
# 1,234 or 1.234: its mark may be a decimal one, or may group thousands.
_UNSURE = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(
    r"([-+]?[1-9]\d{0,2}([., '’\xa0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?"
)
_SURELY_DECIMAL = {
    mark: re.compile(rf"^(?!{_UNSURE.pattern} *$)[-+]?\d*[{mark}]\d+ *$", re.MULTILINE)
    for mark in ".,"
}
_ONE_MARK = "Save the file with one decimal mark, best a point, and no mark between thousands."
_YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False} | dict.fromkeys(
    _NO_VALUE, False
)
_NUMERIC = ("t", "range", "rssi", "sigma", "x", "y", "z", "accuracy")


def read_ids(block: Block, name: str, known: dict[str, str]) -> list[str]:
    """Return a column of ids. Each spelling is checked once, and kept in `known`."""
    cells = block.columns[name]
    with suppress(KeyError):
        return list(map(known.__getitem__, cells))
    for row, cell in enumerate(cells):
        if cell in known:
            continue
        node_id = cell.strip()
        if node_id.startswith("'") and _FORMULA.match(node_id):
            node_id = node_id[1:]
        if _NOT_UTF8.search(node_id):
            raise block.error(row, f"the {name} is not UTF-8 text. Save the file as CSV in UTF-8.")
        if problem := id_problem(node_id):
            quoted = f"{node_id[:40]!r} " if node_id else ""
            raise block.error(row, f"{name} {quoted}{problem}. Correct it, or delete the row.")
        known[cell] = node_id
    return list(map(known.__getitem__, cells))


def read_numbers(block: Block) -> dict[str, Floats]:
    """Return every column of numbers, in metres and seconds. A cell with no value is NaN."""
    columns = {name: block.columns[name] for name in _NUMERIC if name in block.columns}
    marks = {"."}
    if any("," in "".join(cells) for cells in columns.values()):
        marks = _decimal_marks(columns.values(), block.header.separator)
    return {name: _column(block, name, marks) for name in columns}


def read_flags(block: Block, name: str) -> Bools:
    """Return a column of true and false, which may be absent. Of the numbers, only 1 is true."""
    if name not in block.columns:
        return np.zeros(len(block.lines), bool)
    cells, flags = block.columns[name], {}
    for cell in dict.fromkeys(cells):
        word = cell.strip().casefold()
        try:
            flags[cell] = (
                _YES_OR_NO[word] if word in _YES_OR_NO else float(word.replace(",", ".")) == 1
            )
        except ValueError:
            problem = f"{name} is {cell.strip()[:40]!r}. Write 1 or true, or else 0 or nothing."
            raise block.error(cells.index(cell), problem) from None
    return np.fromiter(map(flags.__getitem__, cells), bool, len(cells))


def _decimal_marks(columns: Iterable[list[str]], separator: str) -> set[str]:
    """Return the decimal marks of the cells that can be read in only one way."""
    text = "\n".join(map("\n".join, columns))
    marks = {mark for mark, sure in _SURELY_DECIMAL.items() if mark in text and sure.search(text)}
    return marks or ({","} if separator == ";" else set())


def _column(block: Block, name: str, marks: set[str]) -> Floats:
    cells, factor = block.columns[name], block.header.factors[name]
    plain = cells
    if marks == {","}:
        plain = [cell.replace(".", "?").replace(",", ".") for cell in cells]
    if len(marks) == 1:
        with suppress(ValueError):
            return factor * np.fromiter(map(float, plain), np.float64, len(cells))
    values = {}
    for row, cell in enumerate(cells):
        if cell not in values:
            try:
                values[cell] = _value(cell.strip(), name, marks, factor)
            except ValueError as error:
                raise block.error(row, f"{name} is {cell.strip()[:40]!r}, {error}") from None
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))


def _value(cell: str, name: str, marks: set[str], factor: float) -> float:
    if name == "t" and ":" in cell:
        return _date(cell)
    if cell.casefold() in _NO_VALUE:
        return np.nan
    cell = cell.replace("\u2212", "-")
    if unsure := _UNSURE.fullmatch(cell):
        if marks != {unsure[1]}:
            whole = cell.replace(unsure[1], "")
            decimal = cell.replace(",", ".")
            raise ValueError(f"which could mean {decimal} or {whole}. {_ONE_MARK}")
    elif grouped := _GROUPED.fullmatch(cell):
        if grouped[2] in marks and not grouped[3]:  # 4.600.000 casts doubt on 500.000 beside it
            raise ValueError(f"but {grouped[2]!r} is taken as the decimal mark. {_ONE_MARK}")
        cell = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    try:
        return factor * float(cell.replace(",", "."))
    except ValueError:
        if name == "t":
            return _date(cell)
        example = "dBm, such as -67" if name == "rssi" else "metres, such as 4.21"
        raise ValueError(f"which is not a number. Write {example}.") from None


def _date(cell: str) -> float:
    try:
        moment = datetime.fromisoformat(cell.removesuffix(" UTC"))
    except ValueError:
        raise ValueError(
            "which is not a time. Write seconds, or an ISO date such as 2026-03-01T14:05:00Z."
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


class IdCells(dict[str, str]):
    """Maps an id, or another name that a user chose, to the cell that stands for it."""

    def __missing__(self, node_id: str) -> str:
        cell = f"'{node_id}" if _FORMULA.match(node_id) else node_id
        # Spreadsheets in many countries split a row at semicolons too.
        if re.search('[,;"\r\n]', cell):
            cell = '"' + cell.replace('"', '""') + '"'
        self[node_id] = cell
        return cell


def number_cells(values: Floats, decimals: int = 4) -> list[str]:
    """Return numbers with fixed decimals, however large they are. What is unknown is empty."""
    rounded = np.where(np.isfinite(values), np.round(values, decimals) + 0.0, np.nan)
    text = f"%.{decimals}f," * len(values) % tuple(rounded.tolist())
    return text.replace("nan", "").split(",")[:-1]


def time_cells(times: Floats) -> list[str]:
    """Return times to the microsecond, with no trailing zeros."""
    distinct, index = np.unique(times, return_inverse=True)
    cells = [cell.rstrip("0").rstrip(".") for cell in number_cells(distinct, 6)]
    return list(map(cells.__getitem__, index.tolist()))


def write_rows(file: TextIO, columns: Sequence[Iterable[str]]) -> None:
    """Write columns of finished cells as rows."""
    if text := "\n".join(map(",".join, zip(*columns, strict=True))):
        file.write(text + "\n")
