"""One estimate after another, each warm-started from the last."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.stopwatch import Stopwatch
from localizer.estimate.calibration import with_evidence_kept, without_lessons, wrong_scale
from localizer.estimate.frame import align, span
from localizer.estimate.lift import lift
from localizer.estimate.mirrors import Review
from localizer.estimate.network import Graph, Network, find_keys, lengths
from localizer.estimate.priors import extent
from localizer.estimate.refine import Fit, Guess, refine
from localizer.estimate.rescue import Rescue
from localizer.estimate.settle import Settled, judge, model_change, repair, settle, solve_cold
from localizer.estimate.start import extend
from localizer.estimate.uncertainty import radii_95

_QUIET_STEPS, _DISTURBED_STEPS = 5, 100  # of Algorithm 2
_LAG = 0.11  # covariances are redone once one node's information has drifted this far from all
_OWN = 0.6  # about the share of a node's variance that its own links decide
_LONGEST_LAG = 32  # cycles
_REVIEW_EVERY = 256  # cycles
_MATURE = 20  # updates after which a network is no longer taken for movers not yet noticed


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """The answer for one network, a row per node."""

    network: Network
    fit: Fit
    model: Array
    spare: Floats  # the columns of P beyond the positions
    covariances: Floats
    accuracy: Floats
    alternatives: Floats
    loose: Bools  # free to move, so without a position
    suspects: Ints


def _information(network: Network, fit: Fit) -> Floats:
    weights = np.repeat(fit.links["weight"], 2)
    return np.bincount(network.pairs.ravel(), weights, minlength=network.n).astype(float)


def _strain(fit: Fit) -> float:
    """Return how large the residuals are beside what the error model expects."""
    pulls = fit.links["force"] * fit.links["sigma"]
    return float(pulls @ pulls) + 0.05 * len(pulls)


def _misfit(network: Network, settled: Settled) -> float:
    """Return how badly a layout fits: its share of bad links, plus its noise over their length."""
    model = settled.lesson.model
    noise = model["noise"] / np.where(model["multiplicative"], 1.0, model["reach"])
    return float(1 - settled.fit.links["clear"].mean() + 3 * noise[network.kinds[0]])


class Estimator:
    """Solves a network that `frame.select` chose, and remembers what makes the next solve cheap."""

    def __init__(self, executor: Executor | None = None) -> None:
        self.cold_starts = 0
        self._rescue = Rescue(executor)
        self._graph: Graph | None = None
        self._keys = self._degrees = np.empty(0, np.int64)
        self._updates = self._since_judged = self._since_reviewed = 0
        self._settled: Settled
        self._review: Review
        self._judged_with: Floats
        self._reviewed_with = self._misfit = self._strain = 0.0

    @property
    def busy(self) -> bool:
        """Whether another update could change the answer, even with no new range."""
        return self._rescue.busy

    def update(
        self, network: Network, keys: Ints, guess: Guess, spare: Floats, watch: Stopwatch, *,
        relative: bool,
    ) -> Estimate:  # fmt: skip
        """Solve from `guess`, in which a newcomer's position is NaN.

        `keys`, in rising order, name the rows in a way that lasts from one network to the next."""
        scaling: Floats | float
        previous, cold = guess.positions, False
        changed = network.graph is not self._graph
        if changed:
            guess = self._with_newcomers(network, guess)
            cold = bool(np.isnan(guess.positions).any())
            watch.lap("start")
        if cold:
            self.cold_starts += 1
            self._keep(network, *solve_cold(network, relative=relative, prior=guess.model))
            self._rescue.started_cold(network, self._misfit)
            self._hold_frame(network, previous, relative=relative)
            watch.lap("start")
            fit, model, scaling = self._settled.fit, self._settled.lesson.model, 1.0
        else:
            fit, spare = self._descend(network, guess, spare, watch, disturbed=changed)
            focus = self._touched(network, keys, previous) if changed else None
            fit, model, scaling = self._assess(network, fit, watch, focus, relative=relative)
            if not self._updates:  # a saved answer, which no cold start has checked
                self._rescue.started_cold(network, 0.0)
            self._rescue.consider(network, keys, model, self._misfit, relative=relative)
            if (rival := self._rescue.collect(keys)) is not None:
                self._weigh(network, fit, model, rival, relative=relative)
                fit, model, scaling = self._settled.fit, self._settled.lesson.model, 1.0
                watch.lap("start")
        self._graph, self._keys, self._degrees = network.graph, keys, network.graph.degrees
        self._updates += 1
        return self._report(network, fit, model, spare, scaling)

    def bequeath(self, model: Array) -> Array:
        """The network is gone. Return a model that keeps what it showed, if it stood for long."""
        mature = self._updates >= _MATURE or wrong_scale(model)
        self._graph, self._updates = None, 0
        return with_evidence_kept(model) if mature else without_lessons(model)

    def _with_newcomers(self, network: Network, guess: Guess) -> Guess:
        """Place new nodes from their neighbours, unless most are new: that needs a cold start."""
        positions = np.where(np.isnan(guess.positions), network.anchors, guess.positions)
        new = np.isnan(positions[:, 0])
        if new.any() and 2 * new.sum() <= (~network.is_anchor).sum():
            positions = extend(network, positions, guess.offsets, guess.model)
        return replace(guess, positions=positions)

    def _touched(self, network: Network, keys: Ints, previous: Floats) -> Bools:
        """Return the nodes that are new, have other links, or were ambiguous."""
        if not len(self._keys):
            return np.ones(network.n, bool)
        rows, found = find_keys(self._keys, keys)
        same = found & (self._degrees[rows] == network.graph.degrees)
        return ~same | np.isnan(previous[:, 0]) | self._doubtful()[rows]

    def _doubtful(self) -> Bools:
        return ~np.isnan(self._review.alternatives[:, 0]) | self._review.loose

    def _descend(
        self, network: Network, guess: Guess, spare: Floats, watch: Stopwatch, *, disturbed: bool
    ) -> tuple[Fit, Floats]:
        """Run Algorithm 2 from the last factor, and refine; from its layout, if that is better."""
        layout, spare = lift(network, guess, spare, _DISTURBED_STEPS if disturbed else _QUIET_STEPS)
        moved = lengths(layout - guess.positions).max() > 0.15 * guess.model["reach"].min()
        watch.lap("algorithm2")
        rival = refine(network, replace(guess, positions=layout), tolerance=1.0) if moved else None
        fit = refine(network, guess, steps=8, tolerance=1.0 if disturbed else 8.0, lazy=True)
        if rival is not None and rival.cost < fit.cost - 2:
            fit = refine(network, rival, tolerance=1.0)
        watch.lap("refine")
        return fit, spare

    def _assess(
        self, network: Network, fit: Fit, watch: Stopwatch, focus: Bools | None, *, relative: bool
    ) -> tuple[Fit, Array, Floats | float]:
        """Redo covariances, model and mirrors where they are due.

        Return the fit, the model for the next cycle, and factors for the standing covariances."""
        self._since_judged += 1
        self._since_reviewed += 1
        information = _information(network, fit)
        if focus is None and self._since_judged < _LONGEST_LAG:
            ratio = self._judged_with / information
            common = float(ratio.mean())
            even = np.abs(ratio - common).max() < _LAG * common and 0.6 < common < 1.67
            if even and 0.8 < _strain(fit) / self._strain < 1.25:
                watch.lap("covariance")
                return fit, fit.model, common * (ratio / common)[:, None, None] ** _OWN
        settled = judge(network, fit, relative=relative, rounds=2)
        if model_change(network, fit.model, settled.lesson.model) > 0.25:
            settled = settle(network, settled.guess, relative=relative)
        watch.lap("covariance")
        sharper = information.mean() / (self._reviewed_with or np.inf)
        worse = _misfit(network, settled) > 1.5 * self._misfit + 0.01
        if self._since_reviewed >= _REVIEW_EVERY or sharper < 0.5 or worse:
            self._since_reviewed = 0
            self._keep(network, *repair(network, settled, relative=relative))
        elif focus is not None or (sharper > 3 and (focus := self._doubtful()).any()):
            self._keep(network, *repair(network, settled, relative=relative, focus=focus))
        else:
            self._keep(network, settled, None)
        watch.lap("mirrors")
        return self._settled.fit, self._settled.lesson.model, 1.0

    def _keep(self, network: Network, settled: Settled, review: Review | None) -> None:
        self._settled, self._since_judged = settled, 0
        self._judged_with = _information(network, settled.fit)
        self._misfit, self._strain = _misfit(network, settled), _strain(settled.fit)
        if review is not None:
            self._review = review
            self._reviewed_with = self._judged_with.mean()

    def _weigh(
        self, network: Network, fit: Fit, model: Array, rival: Guess, *, relative: bool
    ) -> None:
        """Adopt a rescue's answer if it is likelier than the standing one."""
        self.cold_starts += 1
        own = Guess(positions=fit.positions, offsets=fit.offsets, model=model)
        self._keep(network, settle(network, own, relative=relative), None)
        positions = extend(network, rival.positions, rival.offsets, rival.model)
        if not np.isnan(positions).any():
            other = settle(network, replace(rival, positions=positions), relative=relative)
            if other.lesson.surprise + 2 / len(network.ranges) < self._settled.lesson.surprise:
                self._keep(network, *repair(network, other, relative=relative))
                self._hold_frame(network, fit.positions, relative=relative)
        self._rescue.started_cold(network, self._misfit)

    def _hold_frame(self, network: Network, previous: Floats, *, relative: bool) -> None:
        """Turn a fresh layout onto the previous one, as far as the anchors leave it free."""
        anchors, fresh = network.anchors[network.is_anchor], self._settled.guess
        known = ~np.isnan(previous[:, 0]) & ~network.is_anchor
        if span(anchors) >= network.dim or not known.any() or (network.dim == 3 and not relative):
            return  # a mirror in height is settled by rule, not by history
        copies = 1000 * int(known.sum()) // network.n + 10  # so that anchors outweigh the rest
        points = np.vstack([fresh.positions, np.repeat(anchors, copies, axis=0)])
        targets = np.vstack([previous, np.repeat(anchors, copies, axis=0)])
        turned = align(points, targets, rounds=1 if len(anchors) else 3)[: network.n]
        turned[network.is_anchor] = anchors
        settled = settle(network, replace(fresh, positions=turned), relative=relative)
        self._keep(network, *repair(network, settled, relative=relative))

    def _report(
        self, network: Network, fit: Fit, model: Array, spare: Floats, scaling: Floats | float
    ) -> Estimate:
        covariances, alternatives = self._settled.covariances * scaling, self._review.alternatives
        accuracy, size = radii_95(covariances), extent(fit.positions, model)
        loose = self._review.loose | (accuracy > 4 * size)
        accuracy += np.fmax(lengths(alternatives - fit.positions), 0.0)
        return Estimate(
            network=network,
            fit=fit,
            model=model,
            spare=spare,
            covariances=covariances,
            accuracy=accuracy,
            alternatives=alternatives,
            loose=loose & ~network.is_anchor,
            suspects=self._review.suspects,
        )
