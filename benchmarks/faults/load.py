"""A real daemon under steady load, on a large site, and under far too much."""

import resource
import time
from itertools import count, cycle, islice

import numpy as np

from benchmarks.faults.traffic import TOPICS, Row, Traffic, bench, memory_mb, repeating
from localizer.io.settings.site import LimitSettings
from tests.support.client import Client
from tests.support.peers import wait_for

CAP_MB = 600


def soak(minutes: int = 20) -> list[Row]:
    """5,000 single-range messages a second from 200 nodes, of which 40 come from new ids."""
    traffic, names, sent = Traffic(200), count(), 0
    pool = cycle([message for _ in range(50) for message in traffic.singles()])
    memory, cycle_ms, before = [], [], np.zeros(2)
    with bench(traffic.network.anchors) as (_, daemon, radios):

        def send() -> None:
            nonlocal sent
            passers = [traffic.visitor(f"p{next(names)}", traffic.somewhere(), 1) for _ in range(2)]
            sent += 250 * radios.publish_all([*islice(pool, 248), *passers])

        with repeating(send, 0.05):
            for _ in range(5):
                time.sleep(minutes * 60 / 5)
                name = "localizer_cycle_duration_seconds"
                totals = np.array([daemon.metric(f"{name}_sum"), daemon.metric(f"{name}_count")])
                cycle_ms.append(f"{1000 * np.divide(*(totals - before)):.0f}")
                memory.append(f"{memory_mb(daemon.process.pid):.0f}")
                before = totals
        radios.flush()
        time.sleep(2)
        used = daemon.metric("localizer_ranges_total") - daemon.metric("localizer_shed_total")
    return [
        (
            f"{minutes} real minutes at 5,000 ranges a second: counted and not shed",
            f"{used:,.0f} of {sent:,}",
            "all",
        ),
        ("The same: memory by fifth", f"{', '.join(memory)} MB", "flat"),
        ("The same: mean cycle by fifth", f"{', '.join(cycle_ms)} ms", "flat"),
    ]


def memory() -> list[Row]:
    return [_memory(1_000, 250), _memory(10_000, 600)]


def _memory(nodes: int, target_mb: int) -> Row:
    """Every link gets a new range each second, from the cold start until 40 s after it."""
    traffic = Traffic(nodes)
    rounds = cycle([traffic.batches() for _ in range(5)])
    with (
        bench(traffic.network.anchors) as (_, daemon, radios),
        repeating(lambda: radios.publish_all(next(rounds)), 1.0),
    ):
        wait_for(lambda: daemon.metric("localizer_nodes", status="located") > 0.9 * nodes, 300)
        time.sleep(40)
        now, peak = (memory_mb(daemon.process.pid, field) for field in ("VmRSS", "VmHWM"))
    return (
        f"Resident memory, {nodes:,} nodes",
        f"{now:.0f} MB, peak {peak:.0f} MB",
        f"{target_mb} MB",
    )


def overload(seconds: float = 40.0) -> list[Row]:
    """Ten full queues a cycle, in large batches. Current means that a newcomer is soon placed."""
    traffic, sent, waits = Traffic(200), 0, []
    pool = cycle([(message, message[1].count(b"target")) for message in traffic.batches(100)])
    with bench(traffic.network.anchors) as (broker, daemon, radios):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (CAP_MB * 10**6,) * 2)
        newcomer = traffic.visitor("first", traffic.somewhere())

        def send() -> None:
            nonlocal sent
            goal = sent + 10 * LimitSettings().queue // 50
            while sent < goal:
                message, size = next(pool)
                sent += size * radios.publish(*message)
            radios.publish(*newcomer)

        with Client(broker, TOPICS.position("+")) as client, repeating(send, 1 / 50):
            began = time.monotonic()
            while (asked := time.monotonic()) < began + seconds:
                name = f"new{len(waits)}"
                newcomer = traffic.visitor(name, traffic.somewhere())
                wait_for(lambda topic=TOPICS.position(name): topic in client.latest)  # noqa: B008
                waits.append(time.monotonic() - asked)
            rate = sent / (time.monotonic() - began)
        radios.flush()
        time.sleep(3)
        counted, shed = (daemon.metric(f"localizer_{kind}_total") for kind in ("ranges", "shed"))
        failures = daemon.metric("localizer_failures_total")
        peak = memory_mb(daemon.process.pid, "VmHWM")
        state = "ready" if daemon.ready else "not ready"
    return [
        (
            f"{rate / 1e6:.1f} million ranges a second, data capped at {CAP_MB} MB",
            f"{state}, {failures:.0f} failures, peak {peak:.0f} MB",
            "alive",
        ),
        ("The same: longest wait for a newcomer's position", f"{max(waits):.1f} s", "current"),
        ("The same: ranges counted; shed", f"{counted / sent:.0%}; {shed / sent:.0%}", "counted"),
    ]
