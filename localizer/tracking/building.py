"""Where a device can be: a lattice of cells over each storey, with the prior probability of each.

Devices stay in the building: in its rooms if they are given, else among the receivers. People put
receivers where they spend their time, so a room that has one is the likelier.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel

_FINEST_M = 0.4  # of a cell
_MOST_CELLS = 12_000  # a large site gets coarser ones, as its receivers are farther apart too
_MOST_ENTRIES = 20_000_000  # of cells times receivers, at five bytes each
_MARGIN_M = 0.5  # beyond the receivers
_CARRIED_M = 1.0  # above the floor
_STOREY_M = 2.8  # where no floors are given
_WITH_RECEIVER = 4.0  # times the prior of a room that has none
_OUTSIDE = 0.02  # of that, for a place in no room, if rooms cover most of the building
_NEAR_WALL_M = 0.3  # a receiver that is so near a room, and in none, is that room's


@dataclass(frozen=True)
class Room:
    polygon: Sequence[Sequence[float]]
    heights: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class Plan:
    """What the user says of the building, in the anchors' coordinates."""

    rooms: Sequence[Room] = ()  # where they overlap, the first counts
    floors: Sequence[tuple[float, float]] = ()  # the bottom and the top of each, lowest first


@dataclass(frozen=True, kw_only=True, eq=False)
class Lattice:
    """Arrays over the cells are flat, in the order of (storey, y, x)."""

    x: Floats
    y: Floats
    z: Floats  # of each storey
    borders: Floats  # the heights between storeys
    rooms: Ints  # each cell's, or the number of rooms if it is in none
    prior: NDArray[np.float32]

    @property
    def pitch(self) -> float:
        return float(self.x[1] - self.x[0])

    def log_distances(self, point: Floats, near: float) -> NDArray[np.float32]:
        """Return log(d + near) from each cell, whose own width keeps d from being zero."""
        squares = [
            (axis - at) ** 2 for axis, at in zip((self.x, self.y, self.z), point, strict=True)
        ]
        d = np.sqrt(
            squares[2][:, None, None] + squares[1][:, None] + squares[0] + self.pitch**2 / 4
        )
        return np.log(d + near).astype(np.float32).ravel()

    def walls(self, point: Floats) -> NDArray[np.uint8]:
        """Return how many borders of rooms lie between each cell and a point, on the cell's
        storey."""
        counts = np.zeros(len(self.rooms), np.uint8)
        if self.rooms.any():
            i, j = np.abs(self.x - point[0]).argmin(), np.abs(self.y - point[1]).argmin()
            _count_walls(self.rooms, len(self.x), len(self.y), int(i), int(j), counts)
        return counts


@kernel
def _count_walls(
    rooms: Ints, width: int, height: int, i0: int, j0: int, counts: NDArray[np.uint8]
) -> None:
    for cell in range(len(rooms)):
        i, j, base = cell % width, cell // width % height, cell - cell % (width * height)
        steps, last, count = min(max(abs(i - i0), abs(j - j0)), 40), rooms[cell], 0
        for step in range(1, steps):  # short of the point, which may be on a wall itself
            share = step / steps
            room = rooms[base + round(j + share * (j0 - j)) * width + round(i + share * (i0 - i))]
            last, count = room, count + (room != last)
        counts[cell] = count


def _storeys(
    plan: Plan, receivers: Floats, heights: Sequence[float], base: float
) -> tuple[Floats, Floats]:
    """Return the height at which a device is carried on each storey, and the borders between
    them."""
    floors = np.reshape(plan.floors, (-1, 2)) - base
    if not len(floors):
        bounded, z = heights[1] - heights[0] < np.inf, receivers[:, 2]
        low, high = heights if bounded else (min(z.min(), max(z.min() - _STOREY_M, -base)), z.max())
        edges = np.linspace(low, high, 1 + int(np.clip(round((high - low) / _STOREY_M), 1, 20)))
        floors = np.column_stack([edges[:-1], edges[1:]])
    carried = np.minimum(floors[:, 0] + _CARRIED_M, floors.mean(axis=1))
    return np.clip(carried, heights[0], heights[1]), (floors[1:, 0] + floors[:-1, 1]) / 2


def _rooms_of(plan: Plan, points: Floats, near: float = 0.0) -> Ints:
    import shapely  # it takes 20 ms to load, and a site with no rooms has no use for it

    found = np.full(len(points), len(plan.rooms))
    for number, room in reversed(list(enumerate(plan.rooms))):
        level: Bools = (points[:, 2] >= room.heights[0]) & (points[:, 2] <= room.heights[1])
        found[
            level
            & shapely.intersects_xy(shapely.Polygon(room.polygon).buffer(near), *points[:, :2].T)
        ] = number
    return found


def lattice_of(plan: Plan, receivers: Floats, heights: Sequence[float], origin: Floats) -> Lattice:
    """`receivers` and the bounds on a device's height are less the `origin`, and so is the
    result."""
    z, borders = _storeys(plan, receivers, heights, origin[2])
    box = receivers[:, :2].min(axis=0) - _MARGIN_M, receivers[:, :2].max(axis=0) + _MARGIN_M
    # Receivers on one wall span no area, and the devices are not in that wall.
    short = np.maximum(0.3 * (box[1] - box[0]).max() - (box[1] - box[0]), 0.0) * (not plan.rooms)
    corners = np.vstack(
        [
            box[0] - short / 2,
            box[1] + short / 2,
            *(np.subtract(r.polygon, origin[:2]) for r in plan.rooms),
        ]
    )
    low, size = corners.min(axis=0), np.ptp(corners, axis=0)
    pitch = max(
        _FINEST_M,
        math.sqrt(size.prod() * len(z) / min(_MOST_CELLS, _MOST_ENTRIES / len(receivers))),
        size.max() / 1000,
    )
    counts = np.maximum(np.ceil(size / pitch), 2)
    x, y = (
        low[a] + size[a] / 2 + pitch * (np.arange(counts[a]) - (counts[a] - 1) / 2)
        for a in range(2)
    )
    cells = np.stack(np.meshgrid(z, y, x, indexing="ij")[::-1], axis=-1).reshape(-1, 3)
    rooms, prior = np.zeros(len(cells), np.int64), np.ones(len(cells))
    if count := len(plan.rooms):
        rooms, theirs = _rooms_of(plan, cells + origin), _rooms_of(plan, receivers + origin)
        theirs = np.where(theirs < count, theirs, _rooms_of(plan, receivers + origin, _NEAR_WALL_M))
        among = ((cells[:, :2] >= box[0]) & (cells[:, :2] <= box[1])).all(axis=1)
        whole = np.mean(rooms[among] < count) > 0.5 if among.any() else True
        inside = np.where(np.isin(rooms, theirs) & whole, _WITH_RECEIVER, 1.0)
        prior = np.where(rooms < count, inside, among * (_OUTSIDE if whole else 1.0))
    return Lattice(
        x=x, y=y, z=z, borders=borders, rooms=rooms, prior=(prior / prior.sum()).astype(np.float32)
    )
