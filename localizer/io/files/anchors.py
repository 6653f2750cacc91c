"""Anchor files: `id,x,y[,z][,sigma]`, or the output of `solve`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.errors import InputError
from localizer.base.ids import id_key
from localizer.base.limits import Limits
from localizer.engine.solution import RADIUS_95, STATUSES
from localizer.io.files import cells
from localizer.io.files.table import Block, read_blocks

MAX_ANCHOR_ROWS = Limits().nodes
MAX_COORDINATE_M = 1e9


@dataclass(frozen=True, kw_only=True)
class Anchors:
    """Surveyed positions, by id as the file spells it."""

    positions: dict[str, tuple[float, ...]]
    sigmas: dict[str, float]  # only for the anchors that have one
    dim: int


def read_anchors(path: Path | str) -> Anchors:
    """Read an anchors file, or raise InputError."""
    path = Path(path)
    positions: dict[str, tuple[float, ...]] = {}
    sigmas: dict[str, float] = {}
    first: dict[str, tuple[int, tuple[float, ...]]] = {}  # line and position, by id key
    dim = 0
    optional = ("z", "sigma", "status", "accuracy")
    for block in read_blocks(path, ("id", "x", "y"), optional, MAX_ANCHOR_ROWS):
        ids = cells.read_ids(block, "id", {})
        numbers = cells.read_numbers(block)
        for row in _surveyed_rows(block):
            node_id, position = ids[row], _position(block, numbers, row)
            dim = dim or len(position)
            if len(position) != dim:
                raise block.error(
                    row,
                    f"{node_id!r} has {len(position)} coordinates, but the rows above have {dim}. "
                    "Give every anchor a z, or none.",
                )
            if _is_total(node_id, position, positions):
                continue
            line, earlier = first.setdefault(id_key(node_id), (block.lines[row], position))
            if earlier != position:
                raise block.error(
                    row, f"{node_id!r} has another position on line {line}. Keep one of the two."
                )
            if line == block.lines[row]:
                positions[node_id] = position
                if sigma := _sigma(block, numbers, row, dim):
                    sigmas[node_id] = sigma
    if not positions:
        raise InputError(
            f"{path}: has no anchors. Add a row for each surveyed node, or do without the file."
        )
    return Anchors(positions=positions, sigmas=sigmas, dim=dim)


def _is_total(
    node_id: str, position: Sequence[float], above: Mapping[str, Sequence[float]]
) -> bool:
    """A spreadsheet's row of totals is no anchor."""
    named = id_key(node_id).rstrip(":") in ("total", "totals", "grand total", "sum")
    return named and np.allclose(np.sum(list(above.values()), axis=0), position, atol=0.01)


def _surveyed_rows(block: Block) -> list[int]:
    """Leave out what `solve` was unsure of. A status in the user's own words is only a note."""
    unsure = set(STATUSES) - {"anchor", "located"}
    statuses = block.columns.get("status", [""] * len(block.lines))
    return [row for row, cell in enumerate(statuses) if cell.strip().casefold() not in unsure]


def _position(block: Block, numbers: dict[str, Floats], row: int) -> tuple[float, ...]:
    axes = "xyz" if "z" in numbers and not np.isnan(numbers["z"][row]) else "xy"
    for axis in axes:
        if not abs(numbers[axis][row]) <= MAX_COORDINATE_M:
            cell = block.columns[axis][row].strip()
            raise block.error(
                row,
                f"{axis} is {repr(cell[:40]) if cell else 'empty'}. "
                "Give a coordinate in metres, or delete the row.",
            )
    return tuple(float(numbers[axis][row]) for axis in axes)


def _sigma(block: Block, numbers: dict[str, Floats], row: int, dim: int) -> float:
    for name, per_sigma in (("sigma", 1.0), ("accuracy", RADIUS_95[dim])):
        if name in numbers and not np.isnan(value := float(numbers[name][row])):
            if not 0 <= value <= MAX_COORDINATE_M:
                raise block.error(row, f"{name} is {value:g}. Give 0 or more metres, or nothing.")
            return value / per_sigma
    return 0.0


def write_anchors(
    file: TextIO,
    positions: Mapping[str, Sequence[float]],
    sigmas: Mapping[str, float] | None = None,
    *,
    dim: int = 2,
) -> None:
    """Write an anchors file. `dim` shapes the header when there are no positions."""
    points = np.array(list(positions.values()), float) if positions else np.empty((0, dim))
    names = ["id", *"xyz"[: points.shape[1]]]
    columns = [list(map(cells.IdCells().__getitem__, positions))]
    columns += map(cells.number_cells, points.T)
    if sigmas:
        names.append("sigma")
        columns.append(cells.number_cells(np.array([sigmas.get(i, np.nan) for i in positions])))
    file.write(",".join(names) + "\n")
    cells.write_rows(file, columns)
