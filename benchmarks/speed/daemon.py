"""The daemon's speed through Mosquitto: `python -m benchmarks.speed.daemon`."""

import json
import math
import multiprocessing
import time
from collections.abc import Callable
from itertools import cycle, islice
from multiprocessing.sharedctypes import RawValue

import numpy as np
import psutil
from paho.mqtt.client import Client as Paho
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.faults.traffic import TOPICS, Messages, Traffic, bench, repeating, scratch
from localizer.io.mqtt.connection import Connection
from localizer.service.engine import build_engine, load_anchors
from tests.support.broker import Mosquitto
from tests.support.client import Client
from tests.support.daemon import DaemonProcess
from tests.support.peers import LOOPBACK, wait_for
from tests.support.rig import Rig

Row = tuple[str, str, str, str]

BLAST_S = 6.0
INTERVAL_S = 0.1


def rows() -> list[Row]:
    """Return (figure, ours, peer or comparison, target)."""
    return [*_intake(), *_latency_and_idling(), *_by_size()]


def _rate(radios: Connection, messages: Messages, each: float, taken: Callable[[], float]) -> float:
    """Send as fast as they are taken, a bounded way ahead, and return the ranges taken a second."""
    pool, sent, first = cycle(messages), 0.0, taken()
    began = time.monotonic()
    while time.monotonic() < began + BLAST_S:
        room = int((min(80_000 * each, 300_000) - (sent - (taken() - first))) / each)
        if room > 0 and radios.publish_all(islice(pool, room)):
            sent += room * each
        time.sleep(0.1)
    return (taken() - first) / (time.monotonic() - began)


