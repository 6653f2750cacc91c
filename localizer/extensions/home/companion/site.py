"""The files of a site that does what a companion's configuration did."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import tomlkit
from pydantic import ValidationError

from localizer.base.errors import InputError
from localizer.extensions.home.companion.config import Companion, Mqtt, Named, Part, shown_key
from localizer.extensions.home.companion.plan import Table, anchors_of, floors_and_zones
from localizer.extensions.home.keys import BY_NAME
from localizer.io.files import write_anchors
from localizer.io.settings import Settings
from localizer.io.settings.fields import Address

SETTINGS_FILE, ANCHORS_FILE, PASSWORD_FILE = "site.toml", "anchors.csv", "mqtt-password"

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
# Whole keys are hidden by then. This finds one with a wildcard, a slip, or no `irk:` before it.
_PART_OF_A_KEY = re.compile(r"irk:(?![0-9a-f]{12}$).*[0-9a-f]|[0-9a-f]{32}", re.IGNORECASE)
_LEARNED = "localizer learns this from the readings"
_REASONS = {
    "optimization": _LEARNED,
    "locators": _LEARNED,
    "weighting": _LEARNED,
    "filtering": _LEARNED,
    "nodes.floors": "every receiver counts on every floor",
    "gps.elevation": "positions have no altitude",
    "mqtt.client_id": "localizer has its own, so the two can run side by side",
    "mqtt.ca_cert_path": "copy the certificate here, and set ca_file under [mqtt]",
    "mqtt.insecure": "the broker's certificate is always verified; see ca_file under [mqtt]",
}


@dataclass(frozen=True, kw_only=True)
class ImportedSite:
    files: dict[str, str] = field(repr=False)  # their text, by name; one may be a password
    settings: Settings
    anchor_count: int
    notes: list[str]  # what was left out or changed, a line each


def convert(companion: Companion, site: str) -> ImportedSite:
    """Raise InputError if no site that works can be made of it."""
    notes: list[str] = []
    if not (anchors := anchors_of(companion.nodes, notes)):
        raise InputError("no stationary node has a name and a point, so there would be no anchors")
    floors, zones = floors_and_zones(companion.floors, notes)
    devices = _patterns("devices", companion.devices, notes)
    if not devices:
        notes.append("devices: there are none. Add ids to espresense.devices and to track")
    values: Table = {
        "site": site,
        "anchors": ANCHORS_FILE,
        "stale_after": companion.timeout,
        **_retention(companion.device_retention, notes),
        "mqtt": (broker := _broker(companion.mqtt, notes)),
        "espresense": {
            "devices": [*devices],
            "exclude": [*_patterns("exclude_devices", companion.exclude_devices, notes)],
        },
        "homeassistant": {
            "track": [*devices],
            "prefix": companion.mqtt.discovery_topic,
            "away_after": companion.away_timeout,
            "coordinates": companion.gps.report,
        },
        **_geo(companion, notes),
        **{key: [*tables] for key, tables in (("floors", floors), ("zones", zones)) if tables},
    }
    for key in dict.fromkeys(_unused_keys(companion)):
        notes.append(f"{key}: {_REASONS.get(key, 'it is not used')}")
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(step for step in fault["loc"] if isinstance(step, str))
        raise InputError(f"{key}: {fault['msg'].removeprefix('Value error, ')}") from None

    write_anchors(table := io.StringIO(), anchors)
    files = {SETTINGS_FILE: tomlkit.dumps(values), ANCHORS_FILE: table.getvalue()}
    if companion.mqtt.password and "password_file" in broker:
        files[PASSWORD_FILE] = companion.mqtt.password.get_secret_value() + "\n"
    return ImportedSite(files=files, settings=settings, anchor_count=len(anchors), notes=notes)


def _broker(mqtt: Mqtt, notes: list[str]) -> Table:
    if not re.fullmatch(r"[\w.-]*|\[?[0-9a-fA-F]*(:[0-9a-fA-F.]*){2,}\]?", mqtt.host):
        raise InputError(
            "mqtt.host: give the broker's name or address alone, with no port or login"
        )
    if not mqtt.host:
        notes.append(
            "mqtt.host: it is empty, so the companion asked Home Assistant for its broker. "
            "Set url and the login under [mqtt], unless the broker is open and on this machine"
        )
    address = Address(
        mqtt.host.strip("[]") or "localhost", mqtt.port or (8883 if mqtt.ssl else 1883)
    )
    table: Table = {"url": f"{'mqtts' if mqtt.ssl else 'mqtt'}://{address}"}
    if mqtt.username:
        table["username"] = mqtt.username
        if mqtt.password:
            table["password_file"] = PASSWORD_FILE
    elif mqtt.password:
        notes.append("mqtt.password: it has no username beside it")
    return table


def _retention(duration: str, notes: list[str]) -> Table:
    found = re.fullmatch(r"([1-9]\d{0,9}) ?([dhms]?)", duration.lower())
    if found:
        return {"forget_after": float(found[1]) * _SECONDS[found[2] or "d"]}
    notes.append("device_retention: it is not a time such as 30d. Set forget_after, in seconds")
    return {}


def _patterns(key: str, devices: Sequence[Named], notes: list[str]) -> list[str]:
    """The companion takes a device that fits an entry's id, or its name."""
    patterns: list[str] = []
    for number, device in enumerate(devices, 1):
        if any(map(_PART_OF_A_KEY.search, (device.id, device.name))):
            notes.append(f"{key}, entry {number}: it may show a key. Give all of it, after irk:")
            continue
        patterns += filter(None, [device.id, device.name and BY_NAME + device.name])
        if device.id and device.name and key == "devices":
            notes.append(
                f"the name {device.name!r} for {device.id}: devices are called what the receivers "
                "call them. Enroll it under that name, or rename it in Home Assistant"
            )
    return list(dict.fromkeys(patterns))


def _geo(companion: Companion, notes: list[str]) -> Table:
    """Its `rotation` is ours: the bearing of the y axis. Its flips change only how it draws."""
    gps, drawing = companion.gps, companion.map
    if drawing.flip_x or not drawing.flip_y:
        notes.append(
            "map.flip_x and map.flip_y: the map has x to the right and y upward, so it will look "
            "flipped. Coordinates, rooms, latitude and longitude are the same"
        )
    if gps.latitude is not None and gps.longitude is not None:
        return {"geo": gps.model_dump(include={"latitude", "longitude", "rotation"})}
    if gps.model_fields_set & {"latitude", "longitude"}:
        notes.append("gps: it needs both latitude and longitude")
    return {}


def _unused_keys(part: Part, path: str = "") -> Iterator[str]:
    yield from (path + shown_key(key) for key in part.model_extra or ())
    for name in type(part).model_fields:
        value = getattr(part, name)
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, Part):
                yield from _unused_keys(child, f"{path}{name}.")
