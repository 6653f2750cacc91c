import json
import re

import numpy as np
import pytest

from tests.home.house import RECEIVERS, ZONES, report, reports
from tests.places.site import Site

GEO = {"latitude": 47.1, "longitude": 8.6}
CONFIG_TOPIC = (
    r"homeassistant/(sensor|binary_sensor|device_tracker)/([a-zA-Z0-9_-]+/)?[a-zA-Z0-9_-]+/config"
)
SHARED_KEYS = {
    "name", "unique_id", "default_entity_id", "device", "origin", "icon", "availability_topic",
    "state_topic",
}  # fmt: skip


def home(directory, track=("phone:*",), anchors=RECEIVERS, **settings):
    tables = {"zones": ZONES, "espresense": {}, "homeassistant": {"track": track}}
    return Site(directory, anchors, **tables | settings)


def strict_json(payload):
    return json.loads(payload, parse_constant=lambda word: pytest.fail(f"{word} in {payload}"))


def configs(site, *components):
    prefix = tuple(f"homeassistant/{each}/" for each in components or ("sensor", "device_tracker"))
    return {t: strict_json(data) for t, data in site.retained.items() if t.startswith(prefix)}


def the(site, component):
    (config,) = configs(site, component).values()
    return config


@pytest.mark.parametrize("geo", [None, GEO])
def test_discovery_follows_the_rules_of_home_assistant(tmp_path, geo):
    nodes = ["keys:blue", "a:b", "a_b", "Zoë's <b>bag", "手机"]
    with home(tmp_path, ["*:*", "a_b", "zoË*", "手*"], geo=geo) as site:
        for node in nodes[1:]:
            site.stay(node, (2, 2), 2)
        site.hear(*report(nodes[0], "hall", 12.0))
        site.cycle()
        found = configs(site)
        assert len(found) == len(nodes) * 2
        assert len({config["unique_id"] for config in found.values()}) == len(found)
        assert {config["device"]["name"] for config in found.values()} == set(nodes)
        for topic, config in found.items():
            assert re.fullmatch(CONFIG_TOPIC, topic)
            assert config["device"]["identifiers"]
            assert re.fullmatch(r"[a-z_]+\.[a-z0-9]+(_[a-z0-9]+)+", config["default_entity_id"])
            assert all(config[key] in site.retained for key in config if key.endswith("_topic"))
            assert site.retained[config["availability_topic"]] == b"online"
            attributes = strict_json(site.retained[config["json_attributes_topic"]])
            placed = config["device"]["name"] != nodes[0]
            if "/sensor/" in topic:
                assert config.keys() - SHARED_KEYS == {"json_attributes_topic"}
                assert site.retained[config["state_topic"]] == (b"kitchen" if placed else b"None")
                assert "latitude" not in attributes
            else:
                assert config.keys() - SHARED_KEYS == {"json_attributes_topic", "source_type"}
                assert config["source_type"] == "bluetooth_le"
                assert site.retained[config["state_topic"]] == b"home"
                kinds = [type(attributes.get(key)) for key in ("latitude", "longitude")]
                assert kinds == [float if placed and geo else type(None)] * 2
        site.stop()
        site.retained.clear()
        site.start()
        assert configs(site) == found


def test_discovery_ids_never_change(tmp_path):
    with home(tmp_path) as site:
        site.stay("Phone:Ann", (2, 2))
        assert the(site, "sensor")["unique_id"] == "localizer_lab_a51146d3_phone_ann_9791ef9b_zone"
        tracker = the(site, "device_tracker")
        assert tracker["unique_id"] == "localizer_lab_a51146d3_phone_ann_9791ef9b_position"
        assert tracker["default_entity_id"] == "device_tracker.phone_ann_position"


def test_passers_by_make_no_entities(tmp_path):
    with home(tmp_path) as site:
        site.stay("apple:1005:9-12", (2, 2), 3)
        assert site.position("apple:1005:9-12")["zone"] == "kitchen"
        assert not [topic for topic in site.retained if "apple_" in topic]


