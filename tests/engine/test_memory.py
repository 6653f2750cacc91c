"""What the engine keeps, saves and lets go of."""

import io

import numpy as np
import pytest

from localizer import Limits, Localizer
from localizer.simulate import Simulation, make_network
from tests.support.room import ANCHORS
from tests.support.scene import Scene, feed
from tests.support.walk import ROOM_OF_SIX, stroll, walk


def _through_a_file(arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    buffer.seek(0)
    return dict(np.load(buffer, allow_pickle=False))


@pytest.fixture(params=[0, 6], ids=["relative", "anchored"])
def running(request):
    network = make_network("square", 60, anchors=request.param, prune=True, seed=2)
    simulation, engine = Simulation(network, tags=3, seed=2), Localizer(network.anchors)
    for t in range(15):
        solution = feed(engine, simulation, t, span=1.0)
    return simulation, engine, solution


@pytest.mark.parametrize("with_links", [True, False])
def test_a_restored_engine_gives_the_saved_answer_and_carries_on(running, with_links):
    simulation, engine, before = running
    saved = _through_a_file(engine.snapshot())
    restored = Localizer(simulation.network.anchors)
    restored.restore({k: v for k, v in saved.items() if with_links or not k.startswith("links.")})
    after = restored.step(restored.t)
    assert after.ids == before.ids
    assert after.status.tolist() == before.status.tolist()
    np.testing.assert_allclose(after.positions, before.positions, atol=0.01)
    for t in range(15, 30):
        log = simulation.measure(float(t), span=1.0)
        for each in (engine, restored):
            each.add(log.sources, log.targets, log.ranges, log.t)
        kept, resumed = engine.step(t), restored.step(t)
    apart = np.linalg.norm(kept.positions - resumed.positions, axis=1)
    assert np.median(apart) < 0.08
    assert apart.max() < 0.6


def test_links_saved_before_a_move_are_not_believed():
    scene = Scene()
    for _ in range(5):
        scene.round(tag=(3, 2))
    old_links = {k: v for k, v in scene.engine.snapshot().items() if k.startswith("links.")}
    revision = scene.engine.revision
    for _ in range(10):
        scene.round(tag=(8, 6))
    assert scene.engine.revision > revision
    restored = Localizer(ANCHORS)
    restored.restore(scene.engine.snapshot() | old_links)
    assert restored.step(restored.t).positions[-1] == pytest.approx([8, 6], abs=0.02)


def test_changed_anchors_or_dimension_keep_the_links():
    scene = Scene()
    scene.round(tag=(3, 2))
    saved = scene.engine.snapshot()
    shifted = {name: (x + 5000, y) for name, (x, y) in ANCHORS.items()}
    scene.engine.set_anchors(shifted)
    scene.round()
    assert scene.error((5003, 2)) < 0.01
    solid = Localizer({name: (*at, 1.0) for name, at in ANCHORS.items()}, height=(1, 1))
    solid.restore(saved)
    assert solid.step(2).positions[-1] == pytest.approx([3, 2, 1], abs=0.01)


def test_a_malformed_snapshot_is_refused_and_changes_nothing(running):
    _, engine, before = running
    saved = engine.snapshot()
    damaged = [
        {k: v for k, v in saved.items() if k != "nodes.key"},
        saved | {"nodes.position": saved["nodes.position"][:-1]},
        saved | {"nodes.position": saved["nodes.position"] * np.nan},
        saved | {"links.keys": saved["links.keys"][:, ::-1]},
        saved | {"links.kind": saved["links.kind"] + 7},
        saved | {"nodes.ids": np.frombuffer(b"\xff\xfe", np.uint8)},
    ]
    for arrays in damaged:
        with pytest.raises(ValueError, match="malformed"):
            engine.restore(arrays)
    assert engine.step(engine.t).status.tolist() == before.status.tolist()


def test_a_flood_of_ids_evicts_no_placed_node_and_blocks_no_newcomer():
    scene = Scene(limits=Limits(nodes=500, unplaced=100))
    scene.round(tag=(3, 2))
    for step in range(30):
        junk = [f"junk{step}-{k}" for k in range(300)]
        scene.engine.add(junk, ["a1"] * 300, [4.0] * 300, scene.t + 1)
        assert len(scene.round(**{"late": (8, 6)} if step > 20 else {}).ids) <= 500
    assert scene.error((3, 2)) < 0.01
    assert scene.error((8, 6), "late") < 0.01


def test_stale_visitors_beyond_the_limit_go_fewest_links_first():
    scene = Scene(limits=Limits(stale_visitors=3), interval=40.0)
    for _ in range(100):
        scene.round({name: ANCHORS[name] for name in ("a1", "a2", "a3")}, resident=(4, 4))
    for count in (6, 3, 5, 4, 6):
        scene.round(dict(list(ANCHORS.items())[:count]), **{f"v{scene.t:.0f}-{count}": (3, 2)})
    scene.round(), scene.round(), scene.round()
    assert [name[-1] for name in scene.solution.ids if name.startswith("v")] == ["6", "5", "6"]
    assert scene.of("status", "resident") == "stale"


def test_limits_on_nodes_and_links_are_counted():
    engine = Localizer(limits=Limits(nodes=4, links=3))
    engine.add(list("aaabbc"), list("bcdcde"), [1.0] * 6, 0)
    assert engine.step(0).link_count <= 3
    assert engine.dropped == {"too_many_nodes": 1, "too_many_links": 2}


@pytest.mark.parametrize("jump", [-86400, 86400])
def test_a_clock_that_steps_freezes_nothing(jump):
    scene = Scene(noise=0.02)
    for _ in range(10):
        scene.round(tag=(3, 2))
    scene.t += jump
    for _ in range(4):
        scene.round(tag=(6, 5))
    assert scene.of("status") == "located"
    assert scene.error((6, 5)) < 0.1


def test_what_walkers_taught_outlasts_a_restart():
    offsets, path = np.array([0.2, 0.6, 0.2, 0.8, 0.0, 0.4]), stroll(0)
    options = dict(period=0.2, spoil=lambda ranges, *_: ranges + offsets)
    first, second = Localizer(ROOM_OF_SIX), Localizer(ROOM_OF_SIX)
    walk([path], ROOM_OF_SIX, seconds=90, engine=first, **options)
    second.restore(_through_a_file(first.snapshot()))
    assert (
        walk([path], ROOM_OF_SIX, seconds=8, start=90, engine=second, **options).after(93).rmse
        < 0.15
    )


def test_a_node_s_pattern_sets_when_it_turns_stale():
    scene = Scene(interval=100.0, node_stale_after=[("PALLET-*", 250.0)])
    scene.round(**{"tag": (3, 2), "pallet-1": (6, 5)})
    statuses = [scene.round().status[-2:].tolist() for _ in range(3)]
    assert statuses == [["stale", "located"], ["stale", "located"], ["stale", "stale"]]
