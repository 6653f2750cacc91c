"""The resting network and the keyframes: handed to the solver each cycle, and the answer written
back.

This is the only place where the site's model is learned.
"""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.base.records import copied
from localizer.base.stopwatch import Stopwatch
from localizer.engine.assembly import Assembly, assemble
from localizer.engine.keyframes import Keyframes
from localizer.engine.rescue import Rescue
from localizer.engine.site import Site
from localizer.engine.summary import known_variances
from localizer.engine.tables import AMBIGUOUS, ANCHOR, LOCATED, UNLOCATED, Nodes
from localizer.model.calibration import offset_precision
from localizer.network import warm
from localizer.network.alternate import alternate
from localizer.network.covariance import radii_95, radius_95
from localizer.network.frame import span
from localizer.network.graph import Graph, Network, lengths
from localizer.network.lift import SPARE
from localizer.network.priors import extent
from localizer.network.refine import Fit, Guess
from localizer.network.small import distance

# A suspect within so many radii, and metres, of its survey is cleared.
_CLEARED, _CLEARED_M = 1.5, 0.5
_ADRIFT = 4.0  # extents of the site: a node with a wider radius has no position to speak of


@kernel
def _write_back(
    nodes: Nodes, rows: Ints, positions: Floats, offsets: Floats, spare: Floats,
    covariances: Floats, accuracy: Floats, alternatives: Floats, loose: Bools,
) -> int:  # fmt: skip
    """Copy an estimate into the node table. Return how many were placed for the first time."""
    dim, new = positions.shape[1], 0
    for r in range(len(rows)):
        node = nodes[rows[r]]
        node.offset, node.solved = offsets[r], True
        if node.status == ANCHOR:
            for a in range(dim * node.suspect):
                node.position[a] = positions[r, a]
            continue
        node.position[2], node.spare[0], node.spare[1] = 0.0, spare[r, 0], spare[r, 1]
        for a in range(3):
            node.alternative[a] = alternatives[r, a] if a < dim else 0.0 * alternatives[r, 0]
            for b in range(3):
                node.covariance[a, b] = covariances[r, a, b] if max(a, b) < dim else 0.0
        for a in range(dim):
            node.position[a] = positions[r, a]
        node.accuracy = accuracy[r]
        node.status = LOCATED if np.isnan(alternatives[r, 0]) else AMBIGUOUS
        if loose[r]:  # its coordinates stay, as the next cycle's start, but are not reported
            node.status = UNLOCATED
        elif not node.placed:
            node.placed, new = True, new + 1
    return new


