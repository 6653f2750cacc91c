"""Finds the table in a CSV file as people save it, and yields its columns a block at a time."""

import csv
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

from localizer.base.errors import InputError

MAX_FILE_BYTES = 2**31
MAX_TITLE_LINES = 100
MAX_LINE_LENGTH = 65_536
BLOCK_ROWS = 4096  # few enough to stay in the processor's cache

_SEPARATORS = ",;\t| "
_SYNONYMS = {"time": "t", "timestamp": "t", "distance": "range", "height": "z"}
_SYNONYMS |= dict.fromkeys(
    ("signal strength", "signal-strength", "signalstrength"), "signal_strength"
)
_STAND_INS = {"range": "rssi"}  # a required column, and another that will do instead
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_METRES |= dict.fromkeys(("metres", "meters"), 1.0) | {"feet": 0.3048}
_SECONDS = {"s": 1.0, "seconds": 1.0, "ms": 0.001, "utc": 1.0}
_UNITS = {"t": _SECONDS} | dict.fromkeys(("range", "sigma", "x", "y", "z", "accuracy"), _METRES)
_WITH_UNIT = re.compile(rf"(\w+?)(?:\s*[(\[](.*)[)\]]|[ _]({'|'.join(_METRES | _SECONDS)}|dbm))")


@dataclass(frozen=True, kw_only=True)
class TableHeader:
    """Where the known columns are."""

    cells: list[str]
    separator: str
    line: int
    columns: dict[str, int]
    factors: dict[str, float]  # from each column's unit to metres or seconds


@dataclass(frozen=True, kw_only=True)
class Block:
    """Some rows of a table, by column."""

    path: Path
    header: TableHeader
    columns: dict[str, list[str]]
    lines: Sequence[int]

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}:{self.lines[row]}: {problem}")


def read_blocks(
    path: Path, required: Sequence[str], optional: Sequence[str], max_rows: int
) -> Iterator[Block]:
    """Yield the rows under the header, without empty rows, comments and repeated headers."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: is larger than {MAX_FILE_BYTES >> 30} GiB. Split it.")
        # Bytes that are not UTF-8 are refused where they matter, with their line: in an id.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            header = _find_header(path, file, required, optional)
            yield from _blocks(path, file, header, _in_use(required, header.columns), max_rows)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None


def _find_header(
    path: Path, file: TextIO, required: Sequence[str], optional: Sequence[str]
) -> TableHeader:
    nearest: tuple[int, list[str]] = (1, list(required))
    for line in range(1, MAX_TITLE_LINES + 2):
        text = file.readline(MAX_LINE_LENGTH).lstrip("#")
        for separator in _SEPARATORS:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            names = _names_and_units(cells)
            missing = [name for name in _in_use(required, dict(names)) if name not in dict(names)]
            # Among words split at spaces, a title could pass for a header.
            if separator == " " and dict(names).keys() - {*required, *optional, ""}:
                continue
            if not missing:
                columns, factors = _place(f"{path}:{line}", names, {*required, *optional})
                return TableHeader(
                    cells=cells, separator=separator, line=line, columns=columns, factors=factors
                )
            if len(missing) < len(nearest[1]):
                nearest = line, missing
    line, missing = nearest
    example = ",".join(required)
    instead = "".join(f", or {_STAND_INS[n]} for {n}" for n in missing if n in _STAND_INS)
    if len(missing) < len(required):
        raise InputError(
            f"{path}:{line}: the header has no column {' or '.join(map(repr, missing))}. "
            f"It needs {example}{instead}."
        )
    raise InputError(
        f"{path}:1: found no header. Save the file as CSV in UTF-8, with {example} as its "
        "first row."
    )


def _in_use(required: Sequence[str], found: Container[str]) -> list[str]:
    """Return the required columns, with a stand-in for each that is absent and has one."""
    return [
        _STAND_INS[name] if name not in found and _STAND_INS.get(name, name) in found else name
        for name in required
    ]


def _names_and_units(cells: list[str]) -> list[tuple[str, str]]:
    """A synonym counts only where the column's own name is absent."""
    found = dict(names := [_name_and_unit(cell) for cell in cells])
    synonyms = {word: name for word, name in _SYNONYMS.items() if name not in found}
    return [(synonyms.get(name, name), unit) for name, unit in names]


def _name_and_unit(cell: str) -> tuple[str, str]:
    name, unit = cell.strip().casefold(), ""
    if match := _WITH_UNIT.fullmatch(name):
        name, unit = match[1], (match[2] or match[3] or "").strip()
    return name, unit


