"""The state directory: its lock, its file format, and writes that a power cut cannot tear.

`site.npz` holds everything. `nodes.npz` leaves out the links, which are most of the bulk, and so
can be written often. Each keeps the one before it as `*.previous.npz`. A file is a NumPy archive
of plain arrays, with a checksum for each: the engine's snapshot, and JSON text under `_header`.
"""

import fcntl
import json
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import BaseModel, JsonValue
from pydantic_core import to_json

from localizer.base.arrays import Array
from localizer.base.errors import InputError

log = logging.getLogger(__name__)

FORMAT = 1
LINKS = "links."  # the prefix of the snapshot's bulky arrays

T = TypeVar("T")


class StateHeader(BaseModel):
    format: int = FORMAT
    sequence: int = 0  # counts saves, since the wall clock cannot be trusted to order them
    published: dict[str, float] = {}  # the `t` of each position topic
    extensions: dict[str, JsonValue] = {}
    clock: list[tuple[float, float]] = []  # Unix time and site time, at the ends of each outage


@dataclass(frozen=True, eq=False)
class State:
    header: StateHeader
    arrays: Mapping[str, Array]


class Store:
    """Holds the directory against other daemons inside `with`."""

    def __init__(self, directory: Path, site: str) -> None:
        self.directory = directory
        self._site = site
        self._sequence = 0

    def __enter__(self) -> Self:
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # people's whereabouts
            self._lock = os.open(self.directory, os.O_RDONLY)
        except OSError as error:
            raise InputError(
                f"{self.directory}: cannot keep state here: {error.strerror}. Set state_dir."
            ) from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            check_directory(self.directory, self._site)
        except BlockingIOError:
            os.close(self._lock)
            raise InputError(
                f"{self.directory}: another daemon is using this directory. "
                "Stop it, or give this site its own state_dir."
            ) from None
        except InputError:
            os.close(self._lock)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    def count_damaged(self) -> int:
        return len(list(self.directory.glob("*.damaged-*")))

    def load(self, restore: Callable[[State], T]) -> T | None:
        """Return what `restore` makes of the newest state that it accepts, if there is one."""
        wholes, parts = self._readable("site"), self._readable("nodes")
        whole, part = next(wholes, None), next(parts, None)
        self._sequence = max(
            (found[1].header.sequence for found in (whole, part) if found), default=0
        )
        while whole or part:
            newer = part and (not whole or part[1].header.sequence > whole[1].header.sequence)
            path, state = part if part and newer else whole  # type: ignore[misc]
            if newer and whole:
                links = {key: a for key, a in whole[1].arrays.items() if key.startswith(LINKS)}
                state = State(state.header, {**state.arrays, **links})
            try:
                return restore(state)
            except ValueError as error:
                set_aside(path, error)
            if newer:
                part = next(parts, None)
            else:
                whole = next(wholes, None)
        return None

    def save(self, state: State, *, links: bool) -> int:
        """Write a state, and return its size in bytes. After an OSError the old one stands."""
        self._sequence += 1
        header = to_json(state.header.model_copy(update={"sequence": self._sequence}))
        arrays: dict[str, Any] = {
            key: array for key, array in state.arrays.items() if links or not key.startswith(LINKS)
        }
        path, previous = self._paths("site" if links else "nodes")
        draft = self.directory / "draft"
        try:
            self._claim()
            with draft.open("wb") as file:
                np.savez(file, _header=np.frombuffer(header, np.uint8), **arrays)
                file.flush()
                os.fsync(file.fileno())
                size = file.tell()
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        if path.exists():
            path.replace(previous)
        draft.replace(path)
        os.fsync(self._lock)
        return size

    def _claim(self) -> None:
        if not _owner(self.directory):
            (self.directory / "site-name").write_text(f"{self._site}\n", encoding="utf-8")

    def _paths(self, kind: str) -> tuple[Path, Path]:
        return self.directory / f"{kind}.npz", self.directory / f"{kind}.previous.npz"

    def _readable(self, kind: str) -> Iterator[tuple[Path, State]]:
        for path in filter(Path.exists, self._paths(kind)):
            try:
                yield path, _read(path)
            except InputError:
                raise
            except PermissionError as error:
                raise InputError(
                    f"{path}: {error.strerror}. Let the daemon's user read it."
                ) from None
            except Exception as error:  # a damaged archive fails in a dozen different ways
                set_aside(path, error)


def set_aside(path: Path, error: Exception) -> None:
    """Move a damaged file out of the way, where `count_damaged` finds it."""
    aside = path.replace(f"{path}.damaged-{time.time_ns()}")
    log.error("%s is damaged (%s). It is kept as %s.", path, error, aside.name)


def check_directory(directory: Path, site: str) -> None:
    """Raise InputError if this site could not keep its state there."""
    nearest = next(path for path in (directory, *directory.parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{directory}: cannot be written to. Set state_dir to a place that can.")
    if (owner := _owner(directory)) and owner != site:
        raise InputError(
            f"{directory}: holds the state of the site {owner!r}. Give {site!r} its own state_dir, "
            "or if you renamed the site, delete the file site-name there."
        )


def _owner(directory: Path) -> str:
    try:
        return (directory / "site-name").read_text(encoding="utf-8").strip("\n\0")
    except (OSError, UnicodeError):
        return ""


def _read(path: Path) -> State:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        if broken := archive.zip.testzip():
            raise ValueError(f"the checksum of {broken} is wrong")
        header = json.loads(archive["_header"].tobytes())
        if header["format"] > FORMAT:
            raise InputError(
                f"{path}: was written by a later release. Upgrade localizer, or move the file away."
            )
        arrays = {key: archive[key] for key in archive.files if key != "_header"}
    return State(StateHeader.model_validate(header), arrays)
