"""The [mqtt] table: where the broker is, and how to log in."""

from typing import Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from localizer.io.settings.fields import Address, Section, SitePath

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class MqttSettings(Section):
    url: str = Field(
        default="mqtt://localhost:1883", repr=False
    )  # may hold a password: log `address`
    username: str | None = None
    password: SecretStr | None = None
    password_file: SitePath | None = None
    ca_file: SitePath | None = None
    cert_file: SitePath | None = None
    key_file: SitePath | None = None
    client_id: str | None = None

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url.strip())
            whole = parts.path in ("", "/") and not parts.query and not parts.fragment
            if parts.scheme in _PORTS and parts.hostname and parts.port != 0 and whole:
                parts.hostname.encode("idna")
                return url.strip()
        except ValueError:
            pass
        raise ValueError('write the broker as "mqtt://host:1883", or "mqtts://host:8883" for TLS')

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("certificates are set, but the url is not TLS; start it with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file beside it")
        if (self.password or self.password_file) and not self.user:
            raise ValueError("a password needs a username beside it")
        return self

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> Address:
        parts = urlsplit(self.url)
        return Address(parts.hostname or "", parts.port or _PORTS[parts.scheme])

    @property
    def user(self) -> str | None:
        return self.username or unquote(urlsplit(self.url).username or "") or None

    def read_password(self) -> str | None:
        """Return the password. The file is read each time, so that it can be rotated."""
        if self.password:
            return self.password.get_secret_value()
        if self.password_file:
            return self.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        return unquote(urlsplit(self.url).password or "") or None
