"""What `solve` and `replay` share: reading their input, and describing their result."""

import gc
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from localizer.base.errors import InputError
from localizer.cli.console import check_output, counted, progress, require_extra, say
from localizer.engine.solution import STATUSES, Calibration, Solution
from localizer.extensions.home.keys import hide_keys
from localizer.io.files import Anchors, RangeLog, read_anchors, read_ranges

if TYPE_CHECKING:
    from localizer.extensions.places.extension import Places
    from localizer.io.settings import Settings
    from localizer.service.engine import SiteArguments

_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class Job:
    """A log, and the site that it was measured on."""

    log: RangeLog
    anchors: Anchors | None
    site: "SiteArguments"
    settings: "Settings | None"  # those of -c, with the options written over them
    places: "Places | None"

    def places_of(self, solution: Solution) -> Sequence[Mapping[str, str | None]]:
        """Return each row's zone and floor, once `places` has followed this solution."""
        rows = range(len(solution.ids))
        return self.places.position_fields(solution, rows) if self.places else [{}] * len(rows)


def read_settings(config: Path | None, **options: object) -> "Settings | None":
    """Return the settings, overridden by the environment and then by the options that are given."""
    if config is None:
        return None
    from localizer.io.settings import load_settings

    # No map is served, so one that is open to the network needs no token here.
    settings = load_settings(config, os.environ | {"LOCALIZER_MAP__ENABLED": "false"})
    return settings.model_copy(update={k: v for k, v in options.items() if v is not None})


def check_outputs(
    inputs: Sequence[Path | None], output: Path | None, plot: Path | None, *more: Path | None
) -> None:
    """Stop before the long work starts if a result could not be saved."""
    taken = set()
    for path in filter(None, (output, plot, *more)):
        check_output(path, *inputs)
        if path.resolve() in taken:
            raise InputError(f"{path}: is named for two results. Give each a file of its own.")
        taken.add(path.resolve())
    if plot:
        require_extra("matplotlib", "plot")
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"{plot}: end the plot's name in .png, .svg or .pdf.")


def load_job(
    ranges: Path,
    settings: "Settings | None",
    anchors: Path | None,
    dim: int | None,
    height: tuple[float, float] | None,
    *,
    signal_strength: bool,
    timed: bool,
) -> Job:
    """Read the site and then the log. `settings` already hold the options, if there are any."""
    gc.set_threshold(20_000)  # rows and imports make many objects, and almost no cycles
    from localizer.base.jit import on_compile
    from localizer.service.engine import arguments_of, build_engine, load_anchors, site_arguments

    on_compile(lambda: say("Compiling the solver: up to a minute. Later runs reuse it."))
    if height and not height[0] <= height[1]:
        raise InputError("--height takes the lower bound first, then the upper.")
    if settings:
        from localizer.service.extensions import build_places

        places, surveyed = build_places(settings), load_anchors(settings)
        build_engine(settings, surveyed)  # to refuse what the daemon would
        site = arguments_of(settings, surveyed)
    else:
        places, surveyed = None, read_anchors(anchors) if anchors else None
        site = site_arguments(surveyed, dim, height)
        if surveyed and surveyed.dim < site["dim"]:
            raise InputError(
                f"{anchors}: the anchors have 2 coordinates, but --dim is 3. "
                "Add a z column, or leave out --dim."
            )
        if height and (surveyed.dim if surveyed else site["dim"]) == 2:
            raise InputError(
                "--height bounds z, but this site is 2-D. Use anchors with z, or --dim 3."
            )

    with progress("Reading"):
        log = read_ranges(ranges, timed=timed, signal_strength=signal_strength)
    if not len(log):
        raise InputError(
            f"{ranges}: no range is from -1 m to 100 km. "
            "Give ranges in metres, or rssi as a negative number of dBm."
        )
    if settings:
        log = _with_keys_hidden(log)
    return Job(log=log, anchors=surveyed, site=site, settings=settings, places=places)


def _with_keys_hidden(log: RangeLog) -> RangeLog:
    """Return the log under the ids that the daemon would use, as the settings' anchors are."""
    name = cache(hide_keys)
    return replace(log, sources=list(map(name, log.sources)), targets=list(map(name, log.targets)))


def report(solution: Solution, log: RangeLog) -> None:
    """Tell an installer how it went, and what to look at."""
    statuses = Counter(solution.status.tolist())
    counts = ", ".join(f"{statuses[name]:,} {name}" for name in STATUSES if statuses[name])
    say(f"{counted(len(solution.ids), 'node')} in the {solution.frame} frame: {counts}")
    fit = f"; residual {solution.residual:.3f} m" if solution.residual >= 0 else ""
    say(f"{counted(len(log), 'range')} on {counted(solution.link_count, 'link')}{fit}")
    dropped = Counter(solution.dropped) + Counter({"impossible or missing": log.skipped})
    for reason, count in dropped.items():
        say(f"Skipped {counted(count, 'range')}: {reason.replace('_', ' ')}")

    found = solution.diagnostics
    for calibration in found.calibrations.values():
        say(f"Learned: {_describe(calibration)}")
    _list("Node offsets", [f"{i} {offset:+.2f} m" for i, offset in found.node_offsets.items()])
    _list("Worst links", [f"{a} to {b} {off:+.2f} m" for a, b, off in found.worst_links[:5]])
    _list("Suspect anchors (survey them again)", found.suspect_anchors)
    _list("Silent anchors (check their ids)", found.silent_anchors)
    _list("Need another link", found.needs_links)
    for warning in found.warnings:
        say(f"Warning: {warning}")


def _describe(learned: Calibration) -> str:
    noise = f"{learned.noise:.0%}" if learned.multiplicative else f"{learned.noise:.3f} m"
    return (
        f"scale {learned.scale:.3f}, offset {learned.offset:+.2f} m, noise {noise}, "
        f"{learned.blocked:.0%} of links blocked, {learned.wild:.0%} wild"
    )


def _list(title: str, items: Sequence[str]) -> None:
    if items:
        more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
        say(f"{title}: {', '.join(items[:_LISTED])}{more}")
