"""Tags that walk among anchors, with errors that a test chooses."""

from dataclasses import dataclass

import numpy as np

from localizer import Localizer

ROOM = {"a1": (0, 0), "a2": (20, 0), "a3": (20, 15), "a4": (0, 15)}
ROOM_OF_SIX = ROOM | {"a5": (10, -1), "a6": (10, 16)}


def stroll(seed, low=(1, 1), high=(19, 14), speed=1.2):
    """Return the position, as a function of time, of one who walks from one random point to
    another."""
    points = np.random.default_rng([seed, 5]).uniform(low, high, (2000, len(low)))
    times = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum() / speed]
    return lambda t: np.array([np.interp(t, times, axis) for axis in points.T])


@dataclass
class Walked:
    """Arrays are (cycles, tags)."""

    t: np.ndarray
    errors: np.ndarray
    accuracy: np.ndarray
    status: np.ndarray
    last: object

    def after(self, t):
        late = self.t >= t
        return Walked(
            self.t[late], self.errors[late], self.accuracy[late], self.status[late], self.last
        )

    @property
    def rmse(self):
        return float(np.sqrt(np.mean(self.errors**2)))

    @property
    def within(self):
        return float(np.mean(self.errors <= self.accuracy))

    @property
    def misled(self):
        return (self.status == "located") & (self.errors > np.maximum(0.5, 2 * self.accuracy))


def walk(
    paths, anchors=ROOM, *, seconds=120, period=1.0, noise=0.1, seed=0, spoil=None, reach=np.inf,
    engine=None, start=0.0, **options,
):  # fmt: skip
    """Range each tag to every anchor within reach, once a period, and score the engine's answers.

    `spoil(ranges, t, tag, place)` returns the ranges to send in place of the clean ones."""
    engine, rng = engine or Localizer(anchors, **options), np.random.default_rng(seed)
    names, points, rows = np.array(list(anchors)), np.array(list(anchors.values()), float), []
    times = start + period * np.arange(1, round(seconds / period) + 1)
    for t in times:
        places = np.array([path(t) for path in paths])
        for tag, place in enumerate(places):
            distances = np.linalg.norm(points - place, axis=1)
            ranges, heard = rng.normal(distances, noise), distances <= reach
            ranges = spoil(ranges, t, tag, place) if spoil else ranges
            engine.add([f"tag{tag}"] * heard.sum(), names[heard], ranges[heard], t)
        found = engine.step(t)
        tags = [found.ids.index(f"tag{tag}") for tag in range(len(paths))]
        errors = np.linalg.norm(
            found.positions[tags] - places[:, : found.positions.shape[1]], axis=1
        )
        rows.append((errors, found.accuracy[tags], found.status[tags]))
    return Walked(times, *map(np.array, zip(*rows, strict=True)), found)
