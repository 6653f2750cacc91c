"""Latitude and longitude of a site's points, on the WGS 84 ellipsoid."""

from collections.abc import Mapping, Sequence

import numpy as np
from pyproj import Geod

from localizer.engine.solution import Solution
from localizer.extensions.interface import Extension
from localizer.io.settings.extensions import GeoSettings

_DECIMALS = 8  # about a millimetre


class Geography(Extension):
    name = "geography"

    def __init__(self, origin: GeoSettings) -> None:
        self._origin = origin
        self._earth = Geod(ellps="WGS84")

    def position_fields(self, solution: Solution, rows: Sequence[int]) -> Sequence[Mapping]:
        origin = self._origin
        x, y = (solution.positions[rows, :2] - origin.at).T
        known = ~np.isnan(x)
        if solution.frame == "relative":  # only the anchors are in the origin's coordinates
            known &= solution.status[rows] == "anchor"
        longitudes, latitudes, _ = self._earth.fwd(
            [origin.longitude] * len(x),
            [origin.latitude] * len(x),
            (origin.rotation + np.degrees(np.arctan2(x, y))).tolist(),
            np.hypot(x, y).tolist(),
        )
        degrees = np.round([latitudes, longitudes], _DECIMALS).tolist()
        return [
            {"latitude": latitude if sure else None, "longitude": longitude if sure else None}
            for latitude, longitude, sure in zip(*degrees, known.tolist(), strict=True)
        ]
