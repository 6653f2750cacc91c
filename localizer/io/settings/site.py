"""Everything that a site's file can say."""

from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from localizer.base.defaults import INTERVAL_S, STALE_AFTER_S
from localizer.base.ids import id_problem
from localizer.base.limits import Limits
from localizer.io.settings.broker import MqttSettings
from localizer.io.settings.extensions import ExtensionSettings
from localizer.io.settings.fields import Address, Height, Listen, Section, SitePath


class MetricsSettings(Section):
    listen: Listen = Address("127.0.0.1", 9464)


class NodeSettings(Section):
    match: str = Field(min_length=1)
    height: Height | None = None
    stale_after: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check_purpose(self) -> Self:
        if self.height is None and self.stale_after is None:
            raise ValueError(f"give {self.match!r} a height, a stale_after, or both")
        return self


class LimitSettings(Section):
    nodes: int = Field(default=Limits.nodes, ge=10)
    links: int = Field(default=Limits.links, ge=10)
    queue: int = Field(default=500_000, ge=100)  # ranges waiting for the next cycle


class Settings(ExtensionSettings):
    site: str
    anchors: SitePath | None = None
    state_dir: SitePath = Field(default=Path("state"), validate_default=True)
    interval: float = Field(default=INTERVAL_S, ge=0.01, le=3600)
    stale_after: float = Field(default=STALE_AFTER_S, gt=0)
    forget_after: float | None = Field(default=None, gt=0)
    dim: int | None = Field(default=None, ge=2, le=3)
    height: Height | None = None
    mqtt: MqttSettings = MqttSettings()
    metrics: MetricsSettings = MetricsSettings()
    limits: LimitSettings = LimitSettings()
    nodes: tuple[NodeSettings, ...] = ()

    @field_validator("site")
    @classmethod
    def _check_site(cls, site: str) -> str:
        if problem := id_problem(site):
            raise ValueError(f"the name {problem}")
        return site.strip()
