"""Ids that are secrets, and patterns that choose ids."""

import fnmatch
import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Protocol

from localizer.base.ids import id_key

# ESPresense names an enrolled phone by its identity resolving key, which lets anyone follow it.
_KEY = re.compile(r"irk:([0-9a-f]{32})[0-9a-f]*", re.IGNORECASE)
BY_NAME = "name="  # starts a pattern for the name that ESPresense reports, in place of the id


def hide_keys(text: str) -> str:
    """Replace each `irk:<key>` by `irk:` and twelve digits of the key's SHA-256."""
    return _KEY.sub(
        lambda key: f"irk:{hashlib.sha256(key[1].lower().encode()).hexdigest()[:12]}", text
    )


class Matcher(Protocol):
    def __call__(self, node_id: str, name: str | None = None) -> bool: ...


def matcher(patterns: Sequence[str]) -> Matcher:
    """Return a test of whether a node fits any of these glob patterns, whatever its case."""
    plain = [id_key(hide_keys(pattern)) for pattern in patterns]
    ids = _any_of(each for each in plain if not each.startswith(BY_NAME))
    names = _any_of(each.removeprefix(BY_NAME) for each in plain if each.startswith(BY_NAME))

    def fits(node_id: str, name: str | None = None) -> bool:
        return bool(ids.match(id_key(node_id)) or (name and names.match(id_key(name))))

    return fits


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
