"""What `solve` and `replay` share: reading their input, and describing their result."""

import gc
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from localizer.base.errors import InputError
from localizer.cli.console import check_output, counted, progress, require_extra, say
from localizer.engine.solution import STATUSES, Calibration, Solution
from localizer.io.files import RangeLog, read_anchors, read_ranges

_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class Job:
    """A log, and the arguments that `locate` and `Localizer` both take."""

    log: RangeLog
    dim: int
    site: dict[str, Any]


def load_job(
    ranges: Path,
    anchors: Path | None,
    dim: int | None,
    height: tuple[float, float] | None,
    output: Path | None,
    plot: Path | None,
    *,
    timed: bool,
) -> Job:
    """Check all that can be checked before the long work starts."""
    check_output(output, ranges, anchors)
    check_output(plot, ranges, anchors)
    if plot:
        require_extra("matplotlib", "plot")
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"{plot}: end the plot's name in .png, .svg or .pdf.")

    site: dict[str, Any] = {"height": height}
    if anchors:
        surveyed = read_anchors(anchors)
        if dim not in (None, surveyed.dim):
            raise InputError(
                f"{anchors}: the anchors have {surveyed.dim} coordinates, but --dim is {dim}. "
                f"{'Add a' if dim == 3 else 'Remove the'} z column, or leave out --dim."
            )
        dim = surveyed.dim
        site |= {"anchors": surveyed.positions, "anchor_sigmas": surveyed.sigmas}
    site["dim"] = dim = dim or 2
    if height and dim == 2:
        raise InputError("--height bounds z, but this site is 2-D. Use anchors with z, or --dim 3.")
    if height and not height[0] <= height[1]:
        raise InputError("--height takes the lower bound first, then the upper.")

    gc.set_threshold(20_000)  # rows and imports make many objects, and almost no cycles
    with progress("Reading"):
        log = read_ranges(ranges, timed=timed)
    if not len(log):
        raise InputError(f"{ranges}: no range is from -1 m to 100 km. Give ranges in metres.")

    from localizer.base.jit import on_compile

    on_compile(lambda: say("Compiling the solver: up to half a minute. Later runs reuse it."))
    return Job(log=log, dim=dim, site=site)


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
