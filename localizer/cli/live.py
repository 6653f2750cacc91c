"""What the commands that talk to a broker share."""

import logging
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from localizer.base.errors import InputError
from localizer.cli.console import counted
from localizer.io.files import RangeLog
from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.topics import Topics
from localizer.io.settings import Settings, load_settings

BATCH_ROWS = 1000  # under the payload limit with the longest ids


def site_settings(config: Path | None, url: str | None, site: str | None) -> Settings:
    """Return the file's settings, overridden by the environment and then by the options."""
    logging.basicConfig(format="%(message)s")  # the connection tells when it is lost
    given = {"LOCALIZER_MQTT__URL": ("--url", url), "LOCALIZER_SITE": ("--site", site)}
    environ = os.environ | {name: value for name, (_, value) in given.items() if value}
    if not config and not environ.get("LOCALIZER_SITE"):
        raise InputError("Name the site: give -c site.toml, or --site NAME.")
    try:
        return load_settings(config, environ)
    except InputError as error:
        where, _, problem = str(error).partition(": ")
        option, value = given.get(where, (where, None))
        raise InputError(f"{option if value else where}: {problem}") from None


@contextmanager
def until_stopped(duration: float | None = None) -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C, SIGTERM or the end of `duration` sets."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        # On another thread, since the one that was interrupted may hold the event's lock.
        threading.Thread(target=stop.set).start()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # the terminal was closed, and nohup was not used
    before = {number: signal.signal(number, handle) for number in numbers}
    timer = threading.Timer(min(duration or 0.0, threading.TIMEOUT_MAX), stop.set)
    if duration:
        timer.start()
    try:
        yield stop
    finally:
        timer.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)


class RangeSender:
    """Publishes ranges as their nodes would, a message per source, to be stamped on arrival."""

    def __init__(self, connection: Connection, site: str) -> None:
        self._connection, self._topics = connection, Topics(site)
        self.sent = 0
        self.lost = 0  # while the broker was away: nothing is queued

    def send(self, log: RangeLog) -> None:
        for batch in log.batches(BATCH_ROWS):
            by_source = defaultdict(list)
            for source, entry in zip(batch.sources, _entries(batch), strict=True):
                by_source[source].append(entry)
            for source, entries in by_source.items():
                payload = to_json({"ranges": entries})
                if self._connection.publish(self._topics.ranges(source), payload):
                    self.sent += len(entries)
                else:
                    self.lost += len(entries)

    def summary(self) -> str:
        lost = f" {self.lost:,} more were lost while the broker was away." if self.lost else ""
        return f"Sent {counted(self.sent, 'range')}.{lost}"


def _entries(log: RangeLog) -> list[dict[str, object]]:
    """Return each row as an entry of a message."""
    entries: list[dict[str, object]] = [
        {"target": target, "range": metres}
        for target, metres in zip(log.targets, log.ranges.round(4).tolist(), strict=True)
    ]
    if log.sigma is not None:
        for row in np.flatnonzero(log.sigma > 0).tolist():
            entries[row]["sigma"] = float(log.sigma[row])
    for row in np.flatnonzero(log.signal_strength).tolist():
        entries[row]["signal_strength"] = True
    return entries
