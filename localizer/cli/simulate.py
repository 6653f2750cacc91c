"""`localizer simulate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from localizer.base.errors import InputError
from localizer.base.limits import Limits
from localizer.cli import options
from localizer.cli.console import counted, open_output, progress, say

if TYPE_CHECKING:
    from localizer.io.settings import Settings
    from localizer.simulate import Simulation

_FILES = ("ranges.csv", "anchors.csv", "truth.csv", "track.csv")


def _positive(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, callback=options.positive, help=text)


def _metres(text: str) -> Any:
    return typer.Option(metavar="METRES", callback=options.not_negative, help=text)


def _share(text: str) -> Any:
    return typer.Option(metavar="SHARE", max=1, callback=options.not_negative, help=text)


def _count(least: int, text: str) -> Any:
    return typer.Option(metavar="N", min=least, max=Limits.nodes, help=text)


def simulate(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help=f"Write {', '.join(_FILES)} here."),
    ] = None,
    layout: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE", help="square, c-shape, corridor, cube, or a CSV with id,x,y[,z]."
        ),
    ] = "square",
    nodes: Annotated[int, _count(2, "Fixed nodes, about 5 m apart.")] = 100,
    anchors: Annotated[int, _count(0, "How many of them are surveyed.")] = 8,
    tags: Annotated[int, _count(0, "Nodes that walk among them.")] = 0,
    speed: Annotated[float, _positive("M/S", "The tags' pace.")] = 1.4,
    degree: Annotated[float, _positive("N", "Links per node, on average.")] = 14.0,
    reach: Annotated[float | None, _positive("METRES", "Radio reach, instead of --degree.")] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Leave out nodes with fewer than dim + 2 links.")
    ] = False,
    noise: Annotated[float, _metres("Standard deviation of each range.")] = 0.1,
    offset: Annotated[float, _metres("Added to every range, as by uncalibrated radios.")] = 0.0,
    blocked: Annotated[float, _share("Links that steadily read long.")] = 0.0,
    blocked_mean: Annotated[float, _metres("By how much, on average.")] = 2.0,
    loss: Annotated[float, _share("Ranges that never arrive.")] = 0.0,
    interval: Annotated[float, _positive("SECONDS", "Each link is ranged this often.")] = 1.0,
    duration: Annotated[
        float | None,
        _positive("SECONDS", "By default one round, or 60 s with tags, or until Ctrl-C if live."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Fixes all that is random.")] = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace files in the folder.")] = False,
    config: options.Config = None,
    url: options.Url = None,
    site: options.Site = None,
) -> None:
    """Make a network with known truth: to files, or live to a broker.

    With -c or --site the ranges go to the broker. The same options give the same network, so
    first write the daemon's anchors file with -o.
    """
    from localizer.io.files import read_anchors
    from localizer.simulate import LAYOUTS, Radio, Simulation, make_network

    if bool(config or url or site) == bool(output):
        raise InputError("Give one destination: -o FOLDER for files, or -c or --site for a broker.")
    if layout not in LAYOUTS and not Path(layout).exists():
        raise InputError(f"--layout {layout}: give one of {', '.join(LAYOUTS)}, or a file.")
    network = make_network(
        layout if layout in LAYOUTS else read_anchors(layout).positions,
        nodes,
        degree=degree,
        reach=reach,
        anchors=anchors,
        prune=prune,
        seed=seed,
    )
    radio = Radio(noise=noise, offset=offset, blocked=blocked, blocked_mean=blocked_mean, loss=loss)
    simulation = Simulation(network, radio, tags=tags, speed=speed, seed=seed)
    if output:
        _make_folder(output, force)
        rounds = round((duration or (60.0 if tags else 0.0)) / interval)
        _write_files(simulation, output, interval, max(rounds, 1))
    else:
        from localizer.cli.live import site_settings

        _send_live(simulation, site_settings(config, url, site), interval, duration)


def _describe(simulation: "Simulation") -> str:
    network = simulation.network
    return (
        f"{counted(len(network.ids), 'fixed node')} ({counted(len(network.anchors), 'anchor')}), "
        f"{counted(len(simulation.tag_ids), 'tag')}, {counted(len(network.pairs), 'link')} "
        f"within {network.reach:.1f} m"
    )


def _make_folder(folder: Path, force: bool) -> None:
    for path in (folder / name for name in _FILES):
        if path.exists() and not force:
            raise InputError(f"{path}: exists. Choose another folder, or replace it with --force.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}.") from None


def _write_files(simulation: "Simulation", folder: Path, interval: float, rounds: int) -> None:
    import numpy as np

    from localizer.io.files import RangeWriter, cells, write_anchors

    network = simulation.network
    truth = dict(zip(network.ids, network.positions.tolist(), strict=True))
    for name, positions in (("truth.csv", truth), ("anchors.csv", network.anchors)):
        if positions:
            with open_output(folder / name) as file:
                write_anchors(file, positions)
    with ExitStack() as stack:
        writer = RangeWriter(stack.enter_context(open_output(folder / "ranges.csv")))
        advance = stack.enter_context(progress("Simulating", rounds))
        if tags := simulation.tag_ids:
            track = stack.enter_context(open_output(folder / "track.csv"))
            track.write(",".join(["t", "id", *"xyz"[: network.dim]]) + "\n")
        for t in interval * np.arange(1, rounds + 1):
            writer.write(simulation.measure(t, span=interval))
            if tags:
                places = map(cells.number_cells, simulation.tag_positions(t).T)
                cells.write_rows(track, [cells.time_cells(np.full(len(tags), t)), tags, *places])
            advance(1)
    say(_describe(simulation))
    say(f"Wrote {', '.join(name for name in _FILES if (folder / name).exists())} in {folder}")


def _send_live(
    simulation: "Simulation", settings: "Settings", interval: float, duration: float | None
) -> None:
    from localizer.cli.live import RangeSender, until_stopped
    from localizer.io.mqtt.connection import Connection
    from localizer.simulate.live import live_rounds

    with Connection(settings.mqtt) as connection, until_stopped(duration) as stop:
        say(_describe(simulation))
        say(f"Publishing to {settings.mqtt.address}. Ctrl-C stops.")
        sender = RangeSender(connection, settings.site)
        for log in live_rounds(simulation, interval, stop):
            sender.send(log)
    say(sender.summary())
