"""The input of every estimate: which nodes are linked, how long the links read, what is known."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel

RANGING, SIGNAL_STRENGTH = 0, 1
KINDS = ("ranging", "signal_strength")


class Neighbours(NamedTuple):
    """Node i's links are `links[start[i]:start[i + 1]]`, and lead to the same slice of `nodes`."""

    start: Ints
    nodes: Ints
    links: Ints


@kernel
def _fill_neighbours(pairs: Ints, start: Ints, nodes: Ints, links: Ints) -> None:
    filled = np.zeros(len(start), np.int64)
    for k in range(len(pairs)):
        for end in range(2):
            i = pairs[k, end]
            nodes[start[i] + filled[i]] = pairs[k, 1 - end]
            links[start[i] + filled[i]] = k
            filled[i] += 1


@dataclass(frozen=True, eq=False)
class Graph:
    """Who is linked to whom. It outlives the ranges, and so does all that is derived from it."""

    n: int
    pairs: Ints  # (m, 2), each pair once, the lower index first
    systems: dict[tuple[int, int], Any] = field(default_factory=dict, repr=False)

    @cached_property
    def degrees(self) -> Ints:
        return np.bincount(self.pairs.ravel(), minlength=self.n)

    @cached_property
    def neighbours(self) -> Neighbours:
        start = np.zeros(self.n + 1, np.int64)
        np.cumsum(self.degrees, out=start[1:])
        found = Neighbours(start, np.empty(start[-1], np.int64), np.empty(start[-1], np.int64))
        _fill_neighbours(self.pairs, *found)
        return found


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """One summarized range per link. Coordinates are near zero: callers take off an origin."""

    graph: Graph
    ranges: Floats
    variances: Floats  # the part of each link's error that is known: a given sigma, or jitter
    kinds: Ints  # RANGING or SIGNAL_STRENGTH
    anchors: Floats  # (n, dim); NaN for a node that is not an anchor
    anchor_sigmas: Floats  # 0 for an exact survey
    heights: Floats  # (n, 2) bounds on z; infinite where there are none
    stated_sigma: float = np.inf  # the typical given sigma, if most links have one
    floor: float = 0.0  # where z = 0 lies in these coordinates

    @property
    def n(self) -> int:
        return self.graph.n

    @property
    def dim(self) -> int:
        return self.anchors.shape[1]

    @property
    def pairs(self) -> Ints:
        return self.graph.pairs

    @cached_property
    def is_anchor(self) -> Bools:
        return ~np.isnan(self.anchors[:, 0])

    def links_within(self, rows: Ints) -> Ints:
        """Return the links that have both ends among `rows`."""
        inside = np.zeros(self.n, bool)
        inside[rows] = True
        return np.flatnonzero(inside[self.pairs[:, 0]] & inside[self.pairs[:, 1]])

    def part(self, rows: Ints, links: Ints) -> "Network":
        """Return the network of these rows, in rising order, and of these links between them."""
        index = np.empty(self.n, np.int64)
        index[rows] = np.arange(len(rows))
        return replace(
            self,
            graph=Graph(len(rows), index[self.pairs[links]]),
            ranges=self.ranges[links],
            variances=self.variances[links],
            kinds=self.kinds[links],
            anchors=self.anchors[rows],
            anchor_sigmas=self.anchor_sigmas[rows],
            heights=self.heights[rows],
        )


def lengths(vectors: Floats) -> Floats:
    """Return the length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def find_keys(known: Ints, keys: Ints) -> tuple[Ints, Bools]:
    """Return each key's row among `known`, which rise, and whether it is really there."""
    rows = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return rows, known[rows] == keys
