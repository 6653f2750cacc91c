"""The starts: first layouts, by methods that fail on different networks.

Growth suits corridors, C shapes and tags among anchors. MDS of shortest paths suits convex sites.
Unfolding suits rough ranges: it is Algorithm 2 with a negative trace weight, which rewards distance
from the centre as maximum variance unfolding does (Weinberger and Saul, 2006).
"""

from collections.abc import Iterator
from copy import copy
from functools import cached_property

import numpy as np

from localizer.base.arrays import Floats
from localizer.edg.gram import classical_mds
from localizer.edg.noisy import algorithm2
from localizer.edg.start import pivot_mds
from localizer.network.calibrated import CalibratedGraph
from localizer.network.graph import UNBOUNDED
from localizer.network.lift import SPARE
from localizer.network.start.anchoring import lay
from localizer.network.start.growth import grow
from localizer.network.start.patches import grow_patches, stitch

_VAST = 10_000  # nodes; over so many, growth drifts too far
_STRETCHES = (0.1, 0.03, 0.01, 0.0, 0.0, 0.0)  # by how much unfolding lengthens links, in turn
_SQUEEZE = 0.3  # of the spare columns that each turn leaves


class Starts:
    """Layouts of one connected network. Anchors are near their places, but not yet on them."""

    def __init__(self, links: CalibratedGraph) -> None:
        self._links, self._network, self._rng = links, links.network, np.random.default_rng(0)
        self._free = copy(links)  # in a shape's own frame no way is up
        self._free.heights = np.tile(UNBOUNDED, (links.graph.n, 1))

    def __iter__(self) -> Iterator[Floats]:
        """Yield starts without end, the most promising first."""
        network, links = self._network, self._links
        heard = network.graph.touching(network.is_anchor)[~network.is_anchor]
        if near_anchors := 2 * np.count_nonzero(heard >= network.dim) >= len(heard):
            yield self.grown(from_anchors=True)
        if links.is_rough:  # growth needs sharp ranges
            yield self.unfolded(pinned=True)
        if vast := network.n > _VAST:
            yield self.scaled()
        if links.silence_cost or not near_anchors:  # a mesh, and not tags that hear anchors alone
            yield self.grown()
        if not vast:
            yield self.scaled()
        while True:
            yield from (self.unfolded(pinned=False), self.unfolded(pinned=True))
            yield self.unfolded(pinned=True) if links.is_rough else self.grown(spread=3.0)

    @cached_property
    def _factor(self) -> Floats:
        graph = self._network.graph
        return pivot_mds(graph.n, graph.pairs, self._links.lengths, self._network.dim + SPARE)

    @cached_property
    def _paths(self) -> Floats:
        return lay(self._factor[:, : self._network.dim].copy(), self._network.anchors)

    def grown(self, *, from_anchors: bool = False, spread: float = 0.0) -> Floats:
        links, positions = self._links, self._network.anchors.copy()
        everything = np.ones(len(positions), bool)
        if from_anchors:
            grow(links, positions, everything, self._network.dim, firm=True)
        patches = grow_patches(self._free, np.isnan(positions[:, 0]), self._rng, spread)
        positions = stitch(links, patches, positions, lambda: self._paths)
        grow(links, positions, everything, 2, firm=True)
        if (left := np.isnan(positions[:, 0])).any():
            positions[left] = lay(self._paths, positions)[left]
            links.relax(positions, np.flatnonzero(left), convex=True)
        return positions

    def scaled(self, shape: Floats | None = None) -> Floats:
        """Let a rough shape, by default that of MDS, take up its links' lengths."""
        shape = self._rng.normal(self._paths if shape is None else shape, 0.01 * self._links.reach)
        self._free.relax(
            shape, np.arange(len(shape)), steps=20, convex=True, enough=0.02 * len(shape)
        )
        return lay(shape, self._network.anchors)

    def unfolded(self, *, pinned: bool) -> Floats:
        """Open folds through the spare columns, then squeeze those out. `pinned` anchors, if there
        are enough, shape the layout while it still has room to turn."""
        links, network, dim = self._links, self._network, self._network.dim
        held = network.is_anchor & (pinned := pinned and network.is_anchor.sum() > dim)
        P = self._rng.normal(self._factor, 0.5 * links.reach)
        if pinned:
            P[:, :dim], P[held, dim:] = np.where(held[:, None], network.anchors, self._paths), 0.0
        squared, weights = links.lengths**2, (links.lengths + 0.2 * links.reach) ** -2.0
        P -= (centre := P.mean(axis=0))
        for stretch in _STRETCHES:
            pull = stretch * float(weights @ squared**2 / (np.sum(P**2) + 1e-12))
            P = algorithm2(
                network.graph.pairs, squared, weights, P,
                trace_weight=-pull, steps=70, mobility=~held / network.graph.degrees,
            ).factor  # fmt: skip
            P = P if pinned else classical_mds(P, P.shape[1])
            P[:, dim:] *= _SQUEEZE if pinned or not stretch else 1.0
        layout = P[:, :dim] + centre[:dim]
        if not pinned:
            return self.scaled(layout)
        links.relax(layout, np.flatnonzero(~held), steps=20, convex=True, enough=0.02 * len(layout))
        return layout
