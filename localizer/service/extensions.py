"""Which extensions a site's settings switch on."""

import os

from localizer.base.errors import InputError
from localizer.extensions.home.assistant import HomeAssistant
from localizer.extensions.home.espresense import Espresense, KeyHider
from localizer.extensions.interface import Extension
from localizer.extensions.map.extension import LiveMap
from localizer.extensions.places import journal
from localizer.extensions.places.extension import Places
from localizer.extensions.silence import StaleAfter
from localizer.io.files import read_anchors
from localizer.io.settings import Settings
from localizer.io.settings.extensions import EspresenseSettings


def build_extensions(settings: Settings) -> list[Extension]:
    """Return the extensions in the order that their hooks run.

    `localizer check` calls this too, so it raises InputError for bad settings and opens nothing.
    """
    places = build_places(settings)
    sources: list[Extension] = [places] if places else []
    if settings.geo:
        from localizer.extensions.places.geography import Geography  # pyproj takes 20 MB

        sources.append(Geography(settings.geo))
    extensions = [KeyHider(), *sources]
    if not places and os.path.exists(settings.state_dir / journal.FILE_NAME):
        extensions.append(Places(settings))  # the zones are gone, but their last events are owed
    espresense = Espresense(settings.espresense or EspresenseSettings())  # idle unless it is added
    if settings.espresense:
        extensions.append(espresense)
    assistant = None
    if home := settings.homeassistant:
        assistant = HomeAssistant(home, settings.site, StaleAfter(settings), sources, espresense)
        extensions.append(assistant)
    if settings.map.enabled:
        whereabouts = places.whereabouts if places else None
        extensions.append(LiveMap(settings, whereabouts, assistant.tracks if assistant else None))
    return extensions


def build_places(settings: Settings) -> Places | None:
    """Return the site's zones and floors, if it has any. Raise InputError if they need a z."""
    tall = [f"the floor {floor.name!r}" for floor in settings.floors]
    tall_zones = [f"the zone {zone.name!r}" for zone in settings.zones if zone.height]
    if tall or tall_zones:
        surveyed_dim = read_anchors(settings.anchors).dim if settings.anchors else 2
        if settings.dim == 2 and surveyed_dim == 3:
            if told_by_z := tall[1:] + tall_zones:  # with one floor, every node is on it
                raise InputError(
                    f"{told_by_z[0]} is known by its height, but a plan view gives no z. "
                    "Leave out dim = 2, or keep to one floor and to zones with no height."
                )
        elif (settings.dim or surveyed_dim) == 2:
            raise InputError(
                f"{(tall + tall_zones)[0]} has a height, but the site is 2-D. "
                "Give the anchors a z, or leave out heights and floors."
            )
    return Places(settings) if settings.zones or settings.floors else None
