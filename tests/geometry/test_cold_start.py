"""From the ranges alone to the right layout."""

import os
from pathlib import Path

import numpy as np
import pytest

import localizer
from benchmarks.accuracy.families import FAMILIES, score
from localizer.io.files import read_anchors, read_ranges
from localizer.simulate import Radio, Simulation, make_network
from tests.geometry.scenes import SEEDS, Scene, scatter, statuses, within


def solved(network, log):
    """Return a solution, and the errors and accuracies of its located nodes."""
    solution = localizer.locate(
        log.sources, log.targets, log.ranges, network.anchors, dim=network.dim
    )
    located = solution.status == "located"
    scene = Scene(dict(zip(network.ids, network.positions, strict=True)), [])
    errors = scene.errors(solution, np.array(solution.ids)[located])
    return solution, errors, solution.accuracy[located]


@pytest.mark.parametrize("name", ["C shape", "corridor", "cube", "C shape, a tenth blocked"])
def test_families(name):
    counts = score(FAMILIES[name].make(0), peer=False)
    assert counts["right"] >= FAMILIES[name].target * counts["nodes"]
    assert counts["far"] == 0


@pytest.mark.parametrize("seed", [17, 31, 60, 92])
def test_a_twisted_corridor_is_turned_back_or_owned_up_to(seed):
    counts = score(FAMILIES["sparse corridor"].make(seed), peer=False)
    assert counts["far"] == 0
    assert counts["right"] >= 0.5 * counts["nodes"]


@pytest.mark.parametrize(
    ("layout", "nodes", "anchors", "radio"),
    [
        ("square", 150, 0, Radio()),
        ("cube", 30, 0, Radio()),
        ("c-shape", 300, 10, Radio(offset=0.75, scale=1.05)),
        ("square", 100, 8, Radio(blocked=0.3)),
        ("c-shape", 150, 10, Radio(noise=1.0)),
        ("square", 5000, 100, Radio()),
    ],
)
def test_hard_networks(layout, nodes, anchors, radio):
    for seed in SEEDS[::4]:
        network = make_network(layout, nodes, degree=18, anchors=anchors, prune=True, seed=seed)
        _, errors, accuracy = solved(network, Simulation(network, radio, seed=seed).measure())
        assert len(errors) > 0.9 * (nodes - anchors), seed
        assert np.median(errors) < 2 * radio.noise, seed
        assert np.mean(errors > 3 * accuracy) < 0.01, seed


def test_a_barely_connected_mesh_claims_nothing_wrong():
    network = make_network("square", 200, anchors=20, seed=0)
    log = Simulation(network, Radio(loss=0.72)).measure()
    solution = localizer.locate(log.sources, log.targets, log.ranges, network.anchors)
    errors = Simulation(network).errors(solution.ids, solution.positions)
    assert not (errors > 3 * solution.accuracy)[solution.status == "located"].any()
    assert (solution.status == "ambiguous").sum() > 50


def test_a_low_hall_is_solved_within_its_height_bounds():
    anchors = scatter("anchor", 8, (0, 0, 3), (50, 30, 3), 1)
    nodes = scatter("node", 70, (0, 0, 0.3), (50, 30, 1.7), 2)
    scene = Scene(anchors | nodes, within(anchors | nodes, 14), noise=0.1)
    solution = localizer.locate(*scene.measure(), anchors, height=(0, 2))
    assert "unlocated" not in statuses(solution, nodes)
    assert np.quantile(scene.errors(solution, nodes), 0.9) < 0.7


def test_a_sparse_network_holds_still_from_cycle_to_cycle():
    network = make_network("square", 150, degree=8, anchors=8, prune=True, seed=1)
    simulation, engine = Simulation(network), localizer.Localizer(network.anchors)
    jumps, before = 0, None
    for t in range(25):
        log = simulation.measure(t)
        # A newcomer every few cycles brings a review.
        engine.add(log.sources, log.targets, log.ranges, t)
        if t % 3 == 2:
            ranges = np.linalg.norm(network.positions[network.anchor_rows] - t, axis=1)
            engine.add([f"new{t}"] * len(ranges), list(network.anchors), ranges, t)
        now = engine.step(t).positions[: len(network.ids)]
        jumps += t > 5 and np.nanmax(np.abs(now - before)) > 1.0
        before = now
    assert jumps == 0


@pytest.mark.parametrize(("name", "limit"), [("torgau-nlos", 0.25), ("bern-uwb40", 0.55)])
def test_blocked_measured_networks_in_any_order(name, limit):
    folder = Path(os.environ.get("LOCALIZER_DATA", "")) / name
    if not folder.is_dir():
        pytest.skip(f"LOCALIZER_DATA does not hold {name}")
    log, truth = read_ranges(folder / "ranges.csv"), read_anchors(folder / "truth.csv").positions
    sources, targets = np.array(log.sources), np.array(log.targets)
    for seed in SEEDS:
        order = np.random.default_rng(seed).permutation(len(sources))
        solution = localizer.locate(sources[order], targets[order], log.ranges[order])
        errors = Scene({name: point[:2] for name, point in truth.items()}, []).errors(
            solution, solution.ids
        )
        assert np.sqrt(np.mean(errors**2)) < limit, seed
