"""`localizer run` as a process, with its files in a directory of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from localizer.io.mqtt.topics import Topics
from tests.support.peers import LOOPBACK, PATIENCE_S, free_port, wait_for

ROOT = Path(__file__).parents[2]
FIRST_COMPILE_S = 300.0  # on a loaded machine with no kernel cache


def write_anchors(path, anchors):
    axes = "xyz"[: len(next(iter(anchors.values())))]
    rows = [["id", *axes], *([name, *map(str, place)] for name, place in anchors.items())]
    path.write_text("".join(",".join(row) + "\n" for row in rows))


def http_get(port, path):
    """Return the status and text of a page on loopback; status 0 if nothing listens."""
    try:
        with build_opener(ProxyHandler({})).open(
            f"http://{LOOPBACK}:{port}{path}", timeout=PATIENCE_S
        ) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return 0, ""


class DaemonProcess:
    """Online inside `with`. `settings` is more TOML: top-level keys first, then tables.

    The map is given a free port, `map_port`, so that several daemons can run at once.
    """

    def __init__(
        self, directory, broker, anchors=None, settings="", *, site="lab", interval=0.1, env=None
    ):
        self.directory = directory
        self.topics = Topics(site)
        self.metrics_port, self.map_port = free_port(), free_port()
        self.config = directory / "site.toml"
        self.process = None
        self.env = {
            **{name: value for name, value in os.environ.items() if "LOCALIZER_" not in name},
            "PYTHONPATH": str(ROOT),
            "LOCALIZER_MQTT__URL": broker.url,
            "LOCALIZER_METRICS__LISTEN": f"{LOOPBACK}:{self.metrics_port}",
            "LOCALIZER_MAP__LISTEN": f"{LOOPBACK}:{self.map_port}",
            **(env or {}),
        }
        directory.mkdir(parents=True, exist_ok=True)
        if anchors:
            write_anchors(directory / "anchors.csv", anchors)
            settings = f'anchors = "anchors.csv"\n{settings}'
        self.config.write_text(f'site = "{site}"\ninterval = {interval}\n{settings}\n')

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log)

    def command(self, name):
        return [sys.executable, "-m", "localizer", name, "-c", str(self.config)]

    def start(self, wait=True):
        with (self.directory / "daemon.log").open("a") as log:
            self.process = subprocess.Popen(self.command("run"), env=self.env, stderr=log)
        if wait:
            wait_for(lambda: self.process.poll() is not None or self.ready, FIRST_COMPILE_S)
            assert self.process.poll() is None, self.log
        return self

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE_S)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def ready(self):
        return http_get(self.metrics_port, "/readyz")[0] == 200

    @property
    def log(self):
        return (self.directory / "daemon.log").read_text()

    def metric(self, name, **labels):
        """Return the sum of the samples that have this name and these labels."""
        status, text = http_get(self.metrics_port, "/metrics")
        assert status == 200, self.log
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )
