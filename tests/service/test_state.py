"""What survives a stop, a kill, a damaged file and a full disk."""

import json
import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from localizer.base.errors import InputError
from localizer.extensions.interface import Extension
from localizer.io.storage import keeper
from localizer.io.storage.store import FORMAT, State, StateHeader, Store
from tests.places.site import HALVES, Site
from tests.support.rig import Rig
from tests.support.room import ANCHORS, is_at, ranges_from

DAY = 86_400
TAG = {"tag": ranges_from((3, 2))}
SURVEY = {name: ranges_from(place) for name, place in ANCHORS.items()}


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, ANCHORS) as running:
        yield running


def restart(rig, end, after=DAY):
    end()
    rig.wait(after)
    rig.sent.clear()
    rig.retained.clear()
    rig.start()


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_after_a_restart_a_stale_node_is_never_present_nor_a_present_one_absent(rig, end):
    rig.run(3, {"gone": ranges_from((8, 5))})
    rig.run(70, TAG)
    gone = rig.position("gone")
    restart(rig, getattr(rig, end))
    assert rig.position("gone")["t"] == gone["t"]
    rig.run(5)
    rig.run(5, TAG)
    assert {message["status"] for message in rig.history("gone")} == {"stale"}
    assert all(is_at(message, (3, 2)) for message in rig.history("tag")) and rig.history("tag")


@pytest.mark.parametrize("allowance", [keeper.ALLOWANCE_BYTES, -1e9])
def test_a_new_or_moved_node_is_on_disk_within_ten_seconds(tmp_path, monkeypatch, allowance):
    monkeypatch.setattr(keeper, "ALLOWANCE_BYTES", allowance)
    with Rig(tmp_path, ANCHORS) as rig:
        rig.run(300, TAG)
        rig.run(20, {"tag": ranges_from((8, 5))})
        rig.run(1, {"new": ranges_from((5, 5))})
        rig.run(9)
        restart(rig, rig.kill)
        assert is_at(rig.position("tag"), (8, 5), 0.2) and is_at(rig.position("new"), (5, 5))


def test_links_are_on_disk_within_five_minutes_and_a_silent_site_writes_nothing(rig):
    rig.run(20, TAG)
    rig.run(30, {**TAG, "lone": {"target": "a1", "range": 2}}, every=10)
    restart(rig, rig.kill)
    assert rig.summary["links"] == 7
    rig.run(10, every=100)
    written = rig.metric("localizer_state_written_bytes_total")
    rig.run(10, every=100)
    assert rig.metric("localizer_state_written_bytes_total") == written


def test_a_survey_taken_once_places_a_tag_a_month_later_in_the_same_frame(tmp_path):
    with Rig(tmp_path) as rig:
        rig.run(1, SURVEY)
        rig.run(3)
        surveyed = {name: (rig.position(name)["x"], rig.position(name)["y"]) for name in ANCHORS}
        rig.run(15, every=DAY)
        restart(rig, rig.kill)
        rig.run(15, every=DAY)
        rig.run(3, TAG)
        tag = rig.position("tag")
        assert (tag["status"], tag["frame"]) == ("located", "relative")
        for name, place in surveyed.items():
            assert is_at(rig.position(name), place)
            distance = math.dist((tag["x"], tag["y"]), place)
            assert distance == pytest.approx(math.dist((3, 2), ANCHORS[name]), abs=0.05)


def flip_a_bit(data):
    middle = data.index(b"nodes.position") + 200
    return data[:middle] + bytes([data[middle] ^ 4]) + data[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-99], flip_a_bit])
def test_a_damaged_file_is_kept_aside_and_the_last_good_one_used(rig, damage, caplog):
    rig.run(8, TAG)
    rig.stop()
    path = rig.settings.state_dir / "site.npz"
    path.write_bytes(damaged := damage(path.read_bytes()))
    restart(rig, rig.kill)
    assert is_at(rig.position("tag"), (3, 2))
    assert [kept.read_bytes() for kept in path.parent.glob("*.damaged-*")] == [damaged]
    assert rig.metric("localizer_state_damaged_files") == 1 and "is damaged" in caplog.text


def test_a_sound_file_that_the_engine_refuses_is_set_aside_too(rig):
    rig.run(8, TAG)
    rig.store.save(State(StateHeader(), {"t": np.zeros(3)}), links=False)
    restart(rig, rig.kill)
    assert is_at(rig.position("tag"), (3, 2))
    assert rig.metric("localizer_state_damaged_files") == 1


def test_a_pickle_is_never_loaded(rig):
    rig.store.save(State(StateHeader(), {"t": np.array([print], object)}), links=True)
    restart(rig, rig.kill)
    assert rig.metric("localizer_state_damaged_files") == 1


def test_a_later_releases_state_is_refused_and_left_alone(rig):
    rig.store.save(State(StateHeader(format=FORMAT + 1), {}), links=True)
    with pytest.raises(InputError, match="later release"):
        restart(rig, rig.kill)
    assert (rig.settings.state_dir / "site.npz").exists()


