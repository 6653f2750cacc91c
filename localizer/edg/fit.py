"""What goes into a solve, and what comes out."""

from dataclasses import dataclass

from localizer.base.arrays import Floats, Ints
from localizer.edg.descent import StopReason
from localizer.edg.problem import check_count


@dataclass(frozen=True, kw_only=True)
class Options:
    """The defaults suit any unit and sampling rate. PAPER_EXACT and PAPER_NOISY are the paper's."""

    penalty: float | None = None  # r of Algorithm 1, or λ of Algorithm 2; None suits it to the data
    rescale: bool = True  # divide by the largest squared distance, so that the unit has no effect
    steps: int = 25  # descent steps in a round
    rounds: int = 40
    tolerance: float = 1e-3  # on the relative change in energy; the refinement goes much further
    precondition: bool = True  # scale each point's step by the length and number of its pairs
    refine: bool = True  # cut the factor to `dim`, then fit the distances with no trace term
    seed: int = 0  # of the random start

    def __post_init__(self) -> None:
        if self.penalty is not None and not 0 < self.penalty < float("inf"):
            raise ValueError(f"penalty is {self.penalty}, but must be positive and finite, or None")
        if not self.tolerance >= 0:
            raise ValueError(f"tolerance is {self.tolerance}, but must be 0 or more")
        check_count("steps", self.steps, 1)
        check_count("rounds", self.rounds, 1)
        check_count("seed", self.seed, 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """Points in the caller's unit. Distances fix them only up to a shift, a turn and a mirror."""

    points: Floats  # (n, dim), centred, with the widest axis first
    factor: Floats  # (n, rank): P before the cut to `dim`, or the points if they fit better
    spectrum: Floats  # (rank,): the eigenvalues of P P', largest first; a drop marks the true rank
    offset: float  # the mean of the noise in the squared distances, as given or estimated
    residual: float  # root mean square misfit of the squared distances, less the offset
    loose: Ints  # points with at most `dim` neighbours, which may fit as well somewhere else
    steps: int  # descent steps in all
    stop_reason: StopReason
