"""The topics and discovery messages of a node's Home Assistant entities."""

import hashlib
import re
import unicodedata

from pydantic_core import to_json

from localizer.base.ids import id_key
from localizer.io.mqtt.topics import Topics


def slug(name: str) -> str:
    """Return a readable form of a name, in the few characters that discovery topics allow."""
    plain = unicodedata.normalize("NFKD", id_key(name)).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[a-z0-9]+", plain))[:48] or "node"


def discovery_id(name: str) -> str:
    """Return the slug and a hash, since `a:b` and `a_b` are two nodes. It must never change."""
    return f"{slug(name)}_{hashlib.sha256(id_key(name).encode()).hexdigest()[:8]}"


class Device:
    """A tracked node: a zone sensor, and a tracker if the site has a place on Earth."""

    def __init__(self, node_id: str, site: str, prefix: str, *, tracker: bool) -> None:
        topics, own, group = Topics(site), discovery_id(node_id), f"localizer_{discovery_id(site)}"
        self.zone_topic = f"{topics.root}/homeassistant/{own}/zone"
        self.attributes_topic = f"{topics.root}/homeassistant/{own}/attributes"
        self.tracker_topic = f"{topics.root}/homeassistant/{own}/position" if tracker else None
        shared = {
            "availability_topic": topics.status,
            "device": {"identifiers": [f"{group}_{own}"], "name": node_id},
            "origin": {"name": "localizer"},
        }
        self.configs = {
            f"{prefix}/sensor/{group}/{own}_zone/config": to_json(
                {
                    "name": "Zone",
                    "unique_id": f"{group}_{own}_zone",
                    "default_entity_id": f"sensor.{slug(node_id)}_zone",
                    "icon": "mdi:floor-plan",
                    "state_topic": self.zone_topic,
                    "json_attributes_topic": self.attributes_topic,
                    **shared,
                }
            )
        }
        if tracker:
            # With no state topic, Home Assistant works out `home` from the coordinates.
            self.configs[f"{prefix}/device_tracker/{group}/{own}/config"] = to_json(
                {
                    "name": "Position",
                    "unique_id": f"{group}_{own}_position",
                    "default_entity_id": f"device_tracker.{slug(node_id)}_position",
                    "source_type": "gps",
                    "json_attributes_topic": self.tracker_topic,
                    **shared,
                }
            )

    @property
    def topics(self) -> list[str]:
        states = [self.zone_topic, self.attributes_topic, self.tracker_topic]
        return [*self.configs, *filter(None, states)]
