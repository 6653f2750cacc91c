"""Failures inside the daemon: it outlives them, or ends so that it can be restarted."""

import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from localizer.engine.localizer import Localizer
from localizer.extensions.interface import Extension
from localizer.io.mqtt.connection import Connection
from localizer.io.settings import load_settings
from localizer.service import daemon as daemon_module
from localizer.service import loop
from localizer.service.daemon import Daemon, DaemonError
from localizer.service.logs import LINES_PER_WINDOW, RateLimit
from localizer.service.site import SiteService
from tests.support.broker import Mosquitto
from tests.support.client import Client
from tests.support.daemon import FIRST_COMPILE_S, DaemonProcess
from tests.support.peers import PATIENCE_S, wait_for
from tests.support.room import ANCHORS, is_at, ranges_from

TAG, RANGES = "localizer/lab/positions/tag", "localizer/lab/ranges/tag"


@contextmanager
def running(directory, broker, extensions=()):
    """Yield a daemon in this process, where faults can be injected, with its outcome."""
    files = DaemonProcess(directory, broker, ANCHORS, interval=0.02)
    daemon = Daemon(load_settings(files.config, files.env), extensions)
    with (
        ThreadPoolExecutor(1) as thread,
        Client(broker, "localizer/+/positions/+", "localizer/+/status") as client,
    ):
        outcome = thread.submit(daemon.run)
        try:
            wait_for(lambda: daemon.online or outcome.done(), FIRST_COMPILE_S)
            yield daemon, outcome, client
        finally:
            daemon.stop()


def fail(*_):
    raise RuntimeError("injected")


def failures(daemon, part):
    return daemon.metrics.registry.get_sample_value("localizer_failures_total", {"part": part})


def test_a_failed_cycle_is_counted_and_leaves_positions_standing(tmp_path, broker, monkeypatch):
    with running(tmp_path, broker) as (daemon, outcome, client):
        client.publish(RANGES, ranges_from((3, 2)))
        wait_for(lambda: is_at(client.json(TAG), (3, 2)))
        with monkeypatch.context() as patch:
            patch.setattr(Localizer, "step", fail)
            client.publish("localizer/lab/ranges/next", ranges_from((8, 5)))
            wait_for(lambda: failures(daemon, "cycle") >= 2)
            assert is_at(client.json(TAG), (3, 2))
        wait_for(lambda: is_at(client.json("localizer/lab/positions/next"), (8, 5)))

        monkeypatch.setattr(loop, "GIVE_UP_AFTER_S", 0.0)
        monkeypatch.setattr(Localizer, "step", fail)
        with pytest.raises(DaemonError, match="cycle thread has ended"):
            outcome.result(PATIENCE_S)
        wait_for(lambda: client.latest["localizer/lab/status"] == b"offline")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_intake_thread_ends_the_daemon(tmp_path, broker, monkeypatch):
    with running(tmp_path, broker) as (_, outcome, client):
        monkeypatch.setattr(SiteService, "receive", fail)
        client.publish(RANGES, ranges_from((3, 2)))
        with pytest.raises(DaemonError, match="intake thread has ended"):
            outcome.result(PATIENCE_S)


def test_intake_goes_on_during_a_cycle_and_a_stuck_one_ends_it(tmp_path, broker, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    with running(tmp_path, broker) as (daemon, outcome, client):
        monkeypatch.setattr(
            SiteService, "cycle", lambda _: (entered.set(), release.wait(PATIENCE_S))
        )
        assert entered.wait(PATIENCE_S)
        client.publish(RANGES, ranges_from((3, 2)))
        wait_for(lambda: daemon.metrics.registry.get_sample_value("localizer_ranges_total") == 6)
        monkeypatch.setattr(daemon_module, "STUCK_S", 0.0)
        monkeypatch.setattr(daemon_module, "STOP_S", 0.0)
        with pytest.raises(DaemonError, match="cycle thread has been stuck"):
            outcome.result(PATIENCE_S)
        release.set()


def test_a_failing_extension_stops_neither_the_daemon_nor_another(tmp_path, broker):
    class Broken(Extension):
        subscriptions = ("other/+",)
        on_message = after_cycle = position_fields = on_connect = save = fail

    class Feed(Extension):
        subscriptions = ("other/+",)

        def start(self, host):
            self.host = host

        def on_message(self, topic, payload, retained):
            entry = {"target": topic.removeprefix("other/"), "range": float(payload)}
            self.host.add_range("raw-tag", entry)

        def rewrite_id(self, node_id):
            return node_id.removeprefix("raw-")

        def position_fields(self, solution, rows):
            return [{"shout": solution.ids[row].upper()} for row in rows]

    with running(tmp_path, broker, [Broken(), Feed()]) as (daemon, _, client):
        for entry in ranges_from((3, 2))["ranges"]:
            client.publish(f"other/{entry['target']}", entry["range"])
        wait_for(lambda: is_at(client.json(TAG), (3, 2)))
        assert client.json(TAG)["shout"] == "TAG"
        assert failures(daemon, "extension") > len(ANCHORS)


def test_logs_are_rate_limited_by_their_place_in_the_code():
    now = 0.0
    limit = RateLimit(lambda: now)

    def record(line):
        return logging.LogRecord("x", logging.WARNING, "file", line, "bad %s", ("id",), None)

    assert sum(limit.filter(record(1)) for _ in range(1000)) == LINES_PER_WINDOW
    assert limit.filter(record(2))
    now = 61.0
    assert limit.filter(later := record(1))
    assert later.getMessage() == "bad id [995 such lines were left out]"


def test_a_daemon_that_cannot_keep_up_skips_to_the_present(tmp_path, mosquitto, monkeypatch):
    """Reading is slowed to a crawl, so that only skipping can get through the backlog."""
    receive, padded = SiteService.receive, {**ranges_from((3, 2)), "padding": "x" * 100_000}
    monkeypatch.setattr(
        SiteService, "receive", lambda *a: (time.sleep(0.05 * len(a[1])), receive(*a))
    )
    monkeypatch.setattr(daemon_module, "BEHIND_S", 0.5)
    monkeypatch.setattr(daemon_module, "HOPELESSLY_BEHIND_S", PATIENCE_S)
    with running(tmp_path, mosquitto) as (daemon, _, _), Connection(mosquitto.settings) as radios:
        sample = daemon.metrics.registry.get_sample_value
        for _ in range(400):
            radios.publish(RANGES, json.dumps(padded))
        wait_for(lambda: sample("localizer_ranges_total") == 400 * len(ANCHORS))
        assert sample("localizer_shed_total") > 0


def test_an_acl_that_silently_drops_what_is_published_is_noticed(tmp_path, caplog):
    (tmp_path / "acl").write_text("topic read #\n")
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path / 'acl'}") as broker,
        running(tmp_path, broker),
    ):
        wait_for(lambda: "Check the broker's ACL" in caplog.text)
