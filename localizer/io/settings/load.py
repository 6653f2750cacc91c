"""Read the settings, or say in one line what is wrong and where."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from localizer.base.errors import InputError
from localizer.io.settings.site import Settings

PREFIX = "LOCALIZER_"
MAX_FILE_BYTES = 4 << 20

Key = tuple[str | int, ...]

# What a line that TOML refuses most likely means. The line itself is never shown: it may
# hold a password.
_SYNTAX_HINTS = (
    (r"[“”„‘’]", 'use straight quotes ("), not curly ones'),
    (r"[\u00a0\u200b\u202f\u3000]", "it holds a non-breaking or invisible space; retype it"),
    (r"=\s*-?\d+,\d+", "write decimals with a point, as in 1.5"),
    (r'=\s*".*\\', "write paths with / or in single quotes"),
    (r"=\s*-?[\d.]+\s*[a-zA-Z]+\s*(#|$)", "leave out the unit: all is in metres and seconds"),
    (r"=\s*[^\s\"'\[{\d+-]", 'put text in quotes, as in site = "warehouse"'),
    (r"^\s*[^\s=\[#][^=]*$", "write key = value, or start a comment with #"),
)


def load_settings(path: Path | None, environ: Mapping[str, str] = os.environ) -> Settings:
    """Return the file's settings, overridden by LOCALIZER_* variables."""
    text = read_text(path) if path else ""
    values = _parse(text, path)
    variables = _override(values, environ)
    try:
        return Settings.model_validate(
            values, context={"directory": path.parent if path else Path()}
        )
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the cause.
        fault = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        where = variables.get(fault["loc"][:2]) or variables.get(fault["loc"][:1])
        raise InputError(
            f"{where or _place(path, text, fault['loc'])}: {_explain(fault)}"
        ) from None


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Return the text of a settings file, ours or another program's, or raise InputError."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the settings: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    if len(text) > limit:
        raise InputError(f"{path}: a settings file may be {limit / 2**20:g} MiB at most")
    return text


def _parse(text: str, path: Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path}: lists are nested too deeply") from None
    except ValueError as error:
        cause, _, place = str(error).partition(" (at ")
        lines = text.split("\n")
        number = int(found[1]) if (found := re.match(r"line (\d+)", place)) else len(lines)
        hints = (hint for sign, hint in _SYNTAX_HINTS if re.search(sign, lines[number - 1][:200]))
        raise InputError(f"{path}:{number}: not valid TOML: {next(hints, cause)}") from None


def _override(values: dict[str, Any], environ: Mapping[str, str]) -> dict[Key, str]:
    """Write the environment into `values`, and return the variable behind each key."""
    variables: dict[Key, str] = {}
    for name, text in sorted(environ.items()):
        *tables, key = path = name.removeprefix(PREFIX).lower().split("__")
        if not name.startswith(PREFIX) or path[0] not in Settings.model_fields or not text:
            continue
        table = values
        for step in tables:
            if not isinstance(table.get(step), dict):
                table[step] = {}
            table = table[step]
        table[key] = text
        if text[0] in "[{" and key not in ("password", "token"):
            with suppress(ValueError):
                table[key] = json.loads(text)
        variables[tuple(path)] = name
    return variables


def _place(path: Path | None, text: str, key: Key) -> str:
    """Name the line that sets `key`, or else the nearest table that holds it."""
    if path is None:
        return "no settings file (give one with -c)"
    lines: dict[Key, int] = {}
    table: Key = ()
    repeats: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*\[(\[?)\s*([A-Za-z_][\w.-]*)\s*\]", line):
            table = tuple(header[2].split("."))
            lines.setdefault(table, number)
            if header[1]:
                repeats[header[2]] = repeats.get(header[2], -1) + 1
                table = (*table, repeats[header[2]])
                lines[table] = number
        elif name := re.match(r"\s*([\w.-]+)\s*=", line):
            lines[(*table, *name[1].split("."))] = number
    found = [lines[key[:depth]] for depth in range(len(key), 0, -1) if key[:depth] in lines]
    return f"{path}:{found[0]}" if found else str(path)


def _explain(fault: ErrorDetails) -> str:
    names = [step for step in fault["loc"] if isinstance(step, str)]
    key = ".".join(names)
    if fault["type"] == "extra_forbidden":
        return f"unknown key {key!r}; {_suggest(names)}"
    if fault["type"] == "missing":
        short = isinstance(fault["loc"][-1], int)
        return f"{key} has too few values" if short else f"{key} is required; add it"
    if fault["type"] == "model_type":
        return f"{key} should be a table; write [{key}] on a line above its keys"
    if fault["type"] == "tuple_type":
        remedy = f"head each with [[{key}]]" if isinstance(fault["input"], dict) else "use [ and ]"
        return f"{key} should be a list; {remedy}"
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key}: {message}" if key else message


def _suggest(names: list[str]) -> str:
    *table, name = names
    known = list(_known_keys(Settings))
    beside = [key[-1] for key in known if list(key[:-1]) == table]
    homes = [key[:-1] for key in known if key[-1] == name]
    if homes:
        # TOML gives every key below a table's header to that table.
        return (
            f"it belongs under [{'.'.join(homes[0])}]"
            if all(homes)
            else "move it above the first table"
        )
    if close := difflib.get_close_matches(name.lower(), beside, n=1):
        return f"did you mean {close[0]!r}?"
    return f"the keys here are {', '.join(beside)}"


def _known_keys(annotation: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (name,)
            yield from ((name, *key) for key in _known_keys(field.annotation))
    for argument in get_args(annotation):
        yield from _known_keys(argument)
