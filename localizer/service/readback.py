"""What the broker really holds for a site, which a publisher is never told."""

import logging
import time

from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.packets import Message
from localizer.io.mqtt.session import BrokerError
from localizer.io.mqtt.topics import Topics
from localizer.io.settings import MqttSettings

log = logging.getLogger(__name__)

LISTEN_S = 1.0


def read_back(broker: MqttSettings, client_id: str, topics: Topics) -> list[str] | None:
    """Return the ids that have a retained position, or None if the broker will not say."""
    heard: dict[str, bool] = {}  # topic -> whether it was retained

    def note(messages: list[Message]) -> None:
        for topic, _, retained in messages:
            heard.setdefault(topic, retained)

    wanted = [topics.status, topics.position("+")]
    try:
        with Connection(
            broker, client_id=client_id, subscriptions=wanted, on_messages=note
        ) as link:
            time.sleep(LISTEN_S)
            if not link.flush():
                return None
    except BrokerError:
        return None
    if heard.pop(topics.status, None) is None:  # an ACL drops messages without a word
        log.warning("%s cannot be read back. Check the broker's ACL for this user.", topics.status)
    return [topic.rpartition("/")[2] for topic, retained in heard.items() if retained]
