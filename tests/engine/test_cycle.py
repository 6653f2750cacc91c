"""The resting network from cycle to cycle."""

from concurrent.futures import Future

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial import KDTree

from benchmarks.ablation.trials import stale_start
from benchmarks.scoring import rms
from localizer import Localizer
from localizer.network.alternate import assess
from localizer.simulate import Radio, Simulation, make_network
from tests.support.room import ANCHORS
from tests.support.scene import Scene, feed

SEEDS = range(3)


def _from_the_truth(truth, pairs, ranges, anchor_rows):
    """Plain least squares, started at the answer."""
    free = np.setdiff1d(np.arange(len(truth)), anchor_rows)
    pattern = np.zeros((len(pairs), len(truth), 2), bool)
    pattern[np.arange(len(pairs))[:, None], pairs] = True
    x = truth.copy()

    def misfit(flat):
        x[free] = flat.reshape(-1, 2)
        return np.linalg.norm(x[pairs[:, 0]] - x[pairs[:, 1]], axis=1) - ranges

    sparsity = pattern[:, free].reshape(len(pairs), -1)
    misfit(least_squares(misfit, truth[free].ravel(), jac_sparsity=sparsity).x)
    return x


@pytest.mark.parametrize("seed", SEEDS)
def test_the_warm_start_recovers_from_moved_nodes_with_no_cold_start(seed):
    rng = np.random.default_rng(seed)
    network = make_network("square", 400, degree=18, anchors=12, prune=True, seed=seed)
    ids, truth, engine = np.array(network.ids), network.positions.copy(), Localizer(network.anchors)

    def cycles(times):
        pairs = KDTree(truth).query_pairs(network.reach, output_type="ndarray")
        distances = np.linalg.norm(truth[pairs[:, 0]] - truth[pairs[:, 1]], axis=1)
        rounds = distances + rng.normal(0, 0.1, (len(times), len(pairs)))
        for t, ranges in zip(times, rounds, strict=True):
            engine.add(ids[pairs[:, 0]], ids[pairs[:, 1]], ranges, t)
            solution = engine.step(t)
        return solution, pairs, rounds.mean(axis=0)

    cycles(range(5))
    cold_starts = engine.cold_starts
    for row in rng.choice(np.setdiff1d(np.arange(len(ids)), network.anchor_rows), 20, False):
        while True:
            angle = rng.uniform(0, 2 * np.pi)
            there = truth[row] + rng.uniform(2, 30) * np.array([np.cos(angle), np.sin(angle)])
            if (there > 3).all() and (there < 97).all():
                truth[row] = there
                break
    solution, pairs, means = cycles(range(5, 15))

    order = [solution.ids.index(name) for name in ids]
    errors = np.linalg.norm(solution.positions[order] - truth, axis=1)
    best = np.linalg.norm(_from_the_truth(truth, pairs, means, network.anchor_rows) - truth, axis=1)
    assert rms(errors) < 1.5 * rms(best)
    assert engine.cold_starts == cold_starts
    assert solution.link_count == len(pairs)  # the moved nodes' old links are gone
    assert "algorithm2" in solution.stage_seconds


def test_algorithm_2_brings_a_whole_stale_layout_back_in_one_cycle():
    assert min(stale_start(seed) for seed in SEEDS) > 0.99


def test_each_cycle_that_solves_counts_what_came_of_algorithm_2():
    network = make_network("square", 100, anchors=6, prune=True, seed=0)
    simulation, engine = Simulation(network), Localizer(network.anchors)
    for t in range(20):
        solution = feed(engine, simulation, t)
    assert sum(solution.algorithm2.values()) == 19  # the first cycle starts cold
    assert solution.algorithm2["adopted"] > 10
    assert engine.step(20).algorithm2 == solution.algorithm2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("layout", "anchors"), [("square", 0), ("square", 1), ("cube", 0)])
def test_a_relative_frame_neither_turns_nor_mirrors(seed, layout, anchors):
    network = make_network(layout, 30, degree=14, anchors=anchors, prune=True, seed=seed)
    simulation = Simulation(network, seed=seed)
    engine = Localizer(network.anchors, dim=network.dim)
    first = feed(engine, simulation, 0)
    for t in range(1, 100):
        solution = feed(engine, simulation, t)
        assert solution.frame == "relative"
        assert np.median(np.linalg.norm(solution.positions - first.positions, axis=1)) < 0.25
    assert np.median(solution.accuracy) < 0.1


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("anchors", [0, 6])
def test_a_network_that_is_heard_link_by_link_ends_up_right(seed, anchors):
    network = make_network("square", 80, degree=16, anchors=anchors, prune=True, seed=seed)
    simulation = Simulation(network, Radio(loss=0.93), seed=seed)
    engine = Localizer(network.anchors)
    for t in range(80):
        solution = feed(engine, simulation, t)
    x = solution.positions[[solution.ids.index(name) for name in network.ids]]
    fitted = np.linalg.norm(x[network.pairs[:, 0]] - x[network.pairs[:, 1]], axis=1)
    assert rms(fitted - network.distances) < 0.06
    assert not solution.moving.any()


