"""Bringing a layout and its error model to agree, by turns: refine, then learn from the
residuals."""

from dataclasses import dataclass, replace

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.model.learn import learn, model_change
from localizer.model.radio import Model
from localizer.network.covariance import design_effect, loose_nodes, marginals, of_shape_alone
from localizer.network.flips.search import Flips, find_flips
from localizer.network.graph import Network
from localizer.network.refine import Fit, Guess, refine

NOTABLE_CHANGE = 0.25  # of the weights: after more, a fit is worth making again
_SETTLED_CHANGE = 0.03
_ROUNDS, _UNFLIPS = 12, 4  # at most


@dataclass(frozen=True, kw_only=True, eq=False)
class Solved:
    """A fit, the model that its residuals call for, and how sure it is."""

    fit: Fit
    model: Model
    log_loss: float  # of the ranges, each left out in turn; compares any two fits
    covariances: Floats

    @property
    def guess(self) -> Guess:
        return Guess(positions=self.fit.positions, offsets=self.fit.offsets, model=self.model)

    @property
    def change(self) -> float:
        return model_change(self.fit.model, self.model, self.fit.problem.network.variances.min())


def assess(network: Network, fit: Fit, rounds: int = 6) -> Solved:
    """Learn from a fit, and work out its covariances."""
    covariances, evidence = marginals(network, fit)
    noise = learn(fit.model, evidence, rounds)
    if network.relative:
        shape = of_shape_alone(network, fit, covariances, np.zeros(network.n, bool))
        if (
            shape.max() > fit.model["length"].min() ** 2
        ):  # loose nodes must not take the frame along
            shape = of_shape_alone(network, fit, covariances, loose_nodes(network, fit))
        covariances = shape
    covariances *= noise.inflation * design_effect(network, fit, evidence.leverages)
    return Solved(fit=fit, model=noise.model, log_loss=noise.log_loss, covariances=covariances)


def alternate(network: Network, guess: Guess) -> Solved:
    """Refine and learn by turns, until the model holds still."""
    large = network.is_large
    for _ in range(_ROUNDS):
        solved = assess(network, refine(network, guess, steps=2 if large else 12, tolerance=0.3))
        guess, change = solved.guess, solved.change
        if change < NOTABLE_CHANGE if large else solved.fit.converged and change < _SETTLED_CHANGE:
            break
    return solved


def unflip(network: Network, solved: Solved, focus: Bools | None = None) -> tuple[Solved, Flips]:
    """Move to likelier layouts for as long as the search for flips finds them."""
    for remaining in range(
        1 if network.is_large or network.is_underconstrained else _UNFLIPS, -1, -1
    ):
        flips = find_flips(network, solved.fit, solved.covariances, focus)
        if flips.better is None or not remaining:
            break
        if focus is not None:  # what has moved may have changed its neighbours' prospects
            focus = focus | (flips.better != solved.fit.positions).any(axis=1)
        solved = alternate(network, replace(solved.guess, positions=flips.better))
    return solved, flips
