"""Which nodes are followed as tracks, and when they leave or rejoin the resting network."""

import math

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.engine.motion.filter import MODELS, SENSE, TRACK
from localizer.engine.motion.follow import World, check_tracks, project, recalibrate, run_readings
from localizer.engine.motion.starts import find_starts
from localizer.engine.records import ANCHOR, READING, RECENT, UNLOCATED, Table
from localizer.engine.site import Site
from localizer.engine.summary import USUAL_JITTER, restart
from localizer.estimate.errors import OFFSET, SCALE, unit_of
from localizer.estimate.network import KINDS, RANGING

_SHORTEST_REST, _LONGEST_REST = 2.0, 120.0  # before rejoining; longer for one that moves much
_START_COST = 1.0  # seconds that each start adds to the wait
_LINK_LIFE = 30.0  # seconds for which a mover keeps a silent link
_MEMORY = 1800.0  # seconds for which a mover's ranges count towards the calibration


@kernel
def _restart_links(links: Array, rows: Ints, since: Floats, jitter: Floats) -> None:
    scratch = np.empty(2 * RECENT)
    for k in rows:
        links[k].scatter_count = 0.0
        restart(links[k], max(since[links[k].low], since[links[k].high]), jitter, scratch)


class Movers:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._tracks = Table(TRACK)
        self._senses = np.zeros(len(KINDS), SENSE)
        self._axes = site.model["multiplicative"].copy()
        self._calibration = site.model[RANGING]["calibration"].copy()
        self._first = -math.inf  # the time of the cycle's earliest reading
        self._swept = self._faded = -math.inf
        self._taught_for = _MEMORY * bool(site.model["evidence"].any())
        self._news = False

    @property
    def residual(self) -> float:
        return math.sqrt(self._senses["residual"].max())

    def departed(self) -> Bools:
        """Return which nodes have left the place where their links were measured."""
        slots = self._site.nodes["track"]
        gone = slots >= 0
        gone[gone] = self._tracks.rows["departed"][slots[gone]]
        return gone

    def shift_times(self, by: float) -> None:
        for name in ("t", "sure", "linked", "stirred", "still", "looked"):
            self._tracks.rows[name] += by
        self._swept += by
        self._faded += by

    def follow(self, readings: Array, found: Ints, t: float) -> bool:
        """Use a cycle's readings, before the resting network does. Say if it has news in them."""
        self._news = len(readings) > 0
        if not self._news:
            return False
        site, nodes = self._site, self._site.nodes
        rows = np.flatnonzero(nodes["track"] >= 0)
        news = True
        if len(rows):
            evidence = site.model[RANGING]["evidence"]
            before = evidence[OFFSET, OFFSET]
            self._recalibrate(rows)
            news = run_readings(self._world(), readings, found)
            news |= bool(evidence[OFFSET, OFFSET] > before)
            self._fade(t)
            sense, radio = self._senses[RANGING], site.model[RANGING]
            if sense["weight"] > 10 and not radio["multiplicative"]:
                site.links.most_jitter[RANGING] = 1.5 * math.sqrt(sense["variance"]) + 0.05
        started, strayed, since = find_starts(site, nodes["heard"] >= readings["t"][0])
        if len(strayed):
            self._void_links(strayed, since)
            site.roster.unplace(strayed)
        if len(started):
            nodes["restless"][started] += _START_COST
            self._begin(started)
            rows = np.flatnonzero(nodes["track"] >= 0)
        if len(rows):
            self._check(
                rows[nodes["heard"][rows] > self._tracks.rows["looked"][nodes["track"][rows]]]
            )
            self._rejoin(np.flatnonzero(nodes["track"] >= 0))
            self._sweep(t)
        self._first = readings["t"][0]
        return news

    def finish(self, t: float, stale_after: float) -> None:
        """Follow the nodes that the resting network could not hold, and bring all to time t."""
        nodes = self._site.nodes
        if self._news:
            self._adopt()
        rows = np.flatnonzero(nodes["track"] >= 0)
        if len(rows):
            self._recalibrate(rows)
            out = np.zeros((len(rows), 4, 3))
            project(self._world(), rows, t, stale_after, out)
            nodes["position"][rows], nodes["covariance"][rows] = out[:, 3], out[:, :3]

    def _world(self) -> World:
        site = self._site
        return World(
            site.nodes, site.links.rows, self._tracks.rows, site.model, self._senses,
            site.dim, site.floor,
        )  # fmt: skip

    def _recalibrate(self, rows: Ints) -> None:
        now = self._site.model[RANGING]["calibration"].copy()
        change, self._calibration = now - self._calibration, now
        recalibrate(self._world(), rows, change[OFFSET], change[SCALE])

    def _fade(self, t: float) -> None:
        """Let old evidence give way: soon at first, while the tracks that gave it were rough."""
        dt, self._faded = min(max(t - self._faded, 0.0), 1.0), t
        self._taught_for = min(self._taught_for + dt, _MEMORY)
        for name in ("evidence", "pull"):
            self._site.model[name] *= 1 - dt / (self._taught_for + 1.0)

    def _begin(self, rows: Ints) -> None:
        """Give these nodes tracks, at rest where they are, to be placed afresh when they can be."""
        site, nodes, dim = self._site, self._site.nodes, self._site.dim
        model, followed = site.model, np.flatnonzero(nodes["track"] >= 0)
        if not len(followed):
            self._calibration = model[RANGING]["calibration"].copy()
        untaught = (self._senses["weight"] < 10) | (self._axes != model["multiplicative"])
        jitter = np.where(site.links.jitter > 0, site.links.jitter, USUAL_JITTER)
        jitter[RANGING] /= unit_of(model[RANGING], model["reach"][RANGING])
        self._senses["variance"][untaught] = (jitter**2 + 0.25 * model["noise"] ** 2)[untaught]
        self._senses["weight"][untaught], self._senses["strays"][untaught] = 3.0, 0.05
        self._axes = model["multiplicative"].copy()
        if len(self._tracks.rows) + len(rows) > len(self._tracks.store):  # close the gaps first
            self._tracks.keep(nodes["track"][followed])
            nodes["track"][followed] = np.arange(len(followed))
        first = len(self._tracks.rows)
        self._tracks.resize(first + len(rows))
        nodes["track"][rows] = first + np.arange(len(rows))
        nodes["surveyed"][rows] = False
        tracks, heard = self._tracks.rows[first:], nodes["heard"][rows]
        tracks["chances"] = tracks["habits"] = 1 / MODELS
        tracks["t"] = tracks["linked"] = tracks["still"] = heard
        tracks["sure"] = tracks["stirred"] = tracks["looked"] = -np.inf
        tracks["home"] = tracks["stay"] = nodes["position"][rows]
        tracks["departed"] = nodes["status"][rows] == UNLOCATED
        tracks["stay_radius"] = 0.1
        tracks["anchored"] = 0.5
        tracks["states"][:, :, 0, :dim] = np.nan_to_num(nodes["position"][rows, None, :dim])
        variances = np.nan_to_num(nodes["accuracy"][rows]) ** 2 / 6
        tracks["covariances"] = variances[:, None, None, None] * np.eye(9)
        nodes["position"][rows, 2] = np.nan_to_num(nodes["position"][rows, 2])

    def _check(self, rows: Ints) -> None:
        site, nodes = self._site, self._site.nodes
        if not len(rows):
            return
        check_tracks(self._world(), rows, site.graph.neighbours, np.zeros(1, READING))
        broken = ~(nodes["covariance"][rows, 0, 0] >= 0)  # by rounding, among coincident nodes
        lost = broken | (nodes["status"][rows] == UNLOCATED)
        new = rows[~lost & ~nodes["placed"][rows]]
        nodes["placed"][new] = True
        site.revision += len(new)
        if lost.any():
            self._void_links(rows[lost & nodes["placed"][rows]], nodes["heard"])
            site.roster.unplace(rows[lost])

    def _adopt(self) -> None:
        """Track the nodes, just heard, that hang on moving ones or have lost resting links."""
        site, nodes = self._site, self._site.nodes
        left = ~nodes["surveyed"] & (nodes["track"] < 0) & (nodes["status"] != ANCHOR)
        if not left.any():
            return
        left &= nodes["heard"] >= self._first
        pairs, followed = site.graph.pairs, nodes["track"] >= 0
        hanging = np.zeros(len(nodes), bool)
        hanging[pairs[followed[pairs[:, 0]] | followed[pairs[:, 1]]]] = True
        hanging &= site.graph.degrees > 1
        rows = np.flatnonzero(left & (hanging | (nodes["status"] != UNLOCATED)))
        if len(rows):
            self._begin(rows)
            self._check(rows)

    def _rejoin(self, rows: Ints) -> None:
        """Hand back the nodes that have rested, if they have links enough to others at rest."""
        site, nodes, slots = self._site, self._site.nodes, self._site.nodes["track"][rows]
        still = self._tracks.rows["still"][slots]
        wait = np.clip(2 * nodes["restless"][rows] - 3, _SHORTEST_REST, _LONGEST_REST)
        rested = nodes["heard"][rows] - still >= np.maximum(wait, 2 * nodes["period"][rows])
        if not rested.any():
            return
        gone, since = self.departed(), np.full(len(nodes), -np.inf)
        since[rows] = np.where(gone[rows], still, -np.inf)
        resting, pairs = nodes["track"] < 0, site.graph.pairs
        resting[rows[rested]] = True
        current = site.links.rows["heard"] >= since[pairs].max(axis=1)
        usable = current & resting[pairs].all(axis=1)
        counts = np.bincount(pairs[usable].ravel(), minlength=len(nodes))
        rows = rows[rested & (counts[rows] >= site.dim)]
        self._void_links(rows[gone[rows]], since)
        nodes["track"][rows], nodes["moving"][rows], nodes["velocity"][rows] = -1, False, 0.0

    def _void_links(self, rows: Ints, since: Floats) -> None:
        """These nodes are somewhere new: keep only what their links have read since they came."""
        if not len(rows):
            return
        site, nodes, links = self._site, self._site.nodes, self._site.links
        nodes["arrived"][rows] = since[rows]
        moved = np.zeros(len(nodes), bool)
        moved[rows] = True
        touched = np.flatnonzero(moved[site.graph.pairs].any(axis=1))
        _restart_links(links.rows, touched, nodes["arrived"].copy(), links.jitter)
        if not links.rows["count"][touched].all():
            links.keep(links.rows["count"] > 0)
        site.revision += 1

    def _sweep(self, t: float) -> None:
        """Now and then, drop the links that movers have left behind."""
        if t < self._swept + _LINK_LIFE / 3:
            return
        self._swept, site = t, self._site
        gone, pairs = self.departed(), site.graph.pairs
        life = np.maximum(_LINK_LIFE, 4 * site.nodes["period"])
        latest = np.where(gone, site.nodes["heard"] - life, -np.inf)
        kept = site.links.rows["heard"] >= latest[pairs].max(axis=1)
        if not kept.all():
            site.links.keep(kept)
