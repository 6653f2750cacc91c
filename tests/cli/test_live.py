import json
import os
import pty
import re
import select
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from localizer.cli.recorder import prepare_to_append
from localizer.io.files import read_ranges
from tests.support.client import Client
from tests.support.daemon import FIRST_COMPILE_S, http_get
from tests.support.peers import PATIENCE_S, free_port, listening, wait_for

HEADER = "t,source,target,range,sigma\n"
RECORDING = "t,source,target,range,sigma,signal_strength\n"


def record(spawn, broker):
    recorder = spawn(f"record --url {broker.url} --site lab -o heard.csv")
    wait_for(lambda: "Recording" in recorder.said())
    return recorder


def finish(recorder, rows):
    wait_for(lambda: Path("heard.csv").read_text().count("\n") == 1 + rows)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(PATIENCE_S) == 0
    return read_ranges("heard.csv")


def test_a_published_log_is_recorded_whole(cli, spawn, broker):
    rows = [f"0,n{k % 7},Küche,{k / 100},{'0.25' * (k % 2)}\n" for k in range(2500)]
    Path("ranges.csv").write_text(HEADER + "".join(rows), "utf-8")
    Path("site.toml").write_text(f'site = "lab"\n[mqtt]\nurl = "{broker.url}"\n')
    recorder = record(spawn, broker)
    assert "Sent 2,500 ranges" in cli("publish ranges.csv -c site.toml --fast").err

    heard, sent = finish(recorder, 2500), read_ranges("ranges.csv")
    assert abs(heard.t[0] - time.time()) < 2 * PATIENCE_S
    assert len(set(zip(heard.t, heard.sources, strict=True))) == 2500  # none looks like a repeat
    heard = heard[np.argsort(heard.ranges)]
    assert (heard.sources, heard.targets) == (sent.sources, sent.targets)
    np.testing.assert_equal([heard.ranges, heard.sigma], [sent.ranges, sent.sigma])


def test_a_log_is_played_in_order_and_no_sooner_than_its_time(cli, broker):
    Path("ranges.csv").write_text(HEADER + "1004,a,b,2\n1000,a,b,1\n")
    with Client(broker, "localizer/lab/ranges/a") as client:
        began = time.monotonic()
        assert cli(f"publish ranges.csv --url {broker.url} --site lab --speed 10").code == 0
        wait_for(lambda: len(client.heard) == 2)
    assert [json.loads(m.payload)["ranges"][0]["range"] for m in client.heard] == [1, 2]
    assert client.heard[1].at - began > 0.39


def test_record_adds_to_a_recording_and_drops_what_the_daemon_would(spawn, broker):
    Path("heard.csv").write_text(HEADER + "1,a,b,1.5,\n2,a,b,1")  # cut off by a power failure
    topic = "localizer/lab/ranges/a"
    with Client(broker) as client:
        client.publish(topic, {"target": "b", "range": 9}, retain=True, confirm=True)
        recorder = record(spawn, broker)
        client.publish(topic, b'{"target": "b", "ran')
        client.publish(topic, {"target": "irk:" + "ab" * 16, "range": 2.5, "t": 17})
        own_time = round(time.time()) - 500
        backlog = [
            {"target": "b", "range": 3.5, "t": own_time},
            {"target": "b", "rssi": -86, "t": own_time + 25},
        ]
        client.publish(topic, {"ranges": backlog})
        heard = finish(recorder, 4)
    assert heard.ranges.tolist() == [1.5, 2.5, 3.5, 10]
    assert heard.signal_strength.tolist() == [False, False, False, True]
    assert heard.t[3] <= time.time()
    assert "ab" * 16 not in Path("heard.csv").read_text()
    assert heard.t[1] > 1e9
    assert heard.t[3] - heard.t[2] == pytest.approx(25, abs=1e-3)
    assert heard.t[3] > own_time + 499
    assert recorder.said().count("Dropped 1: ") == 2


def test_record_leaves_other_files_alone(cli, broker):
    Path("anchors.csv").write_text("id,x,y\n")
    assert "not a recording" in cli(f"record --url {broker.url} --site a -o anchors.csv").refusal
    assert Path("anchors.csv").read_text() == "id,x,y\n"
    Path("edited.csv").write_text(HEADER + "1,a,b,1.5,")
    assert prepare_to_append(Path("edited.csv"))
    assert Path("edited.csv").read_text() == RECORDING + "1,a,b,1.5,,\n"


@pytest.mark.parametrize(("last", "kept"), [("2,a,b,3,,1", 2), ("2,a,b,3,,", 1), ("2,a", 1)])
def test_a_row_that_was_cut_before_its_mark_is_not_kept_as_a_true_range(last, kept):
    Path("cut.csv").write_text(RECORDING + "1,a,b,3,,1\n" + last)
    assert prepare_to_append(Path("cut.csv"))
    assert read_ranges("cut.csv").signal_strength.tolist() == [True] * kept


