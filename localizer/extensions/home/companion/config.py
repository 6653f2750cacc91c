"""The companion's `config.yaml`, as its `src/Models/Config.cs` defines it.

The file holds a password and may hold keys, so no message quotes any of its values.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar
from unicodedata import normalize

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)

from localizer.base.errors import InputError
from localizer.extensions.home.keys import hide_keys
from localizer.io.settings.load import read_text
from localizer.io.settings.polygon import Coordinate

MAX_FILE_BYTES = 256 << 10  # forty times the companion's example; YAML is slow to parse
MAX_VALUES = 200_000  # with aliases written out, which can multiply a small file without end

# An accented letter is one character, as it is when typed into the firmware's page.
Text = Annotated[str, AfterValidator(lambda text: hide_keys(normalize("NFC", text)).strip())]
Point = Annotated[list[Coordinate], Field(min_length=3, max_length=3)]
Corner = Annotated[list[Coordinate], Field(min_length=2, max_length=3)]


class Part(BaseModel):
    """A mapping of the file. Keys with no use here are kept, so that they can be listed."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, given: object) -> object:
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value not in (None, "")}
        return {} if given is None else given


class Named(Part):
    id: Text = ""
    name: Text = ""


class Mqtt(Part):
    host: Text = ""
    port: int | None = Field(default=None, ge=1, le=65535)
    ssl: bool = False
    username: Text = ""
    password: SecretStr | None = None
    discovery_topic: Text = "homeassistant"


class Gps(Part):
    latitude: float | None = Field(default=None, ge=-90, le=90)
    longitude: float | None = Field(default=None, ge=-180, le=180)
    rotation: float = 0.0
    report: bool = False


class Map(Part):
    flip_x: bool = False
    flip_y: bool = True


class Room(Named):
    points: list[Corner] = []


class Floor(Named):
    bounds: Annotated[list[Point], Field(min_length=2, max_length=2)] | None = None
    rooms: list[Room] = []


class Node(Named):
    point: Point | None = None
    stationary: bool = True


class Companion(Part):
    mqtt: Mqtt = Mqtt()
    gps: Gps = Gps()
    map: Map = Map()
    timeout: float = Field(default=30.0, gt=0)
    away_timeout: float = Field(default=120.0, gt=0)
    device_retention: Text = "30d"
    floors: list[Floor] = []
    nodes: list[Node] = []
    devices: list[Named] = []
    exclude_devices: list[Named] = []


class _TextLoader(yaml.SafeLoader):
    """Leaves values as text, as the companion does: a password `0123` is not the number 83."""

    yaml_implicit_resolvers: ClassVar = {
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read_companion(path: Path) -> Companion:
    """Read the file, or raise InputError."""
    text = read_text(path, MAX_FILE_BYTES)
    try:
        loader = _TextLoader(text)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: this is not the companion's config.yaml; it has no keys")
        _check_tree(path, root)
        values = loader.construct_document(root)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{path}{f':{mark.line + 1}' if mark else ''}: not valid YAML. Use plain spaces, "
            "not tabs or non-breaking ones, and put quotes around text with a colon or a symbol."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: lists are nested too deeply") from None
    try:
        return Companion.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(shown_key(step) for step in fault["loc"] if isinstance(step, str))
        cause = "it should hold keys" if fault["type"] == "model_type" else fault["msg"]
        raise InputError(f"{path}:{_line(root, fault['loc'])}: {key}: {cause}") from None


def shown_key(key: str) -> str:
    """Return a key for a message. A slip such as `password:secret` can put a value in one."""
    word = re.split(r"\W", key)[0][:30]
    return word if word == key else f"{word}..."


def _check_tree(path: Path, root: yaml.Node) -> None:
    """Refuse what would take long to read, or would lose a part of the file without a word."""
    waiting, count = [root], 0
    while waiting:
        node = waiting.pop()
        where = f"{path}:{node.start_mark.line + 1}"
        if node.tag.rpartition(":")[2] not in ("str", "seq", "map", "null", "merge"):
            raise InputError(f"{where}: tags such as !secret are not read; write the value itself")
        if isinstance(node, yaml.ScalarNode):
            continue
        if (count := count + len(node.value)) > MAX_VALUES:
            raise InputError(f"{path}: with its aliases it holds over {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
            continue
        seen: set[str] = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise InputError(f"{path}:{line}: {shown_key(key.value)} is given twice")
                seen.add(key.value)
            waiting += (key, value)


def _line(node: yaml.Node, steps: Sequence[str | int]) -> int:
    """Return the line that these keys and indices lead to, as far as they go."""
    for step in steps:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == step), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
    return node.start_mark.line + 1