@pytest.mark.parametrize("anchors", [RECEIVERS, {"garage": (11.6, 8.6)}], ids=["six", "one"])
def test_a_device_beside_the_only_receiver_that_hears_it_is_in_that_zone(tmp_path, anchors):
    with home(tmp_path, anchors=anchors) as site:
        site.hear(*report("phone:ann", "garage", 1.0))
        site.cycle()
        state = the(site, "sensor")["state_topic"]
        assert site.summary["unlocated"] == ["phone:ann"]
        assert site.retained[state] == b"garage"
        assert site.events("phone:ann") == [("enter", "garage")]
        site.stop()
        site.start()
        assert {data for topic, data in site.sent if topic == state} == {b"garage"}
        site.run(3, every=30.0)
        assert site.retained[state] == b"None"
        assert site.events("phone:ann") == [("enter", "garage"), ("leave", "garage")]


def test_when_home_assistant_restarts_it_gets_configs_and_then_states(tmp_path):
    with home(tmp_path, geo=GEO) as site:
        site.stay("phone:ann", (2, 2), 2)
        site.stay("phone:bob", (6, 2), 2)
        site.sent.clear()
        site.hear("homeassistant/status", b"offline")
        assert site.sent == []
        site.hear("homeassistant/status", b"online")
        assert [topic.endswith("/config") for topic, _ in site.sent] == [True] * 10 + [False] * 14
        assert site.retained[site.site.topics.status] == b"online"


def test_a_moving_phone_updates_its_entities_on_a_zone_change_or_a_slow_beat(tmp_path):
    with home(tmp_path, geo=GEO) as site:
        for second in range(100):
            site.stay("phone:ann", (1 + abs(second % 8 - 4) / 2, 2))
        updates = [topic for topic, _ in site.sent if "/homeassistant/" in topic]
        assert len(site.history("phone:ann")) > 50
        assert max(map(updates.count, updates)) == 2
        site.stay("phone:ann", (10.5, 2), 5)
        assert site.retained[the(site, "sensor")["state_topic"]] == b"study"


def test_with_an_origin_the_room_is_still_shown_and_a_stale_phone_is_nowhere(tmp_path):
    with home(tmp_path, geo=GEO) as site:
        site.stay("phone:ann", (2, 2), 3)
        room = the(site, "sensor")["state_topic"]
        position = the(site, "device_tracker")["json_attributes_topic"]
        assert site.retained[room] == b"kitchen"
        assert json.loads(site.retained[position])["latitude"] == pytest.approx(47.1, abs=1e-4)
        site.run(3, every=30.0)
        assert (site.retained[room], site.retained[position]) == (b"None", b"{}")


def test_the_entities_of_a_forgotten_node_are_removed(tmp_path):
    with home(tmp_path, geo=GEO, forget_after=20) as site:
        site.stay("phone:ann", (2, 2), 3)
        assert len(configs(site)) == 2
        site.run(2, every=15.0)
        assert not [topic for topic in site.retained if "phone_ann" in topic]


def test_entities_that_the_settings_no_longer_ask_for_are_removed(tmp_path):
    with home(tmp_path, geo=GEO) as site:
        site.stay("phone:ann", (2, 2), 2)
        site.stay("phone:bob", (6, 2), 2)
        site.stop()
        site.configure(RECEIVERS, zones=ZONES, homeassistant={"track": ["phone:bob"]})
        site.start()
        assert {config["device"]["name"] for config in configs(site).values()} == {"phone:bob"}
        assert all(data for topic, data in site.sent if "phone_bob" in topic and "sensor" in topic)


def test_a_phone_that_goes_where_only_one_receiver_hears_it_gets_that_zone(tmp_path):
    with home(tmp_path) as site:
        rng = np.random.default_rng(0)
        for _ in range(6):
            for message in reports("phone:ann", (2, 2), rng):
                site.hear(*message)
            site.run(5)
        assert site.retained[the(site, "sensor")["state_topic"]] == b"kitchen"
        for _ in range(6):
            site.hear(*report("phone:ann", "garage", 1.0))
            site.run(5)
        assert site.retained[the(site, "sensor")["state_topic"]] == b"garage"
