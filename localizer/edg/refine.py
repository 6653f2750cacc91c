"""From a factor to the best points in `dim` dimensions. None of this is in the paper.

The trace term and the spare columns lead the descent to the right shape, but they also bias it:
the first shrinks it, and the second soak up noise. So both are taken away at the end.
"""

from dataclasses import dataclass, replace

import numpy as np

from localizer.base.arrays import Bools, Floats
from localizer.edg.descent import ROUNDING, StopReason, descend
from localizer.edg.gram import classical_mds
from localizer.edg.operator import measure
from localizer.edg.problem import Problem
from localizer.edg.start import widen

EXACT = 100 * ROUNDING  # a misfit that leaves nothing to gain
_ROUNDS = (50,) * 10 + (500,) * 10  # steps between renewals of the preconditioner
_STEPS_PER_CUT = 40
_TOLERANCE = 1e-7
_ATTEMPTS = 8  # at freeing stuck points, and at the offset
_STUCK = 10.0  # times the median point's squared residual
_FLAT = 1e-3  # an axis with under this share of the widest one's variance may be empty
_SIGNIFICANT = 16.0  # the F statistic that an offset needs: four standard errors


@dataclass(frozen=True, eq=False)
class Refined:
    points: Floats
    offset: float
    misfit: float
    stop_reason: StopReason


class Refinement:
    """The refinement of one problem. It counts the descent steps that it takes."""

    def __init__(self, problem: Problem, dim: int, estimate_offset: bool) -> None:
        self._problem, self._dim, self._estimate_offset = problem, dim, estimate_offset
        self.steps = 0

    def run(self, factor: Floats) -> Refined:
        # Losing the last columns one at a time gives points the room to pass each other.
        for rank in (self._dim + 2, self._dim + 1):
            if rank < factor.shape[1]:
                cut = classical_mds(factor, rank)
                factor = self._descend(cut, 0.0, _STEPS_PER_CUT, 1 / self._problem.stiffness).points
        best = self._free_stuck_points(self._settle_flattest(classical_mds(factor, self._dim)))
        if self._estimate_offset and best.misfit > EXACT:
            best = self._fit_offset(best)
            if best.offset:  # its residuals may have hidden those of stuck points
                best = self._free_stuck_points(best)
        return replace(best, points=classical_mds(best.points, self._dim))

    def _descend(self, points: Floats, offset: float, steps: int, mobility: Floats) -> Refined:
        problem = self._problem
        descent = descend(
            problem.pairs,
            problem.squared - offset,
            problem.weights,
            points,
            trace_weight=0.0,
            steps=steps,
            tolerance=_TOLERANCE,
            mobility=mobility,
        )
        self.steps += descent.steps
        misfit = np.sqrt(2.0 * descent.energy / (problem.weights @ problem.squared**2))
        return Refined(descent.factor, offset, float(misfit), descent.stop_reason)

    def _settle(self, points: Floats, offset: float = 0.0) -> Refined:
        """Descend to rest, renewing the preconditioner as the misfit falls."""
        for steps in _ROUNDS:
            points = classical_mds(points, points.shape[1])
            fit = self._descend(points, offset, steps, _mobility(self._problem, points, offset))
            if fit.misfit <= ROUNDING or fit.stop_reason is StopReason.CONVERGED:
                return replace(fit, stop_reason=StopReason.CONVERGED)
            points = fit.points
        return fit

    def _settle_flattest(self, points: Floats) -> Refined:
        """Try flat shapes without their last axes, which a descent empties only slowly."""
        spread = points.var(axis=0)
        for axes in range(max(1, np.sum(spread > _FLAT * spread[0])), self._dim):
            flat = self._settle(points[:, :axes])
            if flat.misfit <= EXACT:
                return flat
        # The trace term may have emptied a thin axis that is real.
        return self._settle(widen(self._problem, points, self._dim, np.random.default_rng(0)))

    def _free_stuck_points(self, best: Refined) -> Refined:
        """A point whose neighbours are nearly in a plane can stick on the wrong side of it."""
        for _ in range(_ATTEMPTS):
            if best.misfit <= EXACT or not (stuck := _stuck_points(self._problem, best)).any():
                break
            trial = self._settle(_mirror(self._problem, best.points, stuck), best.offset)
            if trial.misfit > 0.999 * best.misfit:
                break
            best = trial
        return best

    def _fit_offset(self, plain: Refined) -> Refined:
        """Find the offset that leaves a mean residual of zero, and keep it if the data insist."""
        problem, dim = self._problem, self._dim
        spare = len(problem.pairs) - (problem.n * dim - dim * (dim + 1) // 2) - 1
        if spare < 10:
            return plain
        # With distances all alike, a large offset and a shrunken shape would fit anything.
        limit = 0.5 * np.abs(problem.squared).mean()
        fit, slope, excess = plain, 1.0, self._mean_residual(plain)
        for _ in range(_ATTEMPTS):  # the secant method: the points absorb part of each change
            change = -excess / slope
            if abs(fit.offset + change) > limit:
                return plain
            if abs(change) <= 1e-3 * abs(fit.offset) or change == 0:
                break
            fit, before = self._settle(fit.points, fit.offset + change), excess
            excess = self._mean_residual(fit)
            slope = float(np.clip((excess - before) / change, 1e-3, 1.0))
        gain = plain.misfit**2 - fit.misfit**2
        return fit if gain * spare > _SIGNIFICANT * fit.misfit**2 else plain

    def _mean_residual(self, fit: Refined) -> float:
        problem = self._problem
        return float(np.mean(problem.weights * problem.residuals(fit.points))) + fit.offset


def _mobility(problem: Problem, points: Floats, offset: float) -> Floats:
    """One over a bound on the misfit's curvature, for each point along each principal axis.

    The curvature along an axis goes with the square of the shape's width there, so with one step
    length for all axes a thin or flat shape would take for ever.
    """
    gaps = [measure(problem.pairs, column[:, None]) for column in points.T]
    slack = np.abs(sum(gaps) - problem.squared + offset)
    curvature = [problem.per_point(problem.weights * (2.0 * gap + slack)) for gap in gaps]
    return 1.0 / (np.transpose(curvature) + ROUNDING * problem.stiffness[:, None])


def _stuck_points(problem: Problem, fit: Refined) -> Bools:
    """Mark the points that fit far worse than most, and worse than any of their neighbours."""
    errors = problem.weights * (problem.residuals(fit.points) + fit.offset) ** 2
    mean = problem.per_point(errors) / problem.per_point(problem.weights)
    stuck = mean > _STUCK * np.median(mean)
    i, j = problem.pairs.T
    stuck[np.where(mean[i] < mean[j], i, j)] = False
    return stuck


def _mirror(problem: Problem, points: Floats, chosen: Bools) -> Floats:
    """Reflect each chosen point in the plane that best fits its neighbours."""
    k, end = np.nonzero(chosen[problem.pairs])
    slot = (np.cumsum(chosen) - 1)[problem.pairs[k, end]]
    near = points[problem.pairs[k, 1 - end]]
    count, dim = chosen.sum(), points.shape[1]
    centre, scatter = np.zeros((count, dim)), np.zeros((count, dim, dim))
    np.add.at(centre, slot, near / np.bincount(slot)[slot, None])
    near -= centre[slot]
    np.add.at(scatter, slot, near[:, :, None] * near[:, None, :])
    normal = np.linalg.eigh(scatter).eigenvectors[:, :, 0]
    mirrored = points.copy()
    mirrored[chosen] -= 2 * normal * np.sum(normal * (points[chosen] - centre), 1, keepdims=True)
    return mirrored
