import subprocess
import sys

import pytest

from tests.places.site import Site
from tests.support.daemon import ROOT

# At 45° north on WGS 84, from the ellipsoid's two radii of curvature.
NORTH_M, EAST_M = 111_131.78, 78_846.84


@pytest.mark.parametrize(
    ("geo", "east", "north"),
    [({}, 3, 2), ({"rotation": 90}, 2, -3), ({"rotation": -90}, -2, 3), ({"at": [5, 5]}, -2, -3)],
)
def test_a_position_has_the_latitude_and_longitude_of_its_offset(tmp_path, geo, east, north):
    with Site(tmp_path, geo={"latitude": 45, "longitude": 7, **geo}) as site:
        site.stay("tag", (3, 2), 3)
        message = site.position("tag")
        assert (message["latitude"] - 45) * NORTH_M == pytest.approx(north, abs=0.02)
        assert (message["longitude"] - 7) * EAST_M == pytest.approx(east, abs=0.02)


def test_a_relative_frame_has_no_place_on_earth(tmp_path):
    with Site(tmp_path, None, geo={"latitude": 45, "longitude": 7}) as site:
        site.anchors = {"a": (0, 0), "b": (8, 0), "c": (0, 6), "d": (7, 7)}
        for node, place in site.anchors.items():
            site.stay(node, place, peers=[peer for peer in site.anchors if peer != node])
        assert site.position("a")["x"] is not None
        assert site.position("a")["latitude"] is site.position("a")["longitude"] is None


def test_the_heavy_libraries_are_not_imported_until_they_are_needed():
    script = (
        "import sys; from localizer.io.settings import Settings;"
        "from localizer.service.extensions import build_extensions;"
        "build_extensions(Settings(site='lab')); print({'pyproj', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b"set()"
