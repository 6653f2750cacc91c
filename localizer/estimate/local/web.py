"""A network's links as calibrated lengths, under one error model."""

from functools import cached_property

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.network import Network, lengths
from localizer.estimate.place import RADIUS, SIGMA, SPHERE_COLUMNS, set_sphere

_PAIRS = np.random.default_rng(0).random((2, 3000))
_STRONGEST_HINT = 3.0


@kernel
def _fill(
    ranges: Floats, variances: Floats, biases: Floats, kinds: Ints, model: Array, spheres: Floats
) -> None:
    for k in range(len(ranges)):
        set_sphere(spheres[k], spheres[k], model[kinds[k]], ranges[k], variances[k], biases[k])


class Web:
    """Each link's sphere without a centre. Its widths are those at the length that it reads, so
    a layout's cost does not depend on the layout that the search set out from."""

    def __init__(self, network: Network, model: Array, offsets: Floats | None = None) -> None:
        self.network, self.model = network, model
        self.neighbours = network.graph.neighbours
        self.heights = network.heights
        self.first, self.second = network.pairs.T
        count, variances = len(network.ranges), network.variances
        biases = np.zeros(count) if offsets is None else offsets[self.first] + offsets[self.second]
        if network.anchor_sigmas.any():
            doubts = np.where(network.is_anchor, network.anchor_sigmas, 0.0) ** 2
            variances = variances + doubts[self.first] + doubts[self.second]
        self.spheres = np.zeros((count, SPHERE_COLUMNS))
        _fill(network.ranges, variances, biases, network.kinds, model, self.spheres)
        self.radii, self.sigmas = self.spheres[:, RADIUS], self.spheres[:, SIGMA]
        self.slots = np.full(network.n, -1)  # scratch for kernels, which leave it as they found it

    @cached_property
    def sigma(self) -> float:
        """The noise of a typical link, in metres."""
        return float(self.sigmas.mean())

    @cached_property
    def reach(self) -> float:
        """A distance within which radios mostly hear each other."""
        sample = np.sort(self.radii[:: 1 + len(self.radii) // 1000])
        return max(float(sample[int(0.75 * len(sample))]), 1e-3)

    @property
    def rough(self) -> bool:
        """Whether the noise is a fair share of a link's length, as with signal strength."""
        return self.sigma > 0.05 * self.reach

    @cached_property
    def hint(self) -> float:
        """Minus the log of the chance that two nodes within reach have no link.

        It needs no layout: two short links of one node prove their far ends to be within reach."""
        start, nodes, links = self.neighbours
        one = (_PAIRS[0, : 4 * len(nodes)] * len(nodes)).astype(np.int64)
        middle = np.searchsorted(start, one, side="right") - 1
        other = start[middle] + (_PAIRS[1, : len(one)] * np.diff(start)[middle]).astype(np.int64)
        low, high = np.minimum(nodes[one], nodes[other]), np.maximum(nodes[one], nodes[other])
        anchor, n = self.network.is_anchor, self.network.n
        valid = (low != high) & ~(anchor[low] & anchor[high])
        keys, wanted = np.sort(self.first * n + self.second), low * n + high
        linked = valid & (keys[np.searchsorted(keys, wanted) % len(keys)] == wanted)
        near = valid & (self.radii[links[one]] + self.radii[links[other]] < 1.2 * self.reach)
        usual = linked.sum() / (valid.sum() + 1)
        chance = ((linked & near).sum() + 4 * usual) / (near.sum() + 5)
        return min(-np.log1p(-chance), _STRONGEST_HINT) if chance > 0.3 else 0.0

    def entries(self, rows: Ints) -> Ints:
        """Return the places in `neighbours` of these nodes' links, node after node."""
        counts = self.network.graph.degrees[rows]
        ends = counts.cumsum()
        total = ends[-1] if len(ends) else 0
        return np.arange(total) + (self.neighbours.start[rows + 1] - ends).repeat(counts)

    def around(self, rows: Ints, allowed: Bools) -> Ints:
        """Return these nodes and their neighbours, as far as they are allowed."""
        found = np.concatenate([rows, self.neighbours.nodes[self.entries(rows)]])
        return self.distinct(found[allowed[found]])

    def distinct(self, rows: Ints) -> Ints:
        """Return the rows without repeats; quicker than sorting them."""
        places = np.arange(len(rows))
        self.slots[rows] = places
        kept = rows[self.slots[rows] == places]
        self.slots[kept] = -1
        return kept

    def strains(self, positions: Floats) -> Floats:
        """Return by how many sigmas each link reads long; NaN where an end is not placed."""
        gaps = positions.take(self.first, axis=0) - positions.take(self.second, axis=0)
        return (self.radii - lengths(gaps)) / self.sigmas

    def touching(self, nodes: Bools) -> Ints:
        """Return how many of each node's links have an end among these nodes."""
        return self.count(nodes[self.first] | nodes[self.second])

    def meshed(self, given: Bools) -> Bools:
        """Return the nodes that are not given, and are linked to another such."""
        return self.touching(given) < self.network.graph.degrees

    def count(self, chosen: Bools) -> Ints:
        """Return how many of the chosen links each node has."""
        return np.bincount(self.network.pairs[chosen].ravel(), minlength=self.network.n)
