"""A site's settings: a TOML file, overridden by the environment."""

from localizer.io.settings.broker import MqttSettings
from localizer.io.settings.load import load_settings
from localizer.io.settings.site import Settings

__all__ = ["MqttSettings", "Settings", "load_settings"]
