"""Faults that sites of moving tags meet."""

import csv
from functools import cache

import numpy as np
import pytest

import localizer
from benchmarks.scoring import rms
from localizer import Localizer
from tests.support.walk import ROOM, ROOM_OF_SIX, stroll, walk

seeds = pytest.mark.parametrize("seed", range(2))


@pytest.mark.parametrize(
    ("seed", "offsets"), [(0, [-0.2, -0.6, -0.2, -0.8, 0.0]), (1, [0.5, 0.1, 0.9, 0.4, -0.1])]
)
def test_a_walker_learns_each_anchor_s_offset(seed, offsets):
    anchors = ROOM | {"a5": (10, -1)}
    run = walk(
        [stroll(seed)], anchors, seconds=150, period=0.2, seed=seed, spoil=lambda r, *_: r + offsets
    )
    assert run.after(120).rmse < 0.15
    assert run.after(120).within > 0.9
    found = run.last.diagnostics
    reported = [found.calibration.offset + found.node_offsets.get(name, 0.0) for name in anchors]
    assert reported == pytest.approx(offsets, abs=0.15)
    assert not found.suspect_anchors


@pytest.mark.parametrize(("seed", "share", "width"), [(0, 0.25, 60), (1, 0.25, 60), (2, 0.15, 10)])
def test_wild_ranges_never_throw_a_walker_far(seed, share, width):
    rng = np.random.default_rng(seed)

    def spoil(ranges, *_):
        return ranges + (rng.random(4) < share) * rng.uniform(-width, width, 4)

    run = walk([stroll(seed)], seconds=100, period=0.2, seed=seed, spoil=spoil).after(5)
    assert run.errors.max() < 3
    assert run.within > 0.85


def test_a_walker_far_from_close_anchors_has_a_radius_that_holds():
    anchors, shares = {"a": (0, 0), "b": (3, 0), "c": (3, 2), "d": (0, 2)}, []
    for seed in range(4):
        offsets = np.random.default_rng(seed).normal(0, 0.04, 4)
        path = stroll(seed, (8, -7), (18, 9))
        run = walk(
            [path], anchors, seconds=60, period=0.2, seed=seed, spoil=lambda r, *_, b=offsets: r + b
        )
        shares.append(run.after(5).within)
    assert np.mean(shares) >= 0.9


@pytest.mark.parametrize(("sag", "width"), [(0.0, 2.0), (0.05, 3.0)])
def test_walkers_in_a_tunnel_are_ambiguous(sag, width):
    anchors = {f"a{k}": (25.0 * k, sag * (-1) ** k) for k in range(9)}
    paths = [stroll(seed, (5, -width), (195, width)) for seed in range(3)]
    run = walk(paths, anchors, seconds=100, reach=60).after(3)
    assert (run.status == "ambiguous").all()
    assert run.within > 0.95


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_many_anchors_does_not_matter(order):
    wall = [(f"a{k}", (0.4 * k, 0)) for k in range(50)] + [
        (f"b{k}", (2.0 * k, 15)) for k in range(10)
    ]
    run = walk([stroll(0, (1, 3), (19, 12))], dict(wall[::order]), seconds=30).after(5)
    assert (run.status == "located").all()
    assert run.rmse < 0.12


@pytest.mark.parametrize("speed", [1e-6, 1.2])
def test_a_tag_with_both_kinds_of_link_gets_one_answer_in_either_order(speed):
    def follow(order):
        engine, rng, path, errors = (
            Localizer(ROOM_OF_SIX | {"a7": (5, 5)}),
            np.random.default_rng(0),
            stroll(0, speed=speed),
            [],
        )
        anchors = ROOM_OF_SIX | {"a7": (5, 5)}
        names, signal = np.array(list(anchors)), np.arange(7) >= 4
        for t in range(40):
            true = np.linalg.norm(np.array(list(anchors.values())) - path(t), axis=1)
            ranges = np.where(signal, true * rng.lognormal(0, 0.4, 7), rng.normal(true, 0.03))
            engine.add(
                ["tag"] * 7, names[::order], ranges[::order], t, signal_strength=signal[::order]
            )
            errors.append(np.linalg.norm(engine.step(t).positions[-1] - path(t)))
        return rms(errors[5:])

    assert follow(1) < 0.1
    assert follow(1) == pytest.approx(follow(-1), abs=0.02)


