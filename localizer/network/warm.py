"""One estimate from the one before: Algorithm 2, refinement, and then whatever is due.

Covariances and the search for flips cost far more than a refinement, and change slowly. So the
covariances are rescaled by each node's information, for as long as that stays in proportion.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.base.stopwatch import Stopwatch
from localizer.model.factor import Factors
from localizer.model.mixture import MARGIN
from localizer.model.radio import Model, relative_noise
from localizer.network.alternate import NOTABLE_CHANGE, Solved, alternate, assess, unflip
from localizer.network.cold import solve_cold
from localizer.network.flips.search import Flips
from localizer.network.frame import align_held, span
from localizer.network.graph import Network, find_keys
from localizer.network.lift import SPARE, lift
from localizer.network.refine import Fit, Guess, Problem, descend
from localizer.network.start.multistart import extended

_LAG = 0.11  # covariances are redone once one node's information has drifted this far from all
_STRAYS = 0.0005  # of the nodes, that may drift three times as far: a large site always has some
_OWN = 0.6  # about the share of a node's variance that its own links decide
_LONGEST_LAG, _SEARCH_EVERY = 32, 256  # cycles
WORSE = 1.5  # a misfit that has grown by this factor calls for a search


@kernel
def _information(factors: Factors, n: int) -> Floats:
    """Return the sum of the weights of each node's links."""
    total = np.zeros(n)
    for f in factors:
        total[f.first] += f.weight
        total[f.second] += f.weight
    return total


def _residual_size(fit: Fit) -> float:
    """Return how large the residuals are beside what the error model expects."""
    scores = fit.factors["influence"] * fit.factors["sigma"]
    return float(scores @ scores) + 0.05 * len(scores)


@dataclass(frozen=True, eq=False)
class Assessment:
    """The last time that covariances and model were worked out, and the last search for flips."""

    solved: Solved
    flips: Flips
    searched_with: float  # the mean information of a node at that search

    @cached_property
    def information(self) -> Floats:
        return _information(self.solved.fit.factors, len(self.solved.covariances))

    @cached_property
    def misfit(self) -> float:
        return _misfit(self.solved.fit.problem.network, self.solved)

    @cached_property
    def residual_size(self) -> float:
        return _residual_size(self.solved.fit)


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """The answer for one network, a row per node, and all that makes the next one cheap."""

    network: Network
    keys: Ints  # in rising order; they name the rows in a way that lasts from network to network
    fit: Fit
    model: Model
    covariances: Floats
    spare: Floats  # the columns of P beyond the positions
    last: Assessment
    since_assessed: int = 0  # cycles
    since_searched: int = 0
    algorithm2: str | None = None  # "adopted" or "declined"; None after a cold start

    @property
    def misfit(self) -> float:
        return self.last.misfit


def _misfit(network: Network, solved: Solved) -> float:
    """Return how badly a layout fits: its share of bad links, plus thrice its relative noise."""
    noise = relative_noise(solved.model)[network.kinds].mean()
    return float(1 - solved.fit.factors["clear"].mean() + 3 * noise)


def _searched(network: Network, keys: Ints, solved: Solved, focus: Bools | None = None) -> Estimate:
    solved, flips = unflip(network, solved, focus)
    return Estimate(
        network=network,
        keys=keys,
        fit=solved.fit,
        model=solved.model,
        covariances=solved.covariances,
        spare=np.zeros((network.n, SPARE)),
        last=Assessment(solved, flips, float(_information(solved.fit.factors, network.n).mean())),
    )


def _in_frame_of(network: Network, solved: Solved, previous: Floats) -> Solved:
    """Turn a fresh layout onto the previous one, as far as the anchors leave it free."""
    anchors, known = (
        network.anchors[network.is_anchor],
        ~np.isnan(previous[:, 0]) & ~network.is_anchor,
    )
    if (
        span(anchors) >= network.dim
        or not known.any()
        or (network.dim == 3 and not network.relative)
    ):
        return solved  # a mirror in height is settled by rule, not by history
    turned = align_held(solved.fit.positions, previous, anchors, anchors)
    turned[network.is_anchor] = anchors
    return alternate(network, replace(solved.guess, positions=turned))


