"""The search for mirror images: of single nodes, then of parts."""

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.estimate.frame import is_floppy
from localizer.estimate.local import Web, fix
from localizer.estimate.mirrors.necks import twisted
from localizer.estimate.mirrors.order import Order
from localizer.estimate.mirrors.parts import Parts, reflect
from localizer.estimate.mirrors.sides import height_vote, is_level, ruled_out
from localizer.estimate.mirrors.trials import ABOUT_AS_WELL, FIRM, MARGIN, STRONGEST_VOTE, Trials
from localizer.estimate.network import lengths

_SLACK = 1.7  # stands in, while screening, for a neighbour's own uncertainty
_TORN = 400.0  # sigmas in all, by which a mirror may change a part's links and still be tried
_STRETCH, _LONGEST = 20, 3000  # nodes: the least that can twist, and the most to look among
_NORMALS = np.random.default_rng(0).normal(size=(12, 3))


def search(trials: Trials, focus: Bools, loose: Bools) -> None:
    """Try the nodes in focus, and the parts that hold one, unless they are loose anyway."""
    web, positions = trials.web, trials.positions.copy()
    views = [Parts(web, positions, trials.firm, trials.given)]
    if web.network.dim == 3 and is_level(web):  # there, two nodes are enough for a hinge
        views.append(Parts(web, positions[:, :2].copy(), trials.firm, trials.given))
    _try_nodes(trials, focus & ~loose, views[0].order)
    if is_floppy(web.network):
        _doubt_all_but_the_sure(trials, views[-1])
        return
    for parts in views:
        seen = set()
        for rows, plane in parts:
            key = len(rows), int(rows @ rows), plane is None
            # In a relative frame, it is the smaller side that folds.
            skip = key in seen or (trials.relative and 2 * len(rows) > len(focus))
            skip = skip or bool(np.count_nonzero(~loose[rows]) < min(len(rows), 3))
            if not skip and not trials.moved[rows].any() and _concerns(focus, parts, rows, web):
                _try_part(trials, parts, rows, plane)
            seen.add(key)


def _concerns(focus: Bools, parts: Parts, rows: Ints, web: Web) -> bool:
    """Say whether a part was ambiguous or has other joints. Changes deep inside do not count."""
    inside = np.count_nonzero(focus[rows])
    if not inside or inside > 0.05 * len(rows):
        return bool(inside)
    return bool(focus[web.network.pairs[parts.cut(rows)]].all(axis=1).any())


def _doubt_all_but_the_sure(trials: Trials, parts: Parts) -> None:
    """With hardly a link to spare, a mesh has more layouts than could be tried, and not all are
    mirrors. A node that follows neither from anchors nor from a large body may be a link away."""
    web, runs = trials.web, parts.runs
    meshed = web.meshed(trials.given)
    rows = np.flatnonzero(meshed & (runs > 0) & (np.bincount(runs)[runs] < _STRETCH))
    aside = parts.order.planes[rows, : web.network.dim]
    trials.note(rows, trials.positions[rows] + 2 * web.reach * aside)


def _try_nodes(trials: Trials, focus: Bools, order: Order) -> None:
    web, network, dim = trials.web, trials.web.network, trials.web.network.dim
    degrees = network.graph.degrees
    # A sure node can still be elsewhere if that takes only a link or two to be wrong.
    against = web.count(~trials.firm) + web.count(trials.strains < -FIRM)
    few = dim + 1 + (web.model["blocked"][network.kinds[0]] > 0.08)
    doubtful = (order.supports >= 0) | (degrees - 2 * against <= few)
    rows = np.flatnonzero(doubtful & focus & ~trials.given)
    if not len(rows):
        return
    here, near = trials.positions[rows], trials.near[rows]
    images = reflect(here, order.planes[rows])
    points, costs = fix(web, trials.positions, rows, np.where(trials.given, 1.0, _SLACK), images)
    same = lengths(points[:, 0] - points[:, 2]) < near
    there = np.where(same[:, None], points[:, 1], points[:, 0])
    with np.errstate(invalid="ignore"):
        extra = np.where(same, costs[:, 1], costs[:, 0]) - costs[:, 2]
    hopeful = (extra < ABOUT_AS_WELL + 2) & (lengths(there - points[:, 2]) > near)
    if dim == 3:  # a candidate on the way to an image beyond the bounds is what remains of that
        upright = np.abs(there - here)[:, 2] > 0.7 * lengths(there - here)
        remnant = upright & ruled_out(web.heights[rows], here, images)
        hopeful &= ~remnant | (extra < -MARGIN)
    if not hopeful.any():
        return
    # Among anchors alone nothing gives way, and these costs are already exact.
    alone = ~web.meshed(trials.given)[rows]
    tied = hopeful & alone & (extra < ABOUT_AS_WELL)
    won = tied & (extra - STRONGEST_VOTE * height_vote(here, there, network.floor) < -MARGIN)
    trials.note(rows[tied], there[tied])
    trials.adopt(rows[won], there[won])
    others = np.flatnonzero(hopeful & ~alone)
    for r in others[extra[others].argsort()]:
        trials.attempt(rows[r : r + 1], there[r : r + 1])


def _try_part(trials: Trials, parts: Parts, rows: Ints, plane: Floats | None) -> None:
    web, here, dim, struts = trials.web, trials.positions[rows], parts.dim, False
    if plane is None:
        cut = parts.cut(rows)
        if not len(cut):
            return
        plane, change = parts.hinge(cut)
        if change > _TORN and len(cut) > dim * dim + 1:
            if len(rows) < _STRETCH or len(parts.positions) > _LONGEST or trials.effort <= 0:
                return
            found = twisted(web, parts.positions, trials.given, trials.firm, rows, cut, 1.5 * _TORN)
            if found is None:
                return
            rows, plane = found
            here = trials.positions[rows]
        struts = len(cut) == dim * (dim + 1) // 2
    images = reflect(here, plane)
    if ruled_out(web.heights[rows], here, images).mean() > 0.3:
        return
    trials.attempt(rows, images)
    # On just as many links as stop it moving, a part always has other poses, somewhere.
    for turn, normal in enumerate(_NORMALS[:, :dim] if struts else ()):
        if trials.moved[rows].any() or not np.isnan(trials.alternatives[rows]).any():
            return
        plane = np.zeros(4)
        plane[:dim] = normal / np.linalg.norm(normal)
        plane[3] = plane[:dim] @ here[:, :dim].mean(axis=0)
        trials.attempt(rows, reflect(images if turn % 2 else here, plane))
