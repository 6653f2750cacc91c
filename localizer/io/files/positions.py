"""Results: `[t,]id,status,x,y[,z],accuracy`."""

from typing import TextIO

import numpy as np

from localizer.engine.solution import Solution
from localizer.io.files import cells


class PositionWriter:
    """Writes a row per node for each solution, with a leading `t` if `timed`."""

    def __init__(self, file: TextIO, dim: int, *, timed: bool = False) -> None:
        self._file, self._timed = file, timed
        self._ids: list[str] = []
        self._id_cells: list[str] = []
        file.write("t," * timed + ",".join(["id", "status", *"xyz"[:dim], "accuracy"]) + "\n")

    def write(self, solution: Solution) -> None:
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
        cells.write_rows(self._file, columns)
