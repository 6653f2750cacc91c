"""Logs of one tag among anchors, with the truth."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from localizer.io.files import read_anchors, read_ranges

_TICK = 0.01


@dataclass(frozen=True, eq=False)
class Run:
    anchors: np.ndarray
    which: np.ndarray  # the anchor of each range
    ranges: np.ndarray
    times: np.ndarray
    track: np.ndarray  # rows of t, x, y


def position(track, t):
    return np.column_stack([np.interp(t, track[:, 0], track[:, axis]) for axis in (1, 2)])


def read_tracks(path: Path) -> dict[str, np.ndarray]:
    tracks = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        tracks.setdefault(row["id"], []).append([float(row[name]) for name in "txy"])
    return {name: np.array(rows) for name, rows in tracks.items()}


def measured(folder: Path) -> Run:
    anchors = read_anchors(folder / "anchors.csv").positions
    log = read_ranges(folder / "ranges.csv")
    which = np.array([list(anchors).index(target) for target in log.targets])
    (track,) = read_tracks(folder / "track.csv").values()
    return Run(np.array(list(anchors.values())), which, log.ranges, log.t, track)


def _wander(rng, side, speed, duration, stops, agility):
    """Steer for one random point after another, with `agility` seconds to change velocity."""
    x, v, goal, wait = side * rng.uniform(0.1, 0.9, 2), np.zeros(2), None, 0.0
    track = np.empty((int(duration / _TICK), 3))
    for tick in range(len(track)):
        if goal is None or np.hypot(*(goal - x)) < 0.5 * speed * agility:
            wait = rng.uniform(5, 40) if stops and goal is not None else 0.0
            goal = side * rng.uniform(0.1, 0.9, 2)
        wait -= _TICK
        wanted = speed * (goal - x) / np.hypot(*(goal - x)) * (wait <= 0)
        v += (wanted - v) * _TICK / agility
        x += v * _TICK
        track[tick] = tick * _TICK, *x
    return track


def simulated(
    seed, *, side, speed, rate, noise, agility, stops=False, silences=False, scale=1.0, offset=0.0
) -> Run:
    """One range at a time, to each corner's anchor in turn, for ten minutes."""
    rng, duration = np.random.default_rng(seed), 600.0
    anchors = side * (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) + rng.normal(0, 0.03, (4, 2)))
    track = _wander(rng, side, speed, duration, stops, agility)
    times = (np.arange(int(duration * rate) - 1) + rng.uniform(0, 0.5)) / rate
    for begins, lasts in ((100, 10), (180, 40), (300, 120)) if silences else ():
        times = times[(times < begins) | (times > begins + lasts)]
    which = np.arange(len(times)) % len(anchors)
    distances = np.linalg.norm(position(track, times) - anchors[which], axis=1)
    ranges = scale * distances + offset + rng.normal(0, noise, len(times))
    return Run(anchors, which, ranges, times, track)


SCENES = {
    "2 m arena, 0.3 m/s, 8 ranges/s": dict(side=2, speed=0.3, rate=8, noise=0.05, agility=0.7),
    "the same, 0.1 m noise, 5% and 0.3 m long": dict(
        side=2, speed=0.3, rate=8, noise=0.1, agility=0.7, scale=1.05, offset=0.3
    ),
    "100 m yard, 3 m/s, 4 ranges/s": dict(side=100, speed=3, rate=4, noise=0.3, agility=2.0),
    "stop and go": dict(side=20, speed=1.4, rate=8, noise=0.15, agility=0.5, stops=True),
    "silences of up to 2 min": dict(
        side=30, speed=1.2, rate=6, noise=0.2, agility=1, silences=True
    ),
}
