"""The input of every estimate: which nodes are linked, how long the links read, what is known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.model.radio import SIGNAL_STRENGTH

UNBOUNDED = (-np.inf, np.inf)


class Neighbours(NamedTuple):
    """Node i's links are `links[start[i]:start[i + 1]]`, and lead to the same slice of `nodes`."""

    start: Ints
    nodes: Ints
    links: Ints


@kernel
def _groups(neighbours: Neighbours, needed: Ints) -> Ints:
    start, nodes, _ = neighbours
    n = len(needed)
    left, group, stack = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    top = 0
    for i in range(n):
        left[i], group[i] = start[i + 1] - start[i], -2  # not yet reached
        if left[i] < needed[i]:
            group[i], stack[top] = -1, i
            top += 1
    label, seed = -1, 0
    while top > 0 or seed < n:
        if top == 0:
            if group[seed] == -2:
                label += 1
                group[seed], stack[0], top = label, seed, 1
            seed += 1
            continue
        top -= 1
        i = stack[top]
        for j in nodes[start[i] : start[i + 1]]:
            left[j] -= 1
            if group[j] == -2 and (label >= 0 or left[j] < needed[j]):
                group[j], stack[top] = label, j
                top += 1
    return group


@dataclass(frozen=True, eq=False)
class Graph:
    """Who is linked to whom. It outlives the ranges, and so does all that is derived from it."""

    n: int
    pairs: Ints  # (m, 2), each pair once, the lower index first

    @cached_property
    def degrees(self) -> Ints:
        return np.bincount(self.pairs.ravel(), minlength=self.n)

    @cached_property
    def neighbours(self) -> Neighbours:
        ends = self.pairs.ravel()
        order = np.argsort(ends * len(ends) + np.arange(len(ends)))
        return Neighbours(np.r_[0, self.degrees.cumsum()], ends[order ^ 1], order >> 1)

    def cores(self, needed: Ints) -> Ints:
        """Peel off the nodes with too few links (group -1), and number the groups that remain."""
        return _groups(self.neighbours, needed)

    def components(self, among: Bools) -> Ints:
        """Number the groups that links join, of the nodes `among`; other nodes get -1."""
        return self.cores(np.where(among, -self.n, self.n))

    def entries(self, rows: Ints) -> Ints:
        """Return the places in `neighbours` of these nodes' links, node after node."""
        counts = self.degrees[rows]
        ends = counts.cumsum()
        return np.arange(counts.sum()) + (self.neighbours.start[rows + 1] - ends).repeat(counts)

    def around(self, rows: Ints, allowed: Bools) -> Ints:
        """Return these nodes and their neighbours, as far as they are allowed."""
        found = np.concatenate([rows, self.neighbours.nodes[self.entries(rows)]])
        return distinct(found[allowed[found]])

    def count(self, chosen: Bools) -> Ints:
        """Return how many of the chosen links each node has."""
        return np.bincount(self.pairs[chosen].ravel(), minlength=self.n)

    def touching(self, nodes: Bools) -> Ints:
        """Return how many of each node's links have an end among these nodes."""
        return self.count(nodes[self.pairs[:, 0]] | nodes[self.pairs[:, 1]])

    def links_within(self, nodes: Bools) -> Ints:
        return np.flatnonzero(nodes[self.pairs[:, 0]] & nodes[self.pairs[:, 1]])

    def mask(self, rows: Ints) -> Bools:
        inside = np.zeros(self.n, bool)
        inside[rows] = True
        return inside


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """One summarized range per link. Coordinates are near zero: callers take off an origin."""

    graph: Graph
    ranges: Floats
    variances: Floats  # the part of each link's error that is known: a given sigma, or jitter
    shares: Floats  # of an independent link, that each counts for: the power of its likelihood
    kinds: Ints  # RANGING or SIGNAL_STRENGTH
    anchors: Floats  # (n, dim); NaN for a node that is not an anchor
    anchor_sigmas: Floats  # 0 for an exact survey
    heights: Floats  # (n, 2) bounds on z; infinite where there are none
    keyframes: Bools  # the nodes that are a tag at a past moment, whose offset is held
    relative: bool  # the anchors do not stop the map turning
    stated_sigma: float = np.inf  # the typical given sigma, if most links have one
    floor: float = 0.0  # where z = 0 lies in these coordinates

    @property
    def n(self) -> int:
        return self.graph.n

    @property
    def dim(self) -> int:
        return self.anchors.shape[1]

    @cached_property
    def is_anchor(self) -> Bools:
        return ~np.isnan(self.anchors[:, 0])

    @cached_property
    def is_bounded(self) -> Bools:
        return np.isfinite(self.heights[:, 1] - self.heights[:, 0])

    @cached_property
    def offset_kinds(self) -> Ints:
        """The kind of radio that each node's offset belongs to: that of most of its links."""
        signals = self.graph.count(self.kinds == SIGNAL_STRENGTH)
        return (2 * signals > self.graph.degrees).astype(np.int64)

    @property
    def is_large(self) -> bool:
        """Whether a factorization costs so much that each one must count."""
        return len(self.ranges) > 40_000 and self.n > 2000

    @property
    def is_underconstrained(self) -> bool:
        """Whether links are so scarce that countless layouts fit, and a search is wasted."""
        free = np.count_nonzero(~self.is_anchor & ~self.keyframes)
        return bool(free > 60 and len(self.ranges) < 1.3 * self.dim * free)

    def part(self, nodes: Bools, links: Ints | None = None) -> "Network":
        """Return the network of these nodes, and of these links between them, or of all."""
        links = self.graph.links_within(nodes) if links is None else links
        graph = Graph(int(nodes.sum()), (nodes.cumsum() - 1)[self.graph.pairs[links]])
        by_link = {k: getattr(self, k)[links] for k in ("ranges", "variances", "shares", "kinds")}
        by_node = ("anchors", "anchor_sigmas", "heights", "keyframes")
        return replace(
            self, graph=graph, **by_link, **{k: getattr(self, k)[nodes] for k in by_node}
        )


def lengths(vectors: Floats) -> Floats:
    """Return the length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def distinct(rows: Ints) -> Ints:
    """Return the rows without repeats. On few, this is several times quicker than np.unique."""
    rows = np.sort(rows)
    return np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])


def find_keys(known: Ints, keys: Ints) -> tuple[Ints, Bools]:
    """Return each key's row among `known`, which rise, and whether it is really there."""
    rows = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return rows, known[rows] == keys
