"""`localizer record`."""

from pathlib import Path
from typing import Annotated

import typer

from localizer.cli import options
from localizer.cli.console import check_output, counted, open_output, say


def record(
    config: options.Config = None,
    url: options.Url = None,
    site: options.Site = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write here. An earlier recording is added to."
        ),
    ] = None,
    duration: options.Duration = None,
) -> None:
    """Save a broker's ranges as a log, for solve, replay or publish.

    Keeps the ranges that the daemon would, as t,source,target,range,sigma,signal_strength with t in
    Unix time. With [espresense] in the settings, that includes its receivers' distances.
    """
    from localizer.cli.live import site_settings, until_stopped
    from localizer.cli.recorder import Recorder, prepare_to_append
    from localizer.io.files import RangeWriter
    from localizer.io.mqtt.connection import Connection
    from localizer.io.mqtt.ranges import REASONS

    settings = site_settings(config, url, site)
    check_output(output)
    recorder = Recorder(settings)
    topics = recorder.subscriptions
    with (
        Connection(settings.mqtt, subscriptions=topics, on_messages=recorder.hear) as connection,
        until_stopped(duration) as stop,
    ):
        appending = output is not None and prepare_to_append(output)
        with open_output(output, "a" if output else "w") as file:
            writer = RangeWriter(file, every_column=True, header=not appending)
            say(f"Recording {' and '.join(topics)}. Ctrl-C stops.")
            while connection.alive and not stop.wait(0.1):
                recorder.drain(writer)
                file.flush()
            failed = not connection.alive
            connection.flush(timeout=1.0)
            recorder.drain(writer, last=True)
    say(f"Recorded {counted(recorder.recorded, 'range')}.")
    for reason, count in recorder.rejected.items():
        say(f"Dropped {count:,}: {REASONS[reason]}")
    for warning in recorder.warnings():
        say(warning)
    if failed:
        raise typer.Exit(1)
