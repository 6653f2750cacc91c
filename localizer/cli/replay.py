"""`localizer replay`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from localizer.base.defaults import INTERVAL_S, STALE_AFTER_S
from localizer.base.errors import InputError
from localizer.cli import options
from localizer.cli.console import open_output, progress


def replay(
    ranges: options.Ranges,
    config: options.SiteFile = None,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            callback=options.positive,
            help=f"Time between cycles; {INTERVAL_S:g} by default.",
        ),
    ] = None,
    stale_after: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            callback=options.positive,
            help=f"Silence that makes a node stale; {STALE_AFTER_S:g} by default.",
        ),
    ] = None,
    anchors: options.AnchorsFile = None,
    dim: options.Dim = None,
    height: options.Height = None,
    signal_strength: options.SignalStrength = False,
    smooth: Annotated[
        bool,
        typer.Option("--smooth", help="Work out each row from the whole log: the best tracks."),
    ] = False,
    output: options.Output = None,
    events: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the zone events here, as t,id,event,zone."),
    ] = None,
    plot: options.Plot = None,
) -> None:
    """Run the daemon's engine over a log, as fast as it can.

    Writes t,id,status,x,y[,z],accuracy,moving,vx,vy[,vz], and with -c also zone,floor: a row per
    node per cycle, in the log's time, using no range later than t unless --smooth. Once a gap in
    the log has made every node stale, cycles skip to its end.
    """
    import localizer
    from localizer.cli.offline import check_outputs, load_job, read_settings, report
    from localizer.engine.replay import cycle_times, run_cycles, smooth_log
    from localizer.io.files import PositionWriter, write_events
    from localizer.io.plot import Trails, plot_tracks
    from localizer.service.engine import build_engine

    settings = read_settings(
        config, anchors=anchors, dim=dim, height=height, interval=interval, stale_after=stale_after
    )
    check_outputs([ranges, config, settings.anchors if settings else anchors], output, plot, events)
    if events and not (settings and settings.zones):
        raise InputError("--events needs zones. Give -c with settings that have [[zones]].")
    job = load_job(
        ranges, settings, anchors, dim, height, signal_strength=signal_strength, timed=True
    )
    if settings:
        patience = [rule.stale_after or 0.0 for rule in settings.nodes]
        interval, stale_after = settings.interval, max([settings.stale_after, *patience])
        engine = build_engine(settings, job.anchors)
    else:
        interval, stale_after = interval or INTERVAL_S, stale_after or STALE_AFTER_S
        engine = localizer.Localizer(stale_after=stale_after, **job.site)
    log = job.log.in_time_order()
    times = cycle_times(log.t, interval, stale_after)
    if smooth:
        with progress("Smoothing"):
            tracks = smooth_log(engine, log, times)
    trails = Trails()
    crossings: list[tuple[float, str, str, str]] = []
    rows_on_screen = output is None and sys.stdout.isatty()
    with (
        open_output(output) as file,
        progress("Replaying", len(times), show=not rows_on_screen) as advance,
    ):
        writer = PositionWriter(file, job.site["dim"], timed=True, places=bool(settings))
        for solution in tracks.solutions() if smooth else run_cycles(engine, log, times):
            if job.places:
                _, happened = job.places.follow(solution)
                crossings += [(solution.t, *event) for event in happened]
            writer.write(solution, job.places_of(solution))
            if plot:
                trails.add(solution)
            advance(1)
    if events:
        with open_output(events) as file:
            write_events(file, crossings)
    solution = tracks.last if smooth else solution
    report(solution, log)
    if plot:
        plot_tracks(solution, trails, plot)
