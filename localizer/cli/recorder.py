"""Turns range messages into rows of a log."""

import io
import time
from collections import Counter
from pathlib import Path
from queue import Queue

import numpy as np

from localizer.base.errors import InputError
from localizer.extensions.home.keys import hide_keys
from localizer.io.files import RangeLog, RangeWriter
from localizer.io.mqtt.packets import Message
from localizer.io.mqtt.ranges import CLOCK_TOLERANCE_S, RangeParser


class Recorder:
    """One thread hears, and another drains."""

    def __init__(self) -> None:
        self.recorded = 0
        self._next_us = 0
        self.rejected: Counter[str] = Counter()
        self._parser = RangeParser(lambda reason, source: self.rejected.update([reason]), hide_keys)
        self._heard: Queue[RangeLog] = Queue(maxsize=1000)  # a slow disk holds up the reading

    def hear(self, messages: list[Message]) -> None:
        for topic, payload, retained in messages:
            self._parser.parse(topic.rpartition("/")[2], payload, retained)
        if not len(found := self._parser.take()):
            return
        # Each range gets a microsecond of its own, or a replay would take some for repeats.
        first = time.time_ns() // 1000
        if 0 < self._next_us - first < 1_000_000:  # any further ahead, the clock was set back
            first = self._next_us
        self._next_us = first + len(found)
        arrival = np.arange(first, self._next_us) / 1e6
        own = np.array(found.times)
        log = RangeLog(
            t=np.where(np.abs(own - arrival) <= CLOCK_TOLERANCE_S, own, arrival),
            sources=found.sources,
            targets=found.targets,
            ranges=np.array(found.ranges),
            sigma=np.array(found.sigmas),
        )
        self._heard.put(log)

    def drain(self, writer: RangeWriter) -> None:
        for _ in range(self._heard.qsize()):
            writer.write(log := self._heard.get())
            self.recorded += len(log)


def prepare_to_append(path: Path) -> bool:
    """Say whether `path` is a recording to add to, and drop a last row that a power cut broke."""
    if not path.is_file() or not path.stat().st_size:
        return False
    RangeWriter(header := io.StringIO(), sigma=True)
    try:
        with path.open("r+b") as file:
            if file.readline(100).strip() != header.getvalue().strip().encode():
                raise InputError(f"{path}: exists, and is not a recording. Choose another name.")
            file.seek(max(0, path.stat().st_size - 4096))
            last = file.read().rpartition(b"\n")[2]
            if last.count(b",") >= 4:  # whole up to its range: an editor left off the line end
                file.write(b"\n")
            else:
                file.truncate(file.tell() - len(last))
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    return True
