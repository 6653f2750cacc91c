"""The aggregator: finds each reading's link, and keeps every link's summary current."""

import math
from collections import Counter

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import as_int, kernel
from localizer.engine.summary import absorb, restart, summarize
from localizer.engine.tables import RECENT, Link, Links, Node, Nodes, Readings, Table
from localizer.engine.upheaval import note_jump, upheaval
from localizer.model.jitter import learn_jitter, new_histogram, tally
from localizer.model.radio import KINDS
from localizer.network.graph import Graph

_FATES = ("too_many_links", "repeat", "late", "outranked")
_FULL, _REPEAT, _LATE, _OUTRANKED = -1, -2, -3, -4
_LONGEST_AIRTIME_S = 60.0  # that one reading adds to the time for which a node was heard
_UNBENT_M = 0.02  # a moving link shows its jitter if motion can have added no more than this

_SELDOM = 100  # links for each that jumps, at which there can be no upheaval


@kernel
def _find(index: Ints, low: int, high: int) -> int:
    """Return the place in the open-addressed index that holds this pair, or should."""
    key, mask = (low << 32) | high, len(index) - 1
    at = ((low * 2654435761 + high) * 40503 + (high >> 3)) & mask
    while index[at, 0] != key and index[at, 0] != -1:
        at = (at + 1) & mask
    return at


@kernel
def _look_up(
    index: Ints, links: Links, count: int, room: int, readings: Readings, first: int, found: Ints
) -> tuple[int, int]:
    """Write each reading's link, making new ones. Stop early, and say where, if out of room."""
    for r in range(first, len(readings)):
        reading = readings[r]
        low = as_int(min(reading.source, reading.target))
        high = as_int(max(reading.source, reading.target))
        at = _find(index, low, high)
        if index[at, 0] == -1:
            if count == room:
                if room < len(links):  # the stated limit, not the table's size
                    found[r] = _FULL
                    continue
                return count, r
            index[at, 0], index[at, 1] = (low << 32) | high, count
            link = links[count]
            link.low, link.high, link.kind, link.heard = low, high, reading.kind, -np.inf
            count += 1
        found[r] = index[at, 1]
    return count, len(readings)


@kernel
def _fill_index(index: Ints, links: Links) -> None:
    for k in range(len(links)):
        low, high = as_int(links[k].low), as_int(links[k].high)
        at = _find(index, low, high)
        index[at, 0], index[at, 1] = (low << 32) | high, k


@kernel
def _hear(node: Node, t: float, interval: float) -> None:
    if t > node.heard:
        node.airtime += min(t - node.heard, _LONGEST_AIRTIME_S) if node.heard > -np.inf else 0.0
        node.heard = t
    if 1e-3 < interval < np.inf:
        usual = node.period if node.period else interval
        node.period = usual * min(max(interval / usual, 0.1), 3.0) ** 0.1


@kernel
def _absorb_all(readings: Readings, found: Ints, links: Links, nodes: Nodes, jitter: Floats) -> int:
    """Return how many links have jumped."""
    scratch, jumps = np.empty(2 * RECENT), 0
    for r in range(len(readings)):
        if found[r] < 0:
            continue
        reading, link = readings[r], links[found[r]]
        stamp = 2 * reading.call + (reading.source < reading.target)
        if reading.kind > link.kind:  # a pair that can range has no use for signal strength
            found[r] = _OUTRANKED
        elif reading.kind < link.kind:
            link.kind, link.count, link.filled, link.scatter_count = reading.kind, 0, 0, 0.0
        elif reading.t <= link.heard:
            oldest = link.times[(link.newest + 1) % RECENT] if link.filled == RECENT else -np.inf
            if reading.t < max(oldest, nodes[link.low].arrived, nodes[link.high].arrived):
                found[r] = _LATE
            for slot in range(link.filled):
                # Different values in one call are several readings under a shared time.
                same = link.times[slot] == reading.t and (link.stamps[slot] ^ stamp) & 1 == 0
                if same and (link.stamps[slot] != stamp or link.readings[slot] == reading.value):
                    found[r] = _REPEAT
        if found[r] >= 0:
            _hear(nodes[link.low], reading.t, reading.t - link.heard)
            _hear(nodes[link.high], reading.t, reading.t - link.heard)
            link.given += (reading.sigma**2 - link.given) / min(link.count + 1, RECENT)
            resting = max(nodes[link.low].track, nodes[link.high].track) < 0
            absorb(link, reading.value, reading.t, stamp, resting, jitter, scratch)
            jumps += note_jump(link)
    return jumps


@kernel
def _tally_all(links: Links, nodes: Nodes, jitter: Floats, histogram: Floats) -> None:
    for link in links:
        if link.roughness:
            resting = max(nodes[link.low].track, nodes[link.high].track) < 0
            if resting or link.bending < max(_UNBENT_M, 0.5 * jitter[link.kind]):
                tally(histogram, link.kind, link.roughness)
            link.roughness = 0.0
    learn_jitter(histogram, jitter)


@kernel
def _restart_all(links: Links, rows: Ints, since: Floats, jitter: Floats) -> None:
    scratch = np.empty(2 * RECENT)
    for k in rows:
        links[k].scatter_count = 0.0
        restart(links[k], max(since[links[k].low], since[links[k].high]), jitter, scratch)


