"""Where the fixed nodes stand, and which of them hear each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.errors import InputError
from localizer.base.limits import Limits

LAYOUTS = ("square", "c-shape", "corridor", "cube")
SPACING_M = 5.0  # a node for each 25 m² or 125 m³
_SAMPLED_NODES = 4000  # enough to judge the mean degree of any number


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """Fixed nodes, a row each, and their links."""

    ids: list[str]
    positions: Floats
    pairs: Ints  # (m, 2) rows, the lower first
    anchor_rows: Ints
    reach: float

    @property
    def dim(self) -> int:
        return self.positions.shape[1]

    @cached_property
    def anchors(self) -> dict[str, tuple[float, ...]]:
        return {self.ids[row]: tuple(self.positions[row].tolist()) for row in self.anchor_rows}

    @property
    def distances(self) -> Floats:
        """The true length of each link."""
        ends = self.positions[self.pairs]
        return np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)


def make_network(
    layout: str | Mapping[str, Sequence[float]] = "square",
    nodes: int = 100,
    *,
    degree: float = 14.0,
    reach: float | None = None,
    anchors: int = 8,
    prune: bool = False,
    seed: int = 0,
) -> Network:
    """Scatter `nodes` over one of LAYOUTS, or take positions by id, and link those within reach.

    Without a `reach`, it is chosen to give the mean `degree`. `prune` then removes nodes until
    each has dim + 2 links. The anchors are drawn at random from those that remain.
    """
    rng = np.random.default_rng([seed, 0])
    if isinstance(layout, str):
        positions = _scatter(layout, nodes, rng)
        ids = [f"n{row}" for row in range(nodes)]
    else:
        positions, ids = np.array(list(layout.values()), float), list(layout)
    if len(ids) < 2:
        raise InputError("A network needs two nodes or more.")

    tree = KDTree(positions)
    if reach is None:
        reach = _reach_for(degree, tree, rng)
    _refuse_too_many_links(tree, reach, rng)
    pairs = tree.query_pairs(reach, output_type="ndarray").astype(np.int64)
    pairs = pairs[np.argsort(pairs[:, 0] * len(ids) + pairs[:, 1])]
    if prune:
        kept = _core(len(ids), pairs, positions.shape[1] + 2)
        pairs = (np.cumsum(kept) - 1)[pairs[kept[pairs].all(axis=1)]]
        positions, ids = positions[kept], [ids[row] for row in np.flatnonzero(kept)]
    if not len(pairs):
        raise InputError(f"No links are left at a reach of {reach:.3g} m. Raise reach or degree.")
    if anchors > len(ids):
        raise InputError(f"Cannot pick {anchors} anchors among {len(ids)} nodes. Ask for fewer.")
    anchor_rows = np.sort(rng.choice(len(ids), anchors, replace=False))
    return Network(ids=ids, positions=positions, pairs=pairs, anchor_rows=anchor_rows, reach=reach)


def _scatter(layout: str, nodes: int, rng: np.random.Generator) -> Floats:
    area = nodes * SPACING_M**2
    if layout == "square":
        return rng.random((nodes, 2)) * np.sqrt(area)
    if layout == "corridor":
        return rng.random((nodes, 2)) * [25.0, 1.0] * np.sqrt(area / 25)
    if layout == "cube":
        return rng.random((nodes, 3)) * np.cbrt(nodes) * SPACING_M
    if layout == "c-shape":
        # A square of 4 by 4 tiles without the 3 by 2 that open it to the right.
        tiles = np.array([(x, y) for x in range(4) for y in range(4) if x == 0 or y in (0, 3)])
        points = tiles[rng.integers(len(tiles), size=nodes)] + rng.random((nodes, 2))
        return points * np.sqrt(area / len(tiles))
    raise InputError(f"There is no layout {layout!r}. Use one of {', '.join(LAYOUTS)}.")


def _sample(tree: KDTree, rng: np.random.Generator) -> Floats:
    return tree.data[rng.permutation(tree.n)[:_SAMPLED_NODES]]


def _reach_for(degree: float, tree: KDTree, rng: np.random.Generator) -> float:
    """Return the distance within which nodes have `degree` neighbours on average."""
    points = _sample(tree, rng)
    nearest = min(tree.n - 1, int(4 * degree) + 8)
    distances = np.sort(tree.query(points, nearest + 1)[0][:, 1:], axis=None)
    wanted = int(np.clip(round(degree * len(points)), 1, len(distances)))
    return float(distances[wanted - 1]) * (1 + 1e-9)


def _refuse_too_many_links(tree: KDTree, reach: float, rng: np.random.Generator) -> None:
    heard = tree.query_ball_point(_sample(tree, rng)[:200], reach, return_length=True)
    if tree.n * (heard.mean() - 1) / 2 > Limits().links:
        raise InputError(f"That makes over {Limits().links:,} links. Lower reach or degree.")


def _core(nodes: int, pairs: Ints, least: int) -> Bools:
    """Return the nodes that have `least` links or more among themselves."""
    while True:
        kept = np.bincount(pairs.ravel(), minlength=nodes) >= least
        inside = kept[pairs[:, 0]] & kept[pairs[:, 1]]
        if inside.all():
            return kept
        pairs = pairs[inside]
