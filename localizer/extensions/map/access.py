"""Who may see the map."""

import hashlib
import hmac
from urllib.parse import urlsplit

from localizer.base.errors import InputError
from localizer.io.settings.extensions import MapSettings, is_loopback

SHORTEST_TOKEN = 16


class Access:
    """With a token, whoever shows it; without, only a browser that asked for a loopback name."""

    def __init__(self, settings: MapSettings, site: str) -> None:
        token = _read_token(settings)
        self.needs_token = token is not None
        # Browsers send a cookie to every port of a host, so each site's has a name of its own.
        self.cookie_name = f"localizer-{_digest(site)[:8]}"
        self.cookie = _digest(token) if token else ""

    def accepts_host(self, header: str) -> bool:
        """Refuse a page elsewhere that has pointed its own name at this machine.

        Such a page does not have the token, so with one any name will do."""
        try:
            return self.needs_token or is_loopback(urlsplit(f"//{header}").hostname or "")
        except ValueError:
            return False

    def accepts_token(self, token: str) -> bool:
        return self.accepts_cookie(_digest(token.strip()))

    def accepts_cookie(self, cookie: str) -> bool:
        return self.needs_token and cookie.isascii() and hmac.compare_digest(cookie, self.cookie)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _read_token(settings: MapSettings) -> str | None:
    if settings.token:
        token = settings.token.get_secret_value().strip()
    elif path := settings.token_file:
        try:
            token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise InputError(f"{path}: cannot read the map's token: {error.strerror}") from None
    else:
        return None
    if len(token) < SHORTEST_TOKEN:
        raise InputError(
            f"the map's token has under {SHORTEST_TOKEN} characters, so it could be guessed. "
            "Make one with: openssl rand -hex 16"
        )
    return token
