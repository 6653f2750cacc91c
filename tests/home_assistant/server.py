"""A real Home Assistant as a process on loopback, set up and read through its REST API."""

import json
import re
import subprocess
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import yaml

from tests.home_assistant.install import HASS
from tests.support.peers import LOOPBACK, PATIENCE_S, free_port, wait_for

START_S = 300.0  # the first start compiles thousands of modules


class HomeAssistant:
    """Running and connected to the broker inside `with`. `people` maps names to trackers."""

    def __init__(self, directory, broker, place, people):
        self._directory, self._broker, self._port = directory, broker, free_port()
        self._url = f"http://{LOOPBACK}:{self._port}"
        self._token = self._process = None
        configuration = {
            "homeassistant": {**place, "country": "CH", "time_zone": "UTC"},
            "http": {"server_host": LOOPBACK, "server_port": self._port},
            "api": None,
            "config": None,
            "recorder": {"commit_interval": 0},
            "history": None,
            "person": [
                {"id": name, "name": name, "device_trackers": [tracker]}
                for name, tracker in people.items()
            ],
        }
        directory.mkdir()
        (directory / "configuration.yaml").write_text(yaml.safe_dump(configuration))

    def __enter__(self):
        try:
            self.start()
            flow = self._ask("/api/config/config_entries/flow", {"handler": "mqtt"})
            answer = {"broker": LOOPBACK, "port": self._broker.port}
            done = self._ask(f"/api/config/config_entries/flow/{flow['flow_id']}", answer)
            assert done["type"] == "create_entry", done
        except BaseException:
            self.__exit__(True)
            raise
        return self

    def __exit__(self, failure, *_):
        self._process.kill()
        self._process.wait()
        if failure:
            print(self.log)

    def start(self):
        with (self._directory / "output.log").open("a") as log:
            command = [HASS, "--config", self._directory]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._is_running, START_S, "Home Assistant to start")

    def stop(self):
        self._process.terminate()
        assert self._process.wait(PATIENCE_S) == 0

    def entity(self, entity_id):
        """Return its state and attributes, or {} if there is no such entity."""
        return next((e for e in self._ask("/api/states") if e["entity_id"] == entity_id), {})

    def wait_for(self, states):
        """Wait until these entities have these states."""
        seen = {}

        def reached():
            seen.update({name: self.entity(name).get("state") for name in states})
            return seen == states

        wait_for(reached, what=seen)

    def history(self, entity_id, since):
        """Return the states that its database holds, oldest first."""
        (rows,) = self._ask(f"/api/history/period/{since}?filter_entity_id={entity_id}")
        return [row["state"] for row in rows]

    def render(self, template):
        return self._ask("/api/template", {"template": f"{{{{ ({template}) | to_json }}}}"})

    @property
    def log(self):
        return (self._directory / "output.log").read_text()

    @property
    def complaints(self):
        return re.findall(r"(?:WARNING|ERROR|CRITICAL) \(.*", self.log)

    def _is_running(self):
        assert self._process.poll() is None, self.log
        try:
            self._token = self._token or self._onboard()
            return self._ask("/api/config")["state"] == "RUNNING"
        except OSError:  # it does not listen yet, or does not have that page yet
            return False

    def _onboard(self):
        client = {"client_id": f"{self._url}/"}
        user = {"name": "Owner", "username": "owner", "password": "for-a-test", "language": "en"}
        code = self._ask("/api/onboarding/users", client | user)["auth_code"]
        form = urlencode({**client, "grant_type": "authorization_code", "code": code})
        return self._ask("/auth/token", form)["access_token"]

    def _ask(self, path, body=None):
        data = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        request = Request(self._url + path, data and data.encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE_S) as reply:
            return json.load(reply)
