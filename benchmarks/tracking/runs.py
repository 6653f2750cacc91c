"""Logs of tags among anchors, with the truth."""

import csv
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from localizer.io.files import read_anchors, read_ranges

_TICK = 0.01
# Each run's dimension, how many coordinates its RMSE counts (two under level anchors), and how far
# its truth may be off.
MEASURED = {
    "carleton": (2, 2, 0.5),
    "cuhk-b": (2, 2, 0.03),
    "hanyang": (3, 3, 0.15),
    "inha": (3, 2, 0.1),
    "inrol": (3, 3, 0.03),
    "intel-ftm": (2, 2, 0.5),
    "isas": (3, 3, 0.1),
    "miluv-b": (3, 3, 0.03),
    "plaza2": (2, 2, 0.05),
    "starloc": (3, 3, 0.03),
    "starloc-b": (3, 2, 0.03),
    "turku-swarm": (2, 2, 0.1),
    "turku-swarm-c": (2, 2, 0.1),
    "util-twr": (3, 3, 0.03),
}


@dataclass(frozen=True, eq=False)
class Run:
    anchors: dict
    tracks: dict  # each tag's rows of t, x, y[, z]
    t: np.ndarray
    ends: np.ndarray  # of each range, among the tags and then the anchors
    ranges: np.ndarray
    axes: int = 2
    tolerance: float = 0.0
    interval: float = 0.2

    @property
    def log(self):
        """The first arguments of `localizer.track`."""
        return *np.array([*self.tracks, *self.anchors])[self.ends.T], self.ranges, self.t

    @cached_property
    def cycles(self):
        return self.interval * np.arange(
            np.ceil(self.t[0] / self.interval) + 1, self.t[-1] // self.interval
        )

    @cached_property
    def truth(self):
        return np.stack([position(track, self.cycles) for track in self.tracks.values()], axis=1)

    @cached_property
    def scored(self):
        """Cycles count within 1 s of a range, after the first tenth, and where the truth has no
        gap."""
        t = self.cycles
        scored = (t - self.t[np.searchsorted(self.t, t, "right") - 1] < 1) & (t > 0.1 * self.t[-1])
        for track in self.tracks.values():
            for before, after in pairwise(track):
                if after[0] - before[0] > 5 and np.linalg.norm((after - before)[1:]) > 0.5:
                    scored &= (t < before[0]) | (t > after[0])
        return scored

    def errors(self, positions, axes=None):
        return np.linalg.norm((positions - self.truth)[self.scored][..., :axes], axis=2)


def position(track, t):
    return np.column_stack([np.interp(t, track[:, 0], axis) for axis in track[:, 1:].T])


def read_tracks(path: Path, dim: int = 2) -> dict[str, np.ndarray]:
    tracks = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        tracks.setdefault(row["id"], []).append([float(row[name]) for name in "txyz"[: dim + 1]])
    return {name: np.array(rows) for name, rows in tracks.items()}


def measured(folder: Path, dim: int = 2, *scoring) -> Run:
    anchors = {
        name: at[:dim] for name, at in read_anchors(folder / "anchors.csv").positions.items()
    }
    log, tracks = read_ranges(folder / "ranges.csv"), read_tracks(folder / "track.csv", dim)
    rows = {name: row for row, name in enumerate([*tracks, *anchors])}
    ends = np.array([[rows[a], rows[b]] for a, b in zip(log.sources, log.targets, strict=True)])
    return Run(anchors, tracks, log.t, ends, log.ranges, *scoring)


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
    ends = np.column_stack([np.zeros_like(which), 1 + which])
    return Run({f"a{k}": at for k, at in enumerate(anchors)}, {"tag": track}, times, ends, ranges)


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
