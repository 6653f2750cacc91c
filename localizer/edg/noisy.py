"""Algorithm 2: points from noisy squared distances."""

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Floats, Ints
from localizer.edg.descent import Descent, StopReason, descend
from localizer.edg.fit import Fit, Options
from localizer.edg.problem import check_problem
from localizer.edg.solve import solve

# What the authors' code does, and Table III shows: λ = 5, with each pair counted in both directions
# and distances rescaled. Section V says λ = 100γ.
PAPER_NOISY = Options(
    penalty=10.0, steps=20, rounds=30, tolerance=1e-5, precondition=False, refine=False
)


def solve_noisy(
    n: int,
    pairs: ArrayLike,
    squared: ArrayLike,
    dim: int = 3,
    *,
    rank: int | None = None,
    weights: ArrayLike | None = None,
    start: ArrayLike | None = None,
    offset: float | None = None,
    options: Options = Options(),  # noqa: B008 (frozen)
) -> Fit:
    """Recover n points from noisy squared distances between some of them, by Algorithm 2.

    `pairs` is an (m, 2) array of indices, and `squared` holds their squared distances in any unit.
    `rank` is the number of columns of the factor: by default 10, or dim + 4 if that is more.
    `weights` are best one over the variance of each squared distance; only their ratios matter.
    `start` is an earlier fit's factor, or a guess at the points. `offset` is the mean of the noise
    in `squared`; by default it is estimated. Bad input raises ValueError.
    """
    if offset is not None:
        if not np.isfinite(offset):
            raise ValueError(f"offset is {offset}, but must be finite")
        squared = np.asarray(squared, np.float64) - offset
    problem = check_problem(n, pairs, squared, weights)
    return solve(algorithm2, problem, dim, rank, start, options, offset)


def algorithm2(
    pairs: Ints,
    squared: Floats,
    weights: Floats,
    start: Floats,
    *,
    trace_weight: float,
    steps: int,
    rounds: int = 1,
    tolerance: float = 1e-5,
    mobility: Floats | None = None,
) -> Descent:
    """Minimize trace_weight |P|^2 + 1/2 sum_k weights[k] (|P_i - P_j|^2 - squared[k])^2.

    This is the core, for callers that have checked and scaled their input: an index out of range
    corrupts memory. It runs up to `rounds` descents of `steps` steps from `start`, which it leaves
    alone, and never ends higher than it began. It stops once a round changes the energy by less
    than `tolerance` of itself, as section V says (the listing tests the energy itself). A lone
    round applies that test to its steps.

    `mobility` scales each row's step, and 0 pins the row. A good value is one over the sum of
    weights * squared over the row's pairs. With a negative `trace_weight`, a piece of the graph
    that has no pinned row gains by drifting away from the origin, without limit.
    """
    factor, energy, taken = start, float("inf"), 0
    for _ in range(rounds):
        descent = descend(
            pairs,
            squared,
            weights,
            factor,
            trace_weight=trace_weight,
            steps=steps,
            tolerance=tolerance if rounds == 1 else 0.0,
            mobility=mobility,
        )
        flat = energy - descent.energy <= tolerance * abs(descent.energy)
        factor, energy, taken = descent.factor, descent.energy, taken + descent.steps
        if flat or descent.stop_reason is StopReason.CONVERGED:
            return Descent(factor, energy, taken, StopReason.CONVERGED)
    return Descent(factor, energy, taken, StopReason.OUT_OF_STEPS)
