"""Positions from noisy pairwise ranges."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from localizer import edg
    from localizer.base.limits import Limits
    from localizer.engine.localizer import Localizer
    from localizer.engine.locate import locate
    from localizer.engine.solution import Solution
    from localizer.engine.track import track
    from localizer.engine.tracks import Tracks
    from localizer.tracking.building import Plan, Room

__all__ = ["Limits", "Localizer", "Plan", "Room", "Solution", "Tracks", "edg", "locate", "track"]
_HOMES = {
    "Limits": "base.limits",
    "Localizer": "engine.localizer",
    "Plan": "tracking.building",
    "Room": "tracking.building",
    "Solution": "engine.solution",
    "Tracks": "engine.tracks",
    "locate": "engine.locate",
    "track": "engine.track",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use: numba takes longer to import than `localizer --help` may take in all.
    if name == "edg":
        return import_module("localizer.edg")
    if name in _HOMES:
        return getattr(import_module(f"localizer.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'localizer' has no attribute {name!r}")
