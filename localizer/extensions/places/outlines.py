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
from localizer.io.settings.extensions import FloorSettings, ZoneSettings
from localizer.tracking.building import Plan, Room

_ON_EDGE_M = 1e-6  # a point this near an edge is inside, so that a node on a wall has a zone
_SAMPLES = 64  # of a Gaussian that lies across a border
_CLEAR = 1.3  # margins inside a zone, at which next to none of the Gaussian is outside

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


@kernel
def _chances(
    shapes: Array, corners: Floats, zones: Ints, points: Floats, covariances: Floats,
    margins: Floats, out: Floats,
) -> None:  # fmt: skip
    """The samples lie on a sunflower's spiral, so that each stands for the same probability."""
    sample, one = np.zeros((1, 3)), np.ones((1, 2))
    for i in range(len(zones)):
        out[i] = 1.0
        if _depth(shapes, corners, zones[i], points, margins, i) > _CLEAR:
            continue
        a = math.sqrt(covariances[i, 0, 0]) + 1e-12
        b = covariances[i, 0, 1] / a
        c = math.sqrt(max(covariances[i, 1, 1] - b * b, 0.0))
        upward = math.sqrt(covariances[i, 2, 2]) if covariances.shape[1] == 3 else 0.0
        for k in range(_SAMPLES):
            radius, turn = math.sqrt(-2.0 * math.log((k + 0.5) / _SAMPLES)), 2.399963 * k
            u, v = radius * math.cos(turn), radius * math.sin(turn)
            sample[0, 0], sample[0, 1] = points[i, 0] + a * u, points[i, 1] + b * u + c * v
            sample[0, 2] = points[i, 2] + upward * radius * math.cos(1.7 * k)
            out[i] -= (_depth(shapes, corners, zones[i], sample, one, 0) < 0.0) / _SAMPLES


def _smallest_first(zones: Sequence[ZoneSettings]) -> list[ZoneSettings]:
    import shapely  # here, so that a site with no zones does not load it

    return sorted(zones, key=lambda z: (shapely.Polygon(z.polygon).area, _thickness(z)))


def plan_of(zones: Sequence[ZoneSettings], floors: Sequence[FloorSettings]) -> Plan:
    """Return the building as the engine takes it. Its rooms have the numbers of `Outlines`."""
    heights = {floor.name: floor.height for floor in floors}
    rooms = [
        Room(zone.polygon, zone.height or heights.get(zone.floor or "", (-math.inf, math.inf)))
        for zone in (_smallest_first(zones) if zones else ())
    ]
    return Plan(rooms, list(heights.values()))


class Outlines:
    """A site's zones, numbered from the smallest, under a grid that lists those in each cell."""

    def __init__(self, zones: Sequence[ZoneSettings], floors: Sequence[str]) -> None:
        import shapely

        self.zones = _smallest_first(zones)
        regions = shapely.make_valid([shapely.Polygon(zone.polygon) for zone in self.zones])
        self._regions = shapely.STRtree(regions)
        self._corners = np.array([corner for zone in self.zones for corner in zone.polygon])
        self._shapes = shapes = np.zeros(len(zones), _SHAPE)
        shapes["end"] = np.cumsum([len(zone.polygon) for zone in self.zones])
        shapes["first"][1:] = shapes["end"][:-1]
        shapes["floor"] = [floors.index(z.floor) if z.floor else NOWHERE for z in self.zones]
        self.floors: Ints = shapes["floor"]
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

    def chances(self, zones: Ints, points: Floats, covariances: Floats, margins: Floats) -> Floats:
        """Return how much of the Gaussian round each point lies in its zone."""
        out = np.empty(len(zones))
        _chances(self._shapes, self._corners, zones, points, covariances, margins, out)
        return out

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
