"""Which extensions a site's settings switch on."""

from localizer.base.errors import InputError
from localizer.extensions.home.assistant import HomeAssistant
from localizer.extensions.home.espresense import Espresense, KeyHider
from localizer.extensions.interface import Extension
from localizer.extensions.map.extension import LiveMap
from localizer.extensions.places.extension import Places
from localizer.io.files import read_anchors
from localizer.io.settings import Settings


def build_extensions(settings: Settings) -> list[Extension]:
    """Return the extensions in the order that their hooks run.

    `localizer check` calls this too, so it raises InputError for bad settings and opens nothing.
    """
    _check_heights(settings)
    places = Places(settings) if settings.zones or settings.floors else None
    sources: list[Extension] = [places] if places else []
    if settings.geo:
        from localizer.extensions.places.geography import Geography  # pyproj takes 20 MB

        sources.append(Geography(settings.geo))
    extensions = [KeyHider(), *sources]
    if settings.espresense:
        extensions.append(Espresense(settings.espresense))
    if home := settings.homeassistant:
        extensions.append(HomeAssistant(home, settings.site, sources, trackers=bool(settings.geo)))
    if settings.map.enabled:
        extensions.append(LiveMap(settings, places.whereabouts if places else None))
    return extensions


def _check_heights(settings: Settings) -> None:
    tall = [f"the floor {floor.name!r}" for floor in settings.floors]
    tall += [f"the zone {zone.name!r}" for zone in settings.zones if zone.height]
    if tall and (settings.dim or (settings.anchors and read_anchors(settings.anchors).dim)) != 3:
        raise InputError(
            f"{tall[0]} has a height, but the site is 2-D. "
            "Give the anchors a z, or leave out heights and floors."
        )
