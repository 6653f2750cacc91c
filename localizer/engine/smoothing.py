"""The best tracks after the fact, from a whole log.

The engine has first run over the log as it would live. That gives the calibration, each node's
statuses, and a guide to where it went. Each node that moved is then smoothed under the final model,
and again from that result, so that nodes which range to each other agree. A node that never moved
is where the last cycle put it.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.base.rangelog import RangeLog
from localizer.base.records import Records
from localizer.engine.following import white_variance
from localizer.engine.inbox import Inbox
from localizer.engine.site import Site
from localizer.engine.tables import Readings
from localizer.engine.tracks import BLANKS, Tracks, check_size
from localizer.model.radio import Model
from localizer.network.covariance import radii_95
from localizer.network.graph import lengths
from localizer.tracking.predict import WALKING
from localizer.tracking.smooth import Observation, smooth

_ROUNDS = 2
_SURER = 0.1  # of the calibration's variance: each pass would let a track stray further from it
_NEAR_S = 0.5  # a guide is good to linearize at, within this time of one of its points
_MOVING = 0.1  # m/s: a smoothed node that is slower stands still


@dataclass(frozen=True, eq=False)
class _Path:
    """Where one node was at some times, less the site's origin, and how well that is known."""

    t: Floats
    positions: Floats  # (times, 3)
    radii: Floats
    variances: Floats  # along any one axis

    def at(self, t: Floats) -> "_Path":
        columns = [np.interp(t, self.t, c) for c in (*self.positions.T, self.radii, self.variances)]
        return _Path(t, np.column_stack(columns[:3]), columns[3], columns[4])

    def gaps(self, t: Floats) -> Floats:
        """Return how far each time is from the nearest of its own."""
        after = np.minimum(np.searchsorted(self.t, t), len(self.t) - 1)
        return np.minimum(np.abs(self.t[after] - t), np.abs(t - self.t[after - 1]))


@kernel
def _fill_whites(seen: Records[Observation], sigmas: Floats, model: Model, jitter: Floats) -> None:
    for r in range(len(seen)):
        seen[r].white = white_variance(model, jitter, seen[r].kind, seen[r].reading, sigmas[r] ** 2)


def _observations(
    site: Site, row: int, readings: Readings, paths: dict[int, _Path]
) -> Records[Observation]:
    nodes, peers = site.nodes, (readings["source"] + readings["target"] - row).astype(np.int64)
    seen, t = Observation.zeros(len(readings)), readings["t"].copy()
    seen["t"], seen["kind"], seen["reading"], seen["key"] = (
        t,
        readings["kind"],
        readings["value"],
        peers,
    )
    seen["bias"], seen["peer"] = (
        nodes["offset"][row] + nodes["offset"][peers],
        nodes["position"][peers],
    )
    seen["peer_variance"] = (
        nodes["covariance"][peers, 0, 0] / 2 + nodes["covariance"][peers, 1, 1] / 2
    )
    for peer in paths.keys() & set(np.unique(peers).tolist()):
        there = paths[peer].at(t[mine := peers == peer])
        seen["peer"][mine], seen["peer_variance"][mine] = there.positions, there.variances
    guide, gaps = paths[row].at(t), paths[row].gaps(t)
    seen["guide"], seen["guide_radius"], seen["guided"] = (
        guide.positions,
        guide.radii + WALKING * gaps,
        gaps <= _NEAR_S,
    )
    _fill_whites(seen, readings["sigma"].copy(), site.model, site.links.jitter)
    return seen[np.isfinite(seen["peer"][:, 0] + seen["peer_variance"])]


def _readings_by_node(site: Site, log: RangeLog) -> tuple[Readings, list[Ints]]:
    """Return the log's readings in time order, and which of them each of the site's nodes has."""
    inbox = Inbox(site.roster, Counter())
    inbox.add(log)
    readings = inbox.take(np.inf)
    ends = np.column_stack([readings["source"], readings["target"]]).ravel()
    order = np.argsort(ends, kind="stable")
    return readings, np.split(
        order // 2, np.searchsorted(ends[order], np.arange(1, len(site.nodes)))
    )