def _count_only(port: int, counted) -> None:
    def on_message(*_: object) -> None:
        counted.value += 1

    client = Paho(CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe(TOPICS.all_ranges)
    client.on_subscribe, client.on_message = on_message, on_message
    client.connect(LOOPBACK, port)
    client.loop_forever()


def _intake() -> list[Row]:
    traffic = Traffic(1000)
    singles = [message for _ in range(10) for message in traffic.singles()]
    batches = [message for _ in range(10) for message in traffic.batches(4)]
    each = 4 * len(singles) / len(batches)

    with scratch() as directory, Mosquitto(directory) as broker:
        counted = RawValue("q", 0)
        peer = multiprocessing.get_context("spawn").Process(
            target=_count_only, args=(broker.port, counted), daemon=True
        )
        peer.start()
        wait_for(lambda: counted.value)
        with Connection(broker.settings) as radios:
            theirs = _rate(radios, singles, 1, lambda: counted.value)
        peer.kill()

    with bench(traffic.network.anchors) as (_, daemon, radios):
        radios.publish_all(batches[:2000])
        wait_for(lambda: daemon.metric("localizer_nodes", status="located") > 900)
        rates, cycles = [], []
        for messages, size in ((singles, 1), (batches, each)):
            time.sleep(1.5)
            shed, done = _shed_and_cycles(daemon)
            rate = _rate(radios, messages, size, lambda: daemon.metric("localizer_ranges_total"))
            shed_after, done_after = _shed_and_cycles(daemon)
            rates.append(rate - (shed_after - shed) / BLAST_S)
            cycles.append(f"{done_after - done:.0f} cycles in {BLAST_S:.0f} s")
    return [
        (
            "Intake of single ranges while solving 1,000 nodes",
            f"{rates[0]:,.0f}/s, {cycles[0]}",
            f"paho that only counts: {theirs:,.0f}/s; ours is {rates[0] / theirs:.1f}x",
            "0.5x",
        ),
        (
            f"Intake of batches of {each:.0f}, the same",
            f"{rates[1]:,.0f} ranges/s, {cycles[1]}",
            "shed ranges not counted",
            "300,000/s",
        ),
    ]


def _shed_and_cycles(daemon: DaemonProcess) -> tuple[float, float]:
    names = "localizer_shed_total", "localizer_cycle_duration_seconds_count"
    return daemon.metric(names[0]), daemon.metric(names[1])


def _latency_and_idling() -> list[Row]:
    """Five of 100 nodes walk, and range every 0.3 s. Each round is timed to its own update."""
    traffic = Traffic(95)
    centres = [traffic.somewhere() for _ in range(5)]
    sent: list[tuple[str, float, float]] = []  # topic, steady time, Unix time
    turns = cycle(range(len(centres)))
    with bench(traffic.network.anchors, INTERVAL_S) as (broker, daemon, radios):

        def walk() -> None:
            tag, angle = next(turns), time.monotonic() * 0.4  # 1.2 m/s on a circle of 3 m
            place = centres[tag] + 3 * np.array([math.cos(angle), math.sin(angle)])
            message = traffic.visitor(f"tag{tag}", place)
            sent.append((TOPICS.position(f"tag{tag}"), time.monotonic(), time.time()))
            radios.publish(*message)

        resting = cycle([message for _ in range(20) for message in traffic.batches()])
        with (
            Client(broker, TOPICS.position("+")) as client,
            repeating(lambda: radios.publish_all(islice(resting, 5)), 0.05),
        ):
            with repeating(walk, 0.0613):
                time.sleep(25)
            time.sleep(1)
        delays = _delays(sent[80:], client)

        time.sleep(8)  # for the walkers to be given up
        process = psutil.Process(daemon.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(15)
        idle = (sum(process.cpu_times()[:2]) - before) / 15

        starts = []
        for _ in range(3):
            daemon.stop()
            began = time.monotonic()
            daemon.start()
            starts.append(time.monotonic() - began)
    median, worst = 1000 * np.percentile(delays, [50, 99], method="higher")
    return [
        (
            "Range to subscriber, 100 nodes, 99th percentile",
            f"{worst:.0f} ms",
            f"median {median:.0f} ms, interval 100 ms",
            "200 ms",
        ),
        ("Processor with no new ranges, the same site", f"{idle:.2%} of a core", "", "1%"),
        ("Daemon online, with a warm kernel cache", f"{np.median(starts):.1f} s", "", "3 s"),
    ]


def _delays(sent: list[tuple[str, float, float]], client: Client) -> list[float]:
    """A moving node is also published between its ranges, so an update counts only if its cycle
    ended well after the range was sent: at least half an interval, which overstates the delay."""
    updates = [
        (m.topic, m.at, json.loads(m.payload)["t"]) for m in client.heard if "tag" in m.topic
    ]
    return [
        next(
            (
                heard - at
                for name, heard, t in updates
                if name == topic and t > wall + INTERVAL_S / 2
            ),
            math.inf,
        )
        for topic, at, wall in sent
    ]


def _by_size() -> list[Row]:
    small, large = _time_parts(1_000), _time_parts(10_000)
    return [
        (
            f"{part}: 1,000 and 10,000 nodes",
            f"{1000 * small[part]:.1f} and {1000 * large[part]:.0f} ms",
            f"{large[part] / small[part]:.1f}x for 10x the nodes",
            "about 10x",
        )
        for part in small
    ]


def _time_parts(nodes: int) -> dict[str, float]:
    traffic = Traffic(nodes)
    with (
        scratch() as directory,
        Rig(directory, traffic.network.anchors) as rig,
        Mosquitto(directory) as broker,
        Connection(broker.settings) as link,
    ):
        for _ in range(2):
            rig.site.receive([(*message, False) for message in traffic.batches()])
            rig.cycle()
        rig.publish_all = link.publish_all
        anchors = load_anchors(rig.settings)

        def save() -> None:
            rig.store.save(rig.site.snapshot(), links=True)

        def load() -> None:
            rig.store.load(lambda state: build_engine(rig.settings, anchors).restore(state.arrays))

        def publish() -> None:
            rig.site.outlet.announce()
            link.flush()

        parts = {"Saving state": save, "Loading state": load, "Publishing every position": publish}
        return {name: min(_seconds(part) for _ in range(5)) for name, part in parts.items()}


def _seconds(action: Callable[[], None]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


if __name__ == "__main__":
    print("| Figure | Ours | Comparison | Target |\n| --- | --- | --- | --- |")
    for row in rows():
        print(f"| {' | '.join(row)} |")
