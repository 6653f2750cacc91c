"""How long each node may be silent before it is stale."""

from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from localizer.base.ids import id_key
from localizer.extensions.home.keys import hide_keys

if TYPE_CHECKING:  # `solve` with no settings file does without pydantic
    from localizer.io.settings import Settings


class StaleAfter:
    """Call it with an id. `rules` are the patterns and their seconds, as the engine takes them."""

    def __init__(self, settings: "Settings") -> None:
        self.rules = [(hide_keys(n.match), n.stale_after) for n in settings.nodes if n.stale_after]
        self._default = settings.stale_after
        self._find = lru_cache(maxsize=10_000)(self._first_match)

    def __call__(self, node_id: str) -> float:
        return self._find(node_id) if self.rules else self._default

    def _first_match(self, node_id: str) -> float:
        key = id_key(node_id)
        matches = (seconds for pattern, seconds in self.rules if fnmatchcase(key, id_key(pattern)))
        return next(matches, self._default)
