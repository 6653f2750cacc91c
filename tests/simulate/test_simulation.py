import numpy as np
import pytest
from scipy.spatial.distance import pdist

from localizer.base.errors import InputError
from localizer.simulate import LAYOUTS, Radio, Simulation, make_network


@pytest.mark.parametrize("layout", LAYOUTS)
def test_links_are_the_pairs_within_a_reach_that_gives_the_degree(layout):
    network = make_network(layout, 300, degree=12, seed=1)
    within = np.column_stack(np.triu_indices(300, 1))[pdist(network.positions) <= network.reach]
    np.testing.assert_array_equal(network.pairs, within)
    assert 2 * len(network.pairs) / 300 == pytest.approx(12, abs=0.05)
    assert len(network.anchors) == 8


def test_shapes_have_their_proportions_and_density():
    sides = {name: np.ptp(make_network(name, 1000).positions, axis=0) for name in LAYOUTS}
    assert sides["square"] == pytest.approx([158, 158], rel=0.02)
    assert sides["corridor"] == pytest.approx([790, 31.6], rel=0.02)
    assert sides["cube"] == pytest.approx([50, 50, 50], rel=0.02)
    x, y = make_network("c-shape", 1000).positions.T
    assert not np.any((x > 50) & (y > 50) & (y < 150))


def test_pruning_leaves_every_node_enough_links():
    network = make_network("square", 400, degree=7, prune=True, seed=2)
    assert 200 < len(network.ids) < 400
    assert np.bincount(network.pairs.ravel(), minlength=len(network.ids)).min() >= 4
    assert network.distances.max() <= network.reach


def test_a_given_layout_keeps_its_ids():
    network = make_network({"a": (0, 0), "b": (3, 4), "c": (30, 0)}, reach=6, anchors=0)
    log = Simulation(network, Radio(noise=0, scale=1.1, offset=0.5)).measure()
    assert (log.sources, log.targets, log.ranges.tolist()) == (["a"], ["b"], [6.0])


@pytest.mark.parametrize(
    "arguments", [{"reach": 0.01}, {"anchors": 101}, {"nodes": 3000, "reach": 1e4}]
)
def test_an_impossible_network_is_refused(arguments):
    with pytest.raises(InputError):
        make_network(**arguments)


def test_a_seed_fixes_everything():
    def ranges(seed):
        simulation = Simulation(make_network(seed=seed), Radio(loss=0.1), tags=2, seed=seed)
        return simulation.measure(3.0, span=1.0).ranges.tolist()

    assert ranges(1) == ranges(1) != ranges(2)


def test_blocked_links_stay_long_while_noise_and_loss_are_fresh():
    network = make_network(nodes=1000)
    simulation = Simulation(network, Radio(noise=0.1, blocked=0.2, blocked_mean=2))
    first, second = (simulation.measure(t).ranges - network.distances for t in (0, 1))
    assert np.std(first - second) == pytest.approx(0.1 * np.sqrt(2), rel=0.05)
    assert np.mean(simulation.excess > 0) == pytest.approx(0.2, rel=0.1)
    assert first.mean() == pytest.approx(0.4, rel=0.1)
    arrived = len(Simulation(network, Radio(loss=0.3)).measure())
    assert arrived / len(network.pairs) == pytest.approx(0.7, rel=0.03)


def test_tags_walk_at_their_speed_and_each_range_is_true_of_its_moment():
    simulation = Simulation(
        make_network(), Radio(noise=0, steady=0, wander=0, shadowed=0), tags=3, speed=2.0
    )
    path = np.array([simulation.tag_positions(t) for t in np.arange(0, 600, 0.1)])
    speeds = np.linalg.norm(np.diff(path, axis=0), axis=2) / 0.1
    assert speeds.max() < 2.001
    assert np.median(speeds) == pytest.approx(2.0, rel=1e-3)

    log = simulation.measure(50.0, span=1.0, fixed=False)
    assert len(log) > 12
    assert 49 <= log.t.min() < log.t.max() <= 50
    for t, source, target, metres in zip(log.t, log.sources, log.targets, log.ranges, strict=True):
        truth = dict(zip(simulation.ids, simulation.truth(t), strict=True))
        assert np.linalg.norm(truth[source] - truth[target]) == pytest.approx(metres)
