"""Which zone holds a point, and how far inside or outside a zone it is.

shapely compares the zones with each other, once. Points are compared in every cycle, and for that
there is a kernel: with 10,000 nodes in 100 zones it takes 0.8 ms, where shapely's tree and its
distances take 7 ms.
"""

import math
from collections.abc import Sequence

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import kernel
from localizer.extensions.places.hysteresis import NOWHERE
from localizer.io.settings.extensions import ZoneSettings

_ON_EDGE_M = 1e-6  # a point this near an edge is inside, so that a node on a wall has a zone

_SHAPE = np.dtype(
    [("first", np.int64), ("end", np.int64), ("floor", np.int64), ("low", float), ("high", float)]
)


@kernel
def _depth(
    shapes: Array, corners: Floats, zone: int, points: Floats, margins: Floats, i: int
) -> float:
    """Return how many margins point i is inside the zone; negative if outside."""
    shape, x, y, z = shapes[zone], points[i, 0], points[i, 1], points[i, 2]
    nearest, inside, last = np.inf, False, shape.end - 1
    for k in range(shape.first, shape.end):
        px, py = x - corners[k, 0], y - corners[k, 1]
        ex, ey = corners[last, 0] - corners[k, 0], corners[last, 1] - corners[k, 1]
        along = min(max((px * ex + py * ey) / (ex * ex + ey * ey), 0.0), 1.0)
        nearest = min(nearest, (px - along * ex) ** 2 + (py - along * ey) ** 2)
        if (corners[k, 1] > y) != (corners[last, 1] > y) and px < py * ex / ey:
            inside = not inside
        last = k
    across = (math.sqrt(nearest) if inside else -math.sqrt(nearest)) + _ON_EDGE_M
    upward = min(z - shape.low, shape.high - z) + _ON_EDGE_M
    return min(across / margins[i, 0], upward / margins[i, 1])


@kernel
def _compare(
    shapes: Array, corners: Floats, starts: Ints, members: Ints, cells: Ints, points: Floats,
    margins: Floats, floors: Ints, held: Ints, found: Ints, evidence: Floats,
) -> None:  # fmt: skip
    for i in range(len(points)):
        for k in range(starts[cells[i]], starts[cells[i] + 1]):
            zone = members[k]
            if shapes[zone].floor == NOWHERE or shapes[zone].floor == floors[i]:
                depth = _depth(shapes, corners, zone, points, margins, i)
                if depth >= 0.0:
                    found[i], evidence[i] = zone, depth
                    break
        zone = held[i]
        if zone < 0 or zone == found[i]:
            continue
        depth = _depth(shapes, corners, zone, points, margins, i)
        if shapes[zone].floor != NOWHERE and shapes[zone].floor != floors[i]:
            evidence[i] = np.inf  # the floor has had its own hysteresis
        elif depth < 0.0:
            evidence[i] = -depth


class Outlines:
    """A site's zones, numbered from the smallest, under a grid that lists those in each cell."""

    def __init__(self, zones: Sequence[ZoneSettings], floors: Sequence[str]) -> None:
        import shapely  # here, so that a site with no zones does not load it

        self.zones = sorted(zones, key=lambda z: (shapely.Polygon(z.polygon).area, _thickness(z)))
        regions = shapely.make_valid([shapely.Polygon(zone.polygon) for zone in self.zones])
        self._regions = shapely.STRtree(regions)
        self._corners = np.array([corner for zone in self.zones for corner in zone.polygon])
        self._shapes = shapes = np.zeros(len(zones), _SHAPE)
        shapes["end"] = np.cumsum([len(zone.polygon) for zone in self.zones])
        shapes["first"][1:] = shapes["end"][:-1]
        shapes["floor"] = [floors.index(z.floor) if z.floor else NOWHERE for z in self.zones]
        heights = np.array([zone.height or (-np.inf, np.inf) for zone in self.zones])
        shapes["low"], shapes["high"] = heights.T
        lows = np.minimum.reduceat(self._corners, shapes["first"]) - _ON_EDGE_M
        highs = np.maximum.reduceat(self._corners, shapes["first"]) + _ON_EDGE_M
        self._side = 3 * math.isqrt(len(zones)) + 1
        self._origin = lows.min(axis=0)
        self._pitch = (highs.max(axis=0) - self._origin) / self._side
        cells: list[list[int]] = [[] for _ in range(self._side**2)]
        boxes = np.hstack([self._cells(lows), self._cells(highs) + 1]).tolist()
        for zone, (left, bottom, right, top) in enumerate(boxes):
            for column in range(left, right):
                for row in range(bottom, top):
                    cells[column * self._side + row].append(zone)
        self._starts = np.cumsum([0, *map(len, cells)])
        self._members = np.array([zone for cell in cells for zone in cell])

    def compare(
        self, points: Floats, margins: Floats, floors: Ints, held: Ints
    ) -> tuple[Ints, Floats]:
        """Return the smallest zone that holds each point, and the evidence against `held`.

        Points are finite and 3-D, and each has a horizontal and a vertical margin. The evidence
        is how many margins a point is outside the zone it holds, or else inside the one found.
        """
        found, evidence = np.full(len(points), NOWHERE), np.zeros(len(points))
        cells = self._cells(points[:, :2])
        _compare(
            self._shapes, self._corners, self._starts, self._members,
            cells[:, 0] * self._side + cells[:, 1], points, margins, floors, held, found, evidence,
        )  # fmt: skip
        return found, evidence

    def around(self, zone: int) -> list[int]:
        """Return this zone and those that hold all of it, from the inside out."""
        shapes, shape = self._shapes, self._shapes[zone]
        region = self._regions.geometries[zone]
        near = np.sort(self._regions.query(region))
        taller = (shapes["low"] <= shape["low"]) & (shapes["high"] >= shape["high"])
        level = np.isin(shapes["floor"], (NOWHERE, shape["floor"]))
        return [
            other
            for other in near[(taller & level)[near]].tolist()
            if self._regions.geometries[other].buffer(_ON_EDGE_M).covers(region)
        ]

    def _cells(self, points: Floats) -> Ints:
        return np.clip((points - self._origin) / self._pitch, 0, self._side - 1).astype(np.int64)


def _thickness(zone: ZoneSettings) -> tuple[float, bool]:
    return zone.height[1] - zone.height[0] if zone.height else math.inf, zone.floor is None
