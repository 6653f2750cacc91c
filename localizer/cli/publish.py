"""`localizer publish`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from localizer.base.errors import InputError
from localizer.base.ids import id_problem
from localizer.cli import options
from localizer.cli.console import counted, progress, require_extra, say
from localizer.io.devices.formats import FORMATS

if TYPE_CHECKING:
    from localizer.io.settings import Settings

_FAST_RANGES_PER_S = 100_000  # a broker drops what a subscriber cannot take, without a word


def publish(
    ranges: Annotated[
        Path | None,
        typer.Argument(metavar="RANGES", help=options.RANGES_HELP),
    ] = None,
    config: options.Config = None,
    url: options.Url = None,
    site: options.Site = None,
    speed: Annotated[
        float,
        typer.Option(
            metavar="FACTOR", callback=options.positive, help="Play the log this much faster."
        ),
    ] = 1.0,
    fast: Annotated[
        bool, typer.Option("--fast", help="Ignore t: for a network that stood still.")
    ] = False,
    signal_strength: options.SignalStrength = False,
    serial: Annotated[
        str | None, typer.Option(metavar="PORT", help="Read a UWB board here, not a log.")
    ] = None,
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help=f"The board's lines: {', '.join(FORMATS)}."),
    ] = None,
    board_id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="The board's own id, which only mauwb prints."),
    ] = None,
    baud: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="RATE", help="The port's speed, if not one that the format uses."
        ),
    ] = None,
    duration: options.Duration = None,
) -> None:
    """Send a log, or a serial device's lines, to a broker.

    A log is played at its own pace. A board may be unplugged and plugged in again.
    """
    from localizer.cli.live import site_settings

    settings = site_settings(config, url, site)
    if ranges and not serial:
        _publish_log(settings, ranges, None if fast else speed, duration, signal_strength)
    elif serial and not ranges:
        format_name = (format_name or "").lower()
        board_id = _checked_id(format_name, board_id)
        _publish_board(settings, serial, baud, format_name, board_id, duration)
    else:
        raise InputError("Give one thing to publish: a file of ranges, or --serial PORT.")


def _publish_log(
    settings: "Settings",
    path: Path,
    speed: float | None,
    duration: float | None,
    signal_strength: bool,
) -> None:
    import numpy as np

    from localizer.cli.live import BATCH_ROWS, RangeSender, until_stopped
    from localizer.io.files import read_ranges
    from localizer.io.mqtt.connection import Connection

    with progress("Reading"):
        log = read_ranges(path, timed=speed is not None, signal_strength=signal_strength)
    log = log.in_time_order()
    if log.skipped:
        say(f"Skipped {counted(log.skipped, 'range')}: impossible or missing")
    due = np.maximum((log.t - log.t[:1]) / (speed or 1), np.arange(len(log)) / _FAST_RANGES_PER_S)
    if len(log) and due[-1] > 30:
        say(f"Playing this log takes {due[-1]:,.0f} s. --speed or --fast shortens that.")
    with (
        Connection(settings.mqtt) as connection,
        until_stopped(duration) as stop,
        progress("Publishing", len(log)) as advance,
    ):
        sender = RangeSender(connection, settings.site)
        began, done = time.monotonic(), 0
        while done < len(log) and not stop.wait(min(began + due[done] - time.monotonic(), 60)):
            # What is due within a few milliseconds goes along, to make fewer messages.
            end = int(np.searchsorted(due, time.monotonic() - began + 0.005, side="right"))
            end = min(end, done + BATCH_ROWS)
            sender.send(log[done:end])
            advance(end - done)
            done = end
        delivered = connection.flush()
    say(sender.summary() + ("" if delivered else " The broker left before it confirmed the last."))
    if sender.lost or not delivered:
        raise typer.Exit(1)


def _checked_id(format_name: str, board_id: str | None) -> str:
    if format_name not in FORMATS:
        raise InputError(f"--serial needs --format, one of {', '.join(FORMATS)}.")
    if FORMATS[format_name].names_its_source:
        return ""
    if board_id is None:
        raise InputError(f"{format_name} lines do not name their board. Give its id with --id.")
    if problem := id_problem(board_id):
        raise InputError(f"--id {problem}.")
    return board_id.strip()


def _publish_board(
    settings: "Settings",
    port: str,
    baud: int | None,
    format_name: str,
    board_id: str,
    duration: float | None,
) -> None:
    require_extra("serial", "serial")
    from localizer.cli.live import RangeSender, until_stopped
    from localizer.io.devices.board import Board
    from localizer.io.mqtt.connection import Connection

    board = Board(port, baud, format_name, board_id, say)
    heard: set[str] = set()
    with Connection(settings.mqtt) as connection, until_stopped(duration) as stop:
        sender = RangeSender(connection, settings.site)
        say(f"Reading {port}. Ctrl-C stops.")
        for log in board.readings(stop):
            sender.send(log)
            for source, target, metres in zip(log.sources, log.targets, log.ranges, strict=True):
                if target not in heard and len(heard) < 100:  # the ids for the anchors file
                    heard.add(target)
                    say(f"{source} hears {target} at {metres:.2f} m")
    damaged = f" Skipped {counted(board.damaged, 'damaged line')}." if board.damaged else ""
    say(sender.summary() + damaged)
