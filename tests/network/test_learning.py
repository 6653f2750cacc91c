"""The error model is learned from the ranges, and the accuracy that follows is honest."""

import numpy as np
import pytest

from benchmarks.scoring import rms
from localizer import locate
from localizer.simulate import Radio, Simulation, make_network


def _solve(radio=None, seed=0, spoil=lambda ranges, network, rng: ranges, rounds=1):
    network = make_network("square", 150, degree=20, anchors=12, prune=True, seed=seed)
    simulation, rng = Simulation(network, radio, seed=seed), np.random.default_rng(seed)
    log = simulation.measure()
    ranges = np.concatenate(
        [spoil(simulation.measure().ranges, network, rng) for _ in range(rounds)]
    )
    solution = locate(log.sources * rounds, log.targets * rounds, ranges, network.anchors)
    located = solution.status == "located"
    assert located.sum() > 125
    errors = simulation.errors(solution.ids, solution.positions)[located]
    return solution.diagnostics, errors, solution.accuracy[located]


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.5])
def test_the_noise_level_is_found_and_accuracy_follows_it(noise):
    runs = [_solve(Radio(noise=noise), seed) for seed in range(4)]
    for diagnostics, _, _ in runs:
        assert diagnostics.calibration.noise == pytest.approx(noise, rel=0.12)
        assert not diagnostics.calibration.multiplicative
    assert 0.9 < np.mean([np.mean(errors <= accuracy) for _, errors, accuracy in runs]) < 0.995


def test_offset_scale_and_blocked_paths_are_found_together():
    diagnostics, errors, _ = _solve(Radio(offset=0.6, scale=1.04, blocked=0.15))
    found = diagnostics.calibration
    assert found.offset == pytest.approx(0.6, abs=0.06)
    assert found.scale == pytest.approx(1.04, abs=0.006)
    assert found.blocked == pytest.approx(0.15, abs=0.05)
    assert np.median(errors) < 0.1


def test_each_node_s_offset_is_found():
    offsets = {f"n{row}": b for row, b in enumerate(np.random.default_rng(5).normal(0, 0.2, 150))}

    def offset(ranges, network, _):
        return ranges + np.array([offsets[name] for name in network.ids])[network.pairs].sum(axis=1)

    diagnostics, errors, _ = _solve(spoil=offset)
    largest = set(sorted(offsets, key=lambda name: -abs(offsets[name]))[:10])
    assert len(largest & set(list(diagnostics.node_offsets)[:20])) >= 8
    assert np.median(errors) < 0.13


def test_errors_by_a_factor_are_told_from_errors_in_metres():
    diagnostics, errors, accuracy = _solve(
        spoil=lambda r, net, rng: net.distances * np.exp(rng.normal(0, 0.2, len(r)))
    )
    assert diagnostics.calibration.multiplicative
    assert diagnostics.calibration.noise == pytest.approx(0.2, rel=0.15)
    assert np.mean(errors <= accuracy) > 0.85


def test_repeats_do_not_average_a_link_s_bias_away():
    def biased(ranges, *_):
        return ranges + np.random.default_rng(9).normal(0, 0.1, len(ranges))

    _, errors, accuracy = _solve(spoil=biased, rounds=100)
    _, unbiased, _ = _solve(rounds=100)
    assert np.mean(errors <= accuracy) > 0.85
    assert rms(unbiased) < rms(errors) / 5
