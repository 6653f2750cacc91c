"""What makes an id, and when two spellings name one node."""

import re
import unicodedata

from localizer.base.limits import MAX_ID_LENGTH

# Ids become MQTT topic levels, and brokers drop a client whose topic holds a non-character.
_NON_CHARACTERS = "".join(
    chr(plane + last) for plane in range(0, 0x110000, 0x10000) for last in (0xFFFE, 0xFFFF)
)
_FORBIDDEN = re.compile(f"[/+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NON_CHARACTERS}]")


def id_key(node_id: str) -> str:
    """Return the form in which ids compare: no case and no surrounding spaces."""
    return unicodedata.normalize("NFC", node_id.strip()).casefold()


def id_problem(node_id: str) -> str | None:
    """Say what is wrong with an id, or return None if it is a good one."""
    name = node_id.strip()
    if not name:
        return "is empty"
    if len(name) > MAX_ID_LENGTH:
        return f"is longer than {MAX_ID_LENGTH} characters"
    if found := _FORBIDDEN.search(name):
        return f"holds {found.group()!r}; ids cannot hold /, +, # or control characters"
    return None
