"""`localizer replay`."""

import sys
from typing import Annotated

import typer

from localizer.cli import options
from localizer.cli.console import open_output, progress


def replay(
    ranges: options.Ranges,
    interval: Annotated[
        float,
        typer.Option(metavar="SECONDS", callback=options.positive, help="Time between cycles."),
    ] = 1.0,
    stale_after: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", callback=options.positive, help="Silence that makes a node stale."
        ),
    ] = 60.0,
    anchors: options.AnchorsFile = None,
    dim: options.Dim = None,
    height: options.Height = None,
    signal_strength: options.SignalStrength = False,
    output: options.Output = None,
    plot: options.Plot = None,
) -> None:
    """Run the daemon's engine over a log, as fast as it can.

    Writes t,id,status,x,y[,z],accuracy: a row per node per cycle, in the log's time, using no
    range later than t. Once a gap in the log has made every node stale, cycles skip to its end.
    """
    import localizer
    from localizer.cli.cycles import cycle_times, run_cycles
    from localizer.cli.offline import load_job, report
    from localizer.io.files import PositionWriter
    from localizer.io.plot import Trails, plot_tracks

    job = load_job(ranges, anchors, dim, height, output, plot, timed=True)
    log = job.log.in_time_order()
    times = cycle_times(log.t, interval, stale_after)
    engine = localizer.Localizer(stale_after=stale_after, **job.site)
    tracks = Trails()
    rows_on_screen = output is None and sys.stdout.isatty()
    with (
        open_output(output) as file,
        progress("Replaying", len(times), show=not rows_on_screen) as advance,
    ):
        writer = PositionWriter(file, job.dim, timed=True)
        for solution in run_cycles(engine, log, times, signal_strength):
            writer.write(solution)
            if plot:
                tracks.add(solution)
            advance(1)
    report(solution, log)
    if plot:
        plot_tracks(solution, tracks, plot)
