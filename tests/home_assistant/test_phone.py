"""A phone's day, from ESPresense's messages through Mosquitto and the daemon to Home Assistant."""

import math
import threading
import time
from datetime import UTC, datetime
from itertools import groupby

import pytest

from tests.home.house import RECEIVERS, ZONES_TOML, report
from tests.home_assistant.install import installed
from tests.home_assistant.server import HomeAssistant
from tests.support.client import Client
from tests.support.daemon import DaemonProcess
from tests.support.peers import wait_for

PLACE = {"latitude": 47.1, "longitude": 8.6}
STALE_AFTER_S, AWAY_AFTER_S = 6.0, 14.0
KITCHEN, STUDY = (1.0, 1.0), (11.0, 1.5)  # each is a step from its room's receiver
PERSON, TRACKER, ROOM = "person.ann", "device_tracker.phone_ann_position", "sensor.phone_ann_zone"
GARAGE = "binary_sensor.garage_problem"


class Receivers(threading.Thread):
    """Inside `with`, each working receiver reports a passer-by, and the phone if it has a place."""

    def __init__(self, client):
        super().__init__()
        self.phone, self.working = None, set(RECEIVERS)
        self._client, self._done = client, threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self.join()

    def run(self):
        while not self._done.wait(0.5):
            for name in self.working:
                self._client.publish(*report("apple:1005:9-12", name, 9.0))
                if place := self.phone:
                    distance = math.dist(place, RECEIVERS[name])
                    self._client.publish(*report("phone:ann", name, distance, name="Ann's phone"))


def at_home(room):
    return {PERSON: "home", TRACKER: "home", ROOM: room}


AWAY = dict.fromkeys((PERSON, TRACKER, ROOM), "not_home")


@pytest.mark.skipif(not installed(), reason="`make test-home-assistant` installs Home Assistant")
@pytest.mark.parametrize("geo", [False, True], ids=["plain", "geo"])
def test_a_person_follows_a_phone_across_restarts(tmp_path, mosquitto, geo):
    settings = (
        f'stale_after = {STALE_AFTER_S}\n[espresense]\nexclude = ["apple:*"]\n'
        f'[homeassistant]\ntrack = ["phone:*"]\naway_after = {AWAY_AFTER_S}\n{ZONES_TOML}'
    )
    if geo:
        settings += "[geo]\nlatitude = {latitude}\nlongitude = {longitude}\n".format(**PLACE)
    with (
        HomeAssistant(tmp_path / "hass", mosquitto, PLACE, {"Ann": TRACKER}) as hass,
        DaemonProcess(tmp_path / "site", mosquitto, RECEIVERS, settings, interval=0.5) as daemon,
        Client(mosquitto) as client,
        Receivers(client) as house,
    ):
        house.phone = KITCHEN
        hass.wait_for(at_home("kitchen") | {GARAGE: "off"})
        arrived = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        assert hass.render(f"device_attr('{TRACKER}', 'name')") == "Ann's phone"
        latitude = hass.entity(TRACKER)["attributes"].get("latitude")
        assert latitude == (pytest.approx(PLACE["latitude"], abs=1e-3) if geo else None)

        house.phone = STUDY
        hass.wait_for(at_home("study"))

        assert daemon.stop() == 0
        hass.wait_for({TRACKER: "unavailable"})
        time.sleep(AWAY_AFTER_S + 1)
        daemon.start()
        hass.wait_for(at_home("study"))
        hass.stop()
        hass.start()
        hass.wait_for(at_home("study"))

        house.phone, house.working = None, house.working - {"garage"}
        hass.wait_for(AWAY | {GARAGE: "on"})

        daemon.kill()
        hass.wait_for({TRACKER: "unavailable"})
        daemon.start()
        hass.wait_for(AWAY)
        hass.stop()
        hass.start()
        hass.wait_for(AWAY)

        house.phone, house.working = KITCHEN, set(RECEIVERS)
        hass.wait_for(at_home("kitchen") | {GARAGE: "off"})

        def comings_and_goings():
            known = [state for state in hass.history(PERSON, arrived) if "home" in state]
            return [state for state, _ in groupby(known)]

        wait_for(lambda: comings_and_goings()[-1] == "home")
        assert comings_and_goings() == ["home", "not_home", "home"]
        hass.stop()
        assert hass.complaints == []
