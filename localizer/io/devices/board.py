"""A board on a serial port, which may be unplugged and plugged in again."""

import errno
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from itertools import cycle

import numpy as np
import serial

from localizer.base.errors import InputError
from localizer.base.rangelog import RangeLog
from localizer.io.devices.formats import FORMATS, Row

MAX_LINE_BYTES = 4096
_POLL_S = 0.2
_FIRST_LISTEN_S = 1.5  # a DWM1001's command is a toggle: see first whether its lines are on
_SILENCE_S = 12.0  # longer than a resting DWM1001 tag waits between rangings by default
_HINT_AFTER_S = 10.0
_TRY_BAUD_S = 2.0  # of output with no whole line, before the format's next speed is tried


class Board:
    """Reads ranges in one of FORMATS. `say` is told when the connection or the lines go wrong.

    With no `baud`, the format's own speeds are tried.
    """

    def __init__(
        self,
        port: str,
        baud: int | None,
        format_name: str,
        board_id: str,
        say: Callable[[str], None],
    ) -> None:
        self._format_name, self._format = format_name, FORMATS[format_name]
        self._id, self._say = board_id, say
        self._parse = self._format.new_parser()
        self._last_line = ""
        self._hint_at = time.monotonic() + _HINT_AFTER_S
        self.damaged = 0  # lines that were meant to hold ranges
        self._bauds = cycle([baud] if baud else self._format.bauds)
        self._garbled_since: float | None = None
        baud = next(self._bauds)
        try:
            self._port = serial.Serial(port, baud, timeout=_POLL_S, write_timeout=2, exclusive=True)
        except (OSError, ValueError) as error:
            raise InputError(f"{port}: cannot be opened: {_explain(error)}") from None

    def readings(self, stop: threading.Event) -> Iterator[RangeLog]:
        """Yield each line's ranges until `stop` is set."""
        while not stop.is_set():
            try:
                yield from self._listen(stop)
            except OSError:
                self._say(f"Lost {self._port.port}. Waiting for it to come back.")
                self._port.close()  # or the board returns under another name
                self._reopen(stop)
        self._port.close()

    def _reopen(self, stop: threading.Event) -> None:
        while not stop.wait(_POLL_S):
            try:
                self._port.open()
            except Exception:  # a port that is half there also raises termios.error
                continue
            self._say(f"{self._port.port} is back.")
            self._parse = self._format.new_parser()
            return

    def _listen(self, stop: threading.Event) -> Iterator[RangeLog]:
        wake_at = time.monotonic() + _FIRST_LISTEN_S
        pending = b""
        while not stop.is_set():
            pending += (data := self._port.read(self._port.in_waiting or 1))
            if data:
                self._seek_baud()
            *lines, pending = re.split(rb"[\r\n]+", pending)
            pending = pending[: MAX_LINE_BYTES + 1]
            for line in lines:
                text = line[: MAX_LINE_BYTES + 1].decode("ascii", "replace").strip()
                rows = self._parse(text, self._id) if len(line) <= MAX_LINE_BYTES else None
                self._last_line = text or self._last_line
                if rows is not None:
                    wake_at, self._hint_at = time.monotonic() + _SILENCE_S, float("inf")
                    self._garbled_since = float("inf")
                elif self._format.sign in text:
                    self.damaged += 1
                if rows:
                    yield _as_log(rows)
            if self._format.command and time.monotonic() > wake_at:
                self._wake(self._format.command, stop)
                wake_at = time.monotonic() + _SILENCE_S
            if time.monotonic() > self._hint_at:
                self._say(self._hint())
                self._hint_at = float("inf")

    def _seek_baud(self) -> None:
        """Until a line has been read whole, go round the speeds while the board prints."""
        now = time.monotonic()
        self._garbled_since = self._garbled_since or now
        if now - self._garbled_since > _TRY_BAUD_S:
            self._garbled_since = now
            if (baud := next(self._bauds)) != self._port.baudrate:
                self._port.baudrate = baud

    def _wake(self, command: str, stop: threading.Event) -> None:
        """Enter the DWM1001's shell and switch its lines on."""
        for text, pause in (("\r", 0.1), ("\r", 1.0), (f"{command}\r", 0.0)):
            self._port.write(text.encode())
            stop.wait(pause)

    def _hint(self) -> str:
        line = self._last_line
        if not line:
            return "The board prints nothing. Check the port, and that other boards are in reach."
        for name, other in FORMATS.items():
            if other.new_parser()(line, self._id) is not None:
                return f"The board's lines are not {self._format_name}. Try --format {name}."
        return (
            f"No {self._format_name} line yet; the last was {line[:80]!a}. "
            "Check --format and --baud, and that other boards are in reach."
        )


def _as_log(rows: list[Row]) -> RangeLog:
    sources, targets, ranges = zip(*rows, strict=True)
    now = np.full(len(rows), time.time())
    return RangeLog(t=now, sources=list(sources), targets=list(targets), ranges=np.array(ranges))


def _explain(error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code == errno.EACCES:
        return "permission denied. Join the port's group, often with `sudo adduser $USER dialout`."
    if code in (errno.EAGAIN, errno.EBUSY):
        return "another program has it. Close that serial monitor."
    reason = os.strerror(code) if code else error
    return f"{reason}. `python -m serial.tools.list_ports` lists the ports."
