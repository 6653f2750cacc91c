"""Compares what the daemon publishes with the simulation's truth."""

import json
import time
from collections import Counter
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from localizer.io.mqtt.packets import Message
from localizer.io.mqtt.topics import Topics
from localizer.simulate import Simulation


class PositionMessage(TypedDict):
    """The keys that the demo reads. An unlocated node's numbers are null, and are not used."""

    t: float
    status: str
    x: float
    y: float
    accuracy: float
    velocity: list[float] | None
    zone: NotRequired[str | None]


@dataclass(frozen=True, kw_only=True)
class Fix:
    """A node's latest position message, and how far it was from the truth at its own time."""

    message: PositionMessage
    error: float


@dataclass(frozen=True, kw_only=True)
class Score:
    elapsed: float
    statuses: Counter[str]
    fixes: dict[str, Fix]
    fixed_error: float  # root mean square over the located nodes; NaN if there are none
    tag_error: float
    within_accuracy: float  # the share of located nodes


class Scoreboard:
    """Hears on the connection's thread, and scores on any other."""

    def __init__(self, simulation: Simulation, topics: Topics) -> None:
        self.online = False
        self._simulation, self._status_topic = simulation, topics.status
        self._ids = {topics.position(node_id): node_id for node_id in simulation.ids}
        self._fixes: dict[str, Fix] = {}
        self.start_clock()

    def start_clock(self) -> None:
        """Take now as the simulation's time 0."""
        self._began = time.time()

    def hear(self, messages: list[Message]) -> None:
        for topic, payload, _ in messages:
            if topic == self._status_topic:
                self.online = payload == b"online"
            elif payload and topic in self._ids:  # users may publish nodes of their own
                message, node_id = json.loads(payload), self._ids[topic]
                position = np.array([[message.get("x"), message.get("y")]], dtype=float)
                error = self._simulation.errors([node_id], position, message["t"] - self._began)
                self._fixes[node_id] = Fix(message=message, error=float(error[0]))

    def score(self) -> Score:
        fixes = self._fixes.copy()
        statuses = Counter(fix.message["status"] for fix in fixes.values())
        statuses["unlocated"] += len(self._ids) - len(fixes)  # these have no topic yet
        located = {i: fix for i, fix in fixes.items() if fix.message["status"] == "located"}
        tags = self._simulation.tag_ids
        return Score(
            elapsed=time.time() - self._began,
            statuses=+statuses,
            fixes=fixes,
            fixed_error=_mean([f.error**2 for i, f in located.items() if i not in tags]) ** 0.5,
            tag_error=_mean([f.error**2 for i, f in located.items() if i in tags]) ** 0.5,
            within_accuracy=_mean([f.error <= f.message["accuracy"] for f in located.values()]),
        )


def _mean(values: list[float]) -> float:
    return sum(values) / len(values) if values else np.nan
