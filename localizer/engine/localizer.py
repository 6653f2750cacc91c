"""The daemon's engine: ranges in, a Solution out, cycle after cycle."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Array, Bools
from localizer.base.defaults import STALE_AFTER_S
from localizer.base.ids import id_key
from localizer.base.limits import Limits
from localizer.base.rangelog import RangeLog
from localizer.base.stopwatch import Stopwatch
from localizer.engine import snapshot
from localizer.engine.devices import Devices
from localizer.engine.forget import forget, to_forget
from localizer.engine.geometry import Anchors, Bounds, Geometry
from localizer.engine.inbox import Ids, as_log
from localizer.engine.keyframes import Keyframes
from localizer.engine.movers import Movers
from localizer.engine.report import report
from localizer.engine.resting import RestingNetwork
from localizer.engine.site import Site
from localizer.engine.solution import Solution
from localizer.engine.tables import ANCHOR
from localizer.model.radio import RANGING, initial_model
from localizer.tracking.building import Plan

_CLOCK_STEP = 30.0  # a step this far back in time means that the caller's clock was reset


class Localizer:
    """Follows a site over time. It has no network and no clock, and is for one thread.

    `anchors` maps ids to surveyed coordinates, and `anchor_sigmas` to how well each is known.
    `dim` is 2 or 3, and follows the anchors by default. `height` bounds z for every other node,
    and `node_heights` for those whose id matches a glob pattern; the first match wins. A node that
    is silent for `stale_after` seconds, or its pattern's in `node_stale_after`, turns stale, and
    after `forget_after` it is forgotten. A `plan` of rooms and floors says where devices that are
    heard by signal strength can be. Given an `executor`, cold starts that only check the standing
    answer run there, not in `step`.
    """

    def __init__(
        self,
        anchors: Anchors | None = None,
        *,
        dim: int | None = None,
        height: Bounds | None = None,
        anchor_sigmas: Mapping[str, float] | None = None,
        node_heights: Sequence[tuple[str, Bounds]] = (),
        stale_after: float = STALE_AFTER_S,
        node_stale_after: Sequence[tuple[str, float]] = (),
        forget_after: float | None = None,
        plan: Plan | None = None,
        limits: Limits | None = None,
        executor: Executor | None = None,
    ) -> None:
        rules = [(id_key(pattern), float(seconds)) for pattern, seconds in node_stale_after]
        if not all(seconds > 0 for _, seconds in [*rules, ("", stale_after)]) or not (
            forget_after is None or forget_after > 0
        ):
            raise ValueError("stale_after and forget_after must be more than 0 seconds")

        def geometry(anchors: Anchors | None, sigmas: Mapping[str, float] | None) -> Geometry:
            checked = Geometry.of(anchors, sigmas, dim, height, node_heights)
            return replace(checked, stale_after=float(stale_after), node_stale_after=rules)

        self._geometry, self._forget_after, self._executor = geometry, forget_after, executor
        self._plan = plan or Plan()
        self.site = Site(geometry(anchors, anchor_sigmas), limits or Limits())
        self._rebuild()
        self._began = math.inf
        self.t = 0.0  # of the last step

    @property
    def dropped(self) -> Counter[str]:
        """How many ranges were not used, by reason."""
        return self.site.dropped

    @property
    def revision(self) -> int:
        """Grows when a node is first placed, comes to rest elsewhere, or is forgotten."""
        return self.site.revision

    @property
    def cold_starts(self) -> int:
        """How often the network was solved from nothing since the anchors were last set."""
        return self._resting.cold_starts

    def add(
        self,
        sources: Ids,
        targets: Ids,
        ranges: ArrayLike,
        t: ArrayLike,
        *,
        sigma: ArrayLike | None = None,
        signal_strength: ArrayLike = False,
    ) -> None:
        """Queue ranges, in metres, for the first step at or after their time.

        `t`, `sigma` (NaN where there is none) and `signal_strength` are each one value, or one
        for each range. Bad ranges raise nothing: they are counted in `dropped`."""
        self.site.inbox.add(as_log(sources, targets, ranges, t, sigma, signal_strength))

    def add_log(self, log: RangeLog) -> None:
        """Queue a batch of ranges, as `add` does."""
        columns = log.sources, log.targets, log.ranges, log.t
        self.add(*columns, sigma=log.sigma, signal_strength=log.signal_strength)

    def step(self, t: float) -> Solution:
        """Run one cycle, and return every node as of time t."""
        if not math.isfinite(t := float(t)):
            raise ValueError(f"t must be a finite number of seconds, not {t}")
        site, watch, failure = self.site, Stopwatch(), ""
        if self._began < math.inf and t < self.t - _CLOCK_STEP:
            self._shift_times(t - self.t)
        self._began, self.t = min(self._began, t), t
        readings = site.inbox.take(t)
        links, upheaval = site.links.absorb(readings, site.nodes)
        if upheaval is not None:
            self._recover(upheaval)
            readings, links = readings[:0], links[:0]  # the links' summaries hold them
        going = to_forget(site, t, self._forget_after)
        watch.lap("links")
        self._devices.classify()
        heard = self._devices.own(readings) & (links >= 0) if site.nodes["gridded"].any() else None
        others = (readings, links) if heard is None else (readings[~heard], links[~heard])
        news = self._movers.follow(*others, t)
        if heard is not None and heard.any():
            self._devices.follow(readings[heard], links[heard], t)
        if len(readings):
            site.links.learn_jitter(site.nodes)
        watch.lap("motion")
        forgotten = forget(site, going) if len(going) else []
        try:
            self._resting.update(watch, news=news)
        except (FloatingPointError, np.linalg.LinAlgError) as error:
            failure = str(error)
            self._unlearn()  # so that the next cycle does not fail in the same way
        self._movers.finish(t)
        watch.lap("motion")
        solution = report(
            site,
            self._resting,
            self._devices,
            t,
            began=self._began,
            forgotten=forgotten,
            residual=self._movers.residual,
            stage_seconds=watch.seconds,
        )
        watch.lap("report")
        return replace(solution, failure=failure) if failure else solution

    def set_anchors(
        self, anchors: Anchors | None, anchor_sigmas: Mapping[str, float] | None = None
    ) -> None:
        """Replace the anchors. If they differ, the next step solves afresh from the same links."""
        geometry = self._geometry(anchors, anchor_sigmas)
        site, old = self.site, self.site.roster.geometry
        for name in ("position", "alternative"):
            site.nodes[name] += old.origin - geometry.origin
        site.roster.set_geometry(geometry)
        if (change := snapshot.compare(geometry, old.dim, old.anchor_ids, old.anchors)) == "same":
            self._resting = RestingNetwork(site, self._executor)
        else:
            self._start_over(keep_parked=change == "amended")

    def snapshot(self) -> dict[str, Array]:
        """Return all that was learned, as plain arrays that `numpy.savez` can write."""
        return snapshot.take(self.site, self._movers.departed(), self.t)

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """Continue from a snapshot. Raises ValueError, and changes nothing, if it is malformed.

        The entries that start with "links." may come from an older snapshot, or be missing."""
        site = Site(self.site.roster.geometry, self.site.limits)
        t, change = snapshot.load(site, arrays)
        self.site, self._began, self.t = site, t, t
        self._rebuild()
        if change != "same":
            self._start_over(keep_parked=change == "amended")

    def _rebuild(self) -> None:
        """Make the stages afresh. All that lasts is in the site."""
        self._resting = RestingNetwork(self.site, self._executor)
        self._movers, self._devices = Movers(self.site), Devices(self.site, self._plan)

    def _unlearn(self) -> None:
        """Drop what was learned of the radios and the anchors. Every node stays where it is."""
        site, nodes = self.site, self.site.nodes
        nodes["position"][nodes["suspect"]] = nodes["anchor"][nodes["suspect"]]
        nodes["offset"], nodes["suspect"], nodes["solved"] = 0.0, False, False
        site.model, site.keyframes = initial_model(), Keyframes.none()
        site.revision += 1
        self._resting = RestingNetwork(site, self._executor)

    def _start_over(self, *, keep_parked: bool, only: Bools | bool = True) -> None:
        """Solve afresh from the links of resting nodes. A tag that stopped ranging as it moved has
        none, so its last position is all that is known of it."""
        site, nodes = self.site, self.site.nodes
        gone, pairs = self._movers.departed(), site.graph.pairs
        site.links.keep(~(gone[pairs[:, 0]] | gone[pairs[:, 1]]))
        parked = keep_parked & ((site.graph.degrees == 0) | nodes["gridded"])
        site.roster.unplace(np.flatnonzero((nodes["status"] != ANCHOR) & ~parked & only))
        nodes["track"], nodes["moving"] = -1, False
        self._unlearn()
        self._rebuild()

    def _recover(self, upheaval: float) -> None:
        """Keep only what the live links have read since an upheaval, and place their nodes anew."""
        site, links = self.site, self.site.links
        links.histogram[RANGING] = links.jitter[RANGING] = 0.0
        links.rows["has_jumped"] = False
        live = (links.rows["heard"] >= upheaval) & (links.rows["kind"] == RANGING)
        moved = (site.graph.count(live) > 0) & (site.nodes["status"] != ANCHOR)
        left = (self._movers.departed() & moved)[site.graph.pairs].any(axis=1)
        links.restart(live | left, np.full(len(site.nodes), upheaval))
        site.nodes["restless"][moved], site.nodes["track"][moved] = 0.0, -1
        if moved.sum() == 1:  # the only live node, which was most likely just carried off
            site.nodes["arrived"][moved] = upheaval
        else:
            site.upheaval = upheaval
        self._start_over(keep_parked=False, only=moved)

    def _shift_times(self, by: float) -> None:
        nodes, links = self.site.nodes, self.site.links.rows
        for times in (
            nodes["heard"],
            nodes["arrived"],
            self.site.keyframes.nodes["t"],
            links["heard"],
            links["taken"],
            links["jumped"],
            links["times"],
        ):
            times += by
        self._movers.shift_times(by)
        self._devices.shift_times(by)
        self._began += by
        self.site.upheaval += by
