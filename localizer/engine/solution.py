"""What `locate` and each cycle return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from localizer.base.arrays import Array, Bools, Floats, Ints

STATUSES = ("anchor", "located", "ambiguous", "unlocated", "stale")
# The radius that holds 95% of a round Gaussian, in standard deviations, by dimension.
RADIUS_95 = {2: 2.4477, 3: 2.7955}


@dataclass(frozen=True, kw_only=True, eq=False)
class LinkTable:
    """The links between resting nodes, one row each."""

    pairs: Ints  # (m, 2) rows of the solution
    ranges: Floats  # each link's summary
    residuals: Floats  # calibrated range less fitted distance; NaN where an end has no position
    sigmas: Floats  # what the error model expects of a clear path


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """What was learned about one kind of radio: range = scale * distance + offset + error."""

    scale: float
    offset: float
    noise: float  # of one link: metres, or a fraction of the distance if multiplicative
    multiplicative: bool
    blocked: float  # the share of links that read long
    wild: float  # the share that fit nothing


@dataclass(frozen=True, kw_only=True, eq=False)
class Diagnostics:
    """What an installer can act on. Lists are sorted worst first."""

    links: LinkTable
    calibration: Calibration  # of the kind that most links are
    calibrations: Mapping[str, Calibration]  # "ranging", "signal_strength": the kinds in use
    node_offsets: Mapping[str, float]  # those that stand out, on top of the common offset
    suspect_anchors: Sequence[str]  # the ranges put them elsewhere than the survey does
    silent_anchors: Sequence[str]
    worst_links: Sequence[tuple[str, str, float]]  # both ends and the residual; ten at most
    needs_links: Sequence[str]  # ambiguous or unlocated, and another link could settle it
    warnings: Sequence[str]  # whole sentences, each with its remedy


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution:
    """Every known node at one moment, a row each. An unlocated node's rows are NaN.

    A solution never changes, so any thread may read it. Rows keep their order from cycle to
    cycle, and `ids` is the same object for as long as no node joins or leaves.
    """

    t: float
    frame: Literal["site", "relative"]
    ids: list[str]
    status: Array  # strings from STATUSES
    positions: Floats  # (n, dim)
    covariances: Floats  # (n, dim, dim)
    accuracy: Floats  # the radius that holds the true position 95% of the time
    alternatives: Floats  # (n, dim): an ambiguous node's other candidate, else NaN
    moving: Bools
    velocities: Floats  # (n, dim)
    links: Ints  # how many links each node has
    heard: Floats  # when each node was last at either end of a range; -inf if never
    moved: Bools  # it is away from where it was first placed, or has been
    nearest: Ints  # if ambiguous or unlocated, the row of the nearest sure neighbour; else -1
    nearest_range: Floats  # the latest range to that node; else inf
    # The rows of the devices that have a posterior over the plan's rooms, and its mass in each and
    # in none.
    rooms: tuple[Ints, Floats]
    link_count: int
    residual: float  # root mean square over the links that fit, in metres
    forgotten: Sequence[str] = ()  # ids that the engine let go of in this cycle
    dropped: Mapping[str, int] = field(default_factory=dict)  # ranges so far, by reason
    failure: str = ""  # why the resting network could not be solved, and so stayed as it was
    algorithm2: Mapping[str, int] = field(default_factory=dict)  # cycles so far, by outcome
    stage_seconds: Mapping[str, float] = field(default_factory=dict)
    diagnose: Callable[[], Diagnostics] = field(repr=False)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Worked out on first use, since most cycles have no reader for it."""
        return self.diagnose()