def smoothed(site: Site, log: RangeLog, live: Tracks, guides: Floats, times: Floats) -> Tracks:
    """Return the tracks at `times`. `live` has some of those cycles, and `guides` its positions as
    the engine holds them: three wide, and less the origin."""
    check_size(len(times), len(live.ids))
    following, last, shown = np.searchsorted(live.t, times), live.last, live.positions.shape[2]
    tracks = replace(
        live,
        t=times,
        listed=live.listed[following],
        **{name: getattr(live, name)[following] for name in BLANKS},
    )
    (readings, own), rows = _readings_by_node(site, log), site.roster.rows_of(live.ids).tolist()
    paths = {}
    for column, row in enumerate(rows):
        placed = ~np.isnan(live.accuracy[:, column])
        if site.nodes[row].gridded:  # its posterior is not Gaussian, so it keeps its live rows
            continue
        if row < len(last.ids) and last.moved[row] and placed.any():
            variances = np.trace(live.covariances[placed, column], axis1=1, axis2=2) / shown
            paths[row] = _Path(
                live.t[placed], guides[placed, column], live.accuracy[placed, column], variances
            )
        elif row < len(last.ids):
            for name in BLANKS:
                getattr(tracks, name)[:, column] = getattr(live, name)[
                    placed.nonzero()[0].max(initial=0), column
                ]
    model = site.model.copy()
    model["covariance"] *= _SURER
    for round_ in range(_ROUNDS):
        for column, row in enumerate(rows):
            if row in paths:
                seen, heights = (
                    _observations(site, row, readings[own[row]], paths),
                    site.nodes["heights"][row].copy(),
                )
                motion, covariances = smooth(seen, times, model, heights, site.dim)
                radii = np.maximum(paths[row].at(times).radii, radii_95(covariances, shown))
                paths[row] = _Path(
                    times, motion[:, :3], radii, np.trace(covariances, axis1=1, axis2=2) / site.dim
                )
                if round_ == _ROUNDS - 1:
                    _write_track(tracks, column, motion, covariances, site.roster.origin)
    for column, row in enumerate(rows):
        _write_statuses(tracks, column, readings["t"][own[row]], site.nodes[row].stale_after)
    return tracks


def _write_track(
    tracks: Tracks, column: int, motion: Floats, covariances: Floats, origin: Floats
) -> None:
    shown, placed = tracks.positions.shape[2], ~np.isnan(tracks.accuracy[:, column])
    doubt = np.fmax(lengths(tracks.alternatives[:, column] - tracks.positions[:, column]), 0.0)
    tracks.positions[placed, column] = (motion[:, :3] + origin)[placed, :shown]
    tracks.velocities[placed, column] = motion[placed, 3 : 3 + shown]
    tracks.covariances[placed, column] = covariances[placed, :shown, :shown]
    tracks.accuracy[placed, column] = (radii_95(covariances, shown) + doubt)[placed]
    tracks.moving[:, column] = lengths(tracks.velocities[:, column]) > _MOVING


def _write_statuses(tracks: Tracks, column: int, heard: Floats, stale_after: float) -> None:
    """A node is listed from its first range, and is stale by its own ranges, not by the next
    cycle's."""
    status, latest = (
        tracks.status[:, column],
        np.r_[-np.inf, heard][np.searchsorted(heard, tracks.t, "right")],
    )
    tracks.heard[:, column] = latest
    tracks.listed[:, column] &= (latest > -np.inf) | (status == "anchor")
    placed = (status != "anchor") & (status != "unlocated")
    status[placed] = np.where(
        np.isnan(tracks.alternatives[placed, column, 0]), "located", "ambiguous"
    )
    status[placed & (tracks.t - latest > stale_after)] = "stale"
