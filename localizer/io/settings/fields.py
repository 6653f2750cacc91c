"""The kinds of value that several tables share."""

from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo


class Section(BaseModel):
    """One table of the file. A key that it does not know is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,  # it may be a password
    )


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _split_address(value: object) -> object:
    if isinstance(value, Address):
        return value
    text = str(value).strip()
    try:
        parts = urlsplit(f"//:{text}" if text.isdigit() else f"//{text}")
        if parts.port is not None and not parts.path:
            return Address(parts.hostname or "127.0.0.1", parts.port)
    except ValueError:
        pass
    raise ValueError(f'{text!r} is not an address; write it as "127.0.0.1:9464"')


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("directory", Path()) / path.expanduser()


def _low_then_high(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"the lower bound comes first; write [{bounds[1]}, {bounds[0]}]")
    return bounds


Listen = Annotated[Address, BeforeValidator(_split_address)]  # loopback unless a host is given
SitePath = Annotated[Path, AfterValidator(_beside_settings)]  # relative to the settings file
Height = Annotated[tuple[float, float], AfterValidator(_low_then_high)]
