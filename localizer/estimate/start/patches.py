"""Growth where no anchors are at hand: rigid patches, each in its own frame, then stitched."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.estimate.frame import align, thickness
from localizer.estimate.local import Web, relax
from localizer.estimate.start.anchoring import lay
from localizer.estimate.start.growth import grow
from localizer.estimate.start.shapes import small_mds


class Patch(NamedTuple):
    rows: Ints
    points: Floats


def _core(web: Web, seed: int, wanted: Bools, rng: np.random.Generator) -> Ints:
    """Return a few neighbours of the seed that nearly all hear each other."""
    start, nodes, _ = web.neighbours
    dim = web.network.dim
    rows = nodes[start[seed] : start[seed + 1]]
    rows = rows[wanted[rows]]
    core, heard = [seed], np.zeros(web.network.n)
    heard[rows] = 1 + rng.random(len(rows))
    for size in range(1, min(len(rows) + 1, 4 * dim + 1)):
        best = rows[heard[rows].argmax()]
        if heard[best] < max(min(size, dim + 1), size - 2):
            break
        core.append(best)
        heard[nodes[start[best] : start[best + 1]]] += 1
        heard[best] = -np.inf
    return np.array(core)


def grow_patches(web: Web, known: Bools, rng: np.random.Generator, spread: float) -> list[Patch]:
    """Cover the nodes that are not `known` with patches, which overlap where they meet.

    Seeds are the best-linked nodes, or with some `spread` others."""
    n, dim, degrees = web.network.n, web.network.dim, web.network.graph.degrees
    bare, failures, patches = ~known, 0, list[Patch]()
    seeds = np.argsort(-degrees * (1 + spread * rng.random(n)))
    while len(seeds := seeds[bare[seeds]]) and failures < 10 + 2 * len(patches):
        wanted = bare.copy()
        wanted[web.around(np.flatnonzero(bare), np.ones(n, bool))] = True
        core, seeds = _core(web, seeds[0], wanted, rng), seeds[1:]
        if len(core) <= dim:
            failures += 1
            continue
        positions = np.full((n, dim), np.nan)
        positions[core] = small_mds(web, core, dim)
        relax(web, positions, core, convex=True)
        relax(web, positions, core)
        grow(web, positions, wanted, dim)
        rows = np.flatnonzero(~np.isnan(positions[:, 0]))
        patches.append(Patch(rows, positions[rows]))
        bare[rows] = False
    return patches


def stitch(web: Web, patches: list[Patch], positions: Floats, rough: Callable[[], Floats]) -> None:
    """Lay the patches onto the points that `positions` already has, best-held first.

    Anchors are only a guide here: they move with their patch, which may have drifted. Where the
    points leave a turn or a mirror open, the `rough` layout decides."""
    patches = list(patches)
    laid = ~np.isnan(positions[:, 0]) & ~web.network.is_anchor
    while patches:
        held = [np.count_nonzero(~np.isnan(positions[rows, 0])) for rows, _ in patches]
        rows, points = patches.pop(int(np.argmax(held)))
        targets = positions[rows]
        known = ~np.isnan(targets[:, 0])
        alone = not laid.any() and known.sum() == web.network.is_anchor.sum()
        if alone or thickness(targets[known]) > 10 * web.sigma:
            points = lay(points, targets)
        else:
            guide = rough()
            if laid.any():
                guide = align(guide, np.where(laid[:, None], positions, np.nan))
            copies = np.flatnonzero(known).repeat(len(rows))
            targets = np.vstack([guide[rows], targets[copies]])
            points = align(np.vstack([points, points[copies]]), targets)[: len(rows)]
        fresh = ~laid[rows]
        positions[rows[fresh]], laid[rows] = points[fresh], True
