"""Zone events: at least once, numbered, and one story for each node."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from localizer.base.errors import InputError
from localizer.extensions.places import outbox
from localizer.extensions.places.journal import FILE_NAME, Journal
from localizer.io.mqtt import connection
from localizer.io.mqtt.connection import Connection
from localizer.io.storage import keeper
from tests.places.site import HALVES, Site, box
from tests.support.events import Story, Subscriber
from tests.support.peers import wait_for
from tests.support.relay import Relay
from tests.support.room import ANCHORS, ranges_from

WEST, EAST = (2, 4), (8, 4)
TAGS = [f"tag{number}" for number in range(10)]


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path, zones=HALVES) as running:
        yield running


def sent(site):
    return [json.loads(data) for topic, data in site.sent if topic == site.site.topics.events]


def told(site, node="tag"):
    events = Story(sent(site)).events
    return [(e["event"], e["zone"], e["reason"]) for e in events if e["id"] == node]


def walk(site, nodes, start, end):
    step = 1 if end[0] > start[0] else -1
    for x in range(start[0], end[0] + step, step):
        site.run(1, dict.fromkeys(nodes, ranges_from((x, 4))))


def test_each_event_has_its_reason(tmp_path):
    with Site(tmp_path, zones=HALVES) as site:
        walk(site, ["tag"], WEST, EAST)
        site.run(3, every=30)
        site.stay("tag", EAST, 3)
        site.configure(ANCHORS, zones=[box("dock", 6, 0, 11, 9)], forget_after=20)
        site.stop()
        site.start()
        site.run(2, every=15)
        assert told(site) == [
            ("enter", "west", "moved"),
            ("leave", "west", "moved"),
            ("enter", "east", "moved"),
            ("leave", "east", "stale"),
            ("enter", "east", "moved"),
            ("leave", "east", "zones_changed"),
            ("enter", "dock", "zones_changed"),
            ("leave", "dock", "forgotten"),
        ]
        assert [event["seq"] for event in sent(site)] == list(range(1, len(sent(site)) + 1))


def test_nodes_leave_when_the_last_zone_is_taken_out_of_the_settings(site):
    site.stay("tag", WEST, 3)
    site.configure(ANCHORS)
    site.stop()
    site.start()
    assert told(site)[-1] == ("leave", "west", "zones_changed")
    assert "zone" not in site.position("tag")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_events_that_wait_for_the_broker_outlast_the_daemon(site, end):
    site.disconnect()
    site.clock.resume()  # the path is dead, which the daemon has yet to notice
    walk(site, TAGS, WEST, EAST)
    getattr(site, end)()
    site.start()
    story = Story(sent(site))
    assert story.whole and all(story.inside[tag] == {"east"} for tag in TAGS)
    assert site.metric("localizer_events_waiting") == 0


@pytest.mark.parametrize("kills", [1, 2])
@pytest.mark.parametrize("saved", [True, False], ids=["an old position", "no position"])
def test_a_position_from_before_a_kill_does_not_take_a_node_back(site, monkeypatch, saved, kills):
    site.run(20, {"tag": ranges_from(WEST)} if saved else {})
    with monkeypatch.context() as patch:
        patch.setattr(keeper, "GAP_S", 1e9)
        walk(site, ["tag"], WEST, EAST)
    before = told(site)
    for _ in range(kills):
        site.kill()
        site.start()
        site.run(10)
    assert site.position("tag")["zone"] == "east"
    site.stay("tag", EAST, 20)
    assert told(site) == before and before[-1] == ("enter", "east", "moved")
    walk(site, ["tag"], EAST, WEST)
    assert told(site)[-1] == ("enter", "west", "moved")


def test_a_node_that_a_kill_lost_and_that_never_returns_leaves(site, monkeypatch):
    site.run(10)
    monkeypatch.setattr(keeper, "GAP_S", 1e9)
    site.stay("tag", WEST, 2)
    site.kill()
    site.start()
    site.run(3, every=30)
    assert told(site) == [("enter", "west", "moved"), ("leave", "west", "forgotten")]


@pytest.mark.parametrize("seed", range(2))
def test_any_kills_and_outages_leave_one_story(site, seed):
    chance, places = random.Random(seed), dict.fromkeys(TAGS[:3], 5)
    for _ in range(60):
        places = {tag: min(max(x + chance.choice([-1, 1]), 3), 7) for tag, x in places.items()}
        site.run(1, {tag: ranges_from((x, 4)) for tag, x in places.items()})
        if (luck := chance.random()) < 0.1:
            site.kill()
            site.start()
        elif luck < 0.3:
            site.connected = not site.connected
    site.connect()
    site.run(10, {tag: ranges_from((x, 4)) for tag, x in places.items()})
    story = Story(sent(site))
    assert story.whole and len(story.events) > 20
    assert all(story.inside[tag] == {site.position(tag)["zone"]} for tag in places)


def test_a_full_outbox_drops_the_oldest_and_says_so(site, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MAX_EVENTS", 12)
    first, site.connected = len(sent(site)), False
    walk(site, TAGS, WEST, EAST)
    assert site.metric("localizer_events_dropped_total") == 18
    assert caplog.text.count("the oldest are dropped") == 1
    site.kill()
    site.start()
    assert [event["seq"] - first for event in sent(site)[first:]] == list(range(19, 31))


@pytest.mark.parametrize("damage", [b"", b"not a database" * 99])
def test_the_saved_state_stands_in_for_a_lost_outbox(site, damage):
    site.stay("tag", WEST, 3)
    site.stop()
    (site.settings.state_dir / FILE_NAME).write_bytes(damage)
    site.start()
    walk(site, ["tag"], WEST, EAST)
    site.kill()
    site.start()
    assert Story(sent(site)).whole and len(told(site)) == 3
    assert site.metric("localizer_state_damaged_files") == bool(damage)


def test_a_later_releases_outbox_is_refused(site):
    site.stop()
    with closing(sqlite3.connect(site.settings.state_dir / FILE_NAME)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="later release"):
        site.start()


def test_events_go_out_while_the_disk_is_full_and_are_written_after(site, monkeypatch, caplog):
    def full(*_, **__):
        raise sqlite3.OperationalError("database or disk is full")

    site.run(10)
    monkeypatch.setattr(keeper, "GAP_S", 1e9)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "write", full)
        walk(site, ["tag"], WEST, EAST)
    assert len(told(site)) == 3 and caplog.text.count("disk is full") == 1
    site.cycle()
    site.kill()
    site.start()
    walk(site, ["tag"], EAST, WEST)
    assert Story(sent(site)).whole and told(site)[-1] == ("enter", "west", "moved")


class Wired(Site):
    """A site whose events go to a real broker."""

    def __init__(self, directory, link):
        super().__init__(directory, zones=HALVES)
        self.deliver = link.deliver

    def _settle(self):
        pass


@pytest.mark.parametrize("away", ["path", "subscriber"])
def test_no_event_is_lost_on_a_silent_path_or_to_an_absent_subscriber(
    tmp_path, mosquitto, monkeypatch, away
):
    with (
        Relay(mosquitto) as path,
        Subscriber(mosquitto, "localizer/lab/events") as subscriber,
        Connection(path.settings) as link,
        Wired(tmp_path, link) as site,
    ):
        site.run(3, dict.fromkeys(TAGS, ranges_from(WEST)))
        before = site.metric("localizer_events_total")
        wait_for(lambda: not site.metric("localizer_events_waiting"))
        if away == "path":
            path.silent = True
            walk(site, TAGS, WEST, EAST)
            wait_for(lambda: b'"leave"' in path.swallowed)
            with monkeypatch.context() as patch:
                patch.setattr(connection, "SILENCE_S", 0.0)
                wait_for(lambda: not link.connected)
            path.silent = False
        else:
            subscriber.go_away()
            walk(site, TAGS, WEST, EAST)
            wait_for(lambda: not site.metric("localizer_events_waiting"))
            subscriber.come_back()
        wait_for(lambda: len(Story(subscriber.events).events) == before + 20)
    assert Story(subscriber.events).whole
