"""Distances from ESPresense's stock firmware."""

from pydantic_core import from_json

from localizer.extensions.home.keys import hide_keys, matcher
from localizer.extensions.interface import Extension, RangeSink
from localizer.io.settings.extensions import EspresenseSettings

_RECEIVER = "node:"  # how one receiver is named when another hears it


class KeyHider(Extension):
    """Always on: a bridge may pass ESPresense's ids to the range topic."""

    name = "keys"

    def rewrite_id(self, node_id: str) -> str:
        return hide_keys(node_id)


class Espresense(Extension):
    name = "espresense"

    def __init__(self, settings: EspresenseSettings) -> None:
        self.subscriptions = [f"{settings.prefix}/devices/+/+"]
        self._wanted = matcher(settings.devices)

    def start(self, host: RangeSink) -> None:
        self._host = host

    def on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        _, heard, receiver = topic.rsplit("/", 2)
        if heard[: len(_RECEIVER)].lower() == _RECEIVER:
            heard = heard[len(_RECEIVER) :]
        elif not self._wanted(hide_keys(heard)):
            return
        if not payload:
            return
        if retained:
            return self._host.reject("retained")
        try:
            distance = from_json(payload).get("distance")
        except (ValueError, AttributeError):
            return self._host.reject("malformed_espresense")
        # `var` is left out: it shows the jitter of 15 s of packets, not the steady error of a wall.
        if distance is not None:
            entry = {"target": heard, "range": distance, "signal_strength": True}
            self._host.add_range(receiver, entry)
