"""The search for flips: of single nodes, then of parts."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.model.heights import UPRIGHT, height_vote
from localizer.model.mixture import DECISIVE, GATE, MARGIN
from localizer.network.calibrated import CalibratedGraph
from localizer.network.covariance import loose_nodes, radii_95
from localizer.network.flips.order import Order
from localizer.network.flips.parts import Parts
from localizer.network.flips.sides import anchor_images, is_layer, ruled_out
from localizer.network.flips.suspects import suspect_anchors
from localizer.network.flips.trials import STRONGEST_VOTE, Trials
from localizer.network.frame import reflect
from localizer.network.graph import Network, lengths
from localizer.network.refine import Fit

_TORN = 400.0  # sigmas in all, by which a mirror may change a part's links and still be tried
_STRETCH = 20  # nodes: the least that can twist, or be trusted in an underconstrained mesh
_OFTEN_BLOCKED = 0.08  # a share of links, above which a node needs one more to be sure
_NORMALS = np.random.default_rng(0).normal(size=(12, 3))


@dataclass(frozen=True, kw_only=True, eq=False)
class Flips:
    """What the search found. All but `better` describes the fit as it was given."""

    better: Floats | None  # positions to refine from instead, if some are likelier
    alternatives: Floats  # (n, dim): each ambiguous node's farthest other candidate, else NaN
    loose: Bools  # nodes that can move freely, and so have no position
    suspects: dict[int, Floats]  # anchors that the ranges put elsewhere, worst first, and where

    @property
    def doubtful(self) -> Bools:
        return ~np.isnan(self.alternatives[:, 0]) | self.loose


def find_flips(
    network: Network, fit: Fit, covariances: Floats, focus: Bools | None = None
) -> Flips:
    """Look for mirrored nodes, folded parts and wrong anchors.

    With `focus`, only those nodes have changed since the last search, or were doubtful in it."""
    links, radii = (
        CalibratedGraph(network, fit.model, fit.offsets),
        radii_95(covariances, network.dim),
    )
    trials, positions = Trials(links, fit.positions, radii), fit.positions
    loose = loose_nodes(network, fit) if radii.max() > links.reach else np.zeros(network.n, bool)
    suspects = {} if network.relative else suspect_anchors(trials, fit.offsets)
    focus = np.ones(network.n, bool) if focus is None else focus
    # A changed link may end on the hinge of a part, not in it.
    search(trials, focus | (network.graph.touching(focus & ~network.is_anchor) > 0), loose)
    alternatives = trials.alternatives
    if not network.relative and (found := anchor_images(network, positions)):
        images, free, _ = found
        mirrored = free & ~(lengths(alternatives - positions) > lengths(images - positions))
        alternatives[mirrored] = images[mirrored]
    alternatives[network.is_anchor] = np.nan
    return Flips(better=trials.better(), alternatives=alternatives, loose=loose, suspects=suspects)


def search(trials: Trials, focus: Bools, loose: Bools) -> None:
    """Try the nodes in focus, and the parts that hold one, unless they are loose anyway."""
    links, network, positions = trials.links, trials.network, trials.positions.copy()
    views = [Parts(links, positions, trials.inliers, trials.given)]
    if network.dim == 3 and is_layer(links):  # there, two nodes are enough for a hinge
        views.append(Parts(links, positions[:, :2].copy(), trials.inliers, trials.given))
    meshed = links.graph.touching(trials.given) < links.graph.degrees
    _try_nodes(trials, focus & ~loose, views[0].order, meshed)
    if network.is_underconstrained:
        # There are more layouts than could be tried, and not all are mirrors. A node that follows
        # neither from anchors nor from a large body may be a link away.
        runs, planes = views[-1].runs, views[-1].order.planes
        rows = np.flatnonzero(meshed & (runs > 0) & (np.bincount(runs)[runs] < _STRETCH))
        return trials.note(
            rows, trials.positions[rows] + 2 * links.reach * planes[rows, : network.dim]
        )
    for parts in views:
        seen = set()
        for rows, plane in chain(((rows, None) for rows in parts.unions()), parts.flaps()):
            key = len(rows), int(rows @ rows), plane is None
            # In a relative frame, it is the smaller side that folds.
            skip = key in seen or (network.relative and 2 * len(rows) > network.n)
            skip = skip or bool(np.count_nonzero(~loose[rows]) < min(len(rows), 3))
            seen.add(key)
            if skip or trials.moved[rows].any() or not (inside := focus[rows].mean()):
                continue
            # A few changes deep inside a part do not bear on its joints.
            if inside > 0.05 or focus[links.graph.pairs[parts.cut(rows)]].all(axis=1).any():
                _try_part(trials, parts, rows, plane)


def _try_nodes(trials: Trials, focus: Bools, order: Order, meshed: Bools) -> None:
    links, network, graph = trials.links, trials.network, trials.links.graph
    # A sure node can still be elsewhere if that takes only a link or two to be wrong.
    against = graph.count(~trials.inliers) + graph.count(trials.residuals < -GATE)
    few = network.dim + 1 + (links.model["blocked"][network.offset_kinds] > _OFTEN_BLOCKED)
    doubtful = (order.supports >= 0) | (graph.degrees - 2 * against <= few)
    if not len(rows := np.flatnonzero(doubtful & focus & ~trials.given)):
        return
    here, near = trials.positions[rows], trials.near[rows]
    images = reflect(here, order.planes[rows])
    points, costs = links.fix(trials.positions, rows, ~trials.given, images)
    same = lengths(points[:, 0] - points[:, 2]) < near
    there = np.where(same[:, None], points[:, 1], points[:, 0])
    with np.errstate(invalid="ignore"):
        extra, apart = np.where(same, costs[:, 1], costs[:, 0]) - costs[:, 2], lengths(there - here)
    hopeful = (extra < DECISIVE + 2 * MARGIN) & (lengths(there - points[:, 2]) > near)
    # A candidate on the way to an image beyond the height bounds is only what remains of that.
    upright = np.abs(there - here)[:, -1] > UPRIGHT * apart
    hopeful &= ~(upright & ruled_out(links.heights[rows], here, images)) | (extra < -MARGIN)
    # Among anchors alone nothing gives way, and these costs are already exact.
    tied = np.flatnonzero(hopeful & ~meshed[rows] & (extra < DECISIVE))
    for r in tied if network.dim == 3 else ():
        extra[r] -= STRONGEST_VOTE * height_vote(here[r, 2], there[r, 2], apart[r], network.floor)
    won = tied[extra[tied] < -MARGIN]
    trials.note(rows[tied], there[tied])
    trials.adopt(rows[won], there[won])
    others = np.flatnonzero(hopeful & meshed[rows])
    for r in others[extra[others].argsort()]:
        trials.attempt(rows[r : r + 1], there[r : r + 1])


def _try_part(trials: Trials, parts: Parts, rows: Ints, plane: Floats | None) -> None:
    dim, cut = parts.dim, parts.cut(rows) if plane is None else rows[:0]
    if plane is None:
        if not len(cut):
            return
        plane, change = parts.hinge(cut)
        if change > _TORN and len(cut) > dim * dim + 1:
            worth = len(rows) >= _STRETCH and trials.effort > 0 and not trials.network.is_large
            if not (twist := worth and parts.twist(rows, cut, 1.5 * _TORN)):
                return
            rows, plane = twist
    here = trials.positions[rows]
    images = reflect(here, plane)
    if ruled_out(trials.links.heights[rows], here, images).mean() > 0.3:
        return
    trials.attempt(rows, images)
    if len(cut) == dim * (dim + 1) // 2:
        _try_other_poses(trials, rows, (here, images), dim)


def _try_other_poses(trials: Trials, rows: Ints, poses: tuple[Floats, Floats], dim: int) -> None:
    """On just as many links as stop it moving, a part always has other poses, somewhere."""
    for turn, normal in enumerate(_NORMALS[:, :dim]):
        if trials.moved[rows].any() or not np.isnan(trials.alternatives[rows]).any():
            return
        plane = np.zeros(4)
        plane[:dim] = normal / np.linalg.norm(normal)
        plane[3] = plane[:dim] @ poses[0][:, :dim].mean(axis=0)
        trials.attempt(rows, reflect(poses[turn % 2], plane))
