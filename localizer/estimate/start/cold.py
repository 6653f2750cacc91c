"""The cold start: several layouts, each brought to its optimum, and the likeliest kept."""

from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

import numpy as np

from localizer.base.arrays import Array, Floats
from localizer.estimate.frame import align, components, frame_of, is_floppy
from localizer.estimate.local import Web, relax
from localizer.estimate.mirrors.sides import to_one_side
from localizer.estimate.network import Network, lengths
from localizer.estimate.refine import Fit
from localizer.estimate.start.growth import grow
from localizer.estimate.start.layouts import layouts
from localizer.estimate.start.optimum import (
    COST,
    FEW_NODES,
    TOO_TIGHT,
    calibrated,
    descend,
    evident,
    is_large,
    misfits,
    optimum,
    refined,
    same_optimum,
)

_EFFORT = 60_000  # the number of starts times a network's size, in links
_SCOUTS, _MOST_STARTS = 3, 12


def _grafted(web: Web, best: Fit, other: Fit) -> Fit:
    """Take over from another fit each region in which that one is the likelier."""
    network, positions = web.network, other.positions
    if frame_of(network.anchors[network.is_anchor]) == "relative":
        positions = align(positions, best.positions, rounds=4)
    apart = lengths(positions - best.positions) > max(0.1 * web.reach, 1.5 * web.sigma)
    regions = components(network, apart & ~network.is_anchor) + 1
    gains = np.bincount(
        regions[network.pairs].max(axis=1), best.links["cost"] - other.links["cost"]
    )
    taken = (gains > 5)[regions] & (regions > 0)
    if not taken.any():
        return best
    positions = np.where(taken[:, None], positions, best.positions)
    return min(best, descend(network, positions, best.model), key=COST)


def _regrown(network: Network, fit: Fit) -> Fit:
    """Clear ever wider surroundings of the broken links, and grow into them from outside."""
    free, everything = ~network.is_anchor, np.ones(network.n, bool)
    for hops in (1, 2, 3, 5):
        web = Web(network, fit.model)
        strains = web.strains(fit.positions)
        few_blocked = bool(np.mean(strains > 5) < 0.02)
        broken = (strains < -5) | (strains > 5) & few_blocked
        if not broken.any():
            break
        cleared = web.count(broken) > 0
        for _ in range(hops):
            cleared = web.touching(cleared & free) > 0
        # What is cut off by that is no guide either.
        groups = components(network, ~cleared) + 1
        kept = np.bincount(groups, np.where(free, 1, 30)) > 60
        cleared = free & (cleared | ~kept[groups])
        if cleared.mean() > 0.6:
            break
        positions = np.where(cleared[:, None], np.nan, fit.positions)
        for least in range(network.dim, 1, -1):
            grow(web, positions, everything, least, firm=True)
        positions = np.where(np.isnan(positions), fit.positions, positions)
        relax(web, positions, np.flatnonzero(cleared), convex=few_blocked)
        fit = _grafted(web, fit, descend(network, positions, fit.model))
    return fit


def _sheet(web: Web, fit: Fit) -> bool:
    """Say whether a mesh in 3-D is so thin that it could buckle and still fit well."""
    if web.network.dim == 2 or not FEW_NODES < web.network.n < 2000 or not web.hint:
        return False
    return bool(np.linalg.eigvalsh(np.cov(fit.positions.T))[0] < (0.4 * web.reach) ** 2)


def _screened(web: Web) -> Iterator[Floats]:
    """Yield the starts that look right before any factorization, then the least bad others."""
    anchors, doubtful = web.network.is_anchor, []
    for layout in islice(layouts(web), 4):
        strains = Web(web.network, calibrated(web, layout)).strains(layout)
        misses = lengths(layout[anchors] - web.network.anchors[anchors])
        flaw = (strains < -4.5).mean() + 0.1 * np.sum(misses > web.reach) / max(len(misses), 1)
        if flaw < 0.02:
            yield layout
        else:
            doubtful.append((flaw, layout))
    yield from (layout for _, layout in sorted(doubtful, key=itemgetter(0)))


def _search(network: Network, model: Array, *, scouting: bool) -> Fit:
    web, fits = Web(network, model), list[Fit]()
    starts = max(_EFFORT // (len(network.ranges) + 6 * network.n), 2)
    starts = 1 if is_floppy(network) else min(starts, _SCOUTS if scouting else _MOST_STARTS)
    for layout in islice(_screened(web) if is_large(network) else layouts(web), starts):
        fit = optimum(web, layout, fits)
        if fits and not same_optimum(fit, fits[0]) and network.n > 4 * FEW_NODES:
            better, fit = sorted([fit, fits[0]], key=COST)
            fits[0] = _grafted(web, better, fit)
        fits = sorted([*fits, fit], key=COST)[:3]
        if len(fits) == 3 and same_optimum(fits[0], fits[2]):
            break
        if evident(network, fits[0]) and (len(fits) == 3 or not _sheet(web, fits[0])):
            break
        if scouting and len(fits) == 2 and misfits(fits[0])[0] > TOO_TIGHT:
            break
    plain = web.hint and not (web.rough or is_large(network) or is_floppy(network))
    if plain and network.n > 4 * FEW_NODES and misfits(fits[0])[0] < TOO_TIGHT:
        return _regrown(network, fits[0])
    return fits[0]


def cold_start(network: Network, model: Array, *, scouting: bool = False) -> Fit:
    """Return the likeliest of several layouts. `model` holds what is assumed of the errors.

    If that is a mere guess, `scouting` makes do with a layout good enough to learn it from."""
    group = components(network, np.ones(network.n, bool))
    positions, fit = network.anchors.copy(), None
    for label in np.argsort(np.bincount(group)):  # the largest comes last, and gives the model
        rows = np.flatnonzero(group == label)
        if not network.is_anchor[rows].all():
            piece = network.part(rows, network.links_within(rows)) if group.any() else network
            fit = _search(piece, model, scouting=scouting)
            positions[rows] = fit.positions
    to_one_side(network, positions, ~network.is_anchor)
    if fit is not None and np.array_equal(positions, fit.positions):
        return fit
    return refined(network, positions, model if fit is None else fit.model)
