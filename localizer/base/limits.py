"""What the engine accepts. Anything beyond is dropped and counted."""

from dataclasses import dataclass

MIN_RANGE_M = -1.0  # radios with an offset read slightly negative at short distances
MAX_RANGE_M = 100_000.0
MAX_ID_LENGTH = 128


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on the engine's memory."""

    nodes: int = 200_000
    links: int = 2_000_000
    unplaced: int = 10_000  # ids that never had a position, and are quiet or have one link
    stale_visitors: int = 1_000
