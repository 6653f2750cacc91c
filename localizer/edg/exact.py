"""Algorithm 1: points from exact squared distances."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Floats, Ints
from localizer.edg.descent import Descent, StopReason, descend
from localizer.edg.fit import Fit, Options
from localizer.edg.operator import measure
from localizer.edg.problem import check_problem
from localizer.edg.solve import solve

# Section V as it reads. The steps in a round, which it does not give, are the authors' code's.
PAPER_EXACT = Options(
    penalty=1.0,
    rescale=False,
    steps=20,
    rounds=100,
    tolerance=1e-5,
    precondition=False,
    refine=False,
)


def solve_exact(
    n: int,
    pairs: ArrayLike,
    squared: ArrayLike,
    dim: int = 3,
    *,
    rank: int | None = None,
    start: ArrayLike | None = None,
    options: Options = Options(),  # noqa: B008 (frozen)
) -> Fit:
    """Recover n points from exact squared distances between some of them, by Algorithm 1.

    The arguments are those of `solve_noisy`. If the refined points miss the distances by more than
    a millionth, the fit's `stop_reason` is "inexact": the distances are noisy, `dim` is too low
    (see the `spectrum`), or the pairs are too few to lead to the answer.
    """
    problem = check_problem(n, pairs, squared, None)
    if (problem.squared < -1e-6).any():  # |x|^2 + |y|^2 - 2 x'y may round to just below zero
        k = problem.squared.argmin()
        raise ValueError(
            f"squared[{k}] is {problem.squared[k] * problem.unit:g}, but an exact squared "
            "distance is never negative; use solve_noisy"
        )
    fit = solve(algorithm1, problem, dim, rank, start, options, offset=0.0)
    met = fit.residual / problem.unit <= 1e-6 * np.sqrt(np.mean(problem.squared**2))
    if options.refine and fit.stop_reason is StopReason.CONVERGED and not met:
        return replace(fit, stop_reason=StopReason.INEXACT)
    return fit


def algorithm1(
    pairs: Ints,
    squared: Floats,
    weights: Floats,
    start: Floats,
    *,
    trace_weight: float,
    steps: int,
    rounds: int,
    tolerance: float,
    mobility: Floats | None = None,
) -> Descent:
    """Minimize |P|^2 subject to A(P P') = b, by the augmented Lagrangian with r = 1/trace_weight.

    Each round descends on |P|^2 + r/2 |A(P P') - b + Λ|^2, which is Algorithm 2's energy with
    b - Λ in place of b, and then adds the residuals to Λ. It stops when the constraint's energy
    and the relative change in the total are both under `tolerance`, as section V says.
    """
    factor, multipliers, total, taken = start, np.zeros(len(squared)), np.inf, 0
    for _ in range(rounds):
        descent = descend(
            pairs,
            squared - multipliers,
            weights,
            factor,
            trace_weight=trace_weight,
            steps=steps,
            tolerance=0.0,
            mobility=mobility,
        )
        factor, taken = descent.factor, taken + descent.steps
        residuals = measure(pairs, factor) - squared
        multipliers += residuals
        constraint = 0.5 * (weights @ residuals**2) / trace_weight
        before, total = total, descent.energy / trace_weight
        if constraint <= tolerance and abs(total - before) <= tolerance * total:
            return Descent(factor, total, taken, StopReason.CONVERGED)
    return Descent(factor, total, taken, StopReason.OUT_OF_STEPS)
