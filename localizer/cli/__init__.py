"""The command line: each command is a function in the module of its name.

Those modules import numpy and the like inside their functions, so that `--help` answers at once.
"""

import atexit
import gc
import sys
from importlib import import_module

import typer

from localizer.base.errors import InputError
from localizer.cli.importing import importers

COMMANDS = ("run", "demo", "solve", "replay", "simulate", "publish", "record", "check")

app = typer.Typer(
    help="Positions from noisy radio ranges. Start with `localizer demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # rich alone takes longer to import than the rest of --help
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _name in COMMANDS:
    app.command()(getattr(import_module(f"localizer.cli.{_name}"), _name))
app.add_typer(importers, name="import")


def main() -> None:
    """Run the command named on the command line. Bad input ends in one line and exit code 2."""
    atexit.register(gc.freeze)  # a last sweep over numba's objects would add a seventh to a solve
    try:
        app(prog_name="localizer")
    except InputError as error:
        print(f"localizer: {error}", file=sys.stderr)
        sys.exit(2)
