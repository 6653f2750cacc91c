"""What the user says of a site: its anchors, its dimension, and its nodes' heights and habits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TypeVar

import numpy as np

from localizer.base.arrays import Floats
from localizer.base.ids import id_key, id_problem
from localizer.network.frame import best_plane, is_relative, span

Anchors = Mapping[str, Sequence[float]]
Bounds = Sequence[float]
T = TypeVar("T")
_LARGEST_COORDINATE = 1e9
_STOREY_M, _HALL_M = 3.0, 15.0  # the least and the most that the floor is below the anchors


def _bounds(name: str, given: Bounds, dim: int) -> tuple[float, float]:
    if len(given) != 2 or not given[0] <= given[1]:
        raise ValueError(f"{name} must be (low, high) with low <= high, not {tuple(given)}")
    if dim != 3:
        raise ValueError(f"{name} bounds z, but the site is 2-D; give anchors a z, or set dim to 3")
    return float(given[0]), float(given[1])


def _likely_heights(anchors: Floats) -> tuple[float, float]:
    """Bound z in a plan view: down to the floor, and a storey beyond the anchors unless they are
    level.

    Under level anchors either side gives the same plan, so one is enough."""
    low, high = anchors.min(), anchors.max()
    return low - min(max(low, _STOREY_M), _HALL_M), high + _STOREY_M * (
        high - low > 0.1 * _STOREY_M
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Geometry:
    dim: int  # that it is solved in
    shown: int  # that it is reported in: less, in a plan view
    anchor_ids: list[str]
    anchors: Floats  # (count, 3), in the user's coordinates
    anchor_sigmas: Floats
    height: tuple[float, float]
    node_heights: Sequence[tuple[str, tuple[float, float]]]
    stale_after: float = math.inf
    node_stale_after: Sequence[tuple[str, float]] = ()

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
        shown, dim = dim, max(dim, *widths, 2)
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
        if height is None and shown < dim:
            height = _likely_heights(points[:, 2])
        return Geometry(
            dim=dim,
            shown=shown,
            anchor_ids=[name.strip() for name in given],
            anchors=points,
            anchor_sigmas=np.array([sigmas.get(id_key(name), 0.0) for name in given], float),
            height=(-math.inf, math.inf) if height is None else _bounds("height", height, dim),
            node_heights=[
                (id_key(pattern), _bounds(f"the height of {pattern!r}", bounds, dim))
                for pattern, bounds in node_heights
            ],
        )

    @cached_property
    def relative(self) -> bool:
        return is_relative(self.anchors[:, : self.dim])

    @cached_property
    def middle(self) -> Floats:
        """The mean of the anchors, less the origin."""
        return self.anchors.mean(axis=0) - self.origin if len(self.anchors) else np.zeros(3)

    @cached_property
    def plane(self) -> Floats:
        """The plane, or in 2-D the line, that the anchors lie in, less the origin; else NaN."""
        anchors = (self.anchors - self.origin)[:, : self.dim]
        return best_plane(anchors) if span(anchors) == self.dim - 1 else np.full(4, np.nan)

    @property
    def origin(self) -> Floats:
        """A round point near the anchors, taken off all coordinates before any arithmetic."""
        return np.round(self.anchors.mean(axis=0), -2) if len(self.anchors) else np.zeros(3)


def by_pattern(node_id: str, rules: Sequence[tuple[str, T]], otherwise: T) -> T:
    """Return the value of the first rule whose glob pattern, as `id_key` gives it, fits the id."""
    key = id_key(node_id)
    return next((value for pattern, value in rules if fnmatchcase(key, pattern)), otherwise)
