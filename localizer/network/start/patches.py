"""Patch stitching (Shang and Ruml, 2004): rigid patches, each grown in its own frame, then
joined."""

from collections.abc import Callable

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.edg.start import pivot_mds
from localizer.network.calibrated import CalibratedGraph
from localizer.network.frame import align, align_held, thickness
from localizer.network.start.anchoring import lay
from localizer.network.start.growth import grow

Patch = tuple[Ints, Floats]  # its rows and their points
_HOLDS = 10.0  # sigmas by which points must stand off one plane, to settle a patch's mirror


def _seed_clique(
    links: CalibratedGraph, seed: int, wanted: Bools, rng: np.random.Generator
) -> Bools:
    """Return a few neighbours of the seed that nearly all hear each other."""
    (start, nodes, _), dim = links.neighbours, links.network.dim
    rows = nodes[start[seed] : start[seed + 1]]
    rows, clique, heard = rows[wanted[rows]], [seed], np.zeros(links.graph.n)
    heard[rows] = 1 + rng.random(len(rows))
    for size in range(1, min(len(rows) + 1, 4 * dim + 1)):
        best = rows[heard[rows].argmax()]
        if heard[best] < max(min(size, dim + 1), size - 2):
            break
        clique.append(best)
        heard[nodes[start[best] : start[best + 1]]] += 1
        heard[best] = -np.inf
    return links.graph.mask(np.array(clique))


def grow_patches(
    links: CalibratedGraph, bare: Bools, rng: np.random.Generator, spread: float
) -> list[Patch]:
    """Cover the `bare` nodes with patches, which overlap where they meet.

    Seeds are the best-linked nodes, or with some `spread` others."""
    graph, dim, bare, failures, patches = (
        links.graph,
        links.network.dim,
        bare.copy(),
        0,
        list[Patch](),
    )
    seeds = np.argsort(-graph.degrees * (1 + spread * rng.random(graph.n)))
    while len(seeds := seeds[bare[seeds]]) and failures < 10 + 2 * len(patches):
        wanted = bare | (graph.touching(bare) > 0)
        clique, seeds = _seed_clique(links, seeds[0], wanted, rng), seeds[1:]
        if len(rows := np.flatnonzero(clique)) <= dim:
            failures += 1
            continue
        positions, within = np.full((graph.n, dim), np.nan), graph.links_within(clique)
        pairs = np.searchsorted(rows, graph.pairs[within])
        positions[rows] = pivot_mds(len(rows), pairs, links.lengths[within], dim)
        links.relax(positions, rows, convex=True)
        links.relax(positions, rows)
        grow(links, positions, wanted, dim, firm=False)
        rows = np.flatnonzero(~np.isnan(positions[:, 0]))
        patches.append((rows, positions[rows]))
        bare[rows] = False
    return patches


def stitch(
    links: CalibratedGraph, patches: list[Patch], positions: Floats, rough: Callable[[], Floats]
) -> Floats:
    """Lay the patches onto the points that `positions` already has, best-held first.

    Anchors are only a guide here: they move with their patch, which may have drifted. Where the
    points leave a turn or a mirror open, the `rough` layout decides."""
    patches, positions, is_anchor = list(patches), positions.copy(), links.network.is_anchor
    laid = ~np.isnan(positions[:, 0]) & ~is_anchor
    while patches:
        held = [np.count_nonzero(~np.isnan(positions[rows, 0])) for rows, _ in patches]
        rows, points = patches.pop(int(np.argmax(held)))
        targets = positions[rows]
        known = ~np.isnan(targets[:, 0])
        alone = not laid.any() and known.sum() == is_anchor.sum()
        if alone or thickness(targets[known]) > _HOLDS * links.sigma:
            points = lay(points, targets)
        else:
            guide = (
                align(rough(), np.where(laid[:, None], positions, np.nan))
                if laid.any()
                else rough()
            )
            points = align_held(points, guide[rows], points[known], targets[known])
        positions[rows[~laid[rows]]], laid[rows] = points[~laid[rows]], True
    return positions
