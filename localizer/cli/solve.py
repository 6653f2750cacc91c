"""`localizer solve`."""

from localizer.cli import options
from localizer.cli.console import open_output, progress


def solve(
    ranges: options.Ranges,
    config: options.SiteFile = None,
    anchors: options.AnchorsFile = None,
    dim: options.Dim = None,
    height: options.Height = None,
    signal_strength: options.SignalStrength = False,
    output: options.Output = None,
    plot: options.Plot = None,
) -> None:
    """Place a network that stood still, from a file of ranges.

    Writes id,status,x,y[,z],accuracy, which also serves as an anchors file. The true position is
    within `accuracy` metres 95% of the time. The ranges need no t column. With -c, rows also have
    zone and floor.
    """
    import localizer
    from localizer.cli.offline import check_outputs, load_job, read_settings, report
    from localizer.io.files import PositionWriter

    settings = read_settings(config, anchors=anchors, dim=dim, height=height)
    check_outputs([ranges, config, settings.anchors if settings else anchors], output, plot)
    job = load_job(
        ranges, settings, anchors, dim, height, signal_strength=signal_strength, timed=False
    )
    log = job.log
    with progress("Solving"):
        solution = localizer.locate(
            log.sources,
            log.targets,
            log.ranges,
            sigma=log.sigma,
            signal_strength=log.signal_strength,
            **job.site,
        )
    if job.places:
        job.places.follow(solution)
    with open_output(output) as file:
        writer = PositionWriter(file, job.site["dim"], places=bool(settings))
        writer.write(solution, job.places_of(solution))
    report(solution, log)
    if plot:
        from localizer.io.plot import plot_network

        plot_network(solution, plot)
