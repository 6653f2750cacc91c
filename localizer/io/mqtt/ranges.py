"""Range messages: the payload's format, and a parser that nothing on the wire can upset."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, nan

from pydantic_core import from_json

from localizer.base.ids import id_key, id_problem
from localizer.base.limits import MAX_ID_LENGTH, MAX_RANGE_M, MIN_RANGE_M
from localizer.io.mqtt.packets import MAX_PAYLOAD_BYTES

MAX_BATCH = 20_000
CLOCK_TOLERANCE_S = 30.0  # a node's own `t` is believed within this of the arrival time

REASONS = {
    "retained": "a retained range is old news; publish ranges without the retain flag",
    "too_large": f"the payload is over {MAX_PAYLOAD_BYTES >> 20} MiB",
    "batch_too_long": f"the batch holds over {MAX_BATCH} ranges",
    "malformed": 'it is not JSON of the form {"target": "a1", "range": 4.21}',
    "bad_id": f"an id is empty, over {MAX_ID_LENGTH} characters, or holds / + # or a control code",
    "self_range": "source and target are the same node",
    "bad_range": f"the range is not from {MIN_RANGE_M:.0f} to {MAX_RANGE_M:.0f} m",
    "bad_sigma": f"sigma is not from 0 to {MAX_RANGE_M:.0f} m",
}

_NUMBERS = (float, int)  # matched by exact type, since true and false are ints too
_KNOWN_IDS = 50_000
_NONE_GIVEN = (None, nan, nan)


@dataclass(eq=False)
class Ranges:
    """Well-formed ranges, a column per field. A sigma or time that was not given is NaN."""

    sources: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    ranges: "array[float]" = field(default_factory=lambda: array("d"))
    sigmas: "array[float]" = field(default_factory=lambda: array("d"))
    times: "array[float]" = field(default_factory=lambda: array("d"))  # Unix, by the node's clock

    def __len__(self) -> int:
        return len(self.sources)


class RangeParser:
    """Collects the good ranges of many messages. One bad entry does not spoil its batch.

    `reject(reason, source)` hears of each message or entry dropped. It is given None for a source
    that is itself bad. `rewrite_id` sees every id before anything else does.
    """

    def __init__(
        self,
        reject: Callable[[str, str | None], None],
        rewrite_id: Callable[[str], str] = lambda node_id: node_id,
    ) -> None:
        self._reject = reject
        self._rewrite_id = rewrite_id
        self._known: dict[str, tuple[str, str]] = {}  # as sent -> as passed on, as compared
        self._found = Ranges()

    def take(self) -> Ranges:
        """Return the ranges found since the last call."""
        found, self._found = self._found, Ranges()
        return found

    def parse(self, source: str, payload: bytes | None, retained: bool = False) -> None:
        """Read one message. `source` is the topic's last level."""
        if retained:
            return self._refuse("retained", source)
        if payload is None or len(payload) > MAX_PAYLOAD_BYTES:
            return self._refuse("too_large", source)
        try:
            message = from_json(payload)
        except ValueError:
            return self._refuse("malformed", source)
        entries = message.get("ranges") if type(message) is dict else None
        if type(entries) is not list:
            entries = [message]
        elif len(entries) > MAX_BATCH:
            return self._refuse("batch_too_long", source)
        self.add(source, entries)

    def add(self, source: str, entries: list) -> None:
        """Check and keep decoded entries, each a dict as in a message."""
        known, found, reject = self._known, self._found, self._reject
        origin = known.get(source) or self._learn(source)
        if origin is None:
            return reject("bad_id", None)
        source, source_key = origin
        for entry in entries:
            try:
                target, distance = entry["target"], entry["range"]
                peer = known.get(target) or self._learn(target)
            except (KeyError, TypeError):
                reject("malformed", source)
                continue
            if type(distance) not in _NUMBERS:
                reject("malformed", source)
            elif not MIN_RANGE_M <= distance <= MAX_RANGE_M:
                reject("bad_range", source)
            elif peer is None:
                reject("bad_id", source)
            elif peer[1] == source_key:
                reject("self_range", source)
            else:
                reason, sigma, t = _optional_fields(entry) if len(entry) > 2 else _NONE_GIVEN
                if reason:
                    reject(reason, source)
                    continue
                found.sources.append(source)
                found.targets.append(peer[0])
                found.ranges.append(distance)
                found.sigmas.append(sigma)
                found.times.append(t)

    def _learn(self, node_id: object) -> tuple[str, str] | None:
        if type(node_id) is int and node_id.bit_length() <= 128:  # firmware numbers its nodes
            return self._known.get(str(node_id)) or self._learn(str(node_id))
        if type(node_id) is not str:
            raise TypeError
        if len(node_id) > 2 * MAX_ID_LENGTH:
            return None
        name = self._rewrite_id(node_id.strip())
        if id_problem(name):
            return None
        if len(self._known) >= _KNOWN_IDS:
            self._known.clear()
        names = self._known[node_id] = name, id_key(name)
        return names

    def _refuse(self, reason: str, source: str) -> None:
        names = self._known.get(source) or self._learn(source)
        self._reject(reason, names[0] if names else None)


def _optional_fields(entry: dict) -> tuple[str | None, float, float]:
    sigma, t = entry.get("sigma"), entry.get("t", 0)
    if sigma is None or sigma == 0:  # firmware writes 0 for "unknown"
        sigma = nan
    elif type(sigma) not in _NUMBERS or not 0 < sigma <= MAX_RANGE_M:
        return "bad_sigma", nan, nan
    if type(t) is float and not -inf < t < inf:
        return "malformed", nan, nan
    # A time in another form is one more wrong clock: the range is stamped on arrival.
    return None, sigma, t if type(t) in _NUMBERS and 0 < t < 1e18 else nan