def test_nodes_join_and_leave_without_disturbing_the_others():
    scene = Scene(noise=0.05, forget_after=10, stale_after=5)
    for _ in range(30):
        scene.round(tag=(3, 2))
    before = scene.of("positions")
    scene.round(tag=(3, 2), guest=(8, 6))
    assert scene.error((8, 6), "guest") < 0.2
    statuses, forgotten = [], []
    for _ in range(12):
        statuses += [scene.of("status", "guest")] if "guest" in scene.solution.ids else []
        forgotten += scene.round(tag=(3, 2)).forgotten
        assert scene.error(before) < 0.02
    assert statuses == ["located"] * 6 + ["stale"] * 5
    assert forgotten == ["guest"]


@pytest.mark.parametrize("seed", SEEDS)
def test_lagging_covariances_stay_within_a_tenth_of_exact(seed):
    network = make_network("square", 200, anchors=8, prune=True, seed=seed)
    simulation, engine = Simulation(network, seed=seed), Localizer(network.anchors)
    for t in range(25):
        lagging = feed(engine, simulation, t)
        if t % 4 == 3 and t > 6:
            estimate = engine._resting.estimate
            exact = assess(estimate.network, estimate.fit).covariances
            rows = engine._resting.assembly.rows
            free = lagging.status[rows] != "anchor"
            ratio = np.trace(lagging.covariances[rows], 0, 1, 2) / np.trace(exact, 0, 1, 2)
            assert ratio[free] == pytest.approx(1, abs=0.1)


def test_accuracy_sharpens_as_rounds_add_up():
    network = make_network("cube", 100, degree=20, anchors=8, prune=True, seed=0)
    simulation, engine = Simulation(network), Localizer(network.anchors)
    radii = [np.median(feed(engine, simulation, t).accuracy) for t in range(16)]
    assert radii[3] < 0.7 * radii[0]
    assert radii[15] < 0.4 * radii[0]


def test_a_link_that_really_changes_starts_afresh():
    scene = Scene(noise=0.02)
    for step in range(60):
        ranges = scene.measure((3, 2), ANCHORS)
        ranges[2] += 2.0 * (step >= 40)  # a shelf is put in the way
        scene.engine.add(["tag"] * 6, list(ANCHORS), ranges, scene.t + 1)
        scene.round()
        assert scene.error((3, 2)) < 0.06
    first, second, residual = scene.solution.diagnostics.worst_links[0]
    assert {first, second} == {"tag", "a3"}
    assert residual == pytest.approx(2.0, abs=0.05)


class _Held:
    """An executor whose jobs finish when the test says so."""

    def __init__(self):
        self.jobs = []

    def submit(self, job):
        self.jobs.append((job, Future()))
        return self.jobs[-1][1]

    def finish(self):
        while self.jobs:
            job, future = self.jobs.pop()
            future.set_result(job())


def test_a_scrambled_map_is_rescued_while_cycles_go_on():
    network = make_network("c-shape", 200, anchors=6, prune=True, seed=1)
    simulation, first = Simulation(network, seed=1), Localizer(network.anchors)
    feed(first, simulation, 0)
    saved = first.snapshot()
    free = saved["nodes.status"] != 0
    saved["nodes.position"][free] = np.random.default_rng(0).permutation(
        saved["nodes.position"][free]
    )
    held = _Held()
    engine = Localizer(network.anchors, executor=held)
    engine.restore(saved)
    for t in range(1, 40):
        solution = feed(engine, simulation, t)
        if t % 10 == 0:
            held.finish()
    assert np.median(simulation.errors(solution.ids, solution.positions)) < 0.1


def test_signal_strength_and_ranging_each_get_their_own_model():
    rng, engine = np.random.default_rng(0), Localizer(ANCHORS)
    places = rng.uniform(1, 8, (16, 2))
    distances = np.linalg.norm(places[:, None] - np.array(list(ANCHORS.values())), axis=2)
    for t in range(5):
        for row, true in enumerate(distances):
            phone = row % 2 == 1
            ranges = true * np.exp(rng.normal(0, 0.2, 6)) if phone else rng.normal(true, 0.03)
            engine.add([f"n{row}"] * 6, list(ANCHORS), ranges, t, signal_strength=phone)
        solution = engine.step(t)
    errors = np.linalg.norm(solution.positions[6:] - places, axis=1)
    assert errors[::2].max() < 0.05
    assert solution.accuracy[6::2].max() < 0.1 < 0.3 < solution.accuracy[7::2].min()
    assert (errors < 1.5 * solution.accuracy[6:]).all()
    kinds = solution.diagnostics.calibrations
    assert kinds["signal_strength"].multiplicative and not kinds["ranging"].multiplicative
