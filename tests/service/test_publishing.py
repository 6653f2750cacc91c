"""What goes out, and when."""

import numpy as np
import pytest

from localizer.extensions.home.keys import hide_keys
from tests.support.rig import Rig
from tests.support.room import ANCHORS, is_at, ranges_from

TAG = {"tag": ranges_from((3, 2))}


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, ANCHORS) as running:
        yield running


def test_a_position_message(rig):
    rig.run(1, {"Tag:é": ranges_from((3, 2))})
    message = rig.position("Tag:é")
    assert " ".join(message) == "id t status frame x y accuracy covariance links moving velocity"
    assert is_at(message, (3, 2)) and message["accuracy"] > 0
    assert (message["id"], message["t"], message["frame"]) == ("Tag:é", rig.wall, "site")
    assert (message["links"], message["moving"], message["velocity"]) == (6, False, [0, 0])
    assert np.linalg.eigvalsh(message["covariance"]).min() > 0
    assert rig.summary["nodes"] == dict(anchor=6, located=1, ambiguous=0, unlocated=0, stale=0)


def test_large_coordinates_keep_their_centimetres_on_the_wire(tmp_path):
    far = {name: (x + 500_000, y + 4_600_000) for name, (x, y) in ANCHORS.items()}
    with Rig(tmp_path, far) as rig:
        rig.run(3, TAG)
        assert is_at(rig.position("tag"), (500_003, 4_600_002), within=0.01)


def test_online_comes_after_everything_retained(rig):
    assert rig.sent[-1] == (rig.site.topics.status, b"online")
    assert all(rig.position(anchor)["status"] == "anchor" for anchor in ANCHORS)


def test_a_node_has_no_topic_until_it_is_placed(rig):
    rig.run(3, {"tag": {"target": "a1", "range": 3}})
    assert not rig.history("tag")
    assert rig.summary["unlocated"] == ["tag"]


def test_a_resting_node_beats_while_it_is_heard_and_then_falls_silent(rig):
    rig.run(100, TAG)
    rig.sent.clear()
    rig.run(90, TAG)
    assert np.diff([message["t"] for message in rig.history("tag")]).tolist() == [30, 30]
    rig.run(70)
    assert rig.position("tag")["status"] == "stale"
    rig.sent.clear()
    rig.run(10, every=30)
    assert not rig.history("tag")


def test_a_walking_node_is_published_every_cycle(rig):
    rig.run(5, TAG)
    for x in range(4, 11):
        rig.wait(1)
        rig.run(1, {"tag": ranges_from((x, 2))}, every=0)
    assert np.diff([message["t"] for message in rig.history("tag")[-4:]]).tolist() == [1, 1, 1]
    assert is_at(rig.position("tag"), (10, 2), within=0.5) and rig.position("tag")["moving"]


def test_a_node_that_loses_its_position_has_no_coordinates(rig):
    rig.run(2, TAG)
    rig.configure({"b1": (0, 0), "b2": (9, 0), "b3": (0, 9)})
    rig.site.reload_anchors()
    rig.run(2)
    message = rig.position("tag")
    assert message["status"] == "unlocated"
    assert [message[key] for key in ("x", "y", "accuracy", "covariance")] == [None] * 4


def test_a_forgotten_node_is_cleared(tmp_path):
    with Rig(tmp_path, ANCHORS, forget_after=100) as rig:
        rig.run(2, TAG)
        rig.run(12, {"stays": ranges_from((8, 5))}, every=10)
        assert rig.history("tag")[-1] == {} and is_at(rig.position("stays"), (8, 5))


def test_a_slow_broker_gets_each_node_once_when_it_catches_up(rig):
    rig.run(2, TAG)
    rig.congested, rig.sent = True, []
    rig.run(20, {"tag": ranges_from((8, 5))})
    assert not rig.sent
    rig.congested = False
    rig.cycle(0.1)
    assert [is_at(message, (8, 5), 0.2) for message in rig.history("tag")] == [True]


def test_time_spent_disconnected_is_not_silence(rig):
    rig.run(20, TAG)
    before = rig.position("tag")
    rig.disconnect()
    rig.run(10, every=3600)
    rig.retained.clear()
    rig.connect()
    assert is_at(rig.position("tag"), (3, 2)) and rig.position("tag")["t"] == before["t"]
    rig.run(50)
    assert rig.position("tag")["status"] == "located"
    rig.run(11)
    assert rig.position("tag")["status"] == "stale"


def test_a_silent_anchor_is_in_the_summary_and_a_metric(rig):
    others = {name: place for name, place in ANCHORS.items() if name != "a5"}
    rig.run(5, TAG)
    rig.run(8, {"tag": ranges_from((3, 2), others)}, every=10)
    assert rig.summary["silent_anchors"] == ["a5"]
    assert rig.metric("localizer_silent_anchors") == 1
    assert rig.position("a5")["status"] == "anchor"


def test_a_phone_pinned_by_its_key_is_published_under_a_hash(tmp_path):
    key = "0123456789abcdef" * 2
    with Rig(tmp_path, {**ANCHORS, f"irk:{key}": (4, 4)}) as rig:
        assert rig.position(hide_keys(f"irk:{key}"))["status"] == "anchor"
        assert key not in str(rig.sent)


def test_a_misplaced_anchor_is_named_in_the_summary_and_the_log(tmp_path, caplog):
    tags = {f"t{k}": ranges_from((1 + k * 0.9, 1 + k * 3 % 7)) for k in range(10)}
    with Rig(tmp_path, {**ANCHORS, "a3": (13, 8)}) as rig:
        rig.run(8, tags, every=10)
        assert rig.summary["suspect_anchors"] == ["a3"]
        assert rig.metric("localizer_suspect_anchors") == 1
    assert caplog.text.count("a3") == 1
