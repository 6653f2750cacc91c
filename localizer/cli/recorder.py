"""Turns range messages into rows of a log."""

import os
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from queue import Queue
from tempfile import TemporaryDirectory

import numpy as np
from paho.mqtt.client import topic_matches_sub

from localizer.base.arrays import Floats
from localizer.base.errors import InputError
from localizer.extensions.home.espresense import Espresense
from localizer.extensions.home.keys import hide_keys
from localizer.io.files import RangeLog, RangeWriter
from localizer.io.mqtt.packets import Message
from localizer.io.mqtt.ranges import RangeParser
from localizer.io.mqtt.stamps import Stamper, join
from localizer.io.mqtt.topics import Topics
from localizer.io.settings import Settings
from localizer.service.clock import SiteClock

_TICK_S = 2e-6  # times are written to the microsecond, and must differ after rounding
_HEADER = b"t,source,target,range,sigma,signal_strength"
_FIRST_HEADER = b"t,source,target,range,sigma"  # of recordings made by release 0.1
# What a last row must hold to be kept, under each header: its range, and its mark if it has one.
_WHOLE_ROW = {_HEADER: rb"([^,]*,){5,}[01]\s*", _FIRST_HEADER: rb"([^,]*,){4}.*"}


class Recorder:
    """One thread hears, and another drains."""

    def __init__(self, settings: Settings) -> None:
        topics = Topics(settings.site)
        self.subscriptions = [topics.all_ranges]
        self.recorded = 0
        self.rejected: Counter[str] = Counter()
        self._range_prefix = topics.ranges("")
        self._parser = RangeParser(lambda reason, source: self.rejected.update([reason]), hide_keys)
        self._stamper = Stamper(_TICK_S)
        self._clock = SiteClock()
        # Ranges and their arrivals. A slow disk holds up the reading.
        self._heard: Queue[tuple[RangeLog, Floats]] = Queue(maxsize=1000)
        self._espresense = Espresense(settings.espresense) if settings.espresense else None
        if self._espresense:
            self._espresense.start(self)
            self.subscriptions += self._espresense.subscriptions

    def hear(self, messages: list[Message]) -> None:
        for topic, payload, retained in messages:
            if topic.startswith(self._range_prefix):
                self._parser.parse(topic.removeprefix(self._range_prefix), payload, retained)
            elif payload is None:
                self.reject("too_large")
            elif self._espresense and topic_matches_sub(self.subscriptions[-1], topic):
                self._espresense.on_message(topic, payload, retained)
        if count := len(self._parser):
            self._heard.put((self._parser.take(), np.full(count, self._clock.steady())))

    def add_range(self, source: str, entry: dict[str, object]) -> None:
        self._parser.add(source, [entry])

    def reject(self, reason: str) -> None:
        self.rejected[reason] += 1

    def drain(self, writer: RangeWriter, *, last: bool = False) -> None:
        """Write the ranges whose time is settled, or if this is the last call, all."""
        now = np.inf if last else self._clock.steady()
        batches = [self._heard.get() for _ in range(self._heard.qsize())]
        heard = join([log for log, _ in batches])
        arrivals = np.concatenate([np.zeros(0), *(times for _, times in batches)])
        log = self._stamper.stamp(heard, arrivals, now, epoch := self._clock.epoch())
        if len(log):
            writer.write(replace(log, t=log.t + epoch))
            self.recorded += len(log)

    def warnings(self) -> list[str]:
        return self._stamper.warnings(self._clock.steady(), self._clock.epoch())


def prepare_to_append(path: Path) -> bool:
    """Say whether `path` is a recording to add to, and drop a last row that a power cut broke."""
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        with path.open("r+b") as file:
            if (header := file.readline(100).strip()) not in _WHOLE_ROW:
                raise InputError(f"{path}: exists, and is not a recording. Choose another name.")
            file.seek(max(0, path.stat().st_size - 4096))
            last = file.read().rpartition(b"\n")[2]
            if last == header or re.fullmatch(_WHOLE_ROW[header], last):
                file.write(b"\n")  # an editor left off the line end
            else:
                file.truncate(file.tell() - len(last))
        if header == _FIRST_HEADER:
            _add_last_column(path.resolve())
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    return True


def _add_last_column(path: Path) -> None:
    """Give a recording the column `signal_strength`. It is replaced whole, or not at all."""
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        with path.open("rb") as old, draft.open("wb") as new:
            for row in map(bytes.rstrip, old):
                new.write((_HEADER if row == _FIRST_HEADER else row + b"," * bool(row)) + b"\n")
            new.flush()
            os.fsync(new.fileno())
        shutil.copymode(path, draft)
        draft.replace(path)