def test_a_full_disk_is_reported_and_solving_goes_on(rig, monkeypatch, caplog):
    def full(_):
        raise OSError(28, os.strerror(28))

    rig.run(8, TAG)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        rig.run(20, {"new": ranges_from((8, 5))})
    assert is_at(rig.position("new"), (8, 5))
    assert rig.metric("localizer_failures_total", part="save") >= 3
    assert caplog.text.count("No space left on device") == 1
    rig.run(6)
    restart(rig, rig.kill)
    assert is_at(rig.position("new"), (8, 5)) and is_at(rig.position("tag"), (3, 2))


def test_a_directory_serves_one_daemon_and_one_site(rig):
    directory = rig.settings.state_dir
    with pytest.raises(InputError, match="another daemon"):
        Store(directory, "lab").__enter__()
    rig.stop()
    with pytest.raises(InputError, match="holds the state of the site 'lab'"):
        Store(directory, "hall").__enter__()
    assert directory.stat().st_mode & 0o077 == 0


def test_an_extensions_state_outlasts_a_run_without_it(tmp_path):
    class Memory(Extension):
        name, state = "memory", None

        def save(self):
            return {"zone": "dock"}

        def restore(self, state):
            self.state = state

    later = Memory()
    for extensions in ([Memory()], [], [later]):
        with Rig(tmp_path, extensions=lambda _, these=extensions: these) as rig:
            rig.stop()
    assert later.state == {"zone": "dock"}


def test_changed_anchors_and_dimension_keep_the_links(rig):
    rig.run(3, TAG)
    rig.configure({name: (-y, x) for name, (x, y) in ANCHORS.items()})
    restart(rig, rig.stop)
    assert is_at(rig.position("tag"), (-2, 3))
    rig.configure({name: (x, y, 1) for name, (x, y) in ANCHORS.items()}, height=(1, 1))
    restart(rig, rig.stop)
    assert is_at(rig.position("tag"), (3, 2, 1))


def test_state_saved_by_the_first_release_opens_whole(tmp_path):
    """The sample is never regenerated: a new format adds a sample of its own beside it."""
    shutil.copytree(Path(__file__).parent / "state-format-1", tmp_path / "state")
    with Rig(tmp_path, ANCHORS) as rig:
        assert rig.metric("localizer_state_damaged_files") == 0
        assert is_at(rig.position("Tag:é"), (3, 2)) and is_at(rig.position("newest"), (5, 5))
        gone = rig.position("gone")
        assert (gone["status"], gone["t"]) == ("stale", pytest.approx(1.8e9 + 70, abs=10))
        assert (gone["x"], gone["y"]) == pytest.approx((8, 5), abs=0.05)
        assert rig.summary["offset"] == pytest.approx(0.3, abs=0.05)
        assert rig.summary["links"] == 60


@pytest.fixture
def released(tmp_path):
    """A state directory of release 0.1, and the retained messages that it had published.

    Its eight nodes ranged to each other and to ANCHORS, reading 1.03 d + 0.3 m. The zones were
    HALVES, Home Assistant tracked n0, and n7 had gone stale.
    """
    shutil.copytree(Path(__file__).parent / "state-format-1-zones", tmp_path / "state")
    return json.loads((tmp_path / "state/published.json").read_text())


def test_the_first_releases_nodes_links_and_zones_are_as_it_published_them(tmp_path, released):
    summary = released.pop("localizer/lab/summary")
    with Site(tmp_path, zones=HALVES) as site:
        site.run(3)
        assert site.metric("localizer_state_damaged_files") == 0
        assert site.metric("localizer_failures_total", part="extension") == 0
        assert (site.summary["nodes"], site.summary["links"]) == (
            summary["nodes"],
            summary["links"],
        )
        for then in released.values():
            now = site.position(then["id"])
            assert all(now[key] == then[key] for key in ("status", "zone", "links")), then["id"]
            assert (now["x"], now["y"]) == pytest.approx((then["x"], then["y"]), abs=0.05)
            assert not site.events(then["id"])  # each would enter its zone, had that been lost
        site.run(70)
        assert site.events("n0") == [("leave", "west")]


def test_the_first_releases_calibration_is_kept_without_links_to_learn_it_from(tmp_path, released):
    for path in (tmp_path / "state").glob("*.npz"):
        with np.load(path) as saved:
            arrays = {key: saved[key] for key in saved.files if not key.startswith("links.")}
        np.savez(path, **arrays)
    with Site(tmp_path, zones=HALVES) as site:
        assert site.summary["links"] == 0
        for key in ("scale", "offset"):
            then = released["localizer/lab/summary"][key]
            assert site.summary[key] == pytest.approx(then, abs=0.01)


def test_the_first_releases_home_assistant_entities_can_still_be_removed(tmp_path, released):
    with Site(tmp_path, zones=HALVES, homeassistant={"track": []}) as site:
        assert any("/n0_" in topic and not payload for topic, payload in site.sent)