@kernel
def _summarize_all(values: Floats, sigmas: Floats, starts: Ints, links: Links) -> None:
    scratch = np.empty(len(values))
    for k in range(len(links)):
        link, first, end = links[k], starts[k], starts[k + 1]
        stated = precision = weighted = 0.0
        for r in range(first, end):
            if sigmas[r] > 0.0:
                stated, precision = stated + 1.0, precision + sigmas[r] ** -2
                weighted += values[r] * sigmas[r] ** -2
        link.given = stated / precision if stated else 0.0
        # Two readings cannot outvote each other, so only an absurd gap parts them.
        least = max(math.sqrt(link.given), 0.01 if end - first > 4 else 0.3 + 0.02 * values[first])
        link.scatter = summarize(link, values[first:end], scratch, least) ** 2
        link.scatter_count = link.count - 1
        if stated == link.count == end - first:
            link.value = weighted / precision


class Aggregator:
    """Every link, and how much readings jitter across the site."""

    def __init__(self, limit: int, dropped: Counter[str]) -> None:
        self.table = Table(Link)
        self.histogram, self.jitter = new_histogram(), np.zeros(len(KINDS))
        self._limit, self._dropped = limit, dropped
        self._stale = True
        self._graph = Graph(0, np.zeros((0, 2), np.int64))
        self.reindex()

    @property
    def rows(self) -> Links:
        return self.table.rows

    def graph(self, n: int) -> Graph:
        """Return the graph of all links: the same object until a link or a node comes or goes."""
        if self._stale or self._graph.n != n:
            pairs = np.column_stack([self.rows["low"], self.rows["high"]]).astype(np.int64)
            self._graph, self._stale = Graph(n, pairs), False
        return self._graph

    def kinds(self) -> Ints:
        """Return how many links there are of each kind."""
        return np.bincount(self.rows["kind"], minlength=len(KINDS))

    def reindex(self) -> None:
        self._index = np.full((2 << (len(self.table.store) + 1).bit_length(), 2), -1, np.int64)
        _fill_index(self._index, self.rows)
        self._stale = True

    def keep(self, kept: Bools, node_rows: Ints | None = None) -> None:
        """Remove links, and give the ends of the rest their new rows."""
        self.table.keep(kept)
        if node_rows is not None:
            for end in ("low", "high"):
                self.rows[end] = node_rows[self.rows[end]]
        self.reindex()

    def _links_of(self, readings: Readings) -> Ints:
        found, done = np.empty(len(readings), np.int64), 0
        while True:
            store = self.table.store
            room = max(min(len(store), self._limit), len(self.rows))
            count, done = _look_up(self._index, store, len(self.rows), room, readings, done, found)
            if count > len(self.rows):
                self.table.resize(count)
                self._stale = True
            if done == len(readings):
                return found
            self.table.reserve(min(len(readings) - done, max(count, 1000)))
            self.reindex()

    def _count_drops(self, found: Ints) -> None:
        if found.min() < 0:
            counts = np.bincount(-1 - found[found < 0], minlength=len(_FATES))
            self._dropped += Counter(dict(zip(_FATES, counts.tolist(), strict=True)))

    def absorb(self, readings: Readings, nodes: Nodes) -> tuple[Ints, float | None]:
        """Take in readings, oldest first. Return each one's link, or a negative if dropped, and the
        time of any upheaval."""
        if not len(readings):
            return np.zeros(0, np.int64), None
        found = self._links_of(readings)
        jumps = _absorb_all(readings, found, self.rows, nodes, self.jitter)
        self._count_drops(found)
        # Some link jumps in every cycle of a large site, and then the search is not worth its time.
        worth = jumps * _SELDOM >= min(len(readings), len(self.rows))
        return found, upheaval(self.rows, readings["t"][0]) if worth else None

    def learn_jitter(self, nodes: Nodes) -> None:
        """Learn from the cycle's readings, once it is known which nodes have moved."""
        _tally_all(self.rows, nodes, self.jitter, self.histogram)

    def restart(self, chosen: Bools, since: Floats) -> None:
        """Keep of these links only what they have read since each end's time. Remove the empty."""
        _restart_all(self.rows, np.flatnonzero(chosen), since, self.jitter)
        if not self.rows["count"][chosen].all():
            self.keep(self.rows["count"] > 0)

    def summarize(self, readings: Readings) -> None:
        """Make the links of a network that stood still, each from all its readings at once."""
        found = self._links_of(readings)
        np.minimum.at(self.rows["kind"], found, readings["kind"].astype(np.int8))
        found[readings["kind"] > self.rows["kind"][found]] = _OUTRANKED
        self._count_drops(found)
        order = found.argsort(kind="stable")
        starts = np.searchsorted(found[order], np.arange(len(self.rows) + 1))
        _summarize_all(readings["value"][order], readings["sigma"][order], starts, self.rows)
        for kind in range(len(KINDS)):
            repeated = self.rows[(self.rows["count"] > 1) & (self.rows["kind"] == kind)]
            if len(repeated):
                unit = np.maximum(repeated["value"], 0.3) if kind else 1.0
                self.jitter[kind] = np.median(np.sqrt(repeated["scatter"]) / unit) + 1e-9
