"""A bad minute, a failure or a change of anchors leaves nothing wrong, and loses nothing."""

import numpy as np
import pytest

from benchmarks.scoring import rms
from localizer import Localizer
from localizer.engine import rescue
from localizer.network import warm
from localizer.simulate import Simulation, make_network
from tests.support.walk import ROOM, ROOM_OF_SIX, stroll, walk

FAULTS = {
    "feet": lambda ranges: ranges / 0.3048,
    "centimetres": lambda ranges: ranges * 100,
    "zeros": lambda ranges: ranges * 0,
    "a constant": lambda ranges: ranges * 0 + 7.0,
}


def parked(seed):
    place = stroll(seed)(0)
    return lambda t: place


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("begins", [0, 60])
@pytest.mark.parametrize("tag", [parked, stroll])
def test_a_bad_minute_is_over_two_minutes_later(fault, begins, tag):
    def spoil(ranges, t, *_):
        return FAULTS[fault](ranges) if begins < t <= begins + 60 else ranges

    after = walk(list(map(tag, range(5))), seconds=begins + 200, spoil=spoil).after(begins + 180)
    assert after.rmse < 0.3 and not after.misled.any()
    assert (after.status == "located").mean() > 0.95


@pytest.mark.parametrize("period", [0.05, 30.0])
def test_an_upheaval_is_found_and_reported_at_any_rate(period):
    engine, ranges = (
        Localizer(ROOM),
        np.linalg.norm(np.subtract(list(ROOM.values()), (6, 4)), axis=1),
    )
    rng, each = np.random.default_rng(0), max(round(1 / period), 1)
    for k in range(60 * each):
        scale = 100 if 20 * each <= k < 40 * each else 1
        for tag in ("one", "two"):
            engine.add([tag] * 4, list(ROOM), scale * rng.normal(ranges, 0.1), k * period)
        if k % each == each - 1:
            solution = engine.step(k * period)
    assert solution.positions[-1] == pytest.approx((6, 4), abs=0.15) and solution.accuracy[-1] < 0.5
    assert any("jumped at once" in warning for warning in solution.diagnostics.warnings)


@pytest.mark.parametrize("burst", [1, 3, 6])
def test_a_lone_tag_that_is_carried_off_has_moved_and_raises_no_warning(burst):
    engine = Localizer(ROOM)
    for k in range(24):
        ranges = np.linalg.norm(
            np.subtract(list(ROOM.values()), (3, 2) if k < 12 else (12, 9)), axis=1
        )
        engine.add(["tag"] * 4, list(ROOM), ranges, 0.02 * k)
        if k % burst == burst - 1:
            solution = engine.step(0.02 * k)
    assert solution.positions[-1] == pytest.approx((12, 9), abs=0.1)
    assert solution.moved[-1] and not solution.diagnostics.warnings


def test_a_remounted_anchor_is_trusted_over_the_links_of_visitors_long_gone():
    engine, moved = Localizer(ROOM), ROOM | {"a1": (1.0, 0)}
    rng = np.random.default_rng(0)
    for visitor, place in enumerate(rng.uniform((1, 1), (19, 14), (30, 2))):
        for t in range(3):
            ranges = rng.normal(np.linalg.norm(place - list(ROOM.values()), axis=1), 0.1)
            engine.add([f"visitor{visitor}"] * 4, list(ROOM), ranges, t)
    before = engine.step(3)
    engine.step(300)
    engine.set_anchors(moved)
    after = walk([parked(1), stroll(2)], moved, engine=engine, start=300).after(400)
    assert after.rmse < 0.25 and (after.status == "located").all()
    assert not after.last.diagnostics.suspect_anchors
    assert np.abs(after.last.positions[4:34] - before.positions[4:34]).max() < 0.3


def walk_and_park():
    engine = Localizer(ROOM)
    last = walk([stroll(1), parked(2)], engine=engine, seconds=30).last
    return engine, engine.step(200.0), last


def test_a_new_anchor_costs_no_tag_its_last_position():
    engine, before, _ = walk_and_park()
    engine.set_anchors(ROOM_OF_SIX)
    after = engine.step(201.0)
    assert list(after.status[4:6]) == ["stale", "stale"]
    assert np.abs(after.positions[4:6] - before.positions[4:6]).max() < 0.1


def fail(*_):
    raise FloatingPointError("made to fail")


def test_a_numerical_failure_costs_no_tag_its_last_position(monkeypatch):
    engine, before, _ = walk_and_park()
    with monkeypatch.context() as patch:
        patch.setattr(warm, "update", fail)
        engine.add(["new"] * 4, list(ROOM), [12.5] * 4, 201.0)
        during = engine.step(201.0)
    assert np.abs(during.positions[4:6] - before.positions[4:6]).max() < 0.1
    assert during.failure
    engine.add(["new"] * 4, list(ROOM), [12.5] * 4, 202.0)
    after = engine.step(202.0)
    assert np.abs(after.positions[4:6] - before.positions[4:6]).max() < 0.1
    assert after.positions[6] == pytest.approx((10, 7.5), abs=0.1) and not after.failure


def test_a_rescue_that_fails_changes_nothing(monkeypatch):
    calls = []
    monkeypatch.setattr(rescue, "solve_cold", lambda _: fail(calls.append(1)))
    engine = Localizer(ROOM)
    walk(list(map(parked, range(4))), engine=engine, seconds=3)
    after = walk(list(map(parked, range(7))), engine=engine, start=3, seconds=20)
    assert calls and (after.status == "located").all() and after.rmse < 0.2


def test_resting_tags_whose_ranges_are_rounded_to_a_metre_have_a_radius_that_holds():
    tags = list(map(parked, range(60)))
    assert walk(tags, seconds=40, spoil=lambda ranges, *_: ranges.round()).after(20).within > 0.9


def mesh(seed):
    network = make_network("square", 40, degree=12, anchors=5, prune=True, seed=seed)
    return network, np.array(network.ids)[network.pairs.T], np.random.default_rng(seed)


def follow_mesh(network, names, rounds):
    """Yield each round's solution with its errors."""
    engine, simulation = Localizer(network.anchors), Simulation(network)
    for t, ranges in rounds:
        engine.add(*names, ranges, t)
        found = engine.step(t)
        yield found, simulation.errors(found.ids, found.positions)


@pytest.mark.parametrize("seed", range(3))
def test_an_offset_that_swings_over_a_day_moves_no_node(seed):
    network, names, rng = mesh(seed)
    times = np.arange(0, 86400, 300.0)
    rounds = [
        (t, rng.normal(network.distances + 0.3 * np.sin(t * 2 * np.pi / 86400), 0.1)) for t in times
    ]
    results = list(follow_mesh(network, names, rounds))
    fresh = [next(follow_mesh(network, names, [one]))[1] for one in rounds[::48]]
    assert not results[-1][0].moved.any()
    assert rms(np.array([errors for _, errors in results])) <= rms(np.array(fresh))
