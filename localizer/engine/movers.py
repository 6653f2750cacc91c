"""Which nodes are followed as tracks, and when they leave or rejoin the resting network."""

import math

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.engine.fixes import check_tracks
from localizer.engine.following import Course, World, project, run_readings
from localizer.engine.keyframes import MOST_KEYFRAMES, Keyframes, spacing, take_keyframes
from localizer.engine.moved import find_moved
from localizer.engine.site import Site
from localizer.engine.tables import ANCHOR, UNLOCATED, Readings, Table
from localizer.network.graph import lengths
from localizer.tracking.track import Track

_SHORTEST_REST_S, _LONGEST_REST_S = 2.0, 120.0  # before rejoining; longer for one that moves much
_START_COST_S = 1.0  # that each start adds to the wait
_LINK_LIFE_S = 30.0  # for which a mover keeps a silent link
_BATCH = 0.25  # new keyframes join the network once they are this share of those in it
_LONGEST_BATCH_S = 10.0  # and no sooner than this share of their age, up to so long


class Movers:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._tracks, self._courses = Table(Track), Table(Course)
        self._pending = Keyframes.none()
        self._axes = site.model["multiplicative"].copy()
        self._first = math.inf  # the time of the cycle's earliest reading
        self._swept = self._batched = -math.inf
        self._began = math.inf  # when the first keyframe was taken

    @property
    def residual(self) -> float:
        slots = self._site.nodes["track"]
        squares = self._courses.rows["residual"][slots[slots >= 0]]
        return math.sqrt(squares.mean()) if len(squares) else 0.0

    def departed(self) -> Bools:
        """Return which nodes have left the place where their links were measured."""
        slots = self._site.nodes["track"]
        gone = slots >= 0
        gone[gone] = self._courses.rows["departed"][slots[gone]]
        return gone

    def shift_times(self, by: float) -> None:
        for name in ("onset", "checked", "doubted", "linked", "stirred", "still"):
            self._courses.rows[name] += by
        self._tracks.rows["t"] += by
        self._tracks.rows["heard"] += by
        self._pending.nodes["t"] += by
        self._swept, self._batched, self._began = (
            self._swept + by,
            self._batched + by,
            self._began + by,
        )

    def follow(self, readings: Readings, found: Ints, t: float) -> bool:
        """Use a cycle's readings, before the resting network does. Say if it has news in them."""
        self._first = float(readings["t"][0]) if len(readings) else math.inf
        if not len(readings):
            return False
        site, nodes = self._site, self._site.nodes
        if (self._axes != site.model["multiplicative"]).any():  # the error states change meaning
            self._axes, self._courses.rows["basis"] = site.model["multiplicative"].copy(), 0
        news = run_readings(self._world(), readings, found) if len(self._tracks.rows) else True
        heard = nodes["heard"] >= self._first
        if news:
            self._depart(*find_moved(site, heard))
        if len(rows := np.flatnonzero(heard & (nodes["track"] >= 0))):
            self._check(rows)
            rows = rows[nodes["track"][rows] >= 0]
            self._sample(rows, t)
            self._rejoin(rows)
            self._sweep(t)
        return news

    def finish(self, t: float) -> None:
        """Follow the nodes that the resting network could not hold, and bring all to time t."""
        if self._first < math.inf:
            self._adopt()
        if len(rows := np.flatnonzero(self._site.nodes["track"] >= 0)):
            project(self._world(), rows, t, self._site.roster.geometry.shown)

    def _world(self) -> World:
        site, tracks, courses = self._site, self._tracks.rows, self._courses.rows
        return World(
            site.nodes,
            site.links.rows,
            tracks,
            courses,
            site.model,
            site.links.jitter,
            site.dim,
            site.floor,
            site.roster.geometry.middle,
            site.roster.geometry.plane,
        )

    def _depart(self, moved: Ints, onsets: Floats) -> None:
        """Follow the nodes that have moved, and those that cannot stand without them."""
        if len(moved):
            graph, nodes = self._site.graph, self._site.nodes
            nodes["restless"][moved] += _START_COST_S
            self._begin(moved, onsets)
            resting = self._site.resting
            needy = ~self._stands_alone(np.ones(len(graph.pairs), bool), resting) & (
                graph.touching(nodes["track"] >= 0) > 0
            )
            self._begin(
                np.flatnonzero(needy & resting & nodes["solved"] & (nodes["status"] != ANCHOR))
            )

    def _begin(self, rows: Ints, onsets: Floats | float = -math.inf) -> None:
        """Give these nodes tracks, which their first check will start from a fix."""
        nodes = self._site.nodes
        if len(self._tracks.rows) + len(rows) > len(self._tracks.store):  # close the gaps first
            followed = np.flatnonzero(nodes["track"] >= 0)
            self._tracks.keep(nodes["track"][followed])
            self._courses.keep(nodes["track"][followed])
            nodes["track"][followed] = np.arange(len(followed))
        first = len(self._tracks.rows)
        self._tracks.resize(first + len(rows))
        self._courses.resize(first + len(rows))
        nodes["track"][rows], nodes["solved"][rows] = first + np.arange(len(rows)), False
        tracks, courses = self._tracks.rows[first:], self._courses.rows[first:]
        tracks["t"] = courses["linked"] = courses["still"] = nodes["heard"][rows]
        courses["stirred"] = courses["checked"] = -np.inf
        courses["home"] = courses["stay"] = tracks["state"][:, :3] = nodes["position"][rows]
        courses["onset"] = onsets
        courses["departed"] = nodes["status"][rows] == UNLOCATED
        courses["basis"], courses["stay_radius"], courses["sampled"] = -1, 0.1, np.inf

    def _check(self, rows: Ints) -> None:
        site, nodes = self._site, self._site.nodes
        check_tracks(self._world(), rows, site.graph.neighbours)
        broken = ~(nodes["covariance"][rows, 0, 0] >= 0)  # by rounding, among coincident nodes
        lost = broken | (nodes["status"][rows] == UNLOCATED)
        new = rows[~lost & ~nodes["placed"][rows]]
        nodes["placed"][new] = True
        site.revision += len(new)
        if lost.any():
            self._void_links(rows[lost & nodes["placed"][rows]], nodes["heard"])
            site.roster.unplace(rows[lost])

    def _sample(self, rows: Ints, t: float) -> None:
        """Take keyframes of the nodes that have covered ground, and hand them over in batches."""
        site, nodes, courses = self._site, self._site.nodes, self._courses.rows
        slots, graph = nodes["track"][rows], site.graph
        travel = lengths(nodes["position"][rows] - courses["sampled"][slots])
        room = int(_BATCH * MOST_KEYFRAMES) - len(self._pending)
        due = np.argsort(-travel)[
            : min(np.count_nonzero(travel > spacing(site.model, site.links.jitter)), max(room, 0))
        ]
        if len(due):  # a moving neighbour is no anchor, so it is taken along
            taken = graph.around(rows[due], (nodes["track"] >= 0) & (nodes["status"] != UNLOCATED))[
                :MOST_KEYFRAMES
            ]
            courses["sampled"][nodes["track"][taken]] = nodes["position"][taken]
            new = take_keyframes(self._world(), taken, graph.neighbours, site.next_keyframe)
            self._pending, self._began = self._pending.then(new), min(self._began, t)
            site.next_keyframe += len(taken)
        waited = t - self._batched >= min(_BATCH * (t - self._began), _LONGEST_BATCH_S)
        if waited and len(self._pending) > _BATCH * min(len(site.keyframes), 0.9 * MOST_KEYFRAMES):
            site.keyframes, self._pending, self._batched = (
                site.keyframes.then(self._pending),
                Keyframes.none(),
                t,
            )

    def _adopt(self) -> None:
        """Track the nodes, just heard, that hang on moving ones or have lost resting links."""
        site, nodes = self._site, self._site.nodes
        left = ~nodes["solved"] & site.resting & (nodes["status"] != ANCHOR)
        if not (left := left & (nodes["heard"] >= self._first)).any():
            return
        hanging = (site.graph.touching(nodes["track"] >= 0) > 0) & (site.graph.degrees > 1)
        if len(rows := np.flatnonzero(left & (hanging | (nodes["status"] != UNLOCATED)))):
            self._begin(rows)
            self._check(rows)

    def _stands_alone(self, current: Bools, resting: Bools) -> Bools:
        """Return the nodes whose `current` links to resting ones fix them, or are all that they
        have."""
        graph, dim = self._site.graph, self._site.dim
        usable = graph.count(current & resting[graph.pairs[:, 0]] & resting[graph.pairs[:, 1]])
        return usable >= np.clip(graph.count(current), dim, dim + 1)

    def _rejoin(self, rows: Ints) -> None:
        """Hand back the nodes that have rested, if their links to others at rest will do alone."""
        site, nodes = self._site, self._site.nodes
        still = self._courses.rows["still"][nodes["track"][rows]]
        wait = np.clip(2 * nodes["restless"][rows] - 3, _SHORTEST_REST_S, _LONGEST_REST_S)
        rested = nodes["heard"][rows] - still >= np.maximum(wait, 2 * nodes["period"][rows])
        if not rested.any():
            return
        gone, since = self.departed(), np.full(len(nodes), -np.inf)
        since[rows] = np.where(gone[rows], still, -np.inf)
        resting, pairs = site.resting, site.graph.pairs
        resting[rows[rested]] = True
        current = site.links.rows["heard"] >= since[pairs].max(axis=1)
        rows = rows[rested & self._stands_alone(current, resting)[rows]]
        self._void_links(rows[gone[rows]], since)
        nodes["track"][rows], nodes["moving"][rows], nodes["velocity"][rows] = -1, False, 0.0

    def _void_links(self, rows: Ints, since: Floats) -> None:
        """These nodes are somewhere new: keep only what their links have read since they came."""
        if len(rows):
            site = self._site
            site.nodes["arrived"][rows] = since[rows]
            site.links.restart(
                np.isin(site.graph.pairs, rows).sum(axis=1) > 0, site.nodes["arrived"].copy()
            )
            site.revision += 1

    def _sweep(self, t: float) -> None:
        """Now and then, drop the links that movers have left behind."""
        if t < self._swept + _LINK_LIFE_S / 3:
            return
        self._swept, site = t, self._site
        life = np.maximum(_LINK_LIFE_S, 4 * site.nodes["period"])
        latest = np.where(self.departed(), site.nodes["heard"] - life, -np.inf)
        if not (kept := site.links.rows["heard"] >= latest[site.graph.pairs].max(axis=1)).all():
            site.links.keep(kept)
