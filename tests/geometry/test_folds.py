"""Parts on hinges: what is repaired, what is ambiguous, and what swings freely."""

import itertools

import numpy as np
import pytest

import localizer
from localizer.network.alternate import alternate, unflip
from localizer.network.cold import assumed_model
from localizer.network.flips.search import find_flips
from localizer.network.refine import Guess
from tests.geometry.scenes import DOORS, SEEDS, Scene, covered, rows, scatter, statuses, within
from tests.support.networks import network_of

doors = pytest.mark.parametrize("solve", DOORS)
dims = pytest.mark.parametrize("dim", [2, 3])


def two_rooms(dim, hinge_nodes, seed, *, extra=(), noise=0.05):
    """Return a scene of two cliques that share nodes in the wall x = 0, then the anchors (all in
    the first room) and the names in each room."""
    corners = [(-10, 0, 0), (-3, 1, 9), (-9, 10, 8), (-2, 9, 1)]
    anchors = {f"a{k}": corner[:dim] for k, corner in enumerate(corners)}
    near = scatter("near", 10, (-10, 0, 0)[:dim], (-2, 10, 10)[:dim], seed)
    far = scatter("far", 8, (2, 0, 0)[:dim], (10, 10, 10)[:dim], seed + 100)
    wall = [(0, 1, 1), (0, 9, 2), (0, 5, 9), (0, 3, 5), (0, 7, 6)][:hinge_nodes]
    hinge = {f"hinge{k}": point[:dim] for k, point in enumerate(wall)}
    pairs = {*within(hinge | anchors | near), *within(hinge | far), *extra}
    scene = Scene(anchors | near | hinge | far, sorted(pairs), noise=noise, seed=seed)
    return scene, anchors, [*near], [*far]


@doors
@dims
@pytest.mark.parametrize("spare", [0, 2])
@pytest.mark.parametrize("anchored", [True, False])
def test_a_room_on_a_flat_hinge_is_ambiguous(solve, dim, spare, anchored):
    for seed in SEEDS[::2]:
        scene, anchors, near, far = two_rooms(dim, dim + spare, seed)
        solution = solve(scene, anchors if anchored else None, dim=dim)
        assert statuses(solution, near) == {"located"}, seed
        assert statuses(solution, far) == {"ambiguous"}, seed
        assert scene.errors(solution, near).max() < 0.3, seed
        # The rooms do not hear each other, so the better guess has them apart.
        assert scene.errors(solution, near + far).max() < 1.0, seed
        reach = [1.8 * scene.truth[name][0] for name in far]
        assert (solution.accuracy[rows(solution, far)] > reach).all(), seed


@doors
@dims
def test_links_across_the_hinge_settle_it(solve, dim):
    extra = [("near0", "far0"), ("near1", "far1"), ("near2", "far2")]
    for seed in SEEDS[::2]:
        scene, anchors, near, far = two_rooms(dim, dim, seed, extra=extra)
        solution = solve(scene, anchors)
        assert statuses(solution, near + far) == {"located"}, seed
        assert covered(scene, solution, near + far), seed


@doors
@dims
@pytest.mark.parametrize("anchored", [True, False])
def test_a_room_on_a_pivot_has_no_position(solve, dim, anchored):
    for seed in SEEDS[::2]:
        scene, anchors, near, far = two_rooms(dim, dim - 1, seed)
        solution = solve(scene, anchors if anchored else None, dim=dim)
        assert statuses(solution, far) == {"unlocated"}, seed
        assert statuses(solution, near) == {"located"}, seed
        assert solution.accuracy[rows(solution, near)].max() < 0.5, seed
        assert scene.errors(solution, near).max() < 0.3, seed


@doors
def test_a_room_on_three_struts_is_not_located(solve):
    for seed in SEEDS:
        struts = [(f"near{k}", f"far{k}") for k in range(3)]
        scene, anchors, near, far = two_rooms(2, 0, seed, extra=struts)
        solution = solve(scene, anchors)
        assert statuses(solution, near) == {"located"}, seed
        assert "located" not in statuses(solution, far), seed


