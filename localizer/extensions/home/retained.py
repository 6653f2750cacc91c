"""A set of retained topics that is kept true on the broker."""

import threading
from collections.abc import Iterable, Mapping

from localizer.extensions.interface import Host


class RetainedTopics:
    """`resend` may be called from any thread, and the rest from the cycle's."""

    def __init__(self, host: Host, left_over: Iterable[str]) -> None:
        self._host = host
        self._lock = threading.Lock()
        self._payloads: dict[str, bytes] = {}
        self._claimed: set[str] = set()
        self._to_clear = set(left_over)  # from an earlier run, unless they are claimed again

    @property
    def topics(self) -> list[str]:
        """All that the broker may hold."""
        return sorted(self._claimed | self._to_clear)

    def claim(self, topics: Iterable[str]) -> None:
        """Keep these topics. Each holds what it did until something is published on it."""
        self._claimed.update(topics)
        self._to_clear.difference_update(topics)

    def release(self, topics: Iterable[str]) -> None:
        with self._lock:
            for topic in self._claimed.intersection(topics):
                self._claimed.remove(topic)
                self._to_clear.add(topic)
                self._payloads.pop(topic, None)

    def publish(self, messages: Mapping[str, bytes]) -> None:
        """Send those that differ from what was sent before."""
        with self._lock:
            for topic, payload in messages.items():
                if self._payloads.get(topic) != payload:
                    self._payloads[topic] = payload
                    self._host.publish(topic, payload, retain=True)

    def resend(self) -> None:
        """Send everything again, with the discovery messages before the states."""
        with self._lock:
            for topic in sorted(self._payloads, key=lambda topic: not topic.endswith("/config")):
                self._host.publish(topic, self._payloads[topic], retain=True)

    def clear_released(self) -> None:
        self._to_clear = {
            topic for topic in self._to_clear if not self._host.publish(topic, b"", retain=True)
        }
