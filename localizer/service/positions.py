"""Which positions to publish, and their messages."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from localizer.base.arrays import Array, Floats
from localizer.base.rows import rows_in
from localizer.engine.solution import Solution

BEAT_S = 30.0
MOVE_SHARE = 0.1  # of the node's accuracy
ACCURACY_FACTOR = 1.25  # a retained accuracy may be wrong by this much
DECIMALS = 4


class Ledger:
    """What subscribers have been told of each node, in the rows of the latest solution.

    News is marked, not queued: however long the broker is away, a node is owed one message.
    """

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.to_clear: set[str] = set()  # ids whose retained message must go
        self._rows = _blank(0, 2)
        self._frame = ""
        self._restored = False

    def saved(self) -> dict[str, float]:
        """Return the `t` of each node that has a topic."""
        times = self._rows["t"].tolist()
        return {node: t for node, t in zip(self.ids, times, strict=True) if t == t}

    def restore(self, saved: Mapping[str, float]) -> None:
        self.ids, self._rows = list(saved), _blank(len(saved), 2)
        self._rows["t"] = list(saved.values())
        self._restored = True

    def update(self, solution: Solution, now: float, forced: Collection[str] = ()) -> bool:
        """Mark the nodes that have news, and say whether any status changed."""
        self._align(solution)
        told = self._rows
        has_topic = ~np.isnan(told["t"])
        placed = ~np.isnan(solution.positions[:, 0])
        changed = (solution.status != told["status"]) & (has_topic | placed)
        shift = solution.positions - told["position"]
        accuracy = np.maximum(solution.accuracy, 10.0**-DECIMALS)
        due = changed | (solution.moving != told["moving"]) | (solution.frame != self._frame)
        due |= np.einsum("ij,ij->i", shift, shift) >= (MOVE_SHARE * accuracy) ** 2
        due |= accuracy > ACCURACY_FACTOR * told["accuracy"]
        due |= accuracy * ACCURACY_FACTOR < told["accuracy"]
        due |= (solution.heard > told["heard"]) & (solution.t - told["at"] >= BEAT_S)
        if forced:
            due |= np.fromiter((node in forced for node in self.ids), bool, len(self.ids))
        rows = np.flatnonzero(due & (has_topic | placed))
        told["t"][rows[~has_topic[rows]] if self._restored else rows] = round(now, 3)
        told["at"][rows] = solution.t
        told["owed"][rows] = True
        told["status"][rows] = solution.status[rows]
        told["position"][rows] = solution.positions[rows]
        told["accuracy"][rows] = accuracy[rows]
        told["moving"][rows] = solution.moving[rows]
        told["heard"][rows] = solution.heard[rows]
        news = bool(changed.any()) and not self._restored
        self._frame, self._restored = solution.frame, False
        return news

    def owe_all(self) -> None:
        self._rows["owed"] = ~np.isnan(self._rows["t"])

    def take_owed(self) -> tuple[list[int], Floats]:
        """Return the rows to publish, and the `t` of each."""
        rows = np.flatnonzero(self._rows["owed"])
        self._rows["owed"][rows] = False
        return rows.tolist(), self._rows["t"][rows]

    def clear_strangers(self, retained: Iterable[str]) -> None:
        """Mark for clearing those of the broker's retained positions that are not ours."""
        self.to_clear |= set(retained) - self.saved().keys()

    def _align(self, solution: Solution) -> None:
        ids, old = solution.ids, self._rows
        if ids is self.ids:
            return
        new = _blank(len(ids), solution.positions.shape[1])
        moved_to = rows_in(ids, self.ids)
        kept = moved_to >= 0
        self.to_clear.update(self.ids[row] for row in np.flatnonzero(~kept & ~np.isnan(old["t"])))
        if self._restored:  # only `t` is known, and the dimension may have changed
            new["t"][moved_to[kept]] = old["t"][kept]
        elif len(old):
            new[moved_to[kept]] = old[kept]
        self.ids, self._rows = ids, new


def _blank(count: int, dim: int) -> Array:
    times = [("t", "f8"), ("at", "f8"), ("heard", "f8")]  # `t` is Unix time, the others site time
    told = [("status", "U9"), ("position", "f8", dim), ("accuracy", "f8"), ("moving", "?")]
    rows = np.zeros(count, [*times, *told, ("owed", "?")])
    rows["t"] = np.nan  # no topic yet
    return rows


def position_payloads(
    solution: Solution, rows: list[int], times: Floats, extras: Sequence[Sequence[Mapping]] = ()
) -> Iterator[bytes]:
    """Yield the message of each row. `extras` holds further keys, a mapping per row."""
    positions = _rounded(solution.positions[rows].T, DECIMALS)
    columns: dict[str, list[Any]] = {
        "id": [solution.ids[row] for row in rows],
        "t": times.tolist(),
        "status": solution.status[rows].tolist(),
        "frame": [solution.frame] * len(rows),
        **dict(zip("xyz", positions, strict=False)),
        "accuracy": _rounded(solution.accuracy[rows], DECIMALS),
        "covariance": _rounded(solution.covariances[rows], 2 * DECIMALS + 2),
        "links": solution.links[rows].tolist(),
        "moving": solution.moving[rows].tolist(),
        "velocity": _rounded(solution.velocities[rows], DECIMALS),
    }
    for index, values in enumerate(zip(*columns.values(), strict=True)):
        message = dict(zip(columns, values, strict=True))
        if message["status"] == "unlocated":
            message["covariance"] = message["velocity"] = None
        for extra in extras:
            message.update(extra[index])
        yield to_json(message, inf_nan_mode="null")


def _rounded(values: Floats, decimals: int) -> list[Any]:
    return (values.round(decimals) + 0.0).tolist()  # adding zero turns -0.0 into 0.0
