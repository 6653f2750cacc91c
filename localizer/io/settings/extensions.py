"""The tables that configure the daemon's extensions."""

from ipaddress import ip_address
from itertools import pairwise
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from localizer.io.settings.fields import Address, Height, Listen, Section, SitePath
from localizer.io.settings.polygon import Point, Polygon

PLAN_TYPES = (".png", ".jpg", ".jpeg", ".webp", ".svg")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_prefix(prefix: str) -> str:
    prefix = prefix.strip().strip("/")
    if not prefix or not prefix.isprintable() or set(prefix) & set("+#"):
        raise ValueError("give the first levels of the topics, without + or #")
    return prefix


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
Prefix = Annotated[str, AfterValidator(_check_prefix)]
Patterns = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class PlanSettings(Section):
    image: SitePath
    width: float = Field(gt=0)  # the metres that the image spans from left to right
    corner: Point = (0.0, 0.0)  # where its bottom left corner lies

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if self.image.suffix.lower() not in PLAN_TYPES:
            raise ValueError(f"save the image as one of {', '.join(PLAN_TYPES)}")
        return self


class MapSettings(Section):
    enabled: bool = True
    listen: Listen = Address("127.0.0.1", 8464)
    token: SecretStr | None = None
    token_file: SitePath | None = None
    plan: PlanSettings | None = None

    @model_validator(mode="after")
    def _check_exposure(self) -> Self:
        if self.enabled and not (is_loopback(self.listen.host) or self.token or self.token_file):
            raise ValueError(
                f"on {self.listen}, others could see where everyone is. "
                "Set token or token_file under [map], or listen on 127.0.0.1"
            )
        return self


class FloorSettings(Section):
    name: Name
    height: Height
    plan: PlanSettings | None = None


class ZoneSettings(Section):
    name: Name
    polygon: Polygon
    height: Height | None = None
    floor: Name | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name in ("None", "not_home"):
            raise ValueError(f'Home Assistant reads "{name}" as no zone; choose another name')
        return name


class GeoSettings(Section):
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)
    rotation: float = 0.0  # the bearing of the y axis, in degrees clockwise from true north
    at: Point = (0.0, 0.0)  # the point of the site that has this latitude and longitude


class EspresenseSettings(Section):
    prefix: Prefix = "espresense"
    devices: Patterns = ("*",)
    exclude: Patterns = ()


class HomeAssistantSettings(Section):
    track: Patterns
    prefix: Prefix = "homeassistant"
    away_after: float | None = Field(default=None, gt=0)  # the default depends on `stale_after`
    coordinates: bool = True  # whether trackers carry the latitude and longitude of [geo]


class ExtensionSettings(Section):
    """`Settings` inherits these fields."""

    map: MapSettings = MapSettings()
    floors: tuple[FloorSettings, ...] = ()
    zones: tuple[ZoneSettings, ...] = ()
    geo: GeoSettings | None = None
    espresense: EspresenseSettings | None = None
    homeassistant: HomeAssistantSettings | None = None

    @field_validator("floors")
    @classmethod
    def _order_floors(cls, floors: tuple[FloorSettings, ...]) -> tuple[FloorSettings, ...]:
        if len({floor.name.casefold() for floor in floors}) < len(floors):
            raise ValueError("two floors have the same name; give each its own")
        floors = tuple(sorted(floors, key=lambda floor: floor.height))
        for below, above in pairwise(floors):
            if below.height[1] > above.height[0]:
                raise ValueError(
                    f"{below.name!r} reaches up to {below.height[1]:g} m, but {above.name!r} "
                    f"starts at {above.height[0]:g} m; floors cannot overlap"
                )
        return floors

    @field_validator("zones")
    @classmethod
    def _match_floors(
        cls, zones: tuple[ZoneSettings, ...], info: ValidationInfo
    ) -> tuple[ZoneSettings, ...]:
        names = {floor.name.casefold(): floor.name for floor in info.data.get("floors", ())}
        for zone in zones:
            if zone.floor and zone.floor.casefold() not in names:
                remedy = f"use one of {', '.join(names.values())}" if names else "add [[floors]]"
                raise ValueError(f"{zone.name!r} is on the unknown floor {zone.floor!r}; {remedy}")
        return tuple(
            zone.model_copy(update={"floor": zone.floor and names[zone.floor.casefold()]})
            for zone in zones
        )

    @property
    def floor_span(self) -> tuple[float, float] | None:
        """From the bottom of the lowest floor to the top of the highest."""
        return (self.floors[0].height[0], self.floors[-1].height[1]) if self.floors else None
