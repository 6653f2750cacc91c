"""Range messages: the payload's format, and a parser that nothing on the wire can upset."""

from array import array
from collections.abc import Callable
from math import inf, nan

import numpy as np
from pydantic_core import from_json

from localizer.base.ids import id_key, id_problem
from localizer.base.limits import MAX_ID_LENGTH, MAX_RANGE_M, MIN_RANGE_M
from localizer.base.rangelog import RangeLog
from localizer.base.rssi import MAX_RSSI_DBM, MIN_RSSI_DBM, range_from_rssi
from localizer.io.mqtt.packets import MAX_PAYLOAD_BYTES

MAX_BATCH = 20_000

REASONS = {
    "retained": "a retained range is old news; publish ranges without the retain flag",
    "too_large": f"the payload is over {MAX_PAYLOAD_BYTES >> 20} MiB",
    "batch_too_long": f"the batch holds over {MAX_BATCH} ranges",
    "malformed": 'it is not JSON of the form {"target": "a1", "range": 4.21}',
    "malformed_espresense": 'it is not JSON of the form {"distance": 4.21}',
    "bad_id": f"an id is empty, over {MAX_ID_LENGTH} characters, or holds / + # or a control code",
    "self_range": "source and target are the same node",
    "bad_range": f"the range is not from {MIN_RANGE_M:.0f} to {MAX_RANGE_M:.0f} m",
    "bad_rssi": f"rssi is not from {MIN_RSSI_DBM:.0f} dBm to below {MAX_RSSI_DBM:.0f}",
    "bad_sigma": f"sigma is not from 0 to {MAX_RANGE_M:.0f} m",
}

_NUMBERS = (float, int)  # matched by exact type, since true and false are ints too
_KNOWN_IDS = 50_000
_NONE_GIVEN: tuple[str | None, float, float, bool] = (None, nan, nan, False)
_LATEST_T = 1e18


class RangeParser:
    """Collects the good ranges of many messages. One bad entry does not spoil its batch.

    `reject(reason, source)` hears of each message or entry dropped. It is given None for a source
    that is itself bad. `rewrite_id` sees every id before anything else does.

    Rows join the end of the columns and leave from their start. So while one thread parses,
    another may `take` as many as it knows to be complete.
    """

    def __init__(
        self,
        reject: Callable[[str, str | None], None],
        rewrite_id: Callable[[str], str] = lambda node_id: node_id,
    ) -> None:
        self._reject = reject
        self._rewrite_id = rewrite_id
        self._known: dict[str, tuple[str, str]] = {}  # as sent -> as passed on, as compared
        self._sources: list[str] = []
        self._targets: list[str] = []
        self._ranges, self._sigmas, self._times = array("d"), array("d"), array("d")
        self._marks = bytearray()  # 1 for signal strength

    def __len__(self) -> int:
        return len(self._marks)

    def take(self, count: int | None = None) -> RangeLog:
        """Remove the oldest `count` ranges, or all. `t` is on the sender's clock, or NaN."""
        rows = slice(len(self) if count is None else count)
        log = RangeLog(
            t=np.frombuffer(self._times[rows]),
            sources=self._sources[rows],
            targets=self._targets[rows],
            ranges=np.frombuffer(self._ranges[rows]),
            sigma=np.frombuffer(self._sigmas[rows]),
            signal_strength=np.frombuffer(self._marks[rows], np.bool_),
        )
        del self._sources[rows], self._targets[rows], self._marks[rows]
        del self._ranges[rows], self._sigmas[rows], self._times[rows]
        return log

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
        known, reject = self._known, self._reject
        origin = known.get(source) or self._learn(source)
        if origin is None:
            return reject("bad_id", None)
        source, source_key = origin
        for entry in entries:
            try:
                target, distance = entry["target"], entry.get("range")
                peer = known.get(target) or self._learn(target)
            except (KeyError, TypeError):
                reject("malformed", source)
                continue
            if type(distance) not in _NUMBERS:
                rssi = entry.get("rssi")
                if distance is not None or type(rssi) not in _NUMBERS:
                    reject("malformed", source)
                    continue
                if not MIN_RSSI_DBM <= rssi < MAX_RSSI_DBM:
                    reject("bad_rssi", source)
                    continue
                distance = range_from_rssi(rssi)
                entry = {**entry, "signal_strength": True}
            if not MIN_RANGE_M <= distance <= MAX_RANGE_M:
                reject("bad_range", source)
            elif peer is None:
                reject("bad_id", source)
            elif peer[1] == source_key:
                reject("self_range", source)
            else:
                reason, sigma, t, mark = _NONE_GIVEN
                if len(entry) > 2:
                    t = entry.get("t")
                    if len(entry) > 3 or type(t) is not float or not 0 < t < _LATEST_T:
                        reason, sigma, t, mark = _optional_fields(entry)
                if reason:
                    reject(reason, source)
                    continue
                self._sources.append(source)
                self._targets.append(peer[0])
                self._ranges.append(distance)
                self._sigmas.append(sigma)
                self._times.append(t)
                self._marks.append(mark)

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


def _optional_fields(entry: dict) -> tuple[str | None, float, float, bool]:
    """Return the reason to drop an entry, if any, and its sigma, time and signal-strength mark."""
    sigma, t = entry.get("sigma"), entry.get("t", 0)
    if sigma is None or sigma == 0:  # firmware writes 0 for "unknown"
        sigma = nan
    elif type(sigma) not in _NUMBERS or not 0 < sigma <= MAX_RANGE_M:
        return "bad_sigma", nan, nan, False
    if type(t) not in _NUMBERS or not 0 < t < _LATEST_T:
        if type(t) is float and not -inf < t < inf:
            return "malformed", nan, nan, False
        t = nan  # a time in another form is no time: the range is stamped on arrival
    return None, sigma, t, "signal_strength" in entry and entry["signal_strength"] == 1  # or true