@pytest.mark.parametrize(("period", "gap"), [(0.01, 0.002), (120, 2), (3600, 2), (86400, 2)])
def test_tags_that_wake_and_are_moved_now_and_then_are_followed(period, gap):
    rng, engine, corners = (
        np.random.default_rng(0),
        Localizer(ROOM, stale_after=3 * period + 60),
        np.array(list(ROOM.values())),
    )
    places, tags = rng.uniform((1, 1), (19, 14), (20, 2)), [f"tag{k}" for k in range(20)]
    settling = 1 if period > 1 else 150  # rounds; a tag that ranges so fast cannot really jump
    for round_ in range(6 * max(settling, 4)):
        if round_ % max(settling + 1, 4) == 3:
            places[rng.integers(20)], moved_at = rng.uniform((1, 1), (19, 14)), round_
        for k, name in enumerate(ROOM):
            t = round_ * period + k * gap
            engine.add(
                tags, [name] * 20, rng.normal(np.linalg.norm(places - corners[k], axis=1), 0.1), t
            )
            found = engine.step(t) if period > 1 or k == 3 else None
        if round_ >= 3 and round_ >= moved_at + settling:
            assert np.linalg.norm(found.positions[4:] - places, axis=1).max() < 0.5, round_
            assert (found.status[4:] == "located").all(), round_


@pytest.mark.parametrize("seed", range(12))
def test_a_pallet_that_keeps_some_of_its_anchors_is_not_misled(seed):
    rng = np.random.default_rng(seed)
    anchors = {f"a{x}-{y}": (15.0 * x, 15.0 * y) for x in range(6) for y in range(6)}
    engine, names, points = (
        Localizer(anchors),
        np.array(list(anchors)),
        np.array(list(anchors.values())),
    )
    place = rng.uniform(28, 47, 2)
    for t in range(40):
        if t == 30:
            angle = rng.uniform(0, 2 * np.pi)
            place = place + rng.uniform(5, 25) * np.array([np.cos(angle), np.sin(angle)])
        distances = np.linalg.norm(points - place, axis=1)
        near = distances.argsort()[:4]
        engine.add(["pallet"] * 4, names[near], rng.normal(distances[near], 0.1), t)
        found = engine.step(t)
        if t > 30:
            assert np.linalg.norm(found.positions[-1] - place) < max(0.5, 2 * found.accuracy[-1]), t
    assert found.status[-1] == "located"


@pytest.mark.parametrize("speed", [1e-6, 1.2])
@pytest.mark.parametrize(("height", "tilt"), [(None, 0.0), ((1.4, 1.4), 0.0), (None, 1.0)])
def test_a_plan_view_is_as_good_as_three_dimensions_with_the_height_given(speed, height, tilt):
    anchors = {
        name: (*at, 6.0 - tilt * (k % 3)) for k, (name, at) in enumerate(ROOM_OF_SIX.items())
    }
    paths = [stroll(seed, (1, 1, 1.4), (19, 14, 1.4), speed) for seed in range(3)]
    plan = walk(paths, anchors, seconds=60, dim=2, height=height).after(10)
    solid = walk(paths, anchors, seconds=60, height=(1.4, 1.4)).after(10)
    assert plan.last.positions.shape[1] == 2
    assert (plan.status == "located").all()
    assert plan.rmse < 1.2 * solid.rmse + 0.01
    assert plan.within > 0.9
    assert abs(plan.last.diagnostics.calibration.offset) < 0.25
    assert not plan.last.diagnostics.warnings


