"""Devices that are heard by signal strength: their places, rooms and floors."""

import numpy as np
import pytest

from benchmarks.rooms.house import PLANS, STOREY_M, House, block
from benchmarks.rooms.score import follow, score
from localizer import Localizer, locate

CORNERS = {"a": (0, 0), "b": (10, 0), "c": (10, 8), "d": (0, 8), "e": (5, 4)}


def place_of(solution):
    return solution.positions[solution.ids.index("phone")]


def hear(engine, place, t, receivers=CORNERS):
    ranges = [np.hypot(*np.subtract(CORNERS[r], place)) for r in receivers]
    engine.add(list(receivers), ["phone"] * len(ranges), ranges, t, signal_strength=True)
    return engine.step(t)


def test_the_room_is_wrong_less_often_than_the_nearest_receivers():
    runs = [score(House(plan, 50 + k, shadow_db=3.0), 10) for k, plan in enumerate(PLANS.values())]
    room, nearest, changes, _, inside, _, probability = np.mean(runs, axis=0)
    assert 1 - room < 0.95 * (1 - nearest) and changes < 1.5
    assert inside > 0.9 and abs(probability - room) < 0.15


def test_a_receiver_that_hears_15_db_better_costs_nothing_once_it_is_learned():
    rights = []
    for louder in (0.0, 15.0):
        house = House(block(3, 2, 1, 4.0), 3, shadow_db=3.0, devices=12)
        house.gains[0] += louder
        rights.append(score(house, 30, skip=15).room)
    assert rights[1] > rights[0] - 0.04


def test_brick_walls_put_nobody_outside_the_house():
    house = House(PLANS["square"], 1, wall_db=8.0)
    places = np.array([c.solution.positions[c.rows] for c in follow(house, house.live(300))])
    assert len(places) > 200
    assert (places >= 0).all() and (places <= [10, 8.5, 2 * STOREY_M]).all()


def test_the_floor_is_right_with_receivers_stacked_at_both_ends_and_agrees_with_z():
    house = House(block(3, 1, 3, 4.0), 2, shadow_db=3.0, devices=6)
    house.receivers = np.array([(x, 2, STOREY_M * k + 1) for k in range(3) for x in (0.2, 11.8)])
    cycles = list(follow(house, house.live(900)))
    floors = np.array([cycle.floors for cycle in cycles])
    assert np.mean(floors == [house.storeys[cycle.truth.rooms] for cycle in cycles]) > 0.9
    assert (floors == [c.solution.positions[c.rows, 2] // STOREY_M for c in cycles]).all()


def test_a_phone_whose_accuracy_is_wider_than_its_room_still_has_one():
    house = House(PLANS["terrace"], 4)
    cycles = list(follow(house, house.live(300)))
    assert np.median([cycle.solution.accuracy[cycle.rows] for cycle in cycles]) > 3
    assert np.min([cycle.rooms for cycle in cycles]) >= 0
    assert 0.3 < np.mean([cycle.probabilities for cycle in cycles]) < 0.9


def test_a_phone_at_rest_grows_no_surer_by_being_heard_again():
    engine = Localizer(CORNERS)
    radii = [hear(engine, (2, 2), t).accuracy[-1] for t in range(120)]
    assert radii[-1] == pytest.approx(radii[10], rel=0.15)


def test_receivers_that_fall_silent_are_evidence():
    engine = Localizer(CORNERS)
    for t in range(20):
        hear(engine, (5, 4), t)
    for t in range(20, 50):
        solution = hear(engine, (1, 4), t, receivers="ade")
    assert place_of(solution)[0] < 3.5


def test_what_was_learned_survives_a_restart():
    engine, again = Localizer(CORNERS), Localizer(CORNERS)
    for t in range(60):
        before = hear(engine, (2, 6), t)
    again.restore(engine.snapshot())
    assert place_of(again.step(60)) == pytest.approx(place_of(before))
    assert again.site.path_loss.terms == pytest.approx(engine.site.path_loss.terms)
    assert place_of(hear(again, (2, 6), 61)) == pytest.approx(place_of(before), abs=0.3)


def test_one_link_or_two_receivers_are_too_few_for_a_posterior():
    lone = locate(["a"], ["phone"], [3.0], CORNERS, signal_strength=True)
    assert lone.status[-1] == "unlocated"
    close = {"a": (0, 0), "b": (2, 0)}
    far = locate(["a", "b"], ["phone"] * 2, [9.0, 9.0], close, signal_strength=True)
    assert far.status[-1] != "located"


def test_readings_that_no_place_explains_leave_a_device_among_the_receivers():
    rng = np.random.default_rng(0)
    for _ in range(20):
        ranges = 10 ** rng.uniform(-3, 4, 5)
        found = locate(list(CORNERS), ["phone"] * 5, ranges, CORNERS, signal_strength=True)
        assert (np.abs(place_of(found) - [5, 4]) < [6, 5]).all() and found.accuracy[-1] > 0
