"""Positions from noisy pairwise ranges."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from localizer import edg
    from localizer.base.limits import Limits
    from localizer.engine.localizer import Localizer
    from localizer.engine.locate import locate
    from localizer.engine.solution import Solution

__all__ = ["Limits", "Localizer", "Solution", "edg", "locate"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: numba takes longer to import than `localizer --help` may take in all.
    if name == "edg":
        return import_module("localizer.edg")
    if name in __all__:
        return getattr(import_module(f"localizer.engine.{name.lower()}"), name)
    raise AttributeError(f"module 'localizer' has no attribute {name!r}")
