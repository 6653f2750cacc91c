"""What is measured with each switch off."""

import contextlib
import io
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from benchmarks.accuracy.families import FAMILIES, score
from benchmarks.scoring import MEASURED_NETWORKS, errors, geometric_mean, read_points, rms
from localizer import Localizer, locate
from localizer.io.files import read_ranges
from localizer.simulate import Radio, Simulation, make_network

_NETWORKS = {
    "C shape": 6,
    "C shape, a tenth blocked": 16,
    "sparse square": 4,
    "sparse corridor": 24,
}
_read_ranges = cache(read_ranges)


def measured(data):
    """Return the geometric mean of the RMSE, and the mean share within `accuracy`."""
    rmse, within = [], []
    for name in MEASURED_NETWORKS:
        truth, anchors = (read_points(data / name / f"{kind}.csv") for kind in ("truth", "anchors"))
        log = _read_ranges(data / name / "ranges.csv")
        found = locate(log.sources, log.targets, log.ranges, anchors)
        missed = errors(dict(zip(found.ids, found.positions, strict=True)), truth, anchors)
        rmse.append(rms(missed))
        within.append(np.mean(missed <= found.accuracy[found.status != "anchor"]))
    return geometric_mean(rmse), np.mean(within)


def families():
    """Return the share of right nodes in the hardest families, and how many are wrongly located."""
    shares, far = [], 0
    for name, count in _NETWORKS.items():
        runs = [score(FAMILIES[name].make(seed), peer=False) for seed in range(100, 100 + count)]
        shares.append(sum(run["right"] for run in runs) / sum(run["nodes"] for run in runs))
        far += sum(run["far"] for run in runs)
    return np.mean(shares), far


def _low_hall(seed, rng):
    points = rng.uniform((0, 0, 0.3), (80, 30, 1.7), (130, 3))
    points[:10, 2] = 3.0
    network = make_network({f"n{k}": at for k, at in enumerate(points)}, reach=12, anchors=0)
    anchors = {f"n{k}": points[k] for k in range(10)}
    return network, anchors, rng.normal(network.distances, 0.1), (0, 2)


def _by_a_factor(seed, rng):
    network = make_network("c-shape", 150, degree=20, anchors=10, prune=True, seed=seed)
    return network, network.anchors, rng.lognormal(np.log(network.distances), 0.2), None


def _noisy_corridor(seed, rng):
    network = make_network("corridor", 150, degree=20, anchors=8, prune=True, seed=seed)
    return network, network.anchors, rng.normal(network.distances, 0.7), None


def _miscalibrated(seed, rng):
    network = make_network("c-shape", 200, anchors=8, prune=True, seed=seed)
    return network, network.anchors, rng.normal(1.06 * network.distances + 0.7, 0.1), None


def rough(seeds=range(8)):
    """Return the geometric mean of the RMSE of networks with much noise, low halls or bad
    radios."""
    rmse = []
    for make in (_low_hall, _by_a_factor, _noisy_corridor, _miscalibrated):
        for seed in seeds:
            network, anchors, ranges, height = make(seed, np.random.default_rng(seed))
            found = locate(*np.array(network.ids)[network.pairs.T], ranges, anchors, height=height)
            rmse.append(rms(Simulation(network).errors(found.ids, found.positions)))
    return geometric_mean(rmse)


def stale_start(seed, moved=1.0, cycles=1):
    """Return the share of nodes that are right, some cycles after a start from a state in which
    many were saved 2 to 30 m from where their links put them."""
    network = make_network("square", 300, degree=18, anchors=10, prune=True, seed=seed)
    simulation, rng = Simulation(network, Radio(), seed=seed), np.random.default_rng(seed)
    engine, log = Localizer(network.anchors), simulation.measure()
    engine.add(log.sources, log.targets, log.ranges, 0.0)
    engine.step(0.0)
    saved = engine.snapshot()
    rows = np.flatnonzero((saved["nodes.status"] != 0) & (rng.random(len(network.ids)) < moved))
    shifts = rng.uniform(2, 30, len(rows)) * np.exp(2j * np.pi * rng.random(len(rows)))
    saved["nodes.position"][rows, :2] += np.column_stack([shifts.real, shifts.imag])
    engine.restore(saved)
    for t in range(cycles):
        found = engine.step(1.0 + t)
    assert engine.cold_starts == 0
    return np.mean(simulation.errors(found.ids, found.positions) < 0.5)


class _Failures(list):
    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.append(report.nodeid)


def scenes():
    """Return how many of the tests on awkward layouts and surveys fail."""
    folder, failures = Path(__file__).parents[2] / "tests" / "geometry", _Failures()
    options = ["-q", "--tb=no", "-p", "no:cacheprovider", "-k", "not families and not any_order"]
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main([str(folder), *options], plugins=[failures])
    return len(failures)
