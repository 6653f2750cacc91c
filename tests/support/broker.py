"""A broker on a free loopback port: Mosquitto, or the embedded one where that is absent."""

import getpass
import os
import subprocess
from contextlib import ExitStack

from localizer.demo.broker import embedded_broker
from localizer.io.settings import MqttSettings
from tests.support.peers import LOOPBACK, find_peer, free_port, listening, require_peer, wait_for


class Broker:
    """Started and stopped by `with`. It keeps nothing, so it is empty after `restart`."""

    def __init__(self):
        self.port = free_port()
        self._running = ExitStack()

    @property
    def url(self):
        return f"mqtt://{LOOPBACK}:{self.port}"

    @property
    def settings(self):
        return MqttSettings(url=self.url)

    def start(self):
        self._running.enter_context(embedded_broker(self.port))

    def stop(self):
        self._running.close()

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Mosquitto(Broker):
    """`config` holds further lines of mosquitto.conf, which apply to its one listener."""

    def __init__(self, directory, config="allow_anonymous true"):
        super().__init__()
        self._program = require_peer("mosquitto")
        self.log = directory / f"mosquitto-{self.port}.log"
        self._config = directory / f"mosquitto-{self.port}.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\n"  # root would become a user who cannot read the files
            f"max_queued_messages 100000\nset_tcp_nodelay true\n"
            f"listener {self.port} {LOOPBACK}\n{config}\n"
        )

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen([self._program, "-c", self._config], stderr=log)
        self._running.callback(self.process.wait)
        self._running.callback(self.process.kill)
        wait_for(lambda: self.process.poll() is not None or listening(self.port))
        assert self.process.poll() is None, self.log.read_text()


def any_broker(directory):
    if find_peer("mosquitto") or os.environ.get("CI") == "true":
        return Mosquitto(directory)
    return Broker()


def write_passwords(directory, passwords):
    """Return a Mosquitto password file for these users."""
    path = directory / "passwords"
    path.write_text("".join(f"{user}:{word}\n" for user, word in passwords.items()), "utf-8")
    subprocess.run([require_peer("mosquitto_passwd"), "-U", path], check=True)
    return path
