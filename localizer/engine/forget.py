"""Which nodes to let go of, so that memory stays bounded however many ids pass by."""

import numpy as np

from localizer.base.arrays import Bools, Ints
from localizer.engine.site import Site
from localizer.engine.tables import ANCHOR, UNLOCATED

_VISIT = 3600.0  # seconds of being heard that make a node a resident


def _surplus(site: Site, among: Bools, allowed: int) -> Ints:
    """Return those beyond the allowance: with the fewest links, then the longest silent."""
    rows = np.flatnonzero(among)
    if len(rows) <= allowed:
        return rows[:0]
    order = np.lexsort((site.nodes["heard"][rows], site.graph.degrees[rows]))
    return rows[order[: len(rows) - allowed]]


def to_forget(site: Site, t: float, forget_after: float | None) -> Ints:
    """Return the rows of the nodes that should go."""
    nodes, limits = site.nodes, site.limits
    crowded = len(nodes) > 0.9 * limits.nodes or len(site.links.rows) > 0.9 * limits.links
    few = len(nodes) <= min(limits.stale_visitors, limits.unplaced)
    if few and forget_after is None and not crowded:
        return np.zeros(0, np.int64)
    silence, free = t - nodes["heard"], nodes["status"] != ANCHOR
    free[site.inbox.awaited()] = False
    quiet, placed = silence > nodes["stale_after"], nodes["placed"]
    visitors = free & placed & quiet & (nodes["airtime"] < _VISIT)
    strangers = free & ~placed & (nodes["status"] == UNLOCATED)
    if crowded:  # make room for newcomers, at the expense of ids that never had a position
        allowed = min(limits.unplaced, int(strangers.sum()) // 2)
    else:
        strangers &= quiet | (site.graph.degrees < 2)
        allowed = limits.unplaced
    going = [_surplus(site, visitors, limits.stale_visitors), _surplus(site, strangers, allowed)]
    if forget_after is not None:
        going.append(np.flatnonzero(free & (silence > forget_after)))
    return np.unique(np.concatenate(going))


def forget(site: Site, rows: Ints) -> list[str]:
    """Remove these nodes and their links, and return their ids."""
    names = [site.roster.names[row] for row in rows]
    site.revision += int(site.nodes["placed"][rows].any())
    kept = np.ones(len(site.nodes), bool)
    kept[rows] = False
    new_rows, pairs = np.cumsum(kept) - 1, site.graph.pairs
    site.links.keep(kept[pairs[:, 0]] & kept[pairs[:, 1]], new_rows)
    site.inbox.renumber(new_rows)
    site.roster.keep(kept)
    return names
