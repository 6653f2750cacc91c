"""The zones that the daemon would publish in a house, beside those of the nearest receiver."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.rooms.house import House, Second
from localizer import Localizer, Solution
from localizer.base.arrays import Floats, Ints
from localizer.extensions.places.outlines import plan_of
from localizer.extensions.places.whereabouts import Whereabouts

_FRESH_S = 10  # the nearest receiver is chosen among reports that are no older


class Score(NamedTuple):
    room: float  # the share of the time that it is right
    nearest: float  # and that the nearest receiver's is
    changes: float  # of room, for each true one
    floor: float
    inside: float  # the share of errors that are within `accuracy`
    rmse: float
    probability: float  # the mean `zone_probability`, which should be near `room`


class Cycle(NamedTuple):
    truth: Second
    solution: Solution
    rows: Ints  # each device's, once all have been placed
    rooms: Ints
    floors: Ints
    probabilities: Floats


def follow(house: House, seconds: Iterator[Second]) -> Iterator[Cycle]:
    settings, receivers = house.settings, np.array(list(house.anchors))
    plan, where = plan_of(settings.zones, settings.floors), Whereabouts(settings)
    engine = Localizer(house.anchors, height=settings.floor_span, plan=plan)
    numbers = np.array([int(name.split("-")[1]) for name in where.zone_names] + [-1, -1])
    begun = False
    for now in seconds:
        names = np.char.add("phone-", np.arange(len(now.ranges)).astype(str))
        devices, heard = np.nonzero(np.isfinite(now.ranges))
        engine.add(
            receivers[heard].tolist(),
            names[devices].tolist(),
            now.ranges[devices, heard],
            now.t,
            signal_strength=True,
        )
        where.update(solution := engine.step(now.t))
        index = {node: row for row, node in enumerate(solution.ids)}
        rows = np.array([index.get(name, -1) for name in names])
        begun = begun or (rows.min() >= 0 and np.isfinite(solution.accuracy[rows]).all())
        if begun:
            yield Cycle(
                now,
                solution,
                rows,
                numbers[where.zones[rows]],
                where.floors[rows],
                where.probabilities(solution, rows),
            )


def score(house: House, minutes: float, skip: float = 0.0) -> Score:
    """Score all but the first `skip` minutes."""
    seconds = list(house.live(round(60 * minutes)))
    cycles = [cycle for cycle in follow(house, iter(seconds)) if cycle.truth.t >= 60 * skip]
    latest, ages, nearest = (
        np.zeros_like(seconds[0].ranges),
        np.full_like(seconds[0].ranges, np.inf),
        [],
    )
    for now in seconds:
        heard = np.isfinite(now.ranges)
        latest, ages = np.where(heard, now.ranges, latest), np.where(heard, 0, ages + 1)
        nearest.append(
            house.fitted[(latest + 1e3 * np.clip(ages - _FRESH_S, 0, 1e6)).argmin(axis=1)]
        )
    truth, rooms = np.array([c.truth.rooms for c in cycles]), np.array([c.rooms for c in cycles])
    errors = np.array(
        [np.linalg.norm(c.solution.positions[c.rows] - c.truth.places, axis=1) for c in cycles]
    )
    return Score(
        room=np.mean(rooms == truth),
        nearest=np.mean(np.array(nearest[-len(truth) :]) == truth),
        changes=np.count_nonzero(np.diff(rooms, axis=0)) / np.count_nonzero(np.diff(truth, axis=0)),
        floor=np.mean([c.floors for c in cycles] == house.storeys[truth]),
        inside=np.mean(errors <= [c.solution.accuracy[c.rows] for c in cycles]),
        rmse=np.sqrt(np.nanmean(errors**2)),
        probability=np.nanmean([c.probabilities for c in cycles]),
    )