@doors
def test_a_node_that_hangs_on_an_ambiguous_one_is_ambiguous(solve):
    anchors = {"a": (0, 0), "b": (10, 0), "c": (5, -9)}
    for seed in SEEDS:
        nodes = scatter("first", 1, (3, 3), (7, 5), seed) | {"second": (11, 7), "third": (4, 10)}
        pairs = [
            "first0 a",
            "first0 b",
            "second first0",
            "second b",
            "third second",
            "third first0",
        ]
        scene = Scene(anchors | nodes, map(str.split, pairs), noise=0.02, seed=seed)
        solution = solve(scene, anchors)
        assert statuses(solution, nodes) == {"ambiguous"}, seed
        assert covered(scene, solution, nodes), seed


@doors
def test_each_group_has_its_own_status(solve):
    truth, pairs, anchors, groups = {}, [], {}, []
    for count in (4, 2, 1, 0):
        corners = [(0, 0), (10, 0), (9, 11), (0, 9)][:count]
        fixed = {f"a{count}-{k}": (x + 30 * count, y) for k, (x, y) in enumerate(corners)}
        free = scatter(f"n{count}-", 7, (30 * count, 2), (30 * count + 10, 10), count)
        truth, anchors = truth | fixed | free, anchors | fixed
        pairs += within(fixed | free)
        groups.append(free)
    solution = solve(Scene(truth, pairs, noise=0.05), anchors)
    found = [statuses(solution, group) for group in groups]
    assert found == [{"located"}, {"ambiguous"}, {"unlocated"}, {"unlocated"}]


@doors
def test_a_low_hall_folds_over_two_nodes(solve):
    for seed in SEEDS[::2]:
        scene, anchors, near, far = two_rooms(2, 2, seed)
        truth = {name: (*xy, 2.8 if name in anchors else 1.2) for name, xy in scene.truth.items()}
        scene = Scene(truth, scene.ranges, noise=0.05, seed=seed)
        solution = solve(scene, {name: truth[name] for name in anchors}, height=(1.2, 1.2))
        assert statuses(solution, near) == {"located"}, seed
        assert statuses(solution, far) == {"ambiguous"}, seed


def as_network(scene, anchors):
    names = list(scene.truth)
    sources, targets, ranges = scene.measure()
    pairs = [sorted(map(names.index, pair)) for pair in zip(sources, targets, strict=True)]
    truth = np.array(list(scene.truth.values()), float)
    given = np.where(np.isin(names, list(anchors))[:, None], truth, np.nan)
    return network_of(pairs, ranges, given), truth, np.array(names)


@dims
def test_the_flip_search_turns_back_a_folded_room_and_then_leaves_it_be(dim):
    extra = list(itertools.product(["near0", "near1"], ["far0", "far1"]))
    for seed in SEEDS:
        scene, anchors, _, far = two_rooms(dim, dim, seed, extra=extra)
        network, truth, names = as_network(scene, anchors)
        folded = truth.copy()
        folded[np.isin(names, far), 0] *= -1
        model = assumed_model(network)
        guess = Guess(positions=folded, offsets=np.zeros(network.n), model=model)
        solved, _ = unflip(network, alternate(network, guess))
        assert np.abs(solved.fit.positions - truth).max() < 0.5, seed
        assert find_flips(network, solved.fit, solved.covariances).better is None


def test_statuses_follow_the_links_as_they_arrive():
    scene, anchors, _, far = two_rooms(2, 2, 0)
    engine = localizer.Localizer(anchors)
    for t in range(30):
        if t == 10:  # a newcomer elsewhere must not make the review forget the hinge
            scene.truth["late"] = (-5, 5)
            scene.ranges |= Scene(scene.truth, [("late", name) for name in anchors]).ranges
        if t == 20:
            scene.ranges |= Scene(scene.truth, [("late", name) for name in far[:3]]).ranges
        engine.add(*scene.measure(), t)
        solution = engine.step(t)
        assert statuses(solution, far) == {"ambiguous" if t < 20 else "located"}, t
        assert scene.errors(solution, far).max() < 0.6, t
