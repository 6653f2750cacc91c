"""A zone's outline, as people type it."""

from itertools import combinations, pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

MAX_CORNERS = 1000

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Point = tuple[Coordinate, Coordinate]


def _turn(a: Point, b: Point, c: Point) -> float:
    """Return twice the triangle's area, positive if its corners run anticlockwise."""
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def area(corners: tuple[Point, ...]) -> float:
    return abs(sum(_turn(corners[0], b, c) for b, c in pairwise(corners))) / 2


def _check_outline(given: tuple[Point, ...]) -> tuple[Point, ...]:
    if len(given) > MAX_CORNERS:
        raise ValueError(f"a polygon may have {MAX_CORNERS} corners at most")
    corners = tuple(a for a, b in pairwise(given + given[:1]) if a != b)
    for (a, b), (c, d) in combinations(pairwise(corners + corners[:1]), 2):
        if _turn(a, b, c) * _turn(a, b, d) < 0 and _turn(c, d, a) * _turn(c, d, b) < 0:
            raise ValueError(
                f"the edge from {list(a)} crosses the one from {list(c)}; "
                "list the corners in order around the zone"
            )
    if not area(corners):
        raise ValueError("it encloses nothing; give three or more corners that are not on a line")
    return corners


Polygon = Annotated[tuple[Point, ...], AfterValidator(_check_outline)]  # without a repeated corner
