"""The starts: first layouts, by methods that fail on different networks."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import cycle

import numpy as np

from localizer.base.arrays import Floats
from localizer.edg.gram import classical_mds
from localizer.estimate.local import Web, relax
from localizer.estimate.mirrors.sides import is_level
from localizer.estimate.start.anchoring import lay
from localizer.estimate.start.growth import grow
from localizer.estimate.start.patches import grow_patches, stitch
from localizer.estimate.start.shapes import path_mds, unfold

_SPARE = 2
_VAST = 10_000  # nodes


class Starts:
    """Layouts of one connected network. Anchors are near their places, but not yet on them."""

    def __init__(self, web: Web) -> None:
        self._web, self._network = web, web.network
        self._free = copy(web)  # in a shape's own frame no way is up
        self._free.heights = np.tile([-np.inf, np.inf], (web.network.n, 1))
        self._rng = np.random.default_rng(0)
        self._all = np.arange(web.network.n)

    def __iter__(self) -> Iterator[Floats]:
        """Yield starts without end, the most promising first."""
        network = self._network
        heard = self._web.touching(network.is_anchor)[~network.is_anchor]
        near_anchors = 2 * np.count_nonzero(heard >= network.dim) >= len(heard)
        if near_anchors:
            yield self._grown(from_anchors=True)
        pinned = network.is_anchor.sum() > network.dim
        if pinned and not near_anchors and self._web.rough:  # growth needs sharp ranges
            yield from (self._pinned(), self._eased(self._paths), self._grown())
            while True:
                yield from (self._unfolded(0.3), self._pinned(), self._pinned())
        # Growth drifts, so the larger the network, the more it needs anchors along the way.
        if vast := network.n > _VAST:
            yield self._eased(self._paths)
            if not near_anchors and heard.max() > network.dim:
                yield self._grown(from_anchors=True)
        if meshed := self._web.hint > 0 or not near_anchors:
            yield self._grown()
        if not vast:
            yield self._eased(self._paths)
        yield self._unfolded(0.1)
        while True:
            if pinned:
                yield self._pinned()
            yield self._grown(spread=3.0) if meshed else self._among_anchors()
            yield self._unfolded(1.0)

    @cached_property
    def _factor(self) -> Floats:
        return path_mds(self._web, self._network.dim + _SPARE)

    @cached_property
    def _paths(self) -> Floats:
        return self._laid(self._factor[:, : self._network.dim].copy())

    def _laid(self, shape: Floats) -> Floats:
        return lay(shape, self._network.anchors)

    def _grown(self, *, from_anchors: bool = False, spread: float = 0.0) -> Floats:
        web, network = self._web, self._network
        positions, everything = network.anchors.copy(), np.ones(network.n, bool)
        if from_anchors:
            grow(web, positions, everything, network.dim, firm=True)
        patches = grow_patches(self._free, ~np.isnan(positions[:, 0]), self._rng, spread)
        stitch(web, patches, positions, lambda: self._paths)
        grow(web, positions, everything, 2, firm=True)
        if (left := np.isnan(positions[:, 0])).any():
            positions[left] = lay(self._paths, positions)[left]
            relax(web, positions, np.flatnonzero(left), convex=True)
        return positions

    def _eased(self, shape: Floats) -> Floats:
        """Let a rough shape take up its links' lengths, and lay it on the anchors."""
        shape = shape + self._rng.normal(0, 0.01 * self._web.reach, shape.shape)
        relax(self._free, shape, self._all, steps=20, convex=True, enough=0.02 * len(shape))
        return self._laid(shape)

    def _unfolded(self, shake: float) -> Floats:
        noise = self._rng.normal(0, shake * self._web.reach, self._factor.shape)
        return self._eased(unfold(self._web, self._factor + noise, pinned=False))

    def _pinned(self) -> Floats:
        """Let the anchors shape the layout while spare columns still give it room to turn."""
        web, free = self._web, np.flatnonzero(~self._network.is_anchor)
        spare = self._rng.normal(0, 0.5 * web.reach, (self._network.n, _SPARE))
        layout = unfold(web, np.hstack([self._paths, spare]), pinned=True)
        relax(web, layout, free, steps=20, convex=True, enough=0.02 * len(layout))
        return layout

    def _among_anchors(self) -> Floats:
        """Start every node near the anchors' middle, from where convex costs lead outward."""
        network = self._network
        anchors, rows = network.anchors[network.is_anchor], np.flatnonzero(~network.is_anchor)
        positions = network.anchors.copy()
        shake = self._rng.normal(0, 0.3 * self._web.reach, (len(rows), network.dim))
        positions[rows] = anchors.mean(axis=0) + shake
        relax(self._web, positions, rows, steps=20, convex=True)
        return positions


def _level_starts(web: Web, heights: Floats) -> Iterator[Floats]:
    """Solve the plan alone, with each node at its likely height."""
    network, rng = web.network, np.random.default_rng(0)
    rises = heights[web.first] - heights[web.second]
    unbounded = np.tile([-np.inf, np.inf], (network.n, 1))
    plan = Web(
        replace(network, anchors=network.anchors[:, :2].copy(), heights=unbounded), web.model
    )
    room = np.where(
        network.is_anchor, 0.0, np.nan_to_num(np.ptp(network.heights, axis=1), posinf=2)
    )
    doubts = 0.3 * np.hypot(room[web.first], room[web.second])  # of each link's rise
    plan.radii[:] = np.sqrt(np.maximum(web.radii**2 - rises**2 - doubts**2, 0.1 * web.radii**2))
    plan.sigmas += doubts * (np.abs(rises) + 0.7 * doubts) / (plan.radii + doubts + 0.1)
    for layout in Starts(plan):
        yield np.column_stack([layout, heights + room * rng.uniform(-0.1, 0.1, network.n)])


def layouts(web: Web) -> Iterator[Floats]:
    """Yield starts without end. In a low hall, every other one is found in two dimensions."""
    network = web.network
    if network.dim == 2:
        yield from Starts(web)
    low, high = network.heights.T
    bounded, anchors = np.isfinite(high - low), network.anchors[network.is_anchor]
    heights = np.full(network.n, anchors[:, 2].mean() if len(anchors) else 0.0)
    heights[bounded] = 0.5 * (low[bounded] + high[bounded])
    heights[network.is_anchor] = anchors[:, 2]
    solid = iter(Starts(web))
    if len(anchors) < 3 and bounded.any():  # nothing else would stand the shape upright
        solid = (classical_mds(shape, 3) + np.array([0, 0, heights.mean()]) for shape in solid)
    turns = [_level_starts(web, heights), solid]
    if not is_level(web):
        turns = [solid, solid, turns[0]]
    yield from map(next, cycle(turns))
