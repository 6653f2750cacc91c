import json
import math
import zipfile

import numpy as np
import pytest

from localizer.extensions.home.keys import hide_keys
from tests.home.house import RECEIVERS, ZONES, ZONES_TOML, report, reports
from tests.places.site import Site
from tests.support.client import Client
from tests.support.daemon import DaemonProcess, http_get
from tests.support.peers import wait_for

KEY = "00112233445566778899aabbccddeeff"


def home(directory, anchors=RECEIVERS, **settings):
    return Site(directory, anchors, **{"zones": ZONES, "espresense": {}, **settings})


def listen(site, places, rounds, rng, noise=0.15):
    """Report every device to every receiver each five seconds, as the firmware does."""
    for _ in range(rounds):
        for device, place in places.items():
            for message in reports(device, place, rng, noise):
                site.hear(*message)
        site.run(5)


@pytest.mark.parametrize("room", ZONES, ids=lambda zone: zone["name"])
def test_a_phone_is_in_its_room_within_fifteen_seconds(tmp_path, room):
    with home(tmp_path) as site:
        place = np.mean(room["polygon"], axis=0)
        listen(site, {"phone:ann": place}, 3, np.random.default_rng(ZONES.index(room)))
        assert site.position("phone:ann")["zone"] == room["name"]


def test_a_phone_is_followed_to_another_room(tmp_path):
    with home(tmp_path) as site:
        rng = np.random.default_rng(1)
        listen(site, {"phone:ann": (2, 2)}, 12, rng)
        listen(site, {"phone:ann": (6.5, 2)}, 6, rng)
        assert site.position("phone:ann")["zone"] == "living"


@pytest.mark.parametrize("seed", range(3))
def test_a_phone_on_a_wall_changes_room_at_most_once(tmp_path, seed):
    with home(tmp_path) as site:
        listen(site, {"phone:ann": (4, 2)}, 60, np.random.default_rng(seed))
        assert 1 <= len(site.zones_of("phone:ann")) <= 2


def test_a_receiver_with_no_coordinates_is_surveyed_by_the_others(tmp_path):
    known = {name: place for name, place in RECEIVERS.items() if name != "hall"}
    with home(tmp_path, known) as site:
        places = {f"node:{name}": place for name, place in RECEIVERS.items()}
        listen(site, places, 12, np.random.default_rng(0))
        hall = site.position("hall")
        assert hall["status"] == "located"
        assert math.dist((hall["x"], hall["y"]), RECEIVERS["hall"]) < 1.0
        assert not [topic for topic in site.retained if "node:" in topic]


def test_signal_strength_and_uwb_on_one_site_have_an_error_model_each(tmp_path):
    with home(tmp_path) as site:
        rng = np.random.default_rng(0)
        for _ in range(8):
            site.stay("tag", (3, 6), noise=0.05, rng=rng)
            listen(site, {"phone:ann": (2, 2), "keys:blue": (10, 6)}, 1, rng)
        kinds = site.summary["calibrations"]
        assert kinds["signal_strength"]["multiplicative"]
        assert not kinds["ranging"]["multiplicative"]
        assert site.position("tag")["accuracy"] < site.position("phone:ann")["accuracy"] / 2


@pytest.mark.parametrize(
    ("payload", "retained", "reason"),
    [
        (b'{"distance": 3.2', False, "malformed_espresense"),
        (b"[3.2]", False, "malformed_espresense"),
        (b"\xff\xfe", False, "malformed_espresense"),
        (b'{"distance": "far"}', False, "malformed"),
        (b'{"distance": NaN}', False, "bad_range"),
        (b'{"distance": 3.2}', True, "retained"),
    ],
)
def test_a_bad_reading_is_counted_and_the_next_is_used(tmp_path, payload, retained, reason):
    with home(tmp_path) as site:
        site.hear("espresense/devices/keys:blue/hall", payload, retained)
        site.hear("espresense/devices/keys:blue/hall", b"")  # neither of these two is a fault
        site.hear("espresense/devices/keys:blue/hall", {"id": "keys:blue", "rssi": -70})
        site.hear(*report("keys:blue", "hall", 3.2))
        assert site.metric("localizer_rejected_total", reason=reason) == 1
        assert site.metric("localizer_ranges_total") == 1


