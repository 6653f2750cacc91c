"""Every node at every cycle of a log."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from localizer.base.arrays import Array, Bools, Floats
from localizer.base.errors import InputError
from localizer.engine.solution import Solution

if TYPE_CHECKING:
    import pandas as pd

MAX_CELLS = 50_000_000  # cycles times nodes; each takes about 200 bytes
# The fields that a Solution has for each node, with their values for one that it does not list.
BLANKS = {
    "status": "unlocated", "positions": np.nan, "covariances": np.nan, "accuracy": np.nan,
    "alternatives": np.nan, "moving": False, "velocities": np.nan, "heard": -np.inf,
}  # fmt: skip


@dataclass(frozen=True, kw_only=True, eq=False)
class Tracks:
    """The arrays are (cycles, nodes, ...), and mean what those of a `Solution` do."""

    t: Floats
    ids: list[str]
    listed: Bools  # the node was known by then, and not forgotten
    status: Array
    positions: Floats
    covariances: Floats
    accuracy: Floats
    alternatives: Floats
    moving: Bools
    velocities: Floats
    heard: Floats
    last: Solution = field(repr=False)  # of the last cycle, with the diagnostics

    @staticmethod
    def of(solutions: Iterable[Solution]) -> "Tracks":
        """Gather one solution or more."""
        columns: dict[str, int] = {}
        ids, rows, cycles = None, np.zeros(0, int), []
        for last in solutions:
            if last.ids is not ids:
                ids, rows = (
                    last.ids,
                    np.array([columns.setdefault(n, len(columns)) for n in last.ids], int),
                )
            cycles.append((last.t, rows, [getattr(last, name) for name in BLANKS]))
            check_size(len(cycles), len(columns))
        shape, fields = (len(cycles), len(columns)), {}
        cells = np.concatenate(
            [cycle * shape[1] + rows for cycle, (_, rows, _) in enumerate(cycles)]
        )
        for index, (name, blank) in enumerate(BLANKS.items()):
            values = np.concatenate([arrays[index] for _, _, arrays in cycles])
            fields[name] = np.full((*shape, *values.shape[1:]), blank, values.dtype)
            fields[name].reshape(-1, *values.shape[1:])[cells] = values
        listed = np.zeros(shape, bool)
        listed.ravel()[cells] = True
        return Tracks(
            t=np.array([t for t, _, _ in cycles]),
            ids=list(columns),
            listed=listed,
            last=last,
            **fields,
        )

    def solutions(self) -> Iterator[Solution]:
        """Yield each cycle as a solution. What concerns the whole site is that of the last
        cycle."""
        ids, changed = self.ids, np.r_[True, (self.listed[1:] != self.listed[:-1]).any(axis=1)]
        for cycle, t in enumerate(self.t.tolist()):
            if changed[cycle]:
                before, rows = ids if cycle else [], np.flatnonzero(self.listed[cycle])
                ids = list(compress(self.ids, self.listed[cycle]))
                none = np.zeros(len(ids), np.int64)
                base = replace(
                    self.last,
                    ids=ids,
                    links=none,
                    moved=none > 0,
                    rooms=(none[:0], self.last.rooms[1][:0]),
                    nearest=none - 1,
                    nearest_range=np.full(len(ids), np.inf),
                )
            forgotten = sorted(set(before) - set(ids)) if changed[cycle] else []
            yield replace(
                base,
                t=t,
                forgotten=forgotten,
                **{name: getattr(self, name)[cycle, rows] for name in BLANKS},
            )

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each node in each cycle, with the columns of `localizer replay`."""
        import pandas as pd

        cycles, nodes = np.nonzero(self.listed)
        axes = "xyz"[: self.positions.shape[2]]
        return pd.DataFrame(
            {
                "t": self.t[cycles],
                "id": np.array(self.ids, object)[nodes],
                "status": self.status[self.listed],
                **dict(zip(axes, self.positions[self.listed].T, strict=True)),
                "accuracy": self.accuracy[self.listed],
                "moving": self.moving[self.listed],
                **{
                    f"v{axis}": v
                    for axis, v in zip(axes, self.velocities[self.listed].T, strict=True)
                },
            }
        )


def check_size(cycles: int, nodes: int) -> None:
    if cycles * nodes > MAX_CELLS:
        raise InputError(
            f"{cycles:,} cycles of {nodes:,} nodes are over the limit of {MAX_CELLS:,} positions. "
            "Raise the interval, or split the log."
        )
