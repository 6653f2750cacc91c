"""The topics and discovery messages of a node's Home Assistant entities."""

import hashlib
import re
import unicodedata

from pydantic import JsonValue
from pydantic_core import to_json

from localizer.base.ids import id_key
from localizer.io.mqtt.topics import Topics

HOME, NOT_HOME, UNKNOWN = b"home", b"not_home", b"None"  # as Home Assistant spells them


def slug(name: str) -> str:
    """Return a readable form of a name, in the few characters that discovery topics allow."""
    plain = unicodedata.normalize("NFKD", id_key(name)).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[a-z0-9]+", plain))[:48] or "node"


def discovery_id(name: str) -> str:
    """Return the slug and a hash, since `a:b` and `a_b` are two nodes. It must never change."""
    return f"{slug(name)}_{hashlib.sha256(id_key(name).encode()).hexdigest()[:8]}"


class Device:
    """A node as Home Assistant knows it. Its ids follow from the node's id, never from its name."""

    def __init__(self, node_id: str, site: str, prefix: str) -> None:
        topics, own, group = Topics(site), discovery_id(node_id), f"localizer_{discovery_id(site)}"
        self._id, self._identifier, self._status_topic = node_id, f"{group}_{own}", topics.status
        root = f"{topics.root}/homeassistant/{own}"
        self.zone_topic, self.attributes_topic = f"{root}/zone", f"{root}/attributes"
        self.presence_topic, self.position_topic = f"{root}/presence", f"{root}/position"
        self.problem_topic = f"{root}/problem"
        self._sensor_config = f"{prefix}/sensor/{group}/{own}_zone/config"
        self._tracker_config = f"{prefix}/device_tracker/{group}/{own}/config"
        self._problem_config = f"{prefix}/binary_sensor/{group}/{own}_problem/config"

    @property
    def tracked_topics(self) -> list[str]:
        states = [self.zone_topic, self.attributes_topic, self.presence_topic, self.position_topic]
        return [self._sensor_config, self._tracker_config, *states]

    @property
    def receiver_topics(self) -> list[str]:
        return [self._problem_config, self.problem_topic]

    def tracked_configs(self, name: str | None) -> dict[str, bytes]:
        """Return the discovery messages of a room sensor and a tracker."""
        sensor = self._entity("sensor", "zone", name) | {
            "icon": "mdi:floor-plan",
            "state_topic": self.zone_topic,
            "json_attributes_topic": self.attributes_topic,
        }
        # A person believes `home` from any source but `gps`, and lets `not_home` from such a source
        # give way to the phone's own GPS. That is right for every radio here, UWB included.
        tracker = self._entity("device_tracker", "position", name) | {
            "source_type": "bluetooth_le",
            "state_topic": self.presence_topic,
            "json_attributes_topic": self.position_topic,
        }
        return {self._sensor_config: to_json(sensor), self._tracker_config: to_json(tracker)}

    def receiver_configs(self, name: str | None) -> dict[str, bytes]:
        """Return the discovery message of a sensor that is on while the node is silent."""
        sensor = self._entity("binary_sensor", "problem", name) | {
            "device_class": "problem",
            "entity_category": "diagnostic",
            "state_topic": self.problem_topic,
        }
        return {self._problem_config: to_json(sensor)}

    def _entity(self, component: str, role: str, name: str | None) -> dict[str, JsonValue]:
        return {
            "name": role.capitalize(),
            "unique_id": f"{self._identifier}_{role}",
            "default_entity_id": f"{component}.{slug(self._id)}_{role}",
            "availability_topic": self._status_topic,
            "device": {"identifiers": [self._identifier], "name": name or self._id},
            "origin": {"name": "localizer"},
        }
