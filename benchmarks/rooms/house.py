"""Simulated houses, in which people carry Bluetooth devices from room to room.

The signal falls with an exponent of 2.2, by 3 dB for each wall and by 10 dB for each floor. Each
receiver has 6 dB of shadowing that is steady in space over about 2 m. A body takes up to 8 dB, each
radio has a gain of its own, and each reading fades. Receivers smooth their readings, turn them
into metres as ESPresense does, and report none beyond 16 m.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.io.settings import Settings

STOREY_M = 2.8
_WAVES = 40  # that make up a field of shadowing


def _row(y0: float, y1: float, *xs: float) -> list[tuple[float, float, float, float]]:
    return [(left, y0, right, y1) for left, right in pairwise(xs)]


# Each storey's rooms, as (left, bottom, right, top).
PLANS = {
    "square": [
        _row(0, 4.5, 0, 5.5, 10) + _row(4.5, 8.5, 0, 3.5, 6, 10),
        _row(0, 4, 0, 3.5, 6.5, 10) + _row(4, 8.5, 0, 5, 10),
    ],
    "terrace": [_row(0, 5, 0, 4, 7.5, 10, 13, 16), _row(0, 5, 0, 3.5, 6, 9.5, 12.5, 16)],
    "hallway": [
        _row(0, 4, 0, 6, 12) + _row(4, 5.5, 0, 12) + _row(5.5, 9.5, 0, 5, 12),
        _row(0, 4, 0, 7, 12) + _row(4, 5.5, 0, 12) + _row(5.5, 9.5, 0, 6, 12),
    ],
}


def block(
    columns: int, rows: int, storeys: int, side: float
) -> list[list[tuple[float, float, float, float]]]:
    """Return a plan of square rooms."""
    xs = (side * np.arange(columns + 1)).tolist()
    return [[room for k in range(rows) for room in _row(side * k, side * (k + 1), *xs)]] * storeys


@dataclass(frozen=True)
class Second:
    t: float
    rooms: Ints  # the true one of each device
    places: Floats
    ranges: Floats  # by device and receiver; NaN where there was no report


class House:
    """Seven rooms in ten have a receiver on a wall. People stay in the others a third as often."""

    def __init__(
        self,
        plan: list,
        seed: int,
        *,
        wall_db: float = 3.0,
        shadow_db: float = 6.0,
        devices: int = 3,
        reach: float = 16.0,
    ) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._reach = reach
        self.boxes = np.array([room for storey in plan for room in storey], float)
        self.storeys = np.repeat(np.arange(len(plan)), [len(storey) for storey in plan])
        self.fitted = np.sort(rng.permutation(len(self.boxes))[: round(0.7 * len(self.boxes))])
        self.receivers = np.array([self._on_a_wall(room) for room in self.fitted])
        self.gains = rng.normal(0, 3, len(self.fitted))
        self.wall_db, self.shadow_db, self._powers = wall_db, shadow_db, rng.normal(0, 3, devices)

    @property
    def anchors(self) -> dict[str, list[float]]:
        return {f"receiver-{k}": place for k, place in enumerate(self.receivers.tolist())}

    @property
    def settings(self) -> Settings:
        floors = [
            {"name": f"floor-{k}", "height": (STOREY_M * k, STOREY_M * (k + 1))}
            for k in np.unique(self.storeys).tolist()
        ]
        zones = [
            {
                "name": f"room-{k}",
                "floor": f"floor-{self.storeys[k]}",
                "polygon": [(a, b), (c, b), (c, d), (a, d)],
            }
            for k, (a, b, c, d) in enumerate(self.boxes.tolist())
        ]
        return Settings.model_validate(
            {"site": "house", "dim": 3, "floors": floors, "zones": zones}
        )

    def room_at(self, points: Floats) -> Ints:
        """Return the room that holds each point, or -1."""
        flat = points[..., None, :2]
        holds = ((flat >= self.boxes[:, :2]) & (flat <= self.boxes[:, 2:])).all(axis=-1)
        holds &= points[..., 2:] // STOREY_M == self.storeys
        return np.where(holds.any(axis=-1), holds.argmax(axis=-1), -1)

    def live(self, seconds: int) -> Iterator[Second]:
        rng, shape = self._rng, (len(self._powers), len(self.receivers))
        walks = np.stack([self._walk(seconds) for _ in self._powers], axis=1)
        waves = rng.normal(0, 1 / 1.4, (shape[1], _WAVES, 3))  # the correlation is 1/e at 2 m
        phases = rng.uniform(0, 2 * np.pi, (shape[1], _WAVES))
        facing, smoothed = rng.uniform(0, 2 * np.pi, shape[0]), np.zeros(shape)
        steady, before = np.zeros(shape), np.full((shape[0], 3), np.nan)
        for t, places in enumerate(walks):
            if (going := (places != before).any(axis=1)).any():
                shadow = np.cos(np.einsum("rwa,da->drw", waves, places[going]) + phases).sum(axis=2)
                steady[going] = self.shadow_db * np.sqrt(2 / _WAVES) * shadow - self._loss(
                    places[going]
                )
            turning = going | (rng.random(shape[0]) < 1 / 60)
            facing, before = facing + turning * rng.normal(0, 1.0, shape[0]), places
            toward = self.receivers - places[:, None]
            body = 4 * (1 - np.cos(np.arctan2(toward[..., 1], toward[..., 0]) - facing[:, None]))
            level = steady - body + self.gains + self._powers[:, None] + rng.normal(0, 4, shape)
            smoothed += (level - smoothed) * (0.3 if t else 1.0)
            ranges = 10 ** (-smoothed / 27)
            ranges[(ranges > self._reach) | (rng.random(shape) < 0.3)] = np.nan
            yield Second(float(t), self.room_at(places), places, ranges)

    def _loss(self, places: Floats) -> Floats:
        """Walls are counted in the plan of the device's own storey."""
        toward = self.receivers - places[:, None]
        line = (
            places[:, None, None]
            + np.linspace(0, 1, 24)[:, None] * (toward * [1, 1, 0])[:, :, None]
        )
        walls = np.count_nonzero(np.diff(self.room_at(line)), axis=2)
        floors = np.abs(self.receivers[:, 2] // STOREY_M - places[:, 2:] // STOREY_M)
        return (
            22 * np.log10(np.linalg.norm(toward, axis=2) + 0.1) + self.wall_db * walls + 10 * floors
        )

    def _in(self, room: int, gap: float) -> Floats:
        place = self._rng.uniform(self.boxes[room, :2] + gap, self.boxes[room, 2:] - gap)
        return np.r_[place, STOREY_M * self.storeys[room] + self._rng.uniform(0.6, 1.3)]

    def _on_a_wall(self, room: int) -> Floats:
        place, wall = self._in(room, 0.3), self._rng.integers(4)
        place[wall % 2] = self.boxes[room, wall] + (0.1 if wall < 2 else -0.1)
        place[2] = STOREY_M * self.storeys[room] + self._rng.uniform(0.3, 2.0)
        return place

    def _walk(self, seconds: int) -> Floats:
        """Stay for about two minutes, then walk to another spot at 1 m/s, by the stairs if need
        be."""
        odds = np.where(np.isin(np.arange(len(self.boxes)), self.fitted), 3.0, 1.0)
        stairs = self.boxes[:, 2:].max(axis=0) / 2 + 0.1
        corners, times = [self._in(self._rng.choice(self.fitted), 0.4)], [0.0]
        while times[-1] < seconds:
            here, there = (
                corners[-1],
                self._in(self._rng.choice(len(odds), p=odds / odds.sum()), 0.4),
            )
            climbs = here[2] // STOREY_M != there[2] // STOREY_M
            corners.append(here)
            times.append(times[-1] + 20 + self._rng.exponential(100))
            by_stairs = [np.r_[stairs, here[2]], np.r_[stairs, there[2]]] if climbs else []
            for corner in [*by_stairs, there]:
                times.append(times[-1] + float(np.linalg.norm((corner - corners[-1]) * [1, 1, 3])))
                corners.append(corner)
        return np.column_stack(
            [np.interp(np.arange(seconds), times, axis) for axis in np.transpose(corners)]
        )
