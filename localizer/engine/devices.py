"""Devices: the nodes that receivers hear by signal strength alone. Each has a posterior over
places.

Receivers hear and are heard, or are anchors. Those that are not surveyed stay in the resting
network, and serve here once it has placed them.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.base.records import Records
from localizer.engine.site import Site
from localizer.engine.tables import ANCHOR, BOTH_ROLES, LOCATED, MUTUAL, UNLOCATED, Nodes, Readings
from localizer.model.radio import NEAR_M, RANGING
from localizer.network.graph import Graph, distinct, find_keys
from localizer.tracking.building import Lattice, Plan, lattice_of
from localizer.tracking.grid import Cells, Sighting, draw, posterior, summarize

_SMOOTH_S = 4.0  # the time constant of a link's smoothed reading
_PATIENCE_S, _PATIENCE = 6.0, 3.0  # a link is silent after this long, and this many of its own gaps
_CADENCE_GAIN = 0.2  # a link's usual gap is a running mean of about its last five
_LONGEST_GAP_S = 20.0  # a longer one means that the device was out of reach
_NEAREST = 16  # receivers round the one that hears a device best, whose silence counts
_LESSON_S = 300.0  # the time in which a link teaches as much as one independent reading
_LEARN_S = 5.0  # between two rounds of learning
_STILL_ROUNDS = 24  # of drawing and learning, for devices that stood still
_MOVED_M = 0.5  # a receiver that has moved so far calls for a new lattice
_HEIGHT_VARIANCE = 0.25  # m², of where on its storey a device is
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fill the unit interval evenly


@dataclass(frozen=True, eq=False)
class _Ground:
    """A lattice, with a row for each receiver in the other arrays."""

    lattice: Lattice
    keys: Ints
    points: Floats
    storeys: Ints
    logs: Cells
    walls: NDArray[np.uint8]
    nearest: Ints


def _log_range(ranges: Floats) -> Floats:
    return np.log(np.maximum(ranges, 0.0) + NEAR_M)


def _ground_of(plan: Plan, site: Site, receivers: Ints) -> _Ground:
    points, origin = site.nodes["position"][receivers], site.roster.origin
    heights = np.subtract(site.roster.geometry.height, origin[2]) if site.dim == 3 else np.zeros(2)
    lattice = lattice_of(Plan() if site.relative else plan, points, heights.tolist(), origin)
    return _Ground(
        lattice=lattice,
        keys=site.nodes["key"][receivers],
        points=points,
        storeys=np.searchsorted(lattice.borders, points[:, 2]),
        logs=np.array([lattice.log_distances(point, NEAR_M) for point in points]),
        walls=np.array([lattice.walls(point) for point in points]),
        nearest=np.array([((points - p) ** 2).sum(axis=1).argsort()[:_NEAREST] for p in points]),
    )


@kernel
def _place(
    nodes: Nodes, rows: Ints, starts: Ints, seen: Records[Sighting], shares: Floats, prior: Cells,
    logs: Cells, walls: NDArray[np.uint8], x: Floats, y: Floats, z: Floats, rooms: Ints,
    losses: Floats, sigma: float, dim: int, shown: int, by_room: Floats, drawn: Ints,
) -> None:  # fmt: skip
    work, out = np.empty((3, len(prior)), np.float32), np.zeros((4, 3))
    for r in range(len(rows)):
        node, storey = nodes[rows[r]], -1
        for k in range(len(z) * (node.status != UNLOCATED)):
            storey = k if abs(node.position[2] - z[k]) < 1e-6 else storey
        p = posterior(
            seen[starts[r] : starts[r + 1]], prior, logs, walls, len(z), losses, sigma, work
        )
        drawn[r] = draw(p, shares[r])
        radius = summarize(p, x, y, z, rooms, storey, shown, out, by_room[r])[1]
        out[3, 2] += _HEIGHT_VARIANCE * (dim == 3)
        node.accuracy = math.sqrt(radius**2 + 4.0 * _HEIGHT_VARIANCE * (shown == 3))
        node.status, node.placed = LOCATED, True
        for a in range(3):
            node.position[a], node.alternative[a] = out[0, a], np.nan
            for b in range(3):
                node.covariance[a, b] = out[1 + a, b]


class Devices:
    def __init__(self, site: Site, plan: Plan) -> None:
        self._site, self._plan = site, plan
        self._graph: Graph | None = None
        self._ground: _Ground | None = None
        self._keys, self._by_room = np.zeros(0, np.int64), np.zeros((0, len(plan.rooms) + 1))
        self._learned, self._draws = -math.inf, 0

    def shift_times(self, by: float) -> None:
        self._learned += by

    def room_probabilities(self) -> tuple[Ints, Floats]:
        """Return the rows of the devices that have a posterior, and its mass in each room and in
        none."""
        if not (len(self._keys) and len(self._site.nodes)):
            return self._keys[:0], self._by_room[:0]
        nodes = self._site.nodes
        rows, there = find_keys(nodes["key"], self._keys)
        if not (here := there & nodes["gridded"][rows]).all():
            self._keys, self._by_room = self._keys[here], self._by_room[here]
        return rows[here], self._by_room

    def classify(self) -> None:
        """Mark the devices, if links have come or gone, or one has turned out to be a receiver."""
        site, nodes = self._site, self._site.nodes
        if (
            site.graph is self._graph
            and not nodes["roles"][nodes["gridded"]].max(initial=0) & MUTUAL
        ):
            return
        self._graph = graph = site.graph
        anchors, ranging = nodes["status"] == ANCHOR, site.links.rows["kind"] == RANGING
        devices = ~anchors & (graph.count(ranging) == 0) & (nodes["roles"] > 0)
        devices &= nodes["roles"] < MUTUAL
        # One link places nothing, and without rooms it takes three receivers to outline a building.
        devices &= graph.degrees > 1
        devices &= bool(self._plan.rooms) or (anchors | (nodes["roles"] >= BOTH_ROLES)).sum() >= 3
        if devices.any():
            # A log may name either end first, so a node with both roles can still be a device.
            hearing = graph.touching(anchors | (nodes["roles"] >= BOTH_ROLES)) > 0
            devices &= np.where(
                nodes["roles"] == BOTH_ROLES, graph.touching(anchors) == graph.degrees, hearing
            )
        site.roster.unplace(np.flatnonzero(nodes["gridded"] & ~devices & ~anchors))
        nodes["gridded"] = devices
        nodes["track"][devices], nodes["moving"][devices] = -1, False

    def own(self, readings: Readings) -> Bools:
        """Return which readings are of a device."""
        devices = self._site.nodes["gridded"]
        return devices[readings["source"]] | devices[readings["target"]]

    def follow(self, readings: Readings, links: Ints, t: float) -> None:
        """Take in the devices' readings of one cycle, each with its link."""
        table, heard = self._site.links.rows, distinct(links)
        where, logs = np.searchsorted(heard, links), _log_range(readings["value"])
        link, means = table[heard], np.bincount(where, logs) / np.bincount(where)
        gaps = np.where(link["cadence"] > 0, np.maximum(link["heard"] - link["taken"], 0.0), np.inf)
        link["level"] += (means - link["level"]) * -np.expm1(-gaps / _SMOOTH_S)
        surplus = np.where(gaps < _LONGEST_GAP_S, gaps - link["cadence"], 0.0)
        usual = link["cadence"] + _CADENCE_GAIN * surplus
        table["cadence"][heard] = np.where(link["cadence"] > 0, usual, _PATIENCE_S)
        table["level"][heard], table["taken"][heard] = link["level"], link["heard"]
        self._observe(heard, np.minimum(gaps, _LONGEST_GAP_S) / _LESSON_S)
        if t >= self._learned + _LEARN_S:
            self._learned = t
            self._learn()

    def place_all(self) -> None:
        """Place devices that stood still, from their links' summaries."""
        table, devices = self._site.links.rows, self._site.nodes["gridded"]
        links = np.flatnonzero(devices[table["low"]] | devices[table["high"]])
        table["level"][links] = _log_range(table["value"][links])
        table["taken"][links], table["cadence"][links] = 0.0, _PATIENCE_S
        for _ in range(_STILL_ROUNDS * (len(links) > 0)):
            self._observe(links, np.full(len(links), 1 / _STILL_ROUNDS))
            self._learn()

    def _receivers(self) -> tuple[_Ground, Ints] | None:
        """Return the ground, made anew if the receivers have changed, and each node's row in it or
        -1."""
        site, nodes, old = self._site, self._site.nodes, self._ground
        placed = ~nodes["gridded"] & (nodes["status"] != UNLOCATED) & (nodes["track"] < 0)
        # An anchor that does not range is a receiver, and bounds the building, before it has heard
        # anyone.
        ranging = site.graph.count(site.links.rows["kind"] == RANGING) > 0
        rows = np.flatnonzero(
            placed & ((nodes["roles"] > 0) | ((nodes["status"] == ANCHOR) & ~ranging))
        )
        if not len(rows):
            return None
        same = old and np.array_equal(old.keys, nodes["key"][rows])
        if not (old and same and np.abs(old.points - nodes["position"][rows]).max() < _MOVED_M):
            self._ground = old = _ground_of(self._plan, site, rows)
        index = np.full(len(nodes), -1)
        index[rows] = np.arange(len(rows))
        return old, index

    def _observe(self, fresh: Ints, lessons: Floats) -> None:
        """Place the devices of the `fresh` links anew, and note a draw for the path loss.

        `lessons` holds the weight of each link's draw, in independent readings."""
        site, nodes, loss = self._site, self._site.nodes, self._site.path_loss
        if (found := self._receivers()) is None:
            return
        (ground, index), (devices, receivers) = found, self._ends(fresh)
        known = index[receivers] >= 0
        fresh, devices, tables, lessons = (
            fresh[known],
            devices[known],
            index[receivers[known]],
            lessons[known],
        )
        if not len(rows := distinct(devices)):
            return
        site.revision += int(not nodes["placed"][rows].all())
        (starts, seen), lattice = self._sightings(rows, ground, index), ground.lattice
        by_room, drawn = (
            np.zeros((len(rows), self._by_room.shape[1])),
            np.zeros(len(rows), np.int64),
        )
        self._draws += 1
        shares = (self._draws + rows.astype(float)) * _GOLDEN % 1
        _place(
            nodes, rows, starts, seen, shares, lattice.prior, ground.logs,
            ground.walls, lattice.x, lattice.y, lattice.z, lattice.rooms, loss.terms, loss.sigma,
            site.dim, site.roster.geometry.shown, by_room, drawn,
        )  # fmt: skip
        if self._plan.rooms and not site.relative:
            self._keys, first = np.unique(np.r_[nodes["key"][rows], self._keys], return_index=True)
            self._by_room = np.vstack([by_room, self._by_room])[first]
        cells, table = drawn[np.searchsorted(rows, devices)], site.links.rows
        floors = np.abs(cells * len(lattice.z) // len(lattice.prior) - ground.storeys[tables])
        draws = np.column_stack(
            [ground.logs[tables, cells], floors, ground.walls[tables, cells], table["level"][fresh]]
        )
        table["lessons"][fresh] = loss.remember(
            table["lessons"][fresh].astype(float),
            lessons,
            draws,
            float(table["lessons"][:, 0].sum()),
        )

    def _sightings(
        self, rows: Ints, ground: _Ground, index: Ints
    ) -> tuple[Ints, Records[Sighting]]:
        """Return what the receivers say of these devices, and where each device's part starts."""
        site, nodes, table = self._site, self._site.nodes, self._site.links.rows
        which = np.full(len(nodes), -1)
        which[rows] = np.arange(len(rows))
        links = np.flatnonzero(np.maximum(which[table["low"]], which[table["high"]]) >= 0)
        devices, receivers = self._ends(links)
        ages = (nodes["heard"][devices] - table["taken"][links]) / np.maximum(
            _PATIENCE * table["cadence"][links], _PATIENCE_S
        )
        live = (ages < 1) & (index[receivers] >= 0) & (table["cadence"][links] > 0)
        owners, receivers, values = (
            which[devices[live]],
            receivers[live],
            table["level"][links[live]],
        )
        site.farthest = max(site.farthest, float(values.max(initial=-np.inf)))
        # A receiver's silence counts once the device has been about for a while, if it hears
        # others.
        best, order = np.zeros(len(rows), np.int64), np.argsort(-values)
        best[owners[order]] = index[receivers[order]]
        near, now = np.flatnonzero(index >= 0)[ground.nearest[best]], nodes["heard"][rows, None]
        silent = ~np.isin(
            np.arange(len(rows))[:, None] * len(nodes) + near, owners * len(nodes) + receivers
        )
        silent &= (nodes["heard"][near] > now - nodes["stale_after"][near]) & (
            (nodes["airtime"][rows, None] > _PATIENCE_S) | (now == 0)
        )
        owners, others = np.r_[owners, np.nonzero(silent)[0]], np.r_[receivers, near[silent]]
        seen, order = Sighting.zeros(len(owners)), np.argsort(owners, kind="stable")
        seen["table"], seen["storey"] = index[others], ground.storeys[index[others]]
        seen["silent"], seen["value"], seen["weight"] = (
            np.arange(len(seen)) >= len(values),
            site.farthest,
            1.0,
        )
        seen["value"][: len(values)], seen["weight"][: len(values)] = (
            values,
            1 - np.maximum(ages[live], 0.0),
        )
        seen["value"] -= (
            site.path_loss.terms[3] + nodes["gain"][rows[owners]] + nodes["gain"][others]
        )
        return np.searchsorted(owners[order], np.arange(len(rows) + 1)), seen.take(order)

    def _ends(self, links: Ints) -> tuple[Ints, Ints]:
        """Return the device of each link, and its other end."""
        low, high = self._site.graph.pairs[links].T
        devices = np.where(self._site.nodes["gridded"][low], low, high)
        return devices, low + high - devices

    def _learn(self) -> None:
        """A receiver's gain is expected to be what its links to the other receivers have shown."""
        site, nodes, table = self._site, self._site.nodes, self._site.links.rows
        if len(links := np.flatnonzero(table["lessons"][:, 0] > 0)):
            devices, receivers = self._ends(links)
            centres = nodes["offset"] * ~nodes["gridded"] * (nodes["roles"] >= BOTH_ROLES)
            nodes["gain"] = site.path_loss.learn(
                table["lessons"][links].astype(float), receivers, devices, nodes["gain"], centres
            )
