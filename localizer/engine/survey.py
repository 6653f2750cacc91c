"""The resting network: handed to the estimator each cycle, and the answer written back."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Literal

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.base.stopwatch import Stopwatch
from localizer.engine.records import AMBIGUOUS, ANCHOR, LOCATED, UNLOCATED
from localizer.engine.site import Site
from localizer.engine.summary import known_variances
from localizer.estimate.calibration import calibrate_alone
from localizer.estimate.estimator import Estimate, Estimator
from localizer.estimate.frame import frame_of, select
from localizer.estimate.network import Graph, Network
from localizer.estimate.refine import Guess


@kernel
def _write_back(
    nodes: Array, rows: Ints, positions: Floats, offsets: Floats, spare: Floats,
    covariances: Floats, accuracy: Floats, alternatives: Floats, loose: Bools,
) -> int:  # fmt: skip
    """Copy an estimate into the node table. Return how many were placed for the first time."""
    dim, new = positions.shape[1], 0
    for r in range(len(rows)):
        node = nodes[rows[r]]
        node.offset, node.surveyed = offsets[r], True
        if node.status == ANCHOR:
            continue
        node.position[2], node.spare[0], node.spare[1] = 0.0, spare[r, 0], spare[r, 1]
        for a in range(dim):
            node.position[a], node.alternative[a] = positions[r, a], alternatives[r, a]
            for b in range(dim):
                node.covariance[a, b] = covariances[r, a, b]
        node.position[2] = min(max(node.position[2], node.heights[0]), node.heights[1])
        node.accuracy = accuracy[r]
        node.status = LOCATED if np.isnan(alternatives[r, 0]) else AMBIGUOUS
        if loose[r]:  # its coordinates stay, as the next cycle's start, but are not reported
            node.status = UNLOCATED
        elif not node.placed:
            node.placed = True
            new += 1
    return new


class Survey:
    def __init__(self, site: Site, executor: Executor | None) -> None:
        self.estimator = Estimator(executor)
        self.estimate: Estimate | None = None
        self.rows = self.link_rows = np.zeros(0, np.int64)  # of the estimate, in the site
        self._site = site
        self._network: Network | None = None
        self._graph: Graph | None = None
        self._resting = np.zeros(0, bool)
        self._keys = np.zeros(0, np.int64)
        geometry = site.roster.geometry
        self.frame: Literal["site", "relative"] = frame_of(geometry.anchors[:, : geometry.dim])

    def update(self, watch: Stopwatch, *, news: bool) -> None:
        """Solve the resting nodes again, if there is `news` or work left over."""
        site, relative = self._site, self.frame == "relative"
        resting = site.nodes["track"] < 0
        if site.graph is not self._graph or not np.array_equal(resting, self._resting):
            self._graph, self._resting = site.graph, resting
            news |= self._choose()
        if self._network is None:
            if news:
                site.model = calibrate_alone(site.model, scaled=not relative)
            return
        if not news and not self.estimator.busy:
            return
        nodes, dim = site.nodes, site.dim
        ranges, variances = np.empty(len(self.link_rows)), np.empty(len(self.link_rows))
        known_variances(site.links.rows, self.link_rows, site.links.jitter, ranges, variances)
        kinds = site.links.rows["kind"][self.link_rows].astype(np.int64)
        network = replace(self._network, ranges=ranges, variances=variances, kinds=kinds)
        guess = Guess(
            positions=nodes["position"][self.rows, :dim],
            offsets=nodes["offset"][self.rows],
            model=site.model,
        )
        watch.lap("links")
        estimate = self.estimator.update(
            network, self._keys, guess, nodes["spare"][self.rows], watch, relative=relative
        )
        self.estimate, site.model = estimate, estimate.model.copy()
        site.revision += _write_back(
            nodes, self.rows, estimate.fit.positions, estimate.fit.offsets, estimate.spare,
            estimate.covariances, estimate.accuracy, estimate.alternatives, estimate.loose,
        )  # fmt: skip

    def _choose(self) -> bool:
        """Pick the part of the resting network that can be solved. Say whether it is another."""
        site, nodes, links = self._site, self._site.nodes, self._site.links.rows
        pairs, dim = site.graph.pairs, site.dim
        still = np.flatnonzero(self._resting[pairs[:, 0]] & self._resting[pairs[:, 1]])
        given = links["given"][still]
        whole = Network(
            graph=site.graph if len(still) == len(pairs) else Graph(len(nodes), pairs[still]),
            ranges=np.zeros(len(still)),
            variances=np.zeros(len(still)),
            kinds=np.zeros(len(still), np.int64),
            anchors=nodes["anchor"][:, :dim],
            anchor_sigmas=nodes["anchor_sigma"],
            heights=nodes["heights"],
            stated_sigma=(np.median(given) if len(given) else 0.0) ** 0.5 or np.inf,
            floor=site.floor,
        )
        chosen = select(whole)
        rows = chosen.rows
        if self.frame == "relative" and len(rows):
            has_position = ~np.isnan(nodes["position"][:, 0]) & (nodes["status"] != ANCHOR)
            if not has_position[rows].any():  # a group that shares no frame with the one so far
                if (~self._resting).sum() >= len(rows):
                    rows = rows[:0]
                else:
                    site.roster.unplace(np.flatnonzero(has_position))
        nodes["surveyed"] = False
        nodes["surveyed"][rows] = True
        self.rows, self.link_rows = rows, still[chosen.links]
        if not len(rows):
            had = self._network is not None
            if self.estimate is not None:
                site.model = self.estimator.bequeath(site.model)
            self._network, self.estimate, self.link_rows = None, None, rows
            return had
        network, keys = whole.part(rows, chosen.links), nodes["key"][rows]
        same = self._network is not None and np.array_equal(network.pairs, self._network.pairs)
        if same and np.array_equal(keys, self._keys):
            return False
        self._network, self._keys = network, keys
        return True