def update(
    network: Network,
    keys: Ints,
    guess: Guess,
    spare: Floats,
    before: Estimate | None,
    watch: Stopwatch,
) -> Estimate:
    """Solve from `guess`, in which a newcomer's position is NaN. If most are new, start cold."""
    focus, previous = None, guess.positions
    if before is None or network.graph is not before.network.graph:
        guess = replace(guess, positions=np.where(np.isnan(previous), network.anchors, previous))
        focus = np.isnan(guess.positions[:, 0])
        if 2 * focus.sum() <= (~network.is_anchor).sum():
            guess = replace(guess, positions=extended(network, guess))
        if np.isnan(guess.positions).any():
            estimate = _searched(
                network, keys, _in_frame_of(network, solve_cold(network), previous)
            )
            watch.lap("start")
            return estimate
        focus |= _touched(network, keys, before) if before else True
        watch.lap("start")
    problem, disturbed = Problem(network, guess), focus is not None
    watch.lap("refine")
    layout, spare = lift(network, problem.start, spare, disturbed)
    lifted = problem.at_layout(layout)
    adopted = lifted.cost <= problem.start.cost
    watch.lap("algorithm2")
    near = before.fit.newest if before else None
    fit = descend(problem, lifted if adopted else problem.start, 8, 1.0 if disturbed else 8.0, near)
    watch.lap("refine")
    estimate = (None if disturbed or not before else _rescaled(before, fit)) or _reassessed(
        keys, fit, before, focus, watch
    )
    watch.lap("covariance")
    return replace(
        estimate, network=network, spare=spare, algorithm2="adopted" if adopted else "declined"
    )


def _touched(network: Network, keys: Ints, before: Estimate) -> Bools:
    """Return the nodes that are new, have other links, or were doubtful."""
    rows, found = find_keys(before.keys, keys)
    same = found & (before.network.graph.degrees[rows] == network.graph.degrees)
    return ~same | before.last.flips.doubtful[rows]


def _rescaled(before: Estimate, fit: Fit) -> Estimate | None:
    """Return the estimate with the last covariances rescaled, or None if they are due."""
    last = before.last
    ratio = last.information / _information(fit.factors, len(fit.positions))
    common = float(ratio.mean())
    drift = np.abs(ratio - common) / (_LAG * common)
    even = np.count_nonzero(drift >= 1) <= _STRAYS * len(drift) and drift.max() < 3
    even = even and 0.6 < common < 1 / 0.6
    usual = 0.8 < _residual_size(fit) / last.residual_size < 1 / 0.8
    if not (even and usual and before.since_assessed + 1 < _LONGEST_LAG):
        return None
    return replace(
        before,
        fit=fit,
        model=fit.model,
        covariances=last.solved.covariances * (common * (ratio / common) ** _OWN)[:, None, None],
        since_assessed=before.since_assessed + 1,
        since_searched=before.since_searched + 1,
    )


def _reassessed(
    keys: Ints, fit: Fit, before: Estimate | None, focus: Bools | None, watch: Stopwatch
) -> Estimate:
    """Redo covariances and model. Search for flips where links changed, or everywhere if it is
    due."""
    network = fit.problem.network
    if (solved := assess(network, fit, rounds=2)).change > NOTABLE_CHANGE:
        solved = alternate(network, solved.guess)
    watch.lap("covariance")
    sharper = (
        _information(fit.factors, network.n).mean() / before.last.searched_with if before else 0.0
    )
    worse = not before or _misfit(network, solved) > WORSE * before.misfit + 0.01
    if not before or worse or sharper < 0.5 or before.since_searched >= _SEARCH_EVERY:
        estimate = _searched(network, keys, solved)
    elif focus is not None or (sharper > 3 and (focus := before.last.flips.doubtful).any()):
        estimate = replace(
            _searched(network, keys, solved, focus), since_searched=before.since_searched + 1
        )
    else:
        estimate = replace(
            before,
            fit=solved.fit,
            model=solved.model,
            covariances=solved.covariances,
            last=Assessment(solved, before.last.flips, before.last.searched_with),
            since_assessed=0,
            since_searched=before.since_searched + 1,
        )
    watch.lap("mirrors")
    return estimate


def against(estimate: Estimate, rival: Guess) -> Estimate:
    """Return the likelier of an estimate and a cold start's answer, which is NaN for newcomers."""
    network, fit, positions = estimate.network, estimate.fit, extended(estimate.network, rival)
    if np.isnan(positions).any():
        return estimate
    own = alternate(
        network, Guess(positions=fit.positions, offsets=fit.offsets, model=estimate.model)
    )
    other = alternate(network, replace(rival, positions=positions))
    if other.log_loss > own.log_loss - 2 * MARGIN:
        return estimate
    found = _searched(network, estimate.keys, _in_frame_of(network, other, fit.positions))
    return replace(found, algorithm2=estimate.algorithm2)
