"""`localizer solve`."""

from localizer.cli import options
from localizer.cli.console import open_output, progress


def solve(
    ranges: options.Ranges,
    anchors: options.AnchorsFile = None,
    dim: options.Dim = None,
    height: options.Height = None,
    signal_strength: options.SignalStrength = False,
    output: options.Output = None,
    plot: options.Plot = None,
) -> None:
    """Place a network that stood still, from a file of ranges.

    Writes id,status,x,y[,z],accuracy, which also serves as an anchors file. The true position is
    within `accuracy` metres 95% of the time. The ranges need no t column.
    """
    import localizer
    from localizer.cli.offline import load_job, report
    from localizer.io.files import PositionWriter

    job = load_job(ranges, anchors, dim, height, output, plot, timed=False)
    log = job.log
    with progress("Solving"):
        solution = localizer.locate(
            log.sources,
            log.targets,
            log.ranges,
            sigma=log.sigma,
            signal_strength=signal_strength,
            **job.site,
        )
    with open_output(output) as file:
        PositionWriter(file, job.dim).write(solution)
    report(solution, log)
    if plot:
        from localizer.io.plot import plot_network

        plot_network(solution, plot)