def test_device_patterns_keep_passers_by_out_but_not_receivers(tmp_path):
    with home(tmp_path, espresense={"devices": ["Phone:*", f"irk:{KEY}"]}) as site:
        for device in ("phone:ann", f"irk:{KEY}", "node:attic", "apple:1005:9-12"):
            site.hear(*report(device, "hall", 4.0))
        site.cycle()
        assert set(site.summary["unlocated"]) == {"phone:ann", hide_keys(f"irk:{KEY}"), "attic"}


def test_a_key_has_one_stable_hash():
    assert hide_keys(f"irk:{KEY}") == hide_keys(f"IRK:{KEY.upper()}") == "irk:5947d7c33d78"
    assert hide_keys("irk:5947d7c33d78") == "irk:5947d7c33d78"


def test_through_mosquitto_a_phone_gets_its_room_and_its_key_goes_nowhere(tmp_path, mosquitto):
    settings = f'[espresense]\n[homeassistant]\ntrack = ["irk:{KEY}"]\n{ZONES_TOML}'
    phone, rng = hide_keys(f"irk:{KEY}"), np.random.default_rng(5)
    with (
        DaemonProcess(tmp_path / "site", mosquitto, RECEIVERS, settings) as daemon,
        Client(mosquitto, "localizer/#", "homeassistant/#") as client,
    ):
        # All that the firmware sends in fifteen seconds, and a bad reading for the log to mention.
        for _ in range(3):
            for message in reports(f"irk:{KEY}", (2, 6.5), rng):
                client.publish(*message)
        client.publish(f"espresense/devices/irk:{KEY}/irk:{KEY}", {"distance": "far"})
        wait_for(lambda: client.positions().get(phone, {}).get("zone") == "bedroom")
        (topic,) = wait_for(lambda: [t for t in dict(client.latest) if t.endswith("_zone/config")])
        config = client.json(topic)
        wait_for(lambda: client.latest.get(config["state_topic"]) == b"bedroom")
        assert client.latest[config["availability_topic"]] == b"online"
        events = map(json.loads, client.history(daemon.topics.events))
        assert [event["zone"] for event in events if event["id"] == phone][-1] == "bedroom"

        client.publish("homeassistant/status", "online")
        wait_for(lambda: len(client.history(topic)) == 2)

        pages = [http_get(daemon.map_port, path) for path in ("/layout", "/anchors.csv")]
        pages.append(http_get(daemon.metrics_port, "/metrics"))
        assert {status for status, _ in pages} == {200}
        assert daemon.stop() == 0
        wait_for(lambda: client.latest[config["availability_topic"]] == b"offline")
        files = [path for path in (daemon.directory / "state").rglob("*") if path.is_file()]
        assert files
        assert "Dropped input" in daemon.log
        assert KEY not in repr([client.heard, pages, daemon.log, [*map(unpacked, files)]])


def unpacked(path):
    """Return a file's bytes, from inside it if it is an archive, without the NULs of wide text."""
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name).replace(b"\0", b"") for name in archive.namelist()]


def test_a_key_in_the_anchors_file_or_on_the_range_topic_is_hidden_too(tmp_path):
    with Site(tmp_path, {**RECEIVERS, f"irk:{KEY}": (2, 2)}) as site:
        site.stay(f"irk:{KEY[::-1]}", (6, 2), 2)
        assert site.position(hide_keys(f"irk:{KEY}"))["status"] == "anchor"
        assert site.position(hide_keys(f"irk:{KEY[::-1]}"))["status"] == "located"
        assert site.summary["unlocated"] == []
        assert KEY not in repr(site.sent) and KEY[::-1] not in repr(site.sent)


def test_a_second_receiver_does_not_take_away_the_room_that_one_gives(tmp_path):
    with home(tmp_path) as site:
        both = {name: RECEIVERS[name] for name in ("kitchen", "bedroom")}
        for message in reports("phone:ann", (1.8, 1.5), np.random.default_rng(0), 0.0, both):
            site.hear(*message)  # the mirror image is outside the house
        site.run(2)
        message = site.position("phone:ann")
        assert (message["status"], message["zone"]) == ("located", "kitchen")
