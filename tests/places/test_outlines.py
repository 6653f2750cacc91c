import numpy as np
import pytest

from localizer.extensions.places.outlines import Outlines
from localizer.io.settings.extensions import ZoneSettings
from tests.places.site import box


def star(rng, name, shift):
    """Return a random polygon, often concave, that does not cross itself."""
    count = rng.integers(4, 12)
    angles = 2 * np.pi * (np.arange(count) + rng.uniform(0, 0.9, count)) / count
    rays = rng.uniform(1, 9, (count, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    corners = (rays + rng.uniform(0, 50, 2) + shift)[:: rng.choice([1, -1])]
    return ZoneSettings(name=name, polygon=corners.tolist())


def winds_around(polygon, points):
    rays = (np.array(polygon) @ [1, 1j])[None] - (points[:, :2] @ [1, 1j])[:, None]
    return np.abs(np.angle(np.roll(rays, 1, axis=1) / rays).sum(axis=1)) > np.pi


@pytest.mark.parametrize("shift", [(0, 0), (500_000, 4_600_000)])
@pytest.mark.parametrize("count", [1, 7, 60])
def test_the_smallest_zone_that_winds_around_a_point_is_found(count, shift):
    rng = np.random.default_rng(count)
    outlines = Outlines([star(rng, str(n), shift) for n in range(count)], [])
    points = rng.uniform(-15, 65, (4000, 3)) + np.append(shift, 0)
    none = np.full(len(points), -1)
    found, _ = outlines.compare(points, np.ones((len(points), 2)), none, none)
    inside = np.array([winds_around(zone.polygon, points) for zone in outlines.zones])
    assert inside.any()
    assert found.tolist() == np.where(inside.any(axis=0), inside.argmax(axis=0), -1).tolist()


def test_evidence_is_the_distance_past_the_border_in_margins():
    outlines = Outlines([ZoneSettings(**box("room", 0, 0, 10, 10, height=[0, 3]))], [])
    points = np.array([[11, 5, 1], [13, 14, 1], [5, 5, 4], [9, 5, 1.5]], float)
    margins = np.tile([2.0, 0.25], (4, 1))
    found, evidence = outlines.compare(points, margins, np.full(4, -1), np.array([0, 0, 0, -1]))
    assert found.tolist() == [-1, -1, -1, 0]
    assert evidence == pytest.approx([0.5, 2.5, 4.0, 0.5], abs=1e-4)


def test_a_zone_may_go_around_a_courtyard_and_holds_only_what_lies_wholly_in_it():
    outer, inner = box("", 0, 0, 9, 9)["polygon"], box("", 3, 3, 4, 4)["polygon"]
    ring = [*outer, outer[0], inner[0], *inner[::-1]]
    zones = [box("porch", 5, 0, 6, 1), box("lawn", 2, 2, 5, 5), {"name": "ring", "polygon": ring}]
    outlines = Outlines([ZoneSettings(**zone) for zone in zones], [])
    assert [outlines.around(zone) for zone in range(3)] == [[0, 2], [1], [2]]
