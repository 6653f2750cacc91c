"""The nodes that are known, and the way from an id to its row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from localizer.base.arrays import Array, Bools, Ints
from localizer.base.ids import id_key, id_problem
from localizer.engine.geometry import Geometry, by_pattern
from localizer.engine.solution import RADIUS_95
from localizer.engine.tables import ANCHOR, UNLOCATED, Node, Nodes, Table, blank_node

BAD_ID, FULL = -1, -2


class Roster(dict[Any, int]):
    """Maps each spelling of an id to its row; looking up a new id gives it one.

    It is a dict so that a whole batch of known ids is resolved without leaving C."""

    def __init__(self, geometry: Geometry, limit: int) -> None:
        super().__init__()
        self.table = Table(Node)
        self.names: list[str] = []
        self.next_key = 0
        self._limit = self._room = limit
        self._by_key: dict[str, int] = {}
        self._shared: list[str] | None = None
        self.set_geometry(geometry)

    @property
    def nodes(self) -> Nodes:
        return self.table.rows

    @property
    def ids(self) -> list[str]:
        """The names in a list that never changes, and stays the same object while they do."""
        if self._shared is None:
            self._shared = self.names.copy()
        return self._shared

    def __missing__(self, spelling: Any) -> int:
        name = str(spelling).strip()
        if spelling is None or id_problem(name):
            return BAD_ID
        key = id_key(name)
        row = self._by_key.get(key)
        if row is None:
            if len(self.names) >= self._room:
                return FULL
            row = self._by_key[key] = len(self.names)
            self.names.append(name)
            self._shared = None
        if len(self) < 4 * len(self.names) + 100 and len(str(spelling)) < len(name) + 16:
            self[spelling] = row  # spellings are unbounded, so only so many are remembered
        return row

    def rows_of(self, ids: Sequence[Any], *, beyond_limit: bool = False) -> Array:
        """Return each id's row, or BAD_ID, or FULL."""
        self._room = len(self.names) + len(ids) if beyond_limit else self._limit
        rows = np.fromiter(map(self.__getitem__, ids), np.int32, len(ids))
        known = len(self.nodes)
        if len(self.names) > known:
            self.table.resize(len(self.names))
            new = self.nodes[known:]
            new[:] = blank_node()
            new["key"] = self.next_key + np.arange(len(new))
            self.next_key += len(new)
            self._apply_rules(known)
        return rows

    def set_geometry(self, geometry: Geometry) -> None:
        """Mark the anchors and the height bounds. Positions are left in the old origin."""
        self.geometry, self.origin = geometry, geometry.origin
        rows, nodes = self.rows_of(geometry.anchor_ids, beyond_limit=True), self.nodes
        self.unplace(np.flatnonzero(nodes["status"] == ANCHOR))
        nodes["anchor"], nodes["anchor_sigma"], nodes["suspect"] = np.nan, 0.0, False
        nodes["anchor"][rows] = nodes["position"][rows] = geometry.anchors - self.origin
        nodes["anchor_sigma"][rows] = geometry.anchor_sigmas
        nodes["status"][rows], nodes["placed"][rows] = ANCHOR, True
        nodes["covariance"][rows] = geometry.anchor_sigmas[:, None, None] ** 2 * np.diag(
            [1, 1, geometry.dim - 2]
        )
        nodes["accuracy"][rows] = geometry.anchor_sigmas * RADIUS_95[geometry.shown]
        nodes["alternative"][rows] = np.nan
        for row, name in zip(rows, geometry.anchor_ids, strict=True):
            self.names[row], self._shared = name, None
        self._apply_rules(0)

    def _apply_rules(self, first: int) -> None:
        nodes, geometry = self.nodes[first:], self.geometry
        names = self.names[first:]
        nodes["heights"], nodes["stale_after"] = geometry.height, geometry.stale_after
        if geometry.node_heights and names:
            nodes["heights"] = [
                by_pattern(n, geometry.node_heights, geometry.height) for n in names
            ]
        if rules := geometry.node_stale_after:
            nodes["stale_after"] = [by_pattern(n, rules, geometry.stale_after) for n in names]
        nodes["heights"] -= self.origin[2]
        nodes["heights"][nodes["status"] == ANCHOR] = (-np.inf, np.inf)

    def unplace(self, rows: Ints) -> None:
        """Take these nodes' positions away."""
        nodes = self.nodes
        for name in ("position", "covariance", "accuracy", "alternative"):
            nodes[name][rows] = np.nan
        for name in ("offset", "spare", "velocity", "moving", "solved"):
            nodes[name][rows] = 0
        nodes["status"][rows], nodes["track"][rows] = UNLOCATED, -1

    def keep(self, kept: Bools) -> None:
        self.table.keep(kept)
        rows = np.where(kept, np.cumsum(kept) - 1, -1).tolist()
        self.names = [name for name, row in zip(self.names, rows, strict=True) if row >= 0]
        self._by_key = {key: rows[row] for key, row in self._by_key.items() if rows[row] >= 0}
        spellings = {key: rows[row] for key, row in self.items() if rows[row] >= 0}
        self.clear()
        self.update(spellings)
        self._shared = None
