"""`localizer run` and `localizer check` as processes, against a broker."""

import signal
import socket
import subprocess

from localizer.io.mqtt.packets import MAX_PAYLOAD_BYTES
from tests.support.client import Client
from tests.support.daemon import DaemonProcess, http_get, write_anchors
from tests.support.peers import wait_for
from tests.support.room import ANCHORS, is_at, ranges_from


def place_tag(client, daemon, place=(3, 2), name="tag"):
    client.publish(daemon.topics.ranges(name), ranges_from(place), confirm=True)
    wait_for(lambda: is_at(client.json(daemon.topics.position(name)), place))


def finish(daemon, command):
    return subprocess.run(daemon.command(command), env=daemon.env, capture_output=True, text=True)


def test_garbage_and_retained_ranges_are_counted_and_the_next_good_range_is_used(tmp_path, broker):
    daemon = DaemonProcess(tmp_path, broker, ANCHORS)
    topics = daemon.topics
    garbage = [b'{"target": "a1", "range": %s}' % word for word in (b"NaN", b"inf", b"1e999")]
    garbage += [b"\xff\xfe", b'{"target": "a1", "ra', bytes(MAX_PAYLOAD_BYTES + 1)]
    with Client(broker) as earlier:
        earlier.publish(topics.ranges("old"), ranges_from((5, 5)), retain=True, confirm=True)
        earlier.publish(topics.position("ghost"), {"id": "ghost"}, retain=True, confirm=True)
    with daemon, Client(broker, topics.position("+")) as client:
        for payload in garbage * 3:
            client.publish(topics.ranges("tag"), payload)
        place_tag(client, daemon)
        wait_for(lambda: daemon.metric("localizer_rejected_total") == 3 * len(garbage) + 1)
        assert daemon.metric("localizer_rejected_total", reason="retained") == 1
        assert daemon.metric("localizer_rejected_total", reason="too_large") == 3
        assert daemon.metric("localizer_ranges_total") == len(ANCHORS)
        assert daemon.metric("localizer_nodes", status="located") == 1
        assert daemon.log.count("Dropped input from 'tag'") == 3  # once for each reason
        wait_for(lambda: client.positions().keys() == {"tag", *ANCHORS})  # the ghost is cleared

        second = finish(daemon, "run")
        assert second.returncode == 2
        assert second.stderr.count("\n") == 1 and "another daemon" in second.stderr


def test_the_broker_restarts_empty(tmp_path, mosquitto):
    with DaemonProcess(tmp_path, mosquitto, ANCHORS) as daemon:
        topics = daemon.topics
        with Client(mosquitto, topics.position("+")) as client:
            place_tag(client, daemon)
            before = client.positions()
        mosquitto.stop()
        wait_for(lambda: not daemon.ready and not daemon.metric("localizer_mqtt_connected"))
        assert http_get(daemon.metrics_port, "/healthz")[0] == 200
        mosquitto.start()
        with Client(mosquitto, topics.status) as watcher:
            wait_for(lambda: watcher.latest.get(topics.status) == b"online")
        with Client(mosquitto, f"{topics.root}/#") as late:
            wait_for(lambda: len(late.latest) == len(before) + 2)
            assert {m.topic for m in late.heard if m.retained} == late.latest.keys()
            assert late.json(topics.position("tag"))["t"] == before["tag"]["t"]
            place_tag(late, daemon, (8, 5), "next")


def test_stop_restart_reload_and_kill(tmp_path, broker):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # an abstract name of the kernel's choosing
        systemd.settimeout(60)
        manager = {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode()}
        daemon = DaemonProcess(tmp_path, broker, ANCHORS, env=manager)
        topics = daemon.topics
        with daemon, Client(broker, f"{topics.root}/#") as client:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            place_tag(client, daemon)
            assert daemon.stop() == 0
            wait_for(lambda: client.history(topics.status) == [b"online", b"offline"])
            before = client.json(topics.position("tag"))

    broker.restart()
    with Client(broker, f"{topics.root}/#") as client, daemon:
        wait_for(lambda: client.latest.get(topics.status) == b"online")
        after = client.json(topics.position("tag"))
        assert is_at(after, (3, 2)) and after["t"] == before["t"]

        (tmp_path / "anchors.csv").write_text("id,x,y\na1,zero,0\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "anchors stay as they were" in daemon.log)
        write_anchors(tmp_path / "anchors.csv", {a: (x + 50, y) for a, (x, y) in ANCHORS.items()})
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: is_at(client.json(topics.position("tag")), (53, 2)))

        daemon.kill()
        wait_for(lambda: client.latest[topics.status] == b"offline")  # the last will


def test_check_reports_each_part_and_changes_nothing(tmp_path, broker):
    daemon = DaemonProcess(tmp_path, broker, {"a": (0, 0), "b": (5, 0), "c": (9, 0)})
    with Client(broker, "#") as client:
        report = finish(daemon, "check")
    assert report.returncode == 0, report.stderr
    for part in ("site 'lab'", "3 anchors; 2-D", "Add an anchor off that line", "broker: ok"):
        assert part in report.stdout
    assert {message.topic.split("/")[2] for message in client.heard} <= {"ranges", "check"}
    assert not (tmp_path / "state").exists()

    broker.stop()
    report = finish(daemon, "check")
    assert report.returncode == 2
    assert report.stderr.count("\n") == 1 and "cannot be reached" in report.stderr
