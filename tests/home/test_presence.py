"""Who is at home, what they are called, and which receivers work, as Home Assistant is told."""

import json
from itertools import groupby

import numpy as np
import pytest

from localizer.extensions.home import espresense
from localizer.extensions.places.extension import Places
from tests.home.house import RECEIVERS, ZONES, report, reports
from tests.places.site import Site

GEO = {"latitude": 47.1, "longitude": 8.6}
KEY = "00112233445566778899aabbccddeeff"
TRACKER, ROOM = "device_tracker.phone_ann_position", "sensor.phone_ann_zone"


class Home(Site):
    def __init__(self, directory, assistant=None, **settings):
        tables = {"espresense": {}, "homeassistant": {"track": ["phone:*"], **(assistant or {})}}
        super().__init__(directory, RECEIVERS, zones=ZONES, **tables | settings)

    def carry(self, device="phone:ann", place=(2, 2), **more):
        for _ in range(3):
            for message in reports(device, place, np.random.default_rng(0), 0.0, **more):
                self.hear(*message)
            self.cycle()

    @property
    def entities(self):
        found = [json.loads(data) for t, data in self.retained.items() if t.endswith("/config")]
        return {config["default_entity_id"]: config for config in found}

    @property
    def trackers(self):
        """The device name of each."""
        entities = self.entities.items()
        return {config["device"]["name"] for name, config in entities if "tracker" in name}

    @property
    def problems(self):
        return {name for name in RECEIVERS if self.state(f"binary_sensor.{name}_problem") == "ON"}

    def state(self, entity):
        return self.retained.get(self.entities[entity]["state_topic"], b"").decode()

    def attributes(self, entity):
        return json.loads(self.retained[self.entities[entity]["json_attributes_topic"]])

    def states(self, entity):
        """Return every state that was ever sent, without repeats."""
        wanted = self.entities[entity]["state_topic"]
        return [state for state, _ in groupby(d.decode() for t, d in self.sent if t == wanted)]


HEARD_BY = {
    "every receiver": lambda site: site.carry(),
    "one from afar": lambda site: (site.hear(*report("phone:ann", "hall", 14.0)), site.cycle()),
    "true ranging": lambda site: site.stay("phone:ann", (2, 2), 3),
}


@pytest.mark.parametrize("heard_by", HEARD_BY)
@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, 120),
        ({"geo": GEO}, 120),
        ({"assistant": {"away_after": 20}}, 20),
        ({"assistant": {"away_after": 900}}, 900),
        ({"stale_after": 7200}, 7200),
    ],
    ids=["default", "geo", "before stale", "long", "sleeping tags"],
)
def test_a_phone_that_leaves_is_not_home_after_away_after(tmp_path, heard_by, settings, limit):
    with Home(tmp_path, **settings) as site:
        HEARD_BY[heard_by](site)
        site.cycle(limit - 3)
        assert site.state(TRACKER) == "home" and site.state(ROOM) != "not_home"
        site.cycle(4)
        assert site.state(TRACKER) == site.state(ROOM) == "not_home"
        assert site.attributes(TRACKER) == {} and "x" not in site.attributes(ROOM)
        HEARD_BY[heard_by](site)
        assert site.states(TRACKER) == ["home", "not_home", "home"]


def test_the_room_sensor_tells_an_unknown_room_from_away(tmp_path):
    with Home(tmp_path) as site:
        site.carry()
        site.run(5, every=30.0)
        assert site.states(ROOM)[-3:] == ["kitchen", "None", "not_home"]


OUTAGES = {
    "restart": (Home.stop, Home.start),
    "crash": (Home.kill, Home.start),
    "broker": (Home.disconnect, Home.connect),
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_sends_nobody_away_and_blames_no_receiver(tmp_path, outage):
    begin, end = OUTAGES[outage]
    with Home(tmp_path) as site:
        site.carry()
        site.run(5, every=10.0)
        begin(site)
        site.wait(3600)
        site.retained.clear()
        end(site)
        site.run(5, every=10.0)  # the receivers are slow to come back
        assert not site.problems
        site.run(5, every=10.0)
        site.carry()
        assert site.states(TRACKER) == ["home"]
        site.run(13, every=10.0)
        assert site.state(TRACKER) == "not_home"


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_brings_nobody_home(tmp_path, outage):
    with Home(tmp_path) as site:
        site.carry()
        site.run(11, every=10.0)
        site.wait(11)
        site.site.cycle()  # it leaves, and there is no time to save that
        assert site.state(TRACKER) == "not_home"
        for step in OUTAGES[outage]:
            step(site)
        site.run(13, every=10.0)
        assert site.states(TRACKER) == ["home", "not_home"]


def test_coordinates_can_be_kept_from_the_tracker(tmp_path):
    with Home(tmp_path, {"coordinates": False}, geo=GEO) as site:
        site.carry()
        assert site.position("phone:ann")["latitude"]
        assert (site.state(TRACKER), site.attributes(TRACKER)) == ("home", {})


def test_the_probability_of_the_zone_is_an_attribute(tmp_path, monkeypatch):
    fields = {"zone": "kitchen", "zone_probability": 0.75}
    monkeypatch.setattr(Places, "position_fields", lambda _, __, rows: [fields] * len(rows))
    with Home(tmp_path) as site:
        site.carry()
        assert site.attributes(ROOM)["zone_probability"] == 0.75


def test_a_device_takes_its_name_from_espresense_and_keeps_its_ids(tmp_path):
    with Home(tmp_path) as site:
        site.carry()
        ids = {name: config["unique_id"] for name, config in site.entities.items()}
        site.carry(name="Ann's phone")
        site.carry()  # a receiver that knows no name does not take it away
        site.stop()
        site.retained.clear()
        site.start()
        assert site.trackers == {"Ann's phone"}
        assert {name: config["unique_id"] for name, config in site.entities.items()} == ids


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (f"irk:{KEY}", "irk:5947d7c33d78"),
        (" An\x00n\n", "Ann"),
        ("x" * 999, "x" * 128),
        ("", "phone:ann"),
        (["Ann"], "phone:ann"),
    ],
    ids=["key", "control codes", "long", "empty", "list"],
)
def test_a_name_is_made_fit_to_show(tmp_path, given, shown):
    with Home(tmp_path) as site:
        site.carry(name=given)
        assert site.trackers == {shown}


