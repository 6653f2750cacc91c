"""The companion's nodes, floors and rooms, as anchors, floors and zones.

Coordinates carry over as they are. Each function adds what it had to leave or change to `notes`.
"""

from collections.abc import Sequence
from itertools import pairwise

import shapely
from pydantic import JsonValue, ValidationError

from localizer.base.ids import id_key, id_problem
from localizer.extensions.home.companion.config import Floor, Node, Room
from localizer.extensions.home.espresense import receiver_id
from localizer.io.settings.extensions import ZoneSettings
from localizer.io.settings.polygon import MAX_CORNERS

Table = dict[str, JsonValue]


def anchors_of(nodes: Sequence[Node], notes: list[str]) -> dict[str, list[float]]:
    anchors: dict[str, list[float]] = {}
    taken: set[str] = set()
    for node in nodes:
        node_id, label = node.id or receiver_id(node.name), f"node {node.name or node.id!r}"
        if problem := id_problem(node_id):
            notes.append(f"{label}: its id {problem}. Add it to anchors.csv, as its topics name it")
        elif not (node.point and node.stationary):
            cause = "is not stationary" if node.point else "has no point"
            notes.append(f"{label}: it {cause}, so it is no anchor. The others will place it")
        elif id_key(node_id) in taken:
            notes.append(f"{label}: an earlier node has the same id, {node_id}")
        else:
            anchors[node_id] = node.point
            taken.add(id_key(node_id))
    return anchors


def floors_and_zones(floors: Sequence[Floor], notes: list[str]) -> tuple[list[Table], list[Table]]:
    names: list[str] = []
    for number, floor in enumerate(floors, 1):
        name = floor.name or floor.id or "floor"
        names.append(f"{name} {number}" if id_key(name) in map(id_key, names) else name)
    spans = {
        name: sorted(corner[2] for corner in floor.bounds)
        for name, floor in zip(names, floors, strict=True)
        if floor.bounds
    }
    storeys = _stack(spans, notes)
    zones: list[Table] = []
    floor_of: dict[str, str] = {}  # by room name
    for name, floor in zip(names, floors, strict=True):
        level: Table = {}
        if name in storeys:
            level["floor"] = name
        elif name in spans:
            level["height"] = [*spans[name]]
        else:
            notes.append(f"floor {name!r}: it has no bounds, so its rooms reach to any height")
        for room in floor.rooms:
            zones += [zone | level for zone in _zones_of(room, notes)]
            if room.name and floor_of.setdefault(room.name, name) != name:
                notes.append(
                    f"room {room.name!r}: it is on several floors, and counts as one zone. "
                    "Rename one to tell them apart"
                )
    return [{"name": name, "height": [*span]} for name, span in storeys.items()], zones


def _stack(spans: dict[str, list[float]], notes: list[str]) -> dict[str, list[float]]:
    """Return floors that do not overlap, from the lowest up. The companion's may overlap."""
    kept: dict[str, list[float]] = {}
    # The thinnest go first, so that a garden as tall as the house does not displace its storeys.
    for name, (low, high) in sorted(spans.items(), key=lambda item: item[1][1] - item[1][0]):
        beside = [other for other, span in kept.items() if low <= sum(span) / 2 <= high]
        if beside:
            notes.append(
                f"floor {name!r}: it is level with {beside[0]!r}, and floors are told apart by "
                "height. Its rooms are zones with a height and no floor"
            )
        else:
            kept[name] = [low, high]
    kept = dict(sorted(kept.items(), key=lambda item: item[1]))
    for (name, below), (upper, above) in pairwise(kept.items()):
        if below[1] > above[0]:
            below[1] = above[0]
            notes.append(f"floor {name!r}: it now ends at {above[0]:g} m, where {upper!r} starts")
    return kept


def _zones_of(room: Room, notes: list[str]) -> list[Table]:
    name, corners = room.name or room.id, [point[:2] for point in room.points]
    try:
        return [_zone(name, corners)]
    except ValidationError as error:
        fault = error.errors()[0]
    if fault["loc"] == ("polygon",) and 3 < len(corners) <= MAX_CORNERS:
        # An outline that crosses itself encloses several areas, and together they are the room.
        parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shapely.Polygon(corners))))
        if areas := [part for part in parts if part.area]:
            notes.append(f"room {name!r}: its outline crosses itself. Look it over on the map")
            return [_zone(name, area.exterior.coords) for area in areas]
    cause = fault["msg"].removeprefix("Value error, ") if name else "it has no name"
    notes.append(f"room {name!r}: {cause}")
    return []


def _zone(name: str, corners: Sequence[Sequence[float]]) -> Table:
    zone = ZoneSettings.model_validate({"name": name, "polygon": list(corners)})
    return zone.model_dump(mode="json", exclude_none=True)