@seeds
def test_the_radius_holds_among_racks_with_measured_errors(data_dir, seed):
    with open(data_dir / "errors-university" / "errors.csv") as file:
        links = {}
        for row in csv.DictReader(file):
            links.setdefault((row["los"] == "1", row["link"]), []).append(
                float(row["range"]) - float(row["true"])
            )
    kinds = [
        [errors for (los, _), errors in links.items() if los == clear] for clear in (False, True)
    ]
    anchors = {f"a{x}-{y}": (20.0 * x, 20.0 * y) for x in range(4) for y in range(3)}
    points, rng = np.array(list(anchors.values())), np.random.default_rng(seed)

    @cache
    def errors_in(cell, anchor):
        way = np.linspace(2 * np.array(cell) + 1, points[anchor], 40)
        racked = (
            (way[:, 0] % 20 > 8)
            & (way[:, 0] % 20 < 10)
            & (way[:, 1] % 20 > 4)
            & (way[:, 1] % 20 < 16)
        ).any()
        return kinds[not racked][rng.integers(len(kinds[not racked]))]

    def spoil(ranges, t, tag, place):
        cell = tuple((place // 2).astype(int))
        return ranges + [rng.choice(errors_in(cell, anchor)) for anchor in range(len(points))]

    paths = [stroll(seed + 10 * k, (1, 1), (59, 39)) for k in range(3)]
    run = walk(paths, anchors, seconds=80, period=0.25, noise=0.0, reach=30, spoil=spoil).after(8)
    assert run.within >= 0.9
    assert np.median(run.accuracy) < 3 * run.rmse


@seeds
def test_walkers_alone_show_up_a_mistyped_anchor(seed):
    engine = Localizer(ROOM_OF_SIX | {"a3": (17, 15)})
    run = walk([stroll(seed + k) for k in range(2)], ROOM_OF_SIX, seconds=90, engine=engine)
    assert list(run.last.diagnostics.suspect_anchors) == ["a3"]
    assert run.after(60).rmse < 0.3


@pytest.mark.parametrize("anchors", [0, 2])
def test_a_swarm_keeps_its_shape(anchors):
    from benchmarks.scoring import rigid_fit

    fixed, rng = dict(list(ROOM.items())[:anchors]), np.random.default_rng(0)
    paths = [stroll(k, (2, 3), (18, 14), 0.6) for k in range(6)]
    ids, (first, second) = (
        np.array([*fixed, *(f"r{k}" for k in range(6))]),
        np.triu_indices(6 + anchors, 1),
    )
    engine, errors = Localizer(fixed), []
    for t in np.arange(300) / 5:
        truth = np.array([*fixed.values(), *(path(t) for path in paths)])
        engine.add(
            ids[first],
            ids[second],
            rng.normal(np.linalg.norm(truth[first] - truth[second], axis=1), 0.05),
            t,
        )
        found = engine.step(t)
        points = found.positions[[found.ids.index(name) for name in ids]]
        errors.append(
            np.linalg.norm((points if anchors else rigid_fit(points, truth)) - truth, axis=1)
        )
    assert rms(errors[25:]) < 0.12
    assert set(found.status[anchors:]) == {"ambiguous" if anchors else "located"}


@pytest.mark.parametrize("dim", [2, 3])
def test_smoothing_gives_the_same_rows_and_a_better_track(dim):
    anchors = {
        name: (*at, 0.5 + 3 * (k % 2))[:dim] for k, (name, at) in enumerate(ROOM_OF_SIX.items())
    }
    path, rng = stroll(0, (1, 1, 1.2)[:dim], (19, 14, 1.2)[:dim]), np.random.default_rng(0)
    t = np.r_[np.arange(0, 60, 0.05), np.arange(140, 150, 0.05)]
    which, points = np.arange(len(t)) % 6, np.array(list(anchors.values()))
    ranges = rng.normal(np.linalg.norm(path(t).T - points[which], axis=1) + 0.3, 0.15)
    log = ["tag"] * len(t), np.array(list(anchors))[which], ranges, t, anchors
    live, smooth = (localizer.track(*log, interval=0.2, smooth=smooth) for smooth in (False, True))
    assert smooth.ids == live.ids == [*anchors, "tag"]
    np.testing.assert_array_equal(smooth.t, live.t)
    np.testing.assert_array_equal(smooth.status == "stale", live.status == "stale")
    heard = (live.t > 2) & (live.t < 60)
    before, after = (
        np.linalg.norm(each.positions[heard, -1] - path(live.t[heard]).T, axis=1)
        for each in (live, smooth)
    )
    assert rms(after) < 0.7 * rms(before)
    assert np.mean(after <= smooth.accuracy[heard, -1]) > 0.9
    assert list(smooth.to_frame().columns[:4]) == ["t", "id", "status", "x"]
