"""Calls into extensions, such that one that fails stops nothing else."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from paho.mqtt.client import topic_matches_sub
from pydantic import JsonValue

from localizer.engine.solution import Solution
from localizer.extensions.interface import Extension
from localizer.io.files import Anchors
from localizer.io.metrics import Metrics

log = logging.getLogger(__name__)


class Hooks:
    def __init__(self, extensions: Sequence[Extension], metrics: Metrics) -> None:
        self.extensions = extensions
        self.subscriptions = [topic for each in extensions for topic in each.subscriptions]
        self._metrics = metrics
        self._saved: dict[str, JsonValue] = {}  # an extension that is switched off keeps its state

    def rewrite_id(self, node_id: str) -> str:
        # Unguarded: if this fails, the id must not get through as it came.
        for extension in self.extensions:
            node_id = extension.rewrite_id(node_id)
        return node_id

    def on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        for extension in self.extensions:
            if any(topic_matches_sub(wanted, topic) for wanted in extension.subscriptions):
                with self._guard(extension):
                    extension.on_message(topic, payload, retained)

    def on_anchors(self, anchors: Anchors | None) -> None:
        for extension in self.extensions:
            with self._guard(extension):
                extension.on_anchors(anchors)

    def on_connect(self) -> None:
        for extension in self.extensions:
            with self._guard(extension):
                extension.on_connect()

    def after_cycle(self, solution: Solution, now: float) -> set[str]:
        forced: set[str] = set()
        for extension in self.extensions:
            with self._guard(extension):
                forced.update(extension.after_cycle(solution, now))
        return forced

    def position_fields(self, solution: Solution, rows: Sequence[int]) -> list[Sequence[Mapping]]:
        extras = []
        for extension in self.extensions:
            with self._guard(extension):
                if len(fields := extension.position_fields(solution, rows)) == len(rows):
                    extras.append(fields)
        return extras

    def save(self) -> dict[str, JsonValue]:
        for extension in self.extensions:
            with self._guard(extension):
                if (state := extension.save()) is not None:
                    self._saved[extension.name] = state
        return self._saved

    def restore(self, saved: Mapping[str, JsonValue]) -> None:
        self._saved = dict(saved)
        for extension in self.extensions:
            if extension.name in saved:
                with self._guard(extension):
                    extension.restore(saved[extension.name])

    @contextmanager
    def _guard(self, extension: Extension) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._metrics.failures.labels("extension").inc()
            log.exception("%s failed; the rest goes on.", type(extension).__name__)
