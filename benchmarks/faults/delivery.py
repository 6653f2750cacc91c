"""Zone events through kills of the daemon and outages of its broker."""

import logging
import math
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.faults.traffic import NOISE_M, TOPICS, Row, batch, entry, repeating, scratch
from localizer.io.mqtt.connection import Connection
from tests.support.broker import Mosquitto
from tests.support.client import Client
from tests.support.daemon import DaemonProcess
from tests.support.events import Story, Subscriber
from tests.support.peers import wait_for
from tests.support.relay import Relay

ANCHORS = {"a1": (0, 0), "a2": (20, 0), "a3": (20, 15), "a4": (0, 15)}
TAGS = [f"tag{number}" for number in range(10)]
ZONES = "".join(
    f'[[zones]]\nname = "{name}"\npolygon = [[{a}, 1], [{b}, 1], [{b}, 14], [{a}, 14]]\n'
    for name, a, b in [("hall", 1, 19), ("west", 2, 10), ("east", 10, 18)]
)


class Outcome(NamedTuple):
    story: Story
    repeats: int
    disagreements: int  # tags whose events end in another zone than their position has


def events(kills: int = 50, outages: int = 20) -> list[Row]:
    """Half the outages are restarts of the broker, and half are silent cuts of up to 20 s."""
    logging.getLogger("localizer").setLevel(logging.ERROR)  # the radios lose their broker too
    chance = random.Random(1)
    faults = [("kill", chance.uniform(0, 1)) for _ in range(kills)]
    faults += [("restart", chance.uniform(0, 5)) for _ in range(outages // 2)]
    faults += [("cut", chance.uniform(1, 20)) for _ in range(outages - outages // 2)]
    chance.shuffle(faults)
    with scratch() as directory:
        story, repeats, disagreements = withstand(directory, faults, longest_calm=3.0)
    return [
        (
            f"{kills} kills and {outages} outages: events that a lasting subscriber missed",
            f"{story.missing} of {len(story.events) + story.missing}",
            "0",
        ),
        ("The same: a `seq` given to two events", f"{story.reused}", "0"),
        ("The same: events that contradict those before", f"{story.contradictions}", "0"),
        ("The same: tags whose events end in the wrong zone", f"{disagreements}", "0"),
        ("The same: events that came twice", f"{repeats}", "any"),
    ]


class Walkers:
    """Tags that circle across the border between west and east."""

    def __init__(self, radios: Connection) -> None:
        self._radios, self._chance = radios, random.Random(2)
        self._began = time.monotonic()

    def send(self) -> None:
        turned = time.monotonic() - self._began  # at 1.2 m/s, on a circle of 1.2 m
        for number, tag in enumerate(TAGS):
            angle = turned + 2 * math.pi * number / len(TAGS)
            place = 10 + 1.2 * math.cos(angle), 3 + number + 1.2 * math.sin(angle)
            entries = [
                entry(anchor, math.dist(place, there) + self._chance.gauss(0, NOISE_M))
                for anchor, there in ANCHORS.items()
            ]
            self._radios.publish_all([(TOPICS.ranges(tag), batch(entries))])


def withstand(directory: Path, faults: Sequence[tuple[str, float]], longest_calm: float) -> Outcome:
    """Strike with each fault for its seconds."""
    chance = random.Random(3)
    lasting = f"allow_anonymous true\npersistence true\npersistence_location {directory}/"
    with (
        Mosquitto(directory, lasting) as broker,
        Relay(broker) as path,
        Subscriber(broker, TOPICS.events) as subscriber,
        DaemonProcess(directory, path, ANCHORS, ZONES) as daemon,
        Connection(broker.settings) as radios,
    ):
        with repeating(Walkers(radios).send, 0.1):
            for kind, seconds in [*faults, ("none", 0.0)]:
                made = daemon.metric("localizer_events_total")
                wait_for(lambda before=made: daemon.metric("localizer_events_total") > before)
                time.sleep(chance.uniform(0, longest_calm))
                _strike(kind, seconds, daemon, broker, path)
                wait_for(lambda: daemon.ready)
        with Client(broker, TOPICS.position("+")) as client:
            disagreements = _settle(daemon, subscriber, client)
    story = Story(subscriber.events)
    return Outcome(story, len(subscriber.events) - len(story.events), disagreements)


def _strike(
    kind: str, seconds: float, daemon: DaemonProcess, broker: Mosquitto, path: Relay
) -> None:
    if kind == "kill":
        daemon.kill()
        time.sleep(seconds)
        daemon.start()
    elif kind == "restart":
        broker.process.terminate()  # as a service manager does, so that it saves its sessions
        broker.process.wait()
        time.sleep(seconds)
        broker.restart()
    elif kind == "cut":
        path.silent = True
        time.sleep(seconds)
        path.silent = False


def _settle(daemon: DaemonProcess, subscriber: Subscriber, client: Client) -> int:
    """Wait for the last events, and return how many tags they leave in the wrong zones."""

    def count() -> int:
        inside, positions = Story(subscriber.events).inside, client.positions()
        return sum(inside[tag] != {"hall", positions.get(tag, {}).get("zone")} for tag in TAGS)

    with suppress(TimeoutError):
        wait_for(lambda: not daemon.metric("localizer_events_waiting") and not count())
        return 0
    return count()
