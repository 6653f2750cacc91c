"""Simulated radios as MQTT messages, and a bench on which a daemon can hear them."""

import logging
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.topics import Topics
from localizer.simulate import Network, make_network
from tests.support.broker import Mosquitto
from tests.support.daemon import DaemonProcess

Row = tuple[str, str, str]  # figure, measured, target
Messages = list[tuple[str, bytes]]

NOISE_M = 0.1
TOPICS = Topics("lab")


class Traffic:
    """A square network of mean degree 14, with an anchor for every 50 nodes and at least 8."""

    def __init__(self, nodes: int, seed: int = 1) -> None:
        self.network: Network = make_network(
            "square", nodes, anchors=max(8, nodes // 50), prune=True, seed=seed
        )
        self.rng = np.random.default_rng(seed)

    def singles(self) -> Messages:
        """Return a fresh range for every link, a message each."""
        ids, distances = self.network.ids, self.network.distances
        noisy = distances + self.rng.normal(0, NOISE_M, len(distances))
        return [
            (TOPICS.ranges(ids[a]), entry(ids[b], distance))
            for (a, b), distance in zip(self.network.pairs.tolist(), noisy.tolist(), strict=True)
        ]

    def batches(self, rounds: int = 1) -> Messages:
        """Return some fresh ranges for every link, a message for each source."""
        entries = defaultdict(list)
        for _ in range(rounds):
            for topic, payload in self.singles():
                entries[topic].append(payload)
        return [(topic, batch(payloads)) for topic, payloads in entries.items()]

    def somewhere(self) -> np.ndarray:
        """Return a place well inside the network."""
        low, high = self.network.positions.min(axis=0), self.network.positions.max(axis=0)
        return low + (high - low) * self.rng.uniform(0.2, 0.8, 2)

    def visitor(self, name: str, place: np.ndarray, hears: int = 8) -> tuple[str, bytes]:
        """Return the message of a node at `place` that ranges to its nearest neighbours."""
        distances = np.linalg.norm(self.network.positions - place, axis=1)
        entries = [
            entry(self.network.ids[row], distances[row] + self.rng.normal(0, NOISE_M))
            for row in np.argsort(distances)[:hears]
        ]
        return TOPICS.ranges(name), batch(entries)


def entry(target: str, distance: float) -> bytes:
    return b'{"target":"%s","range":%.3f}' % (target.encode(), distance)


def batch(entries: list[bytes]) -> bytes:
    return b'{"ranges":[%s]}' % b",".join(entries)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="localizer-") as name:
        yield Path(name)


@contextmanager
def bench(
    anchors: dict | None, interval: float = 1.0
) -> Iterator[tuple[Mosquitto, DaemonProcess, Connection]]:
    """Yield a broker, a daemon that is online, and a connection to publish on."""
    logging.getLogger("localizer").setLevel(logging.ERROR)  # the radios lose their broker too
    with (
        scratch() as directory,
        Mosquitto(directory) as broker,
        DaemonProcess(directory, broker, anchors, interval=interval) as daemon,
        Connection(broker.settings) as radios,
    ):
        yield broker, daemon, radios


@contextmanager
def repeating(action: Callable[[], object], every: float) -> Iterator[None]:
    """Call `action` on a steady beat, on a thread, for as long as the block lasts."""
    done = threading.Event()

    def beat() -> None:
        due = time.monotonic()
        while not done.wait(max(due - time.monotonic(), 0)):
            action()
            due += every

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def memory_mb(pid: int | str = "self", field: str = "VmRSS") -> float:
    """Return resident memory now, or with VmHWM, at its peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6
