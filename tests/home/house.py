"""A house of six rooms, and what ESPresense's firmware would report in it."""

import math

from tests.places.site import box

ZONES = [
    box("kitchen", 0, 0, 4, 4),
    box("living", 4, 0, 9, 4),
    box("study", 9, 0, 12, 4),
    box("bedroom", 0, 4, 4, 9),
    box("hall", 4, 4, 8, 9),
    box("garage", 8, 4, 12, 9),
]
RECEIVERS = {
    "kitchen": (0.3, 0.5),
    "living": (6.5, 0.3),
    "study": (11.7, 1.0),
    "bedroom": (0.4, 8.5),
    "hall": (5.5, 6.5),
    "garage": (11.6, 8.6),
}
ZONES_TOML = "".join(
    f'[[zones]]\nname = "{zone["name"]}"\npolygon = {zone["polygon"]}\n' for zone in ZONES
)


def report(device, receiver, distance, **more):
    """Return the topic and payload of one reading, as firmware v4 sends it."""
    payload = {
        "mac": "02fe98dc76ba",
        "id": device,
        "rssi@1m": -59,
        "rssi": round(-59 - 27 * math.log10(max(distance, 0.01)), 2),
        "rxAdj": 0,
        "distance": round(distance, 2),
        "var": 0.0,
        "int": 1020,
        **more,
    }
    return f"espresense/devices/{device}/{receiver}", payload


def reports(device, place, rng, noise=0.15, receivers=RECEIVERS, **more):
    """Yield a reading from each receiver, in error by a share of its distance."""
    for receiver, there in receivers.items():
        if device != f"node:{receiver}":
            distance = math.dist(place, there) * rng.lognormal(0, noise)
            yield report(device, receiver, distance, **more)