class RestingNetwork:
    def __init__(self, site: Site, executor: Executor | None) -> None:
        self.estimate: warm.Estimate | None = None
        self.assembly: Assembly | None = None  # what the estimate is of
        self.cold_starts = 0
        self._site, self._rescue = site, Rescue(executor)
        self._made_from: tuple[Graph, Keyframes, Bools] | None = None

    def update(self, watch: Stopwatch, *, news: bool, judging: bool = True) -> None:
        """Solve again, if there is `news` or work left over."""
        site, changed = self._site, self._reassemble()
        if (assembly := self.assembly) is None or not (news or changed or self._rescue.busy):
            return
        network, guess, spare = self._inputs(assembly)
        watch.lap("links")
        if network.relative and not len(assembly.rows):  # each keyframe is in a frame of its own
            if changed:
                solved = alternate(network, guess)
                site.model, self.estimate = solved.model, None
                self._teach_keyframes(assembly, solved.fit)
            return watch.lap("refine")
        before = self.estimate
        estimate = warm.update(network, assembly.keys, guess, spare, before, watch)
        if estimate.algorithm2:
            site.algorithm2[estimate.algorithm2] += 1
        if not estimate.algorithm2 or not before:  # cold, or a saved answer that none has checked
            self.cold_starts += not estimate.algorithm2
            self._rescue.checked(estimate, cold=not estimate.algorithm2)
        self._rescue.consider(estimate)
        if (rival := self._rescue.collect(estimate)) is not None:
            self.cold_starts += 1
            self._rescue.checked(estimate := warm.against(estimate, rival))
            watch.lap("start")
        self.estimate, site.model = estimate, copied(estimate.model)
        self._write(assembly, estimate)
        if changed:
            self._teach_keyframes(assembly, estimate.fit)
        if judging and not estimate.since_assessed and self._judge_anchors(assembly, estimate):
            self._made_from = self.assembly = None
            self.update(watch, news=True, judging=False)

    def _reassemble(self) -> bool:
        """Pick what can be solved, if anything has come or gone. Say whether it is another
        network."""
        site, old, made_from = self._site, self.assembly, self._made_from
        resting = site.resting
        if (
            made_from
            and made_from[:2] == (site.graph, site.keyframes)
            and np.array_equal(made_from[2], resting)
        ):
            return False
        self._made_from, new = (site.graph, site.keyframes, resting), assemble(site, resting)
        site.nodes["solved"] = False
        if new is None:
            self.assembly = self.estimate = None
            return False
        site.nodes["solved"][new.rows] = True
        same = (
            old
            and np.array_equal(new.keys, old.keys)
            and np.array_equal(new.network.graph.pairs, old.network.graph.pairs)
        )
        self.assembly = replace(new, network=old.network) if old and same else new
        return not same

    def _inputs(self, assembly: Assembly) -> tuple[Network, Guess, Floats]:
        site, nodes, rows = self._site, self._site.nodes, assembly.rows
        network, frames = assembly.network, site.keyframes.nodes["position"][assembly.frames]
        ranges, variances, kinds = (
            network.ranges.copy(),
            network.variances.copy(),
            network.kinds.copy(),
        )
        known_variances(
            site.links.rows, assembly.links, site.links.jitter, ranges, variances, kinds
        )
        guess = Guess(
            positions=np.concatenate([nodes["position"][rows], frames])[:, : site.dim].copy(),
            offsets=nodes["offset"][np.concatenate([rows, assembly.owners])],
            model=site.model,
        )
        spare = np.concatenate([nodes["spare"][rows], np.zeros((len(frames), SPARE))])
        return replace(network, ranges=ranges, variances=variances, kinds=kinds), guess, spare

    def _write(self, assembly: Assembly, estimate: warm.Estimate) -> None:
        site, fit, flips, shown = (
            self._site,
            estimate.fit,
            estimate.last.flips,
            self._site.roster.geometry.shown,
        )
        accuracy = radii_95(estimate.covariances, shown)
        loose = flips.loose | (accuracy > _ADRIFT * extent(fit.positions, estimate.model))
        accuracy += np.fmax(lengths((flips.alternatives - fit.positions)[:, :shown]), 0.0)
        site.revision += _write_back(
            site.nodes, assembly.rows, fit.positions, fit.offsets, estimate.spare,
            estimate.covariances, accuracy, flips.alternatives, loose,
        )  # fmt: skip

    def _judge_anchors(self, assembly: Assembly, estimate: warm.Estimate) -> bool:
        """Set suspect anchors free, as long as the others fix the frame, and hold again those that
        have come back to their survey. Say whether any has changed."""
        site, nodes, rows, dim = self._site, self._site.nodes, assembly.rows, self._site.dim
        before = nodes["suspect"].copy()
        for r in np.flatnonzero(before[rows]).tolist():
            node, radius = nodes[rows[r]], radius_95(estimate.covariances[r], dim)
            if distance(node.position, node.anchor, dim) < min(_CLEARED * radius, _CLEARED_M):
                node.suspect, node.position = False, node.anchor
        for r, place in estimate.last.flips.suspects.items():
            held = (nodes["status"] == ANCHOR) & ~nodes["suspect"]
            others = held & site.graph.mask(rows) & (np.arange(len(held)) != rows[r])
            if (
                span(nodes["anchor"][others, :dim]) == span(nodes["anchor"][held, :dim])
                and others.sum() > dim
            ):
                nodes["suspect"][rows[r]], nodes["position"][rows[r], :dim] = True, place
        return bool((before != nodes["suspect"]).any())

    def _teach_keyframes(self, assembly: Assembly, fit: Fit) -> None:
        """Keep where the keyframes went, and take a Newton step in the offset of each moving tag.

        A tag's keyframes share its offset, which the solver holds, as it knows only one for each
        node. What all tags share is the common offset's, so the steps are centred."""
        site, network, count = self._site, assembly.network, len(assembly.rows)
        site.keyframes.nodes["position"][assembly.frames, : site.dim] = fit.positions[count:]
        tags, owner = np.unique(assembly.owners, return_inverse=True)
        if not len(tags) or not (sigmas := site.model["offset_sigma"][network.offset_kinds[-1]]):
            return
        pulls, weights = (
            np.bincount(
                owner,
                np.bincount(
                    network.graph.pairs.ravel(), np.repeat(network.shares * fit.factors[name], 2)
                )[count:],
            )
            for name in ("influence", "weight")
        )
        offsets = site.nodes["offset"][tags]
        precision = offset_precision(offsets, sigmas)
        offsets = offsets + (pulls - precision * offsets) / (weights + precision)
        moving = site.nodes["track"][tags] >= 0
        site.nodes["offset"][tags[moving]] = (offsets - offsets.mean())[moving]
