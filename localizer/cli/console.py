"""Where commands write: results to standard output or a file, all else to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO

from localizer.base.errors import InputError


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def require_extra(module: str, extra: str) -> None:
    """Stop before any work is done if an optional library is missing."""
    if find_spec(module) is None:
        raise InputError(f"A library is missing. Install localizer with its [{extra}] extra.")


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Stop before any work is done if a result could not be saved, or would replace its input."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path}: cannot be written. Name a file in a folder that exists.")
    if path.is_file() and any(
        other and other.exists() and path.samefile(other) for other in inputs
    ):
        raise InputError(f"{path}: is also an input, which would be lost. Choose another name.")


@contextmanager
def open_output(path: Path | None, mode: str = "w") -> Iterator[TextIO]:
    """Yield the file, or standard output, as UTF-8 whatever the locale."""
    try:
        with open(path or sys.stdout.fileno(), mode, encoding="utf-8", closefd=bool(path)) as file:
            yield file  # type: ignore[misc]
    except BrokenPipeError:
        raise  # the reader has had enough, as `head` does: typer ends quietly
    except OSError as error:
        where = path or "standard output"
        raise InputError(f"{where}: cannot be written: {error.strerror}.") from None


@contextmanager
def progress(
    doing: str, total: int | None = None, *, show: bool = True
) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal, and yield the function that advances it."""
    if not (show and sys.stderr.isatty()):
        yield lambda steps: None
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        doing,
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn() if total else bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda steps: bar.advance(task, steps)
