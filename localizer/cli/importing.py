"""`localizer import`, with a command for each program whose settings it reads."""

import os
import shlex
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from localizer.base.errors import InputError
from localizer.cli.console import counted

importers = typer.Typer(
    help="Make a site from the settings of another program.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@importers.command()
def espresense_companion(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The companion's config.yaml.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FOLDER", help="Write here. No file is replaced."),
    ],
    site: Annotated[
        str, typer.Option("--site", metavar="NAME", help="The site's name in topics.")
    ] = "home",
) -> None:
    """Write site.toml and anchors.csv from ESPresense-companion's configuration.

    The broker's password goes in a file of its own. All that is not carried over is listed.
    """
    from localizer.extensions.home.companion.config import read_companion
    from localizer.extensions.home.companion.site import PASSWORD_FILE, SETTINGS_FILE, convert

    companion = read_companion(config)
    try:
        made = convert(companion, site)
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    _write_new(output, made.files, private=[PASSWORD_FILE])

    rooms = {zone.name for zone in made.settings.zones}
    print(
        f"Wrote {', '.join(made.files)} in {output}: {counted(made.anchor_count, 'receiver')}, "
        f"{counted(len(made.settings.floors), 'floor')} and {counted(len(rooms), 'room')}."
    )
    if made.notes:
        print("Not carried over, or changed:", *made.notes, sep="\n  ")
    print(f"Next: localizer check -c {shlex.quote(str(output / SETTINGS_FILE))}")


def _write_new(folder: Path, files: Mapping[str, str], private: Collection[str]) -> None:
    """Write all of the files or none, and replace nothing."""
    try:
        with ExitStack() as undo:
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                opener = partial(os.open, mode=0o600 if name in private else 0o666)
                with open(folder / name, "x", encoding="utf-8", opener=opener) as file:
                    undo.callback((folder / name).unlink)
                    file.write(text)
            undo.pop_all()
    except FileExistsError as error:
        raise InputError(f"{error.filename}: exists. Move it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}.") from None