def _place(
    where: str, names: list[tuple[str, str]], known: set[str]
) -> tuple[dict[str, int], dict[str, float]]:
    columns, factors = {}, {}
    for index, (name, unit) in enumerate(names):
        if name not in known:
            continue
        if name in columns:
            raise InputError(f"{where}: two columns could be {name!r}. Rename one of them.")
        columns[name], factors[name] = index, 1.0
        if unit and name in _UNITS:
            if unit not in _UNITS[name]:
                raise InputError(
                    f"{where}: column {name!r} has the unit {unit!r}. "
                    f"Use one of {', '.join(_UNITS[name])}."
                )
            factors[name] = _UNITS[name][unit]
    return columns, factors


def _blocks(
    path: Path, file: TextIO, header: TableHeader, required: Sequence[str], max_rows: int
) -> Iterator[Block]:
    reader = csv.reader(
        _lines(path, file, header.line),
        delimiter=header.separator,
        skipinitialspace=True,
        strict=True,
    )
    key = header.columns[required[-1]]
    count = 0
    while True:
        first = header.line + reader.line_num + 1
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, BLOCK_ROWS))
        except csv.Error as error:
            raise InputError(
                f"{path}:{_starts(rows, first)[-1]}: {error}. Check the quotes in this row."
            ) from None
        if not rows:
            return
        count += len(rows)
        if count > max_rows:
            raise InputError(f"{path}: has more than {max_rows:,} rows. Split it.")
        lines: Sequence[int] = range(first, header.line + reader.line_num + 1)
        if len(lines) != len(rows):
            lines = _starts(rows, first)
        if not _is_tidy(rows, header, key):
            rows, lines = _tidy(path, rows, lines, header, required)
        columns = {name: list(map(itemgetter(at), rows)) for name, at in header.columns.items()}
        if rows:
            yield Block(path=path, header=header, columns=columns, lines=lines)


def _lines(path: Path, file: TextIO, done: int) -> Iterator[str]:
    """Yield the remaining lines, and never hold much of one that is too long."""
    rest = ""
    while chunk := file.read(MAX_LINE_LENGTH):
        lines = StringIO(rest + chunk).readlines()
        if len(lines[0]) > MAX_LINE_LENGTH:  # the others lie within one chunk
            raise InputError(
                f"{path}:{done + 1}: is longer than {MAX_LINE_LENGTH:,} characters. "
                "Put each row on a line of its own."
            )
        rest = "" if chunk.endswith("\n") else lines.pop()
        done += len(lines)
        yield from lines
    if rest:
        yield rest


def _starts(rows: list[list[str]], first: int) -> list[int]:
    """Return the line on which each row starts, and the next: a quoted cell may span lines."""
    lines = [first]
    for row in rows:
        lines.append(lines[-1] + 1 + sum(cell.count("\n") for cell in row))
    return lines


def _is_tidy(rows: list[list[str]], header: TableHeader, key: int) -> bool:
    if set(map(len, rows)) != {len(header.cells)}:
        return False
    keys = set(map(itemgetter(key), rows))
    return keys.isdisjoint(("", header.cells[key])) and "#" not in "".join(map(itemgetter(0), rows))


def _tidy(
    path: Path,
    rows: list[list[str]],
    lines: Sequence[int],
    header: TableHeader,
    required: Sequence[str],
) -> tuple[list[list[str]], list[int]]:
    width = len(header.cells)
    needed = max(header.columns[name] for name in required) + 1
    kept, kept_lines = [], []
    for row, line in zip(rows, lines, strict=False):
        if not "".join(row).strip() or _is_comment(row):
            continue
        if [row[0].lstrip("\ufeff"), *row[1:]] == header.cells:  # logs joined end to end
            continue
        if len(row) < needed or "".join(row[width:]).strip():
            remedy = "Complete the row or delete it."
            if len(row) > width:
                remedy = "Write numbers with a decimal point, and quote text that has a separator."
            raise InputError(
                f"{path}:{line}: the header has {width} cells and this row has {len(row)}. {remedy}"
            )
        kept.append(row + [""] * (width - len(row)))
        kept_lines.append(line)
    return kept, kept_lines


def _is_comment(row: list[str]) -> bool:
    # `#7,0,0` is more likely an id that needs a message than a comment.
    return row[0].startswith("# ") or (row[0].startswith("#") and not any(row[1:]))
