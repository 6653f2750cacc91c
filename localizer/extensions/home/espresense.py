"""Distances from ESPresense's stock firmware."""

import re
import threading
from typing import TypeVar

from pydantic_core import from_json

from localizer.base.ids import id_key
from localizer.base.limits import MAX_ID_LENGTH
from localizer.extensions.home.keys import hide_keys, matcher
from localizer.extensions.interface import Extension, RangeSink
from localizer.io.settings.extensions import EspresenseSettings

_RECEIVER = "node:"  # how one receiver is named when another hears it
MAX_REMEMBERED = 10_000  # names, and receivers; passers-by would otherwise fill the memory

Value = TypeVar("Value")


def receiver_id(room: str) -> str:
    """Return the id that the firmware makes of a room's name. It knows only ASCII letters."""
    return re.sub("[^A-Za-z0-9_]+", "_", room).strip("_").lower()


class KeyHider(Extension):
    """Always on: a bridge may pass ESPresense's ids to the range topic."""

    name = "keys"

    def rewrite_id(self, node_id: str) -> str:
        return hide_keys(node_id)


class Espresense(Extension):
    """Besides ranges, its messages tell what devices are called and which receivers work.

    `names` and `reports` go by `id_key`, and any thread may look a key up in them.
    """

    name = "espresense"

    def __init__(self, settings: EspresenseSettings) -> None:
        self.subscriptions = [f"{settings.prefix}/devices/+/+"]
        self.excluded = matcher(settings.exclude)
        self.names: dict[str, str] = {}
        self.reports: dict[str, int] = {}  # how many each receiver has sent, of any device
        self._wanted = matcher(settings.devices)
        self._lock = threading.Lock()
        self._news: set[str] = set()

    def start(self, host: RangeSink) -> None:
        self._host = host

    def take_news(self) -> set[str]:
        """Return the keys that have got a name, or turned out to be receivers, since last time."""
        with self._lock:
            news, self._news = self._news, set()
        return news

    def on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if not payload:
            return
        _, device, receiver = hide_keys(topic).rsplit("/", 2)
        is_receiver = device[: len(_RECEIVER)].lower() == _RECEIVER
        heard = device[len(_RECEIVER) :] if is_receiver else device
        try:
            message = from_json(payload)
        except ValueError:
            message = None
        if isinstance(message, dict) and not retained:
            self._note_name(id_key(heard), message.get("name"))
            self._count_reports(id_key(receiver), 1)
            if is_receiver:
                self._count_reports(id_key(heard), 0)
        name = None if is_receiver else self.names.get(id_key(heard))
        if self.excluded(device, name) or not (is_receiver or self._wanted(device, name)):
            return
        if retained:
            return self._host.reject("retained")
        if not isinstance(message, dict):
            return self._host.reject("malformed_espresense")
        # `var` is left out: it shows the jitter of 15 s of packets, not the steady error of a wall.
        if (distance := message.get("distance")) is not None:
            entry = {"target": heard, "range": distance, "signal_strength": True}
            self._host.add_range(receiver, entry)

    def _note_name(self, key: str, given: object) -> None:
        if isinstance(given, str):  # any device in reach chooses its own, so it may hold anything
            name = "".join(filter(str.isprintable, hide_keys(given)[:MAX_ID_LENGTH])).strip()
            if name and name != self.names.get(key):
                self._remember(self.names, key, name)

    def _count_reports(self, key: str, count: int) -> None:
        if key in self.reports:
            self.reports[key] += count
        else:
            self._remember(self.reports, key, count)

    def _remember(self, table: dict[str, Value], key: str, value: Value) -> None:
        if len(key) <= MAX_ID_LENGTH:
            with self._lock:
                for store in (table, self._news):
                    if len(store) >= MAX_REMEMBERED:
                        store.clear()  # what is still about is soon reported again
                table[key] = value
                self._news.add(key)
