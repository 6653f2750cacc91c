"""What surrounds either algorithm: the start, the penalty, the refinement and the caller's unit."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from localizer.base.arrays import Floats
from localizer.edg.descent import Descent
from localizer.edg.fit import Fit, Options
from localizer.edg.gram import classical_mds, gram_spectrum
from localizer.edg.problem import Problem, check_count
from localizer.edg.refine import EXACT, Refined, Refinement
from localizer.edg.start import given_start, path_start, widen

# The trace weight over a point's mean stiffness, which is about the share by which it shrinks the
# squared distances. Found by experiment: from a random start, 0.01 to 0.1 do equally well.
_COLD_SHRINKAGE = 0.03
_WARM_SHRINKAGE = 0.001
# A second start is worth its time if the fit is poor, or if the pairs are so short that a fold
# would strain few of them.
_POOR_MISFIT = 0.01
_SHORT_REACH = 0.5


def solve(
    algorithm: Callable[..., Descent],
    problem: Problem,
    dim: int,
    rank: int | None,
    start: ArrayLike | None,
    options: Options,
    offset: float | None,
) -> Fit:
    """Run `algorithm`. `offset` has been taken from the distances already; None estimates it."""
    check_count("dim", dim, 1)
    rank = max(10, dim + 4) if rank is None else rank
    check_count("rank", rank, dim)
    rng = np.random.default_rng(options.seed)

    size = 1.0 if options.rescale else problem.unit  # of the largest distance the algorithm sees

    def attempt(guess: Floats | None) -> tuple[Floats, Refined, int]:
        if guess is None:
            P, shrinkage = rng.random((problem.n, rank)), _COLD_SHRINKAGE
        else:
            P = widen(problem, guess, rank, rng)
            shrinkage = _WARM_SHRINKAGE * _reach(problem, P) ** 2
            P *= np.sqrt(size)
        penalty = options.penalty or 1.0 / (shrinkage * problem.stiffness.mean() * size)
        descent = algorithm(
            problem.pairs,
            problem.squared * size,
            problem.weights,
            P,
            trace_weight=1.0 / penalty,
            steps=options.steps,
            rounds=options.rounds,
            tolerance=options.tolerance,
            mobility=1.0 / problem.stiffness if options.precondition else None,
        )
        P = descent.factor / np.sqrt(size)
        if not options.refine:
            points = classical_mds(P, dim)
            cut = Refined(points, 0.0, problem.misfit(points), descent.stop_reason)
            return P, cut, descent.steps
        refinement = Refinement(problem, dim, estimate_offset=offset is None)
        refined = refinement.run(P)
        return P, refined, descent.steps + refinement.steps

    factor, best, steps = attempt(None if start is None else given_start(problem, start))
    good = EXACT if _reach(problem, best.points) < _SHORT_REACH else _POOR_MISFIT
    if options.refine and best.misfit > good:
        other_factor, other, more = attempt(path_start(problem, dim))
        steps += more
        if other.misfit < best.misfit:
            factor, best = other_factor, other
    if options.refine and best.misfit < problem.misfit(factor):
        factor = best.points

    factor = classical_mds(factor, rank) * np.sqrt(problem.unit)
    typical = np.sqrt(np.mean(problem.weights * problem.squared**2))
    return Fit(
        points=best.points * np.sqrt(problem.unit),
        factor=factor,
        spectrum=gram_spectrum(factor),
        offset=best.offset * problem.unit if offset is None else float(offset),
        residual=float(best.misfit * typical * problem.unit),
        loose=np.flatnonzero(problem.neighbours < min(dim + 1, problem.n - 1)),
        steps=steps,
        stop_reason=best.stop_reason,
    )


def _reach(problem: Problem, P: Floats) -> float:
    """The sampled pairs' mean squared distance over that of all pairs: 1 if sampling is uniform.

    The shorter the pairs, the less it takes for the trace term to fold the shape.
    """
    sampled = np.abs(problem.squared).mean()
    return float(sampled / max(sampled, 2.0 * P.var(axis=0).sum()))
