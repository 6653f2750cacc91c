"""Results: positions as `[t,]id,status,x,y[,z],accuracy` and more, and zone events."""

from collections.abc import Mapping, Sequence
from typing import TextIO

import numpy as np

from localizer.engine.solution import Solution
from localizer.io.files import cells

_PLACES = ("zone", "floor")


class PositionWriter:
    """Writes a row per node for each solution.

    `timed` adds a leading `t` and each node's motion, and `places` its zone and floor.
    """

    def __init__(
        self, file: TextIO, dim: int, *, timed: bool = False, places: bool = False
    ) -> None:
        self._file, self._timed, self._places = file, timed, _PLACES * places
        self._ids: list[str] = []
        self._id_cells: list[str] = []
        self._name_cells = cells.IdCells()
        names = ["id", "status", *"xyz"[:dim], "accuracy"]
        if timed:
            names = ["t", *names, "moving", *("vx", "vy", "vz")[:dim]]
        file.write(",".join([*names, *self._places]) + "\n")

    def write(self, solution: Solution, places: Sequence[Mapping[str, str | None]] = ()) -> None:
        """`places` has each row's zone and floor, under the keys of a position message."""
        if solution.ids is not self._ids:
            self._ids = solution.ids
            self._id_cells = list(map(cells.IdCells().__getitem__, solution.ids))
        columns = [
            self._id_cells,
            solution.status.tolist(),
            *map(cells.number_cells, solution.positions.T),
            cells.number_cells(solution.accuracy),
        ]
        if self._timed:
            columns.insert(0, cells.time_cells(np.array([solution.t])) * len(solution.ids))
            columns.append(["true" if moving else "false" for moving in solution.moving.tolist()])
            placed = ~np.isnan(solution.positions[:, 0])
            columns += map(cells.number_cells, np.where(placed, solution.velocities.T, np.nan))
        for key in self._places:
            columns.append([self._name_cells[place.get(key) or ""] for place in places])
        cells.write_rows(self._file, columns)


def write_events(file: TextIO, events: Sequence[tuple[float, str, str, str]]) -> None:
    """Write zone events: each is a time, an id, `enter` or `leave`, and a zone."""
    file.write("t,id,event,zone\n")
    if events:
        times, *names = zip(*events, strict=True)
        cell = cells.IdCells().__getitem__
        cells.write_rows(file, [cells.time_cells(np.array(times)), *(map(cell, n) for n in names)])
