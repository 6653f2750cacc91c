"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("must be a number above 0")
    return value


def not_negative(value: float) -> float:
    if not 0 <= value < math.inf:
        raise typer.BadParameter("must be 0 or more")
    return value


RANGES_HELP = "CSV with t,source,target and range or rssi; sigma and signal_strength are optional."

Ranges = Annotated[Path, typer.Argument(metavar="RANGES", help=RANGES_HELP)]
AnchorsFile = Annotated[
    Path | None,
    typer.Option(
        "--anchors",
        metavar="FILE",
        help="CSV with id,x,y[,z][,sigma], or the output of solve. "
        "Without it, positions are relative to each other.",
    ),
]
Dim = Annotated[
    int | None,
    typer.Option(
        min=2,
        max=3,
        metavar="2|3",
        help="By default that of the anchors, else 2. "
        "2 with anchors that have a z gives a plan view.",
    ),
]
Height = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="Bounds on z for the nodes that are not anchors."),
]
SignalStrength = Annotated[
    bool,
    typer.Option(
        "--signal-strength", help="Every range comes from signal strength: any scale is plausible."
    ),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the result as .png, .svg or .pdf.")
]
Duration = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", callback=positive, help="Stop after this long, not at Ctrl-C."),
]
Config = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", help="Take broker and site from these settings."
    ),
]
SiteFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="Take anchors, heights, times, zones and floors from these settings. "
        "Options override them.",
    ),
]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="The broker; mqtt://localhost:1883 by default."),
]
Site = Annotated[
    str | None,
    typer.Option("--site", metavar="NAME", help="The site, as in localizer/NAME/ranges."),
]