def test_receivers_that_disagree_on_a_name_do_not_make_it_flicker(tmp_path):
    with Home(tmp_path) as site:
        for name in ("Ann", "Pixel") * 4:
            site.carry(name=name)
        assert len([t for t, _ in site.sent if t.endswith("_zone/config")]) == 2


def test_the_names_of_passers_by_do_not_fill_the_memory():
    listener = espresense.Espresense(espresense.EspresenseSettings(devices=()))
    for number in range(espresense.MAX_REMEMBERED + 5):
        listener.on_message(f"espresense/devices/d{number}/hall", b'{"name": "Tile"}', False)
    assert len(listener.names) == 5


def test_patterns_choose_by_id_or_by_name_and_exclude_wins(tmp_path):
    track, exclude = ["phone:*", "name=*"], ["Phone:guest*", "name=* TV", f"irk:{KEY}"]
    with Home(tmp_path, {"track": track}, espresense={"exclude": exclude}) as site:
        site.carry("phone:ann")
        site.carry("watch:1")
        assert site.trackers == {"phone:ann"}
        site.carry("watch:1", name="Watch")
        unwanted = {"phone:guest2": "", "md:0075": "Lounge tv", f"irk:{KEY}": "Bob"}
        for device, name in unwanted.items():
            site.carry(device, name=name)
        site.stop()
        site.start()
        assert site.trackers == {"phone:ann", "Watch"}
        assert set(site.site.solution.ids) == {*RECEIVERS, "phone:ann", "watch:1"}


def test_a_device_that_is_excluded_later_loses_its_entities(tmp_path):
    with Home(tmp_path) as site:
        site.carry()
    with Home(tmp_path, espresense={"exclude": "phone:ann"}) as again:
        assert again.sent and not again.trackers
        assert {data for topic, data in again.sent if "phone_ann" in topic} == {b""}


def test_a_receiver_that_stops_reporting_has_a_problem_though_others_hear_it(tmp_path):
    def chatter(silent):
        for _ in range(8):
            for receiver in RECEIVERS.keys() - {silent}:  # nobody is at home, but they hear this
                site.hear(*report("apple:1005:9-12", receiver, 9.0))
            site.hear(*report("node:garage", "hall", 6.4, name="Garage"))
            site.cycle(10)

    with Home(tmp_path, espresense={"devices": ["phone:*"]}) as site:
        chatter(silent=None)
        assert not site.problems
        sensor = site.entities["binary_sensor.garage_problem"]
        assert (sensor["device_class"], sensor["device"]["name"]) == ("problem", "Garage")
        chatter(silent="garage")
        site.stop()
        site.start()
        chatter(silent="garage")
        assert site.problems == {"garage"}
        chatter(silent=None)
        assert site.states("binary_sensor.garage_problem") == ["OFF", "ON", "OFF"]


def test_an_anchor_of_any_radio_has_a_problem_when_no_range_names_it(tmp_path):
    with Home(tmp_path, espresense=None) as site:
        site.stay("tag", (2, 2), 65, peers=[name for name in RECEIVERS if name != "study"])
        assert site.problems == {"study"}


def test_a_receiver_with_no_coordinates_has_a_sensor_and_an_empty_track_removes_all(tmp_path):
    with Home(tmp_path) as site:
        site.hear(*report("phone:ann", "attic", 3.0))
        site.cycle()
        assert site.state("binary_sensor.attic_problem") == "OFF"
        site.stop()
        site.configure(RECEIVERS, espresense={}, homeassistant={"track": []})
        site.start()
        assert not [topic for topic in site.retained if "homeassistant" in topic]