def test_an_earlier_releases_recording_keeps_its_rows_its_mode_and_its_link():
    Path("real.csv").write_bytes((HEADER + "1,a,b,1.5,0.2\r\n\n# moved\n" + HEADER).encode() * 2)
    Path("real.csv").chmod(0o600)
    Path("link.csv").symlink_to("real.csv")
    assert prepare_to_append(Path("link.csv"))
    assert read_ranges("real.csv").sigma.tolist() == [0.2, 0.2]
    assert Path("real.csv").read_text().startswith(RECORDING)
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir()) == ["link.csv", "real.csv"]


def test_signal_strength_is_recorded_from_espresense_and_from_a_published_log(cli, spawn, broker):
    tables = f'[mqtt]\nurl = "{broker.url}"\n[espresense]\ndevices = ["irk:*"]\n'
    Path("site.toml").write_text(f'site = "lab"\n{tables}')
    Path("ranges.csv").write_text("source,target,range,rssi\na,b,,-86\na,c,7,-86\n")
    recorder = spawn("record -c site.toml -o heard.csv")
    wait_for(lambda: "Recording" in recorder.said())
    with Client(broker) as client:
        client.publish("espresense/devices/neighbour/hall", {"distance": 9})
        client.publish("espresense/devices/node:den/hall", b"[")
        client.publish(f"espresense/devices/irk:{'ab' * 16}/hall", {"distance": 2}, confirm=True)
    assert cli("publish ranges.csv -c site.toml --fast").code == 0
    heard = finish(recorder, 3)
    assert (heard.sources, heard.ranges.tolist()) == (["hall", "a", "a"], [2, 10, 7])
    assert heard.signal_strength.tolist() == [True, True, False]
    assert "ab" * 16 not in heard.targets[0]
    assert "Dropped 1: " in recorder.said()


def test_simulate_publishes_the_network_that_it_writes(cli, broker):
    network = "simulate --nodes 10 --anchors 3 --noise 0"
    cli(f"{network} -o .")
    written = read_ranges("ranges.csv")
    with Client(broker, "localizer/lab/ranges/+") as client:
        assert (
            cli(f"{network} --url {broker.url} --site lab --duration 0.5 --interval 99").code == 0
        )
        wait_for(lambda: len(client.heard) == len(set(written.sources)))
    heard = [entry["range"] for m in client.heard for entry in json.loads(m.payload)["ranges"]]
    assert sorted(heard) == sorted(written.ranges)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ranges.csv", "Name the site"),
        ("ranges.csv --site a/b", "--site: "),
        ("ranges.csv --site lab --url me:secret@nowhere", "--url: "),
        ("ranges.csv --site lab --url mqtt://me:secret@127.0.0.1:{port}", "cannot be reached"),
        ("--site lab", "one thing to publish"),
        ("--site lab --serial tty", "needs --format"),
        ("--site lab --serial tty --format lec", "--id"),
        ("--site lab --serial tty --format mauwb", "tty: cannot be opened"),
    ],
)
def test_publish_refuses_in_one_line(cli, options, message):
    Path("ranges.csv").write_text(HEADER + "0,a,b,1\n")
    refusal = cli("publish " + options.format(port=free_port())).refusal
    assert message in refusal
    assert "secret" not in refusal


def test_the_demo_locates_its_nodes_whatever_site_the_environment_names(spawn):
    elsewhere = {"LOCALIZER_SITE": "real", "LOCALIZER_MQTT__URL": f"mqtt://127.0.0.1:{free_port()}"}
    demo = spawn("demo", env=elsewhere)
    placed = r"6 anchor, 5\d located.* RMS error 0\.[0-2]\d m fixed"
    wait_for(lambda: demo.poll() is not None or re.search(placed, demo.said()), FIRST_COMPILE_S)
    assert re.search(placed, demo.said())
    ports = [int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", demo.said())]
    assert len(ports) == 3
    assert all(map(listening, ports))
    assert http_get(ports[0], "/")[0] == 200
    demo.send_signal(signal.SIGINT)
    assert demo.wait(PATIENCE_S) == 0
    assert not any(map(listening, ports))


def test_the_demo_draws_on_a_terminal_and_ends_by_itself(spawn):
    screen, terminal = pty.openpty()
    demo = spawn("demo --duration 0.5", env={"TERM": "xterm"}, stdout=terminal)
    shown = bytearray()

    def ended():
        over = demo.poll() is not None
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return over

    wait_for(ended, FIRST_COMPILE_S)
    os.close(screen)
    os.close(terminal)
    assert demo.returncode == 0, demo.said()
    assert b"true error" in shown


def test_a_log_that_lost_its_broker_says_so_and_fails(spawn, broker):
    Path("ranges.csv").write_text(HEADER + "0,a,b,1\n1000,a,b,2\n")
    with Client(broker, "localizer/lab/ranges/a") as client:
        publisher = spawn(f"publish ranges.csv --url {broker.url} --site lab")
        wait_for(lambda: client.heard)
    broker.stop()
    wait_for(lambda: "Lost the broker" in publisher.said())
    publisher.terminate()
    assert publisher.wait(PATIENCE_S) == 1
    assert "Sent 1 range. The broker left" in publisher.said()
