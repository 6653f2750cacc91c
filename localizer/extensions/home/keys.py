"""Ids that are secrets, and patterns that choose ids."""

import fnmatch
import hashlib
import re
from collections.abc import Callable, Sequence

from localizer.base.ids import id_key

# ESPresense names an enrolled phone by its identity resolving key, which lets anyone follow it.
_KEY = re.compile(r"irk:([0-9a-f]{32})[0-9a-f]*", re.IGNORECASE)


def hide_keys(text: str) -> str:
    """Replace each `irk:<key>` by `irk:` and twelve digits of the key's SHA-256."""
    return _KEY.sub(
        lambda key: f"irk:{hashlib.sha256(key[1].lower().encode()).hexdigest()[:12]}", text
    )


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a test of whether an id fits any of these glob patterns, whatever its case."""
    choices = [fnmatch.translate(id_key(hide_keys(pattern))) for pattern in patterns]
    expression = re.compile("|".join(choices) or "(?!)")
    return lambda node_id: expression.match(id_key(node_id)) is not None
