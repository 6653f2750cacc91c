"""A zone's outline, as people type it."""

from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

MAX_CORNERS = 1000

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Point = tuple[Coordinate, Coordinate]


def _check_outline(given: tuple[Point, ...]) -> tuple[Point, ...]:
    import shapely  # here, so that a site with no zones does not load it

    if len(given) > MAX_CORNERS:
        raise ValueError(f"a polygon may have {MAX_CORNERS} corners at most")
    corners = tuple(a for a, b in pairwise(given + given[:1]) if a != b)
    if len(corners) > 3:
        # Edges may touch, which `is_valid` forbids: that is how a zone goes around a courtyard.
        edges = shapely.linestrings(list(pairwise(corners + corners[:1])))
        if crossings := shapely.STRtree(edges).query(edges, predicate="crosses").T.tolist():
            first, second = (list(corners[edge]) for edge in min(crossings))
            raise ValueError(
                f"the edge from {first} crosses the one from {second}; "
                "list the corners in order around the zone"
            )
    if len(corners) < 3 or not shapely.Polygon(corners).area:
        raise ValueError("it encloses nothing; give three or more corners that are not on a line")
    return corners


Polygon = Annotated[tuple[Point, ...], AfterValidator(_check_outline)]  # without a repeated corner
