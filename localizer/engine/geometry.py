"""What the user says of a site: its anchors, its dimension and its height bounds, checked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.ids import id_key, id_problem

Anchors = Mapping[str, Sequence[float]]
Bounds = Sequence[float]
_LARGEST_COORDINATE = 1e9


def _bounds(name: str, given: Bounds, dim: int) -> tuple[float, float]:
    if len(given) != 2 or not given[0] <= given[1]:
        raise ValueError(f"{name} must be (low, high) with low <= high, not {tuple(given)}")
    if dim != 3:
        raise ValueError(f"{name} bounds z, but the site is 2-D; give anchors a z, or set dim to 3")
    return float(given[0]), float(given[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Geometry:
    dim: int
    anchor_ids: list[str]
    anchors: Floats  # (count, 3), in the user's coordinates
    anchor_sigmas: Floats
    height: tuple[float, float]
    node_heights: Sequence[tuple[str, tuple[float, float]]]

    @staticmethod
    def of(
        anchors: Anchors | None,
        anchor_sigmas: Mapping[str, float] | None,
        dim: int | None,
        height: Bounds | None,
        node_heights: Sequence[tuple[str, Bounds]],
    ) -> "Geometry":
        given = {str(name): np.asarray(at, float).ravel() for name, at in (anchors or {}).items()}
        widths = {len(at) for at in given.values()}
        if len(widths) > 1 or not widths <= {2, 3}:
            raise ValueError("anchors must all have two coordinates, or all three")
        if dim is None:
            dim = max(widths, default=2)
        if dim not in (2, 3):
            raise ValueError(f"dim must be 2 or 3, not {dim!r}")
        if widths == {2} and dim == 3:
            raise ValueError("dim is 3, but the anchors have no z; add it, or set dim to 2")
        sigmas = {id_key(str(name)): sigma for name, sigma in (anchor_sigmas or {}).items()}
        points, seen = np.zeros((len(given), 3)), set()
        for row, (name, at) in enumerate(given.items()):
            if problem := id_problem(name):
                raise ValueError(f"the anchor id {name!r} {problem}")
            if id_key(name) in seen:
                raise ValueError(f"the anchor {name!r} is given twice; ids ignore case and spaces")
            if not (np.abs(at) < _LARGEST_COORDINATE).all():
                raise ValueError(f"the anchor {name!r} is at {at.tolist()}; give it in metres")
            if not 0 <= sigmas.get(id_key(name), 0.0) < math.inf:
                raise ValueError(f"the sigma of anchor {name!r} must be 0 or more")
            seen.add(id_key(name))
            points[row, :dim] = at[:dim]
        return Geometry(
            dim=dim,
            anchor_ids=[name.strip() for name in given],
            anchors=points,
            anchor_sigmas=np.array([sigmas.get(id_key(name), 0.0) for name in given], float),
            height=(-math.inf, math.inf) if height is None else _bounds("height", height, dim),
            node_heights=[
                (id_key(pattern), _bounds(f"the height of {pattern!r}", bounds, dim))
                for pattern, bounds in node_heights
            ],
        )

    @property
    def origin(self) -> Floats:
        """A round point near the anchors, taken off all coordinates before any arithmetic."""
        return np.round(self.anchors.mean(axis=0), -2) if len(self.anchors) else np.zeros(3)

    def height_of(self, node_id: str) -> tuple[float, float]:
        key = id_key(node_id)
        matches = (bounds for pattern, bounds in self.node_heights if fnmatchcase(key, pattern))
        return next(matches, self.height)
