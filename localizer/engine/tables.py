"""The engine's tables: one record type each for readings, nodes and links.

Coordinates are relative to the site's origin, and always three wide; z is 0 in a 2-D site.
"""

from typing import Annotated, Generic

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.records import Int8, Int32, R, Record, Records
from localizer.model.pathloss import LESSON
from localizer.network.lift import SPARE

ANCHOR, LOCATED, AMBIGUOUS, UNLOCATED, STALE = range(5)
BOTH_ROLES, MUTUAL = 3, 4
RECENT = 8  # readings that a link keeps with their own times


class Reading(Record):
    """A row of a `RangeLog` whose ids have been looked up. Kernels cannot read strings."""

    source: Int32
    target: Int32
    value: float
    t: float
    sigma: float  # 0 if not given
    kind: Int32
    call: Int32  # which call to `add` brought it


class Node(Record):
    heard: float
    period: float  # the usual time between two readings of one of its links; 0 if unknown
    airtime: float  # how long it has been heard for in all
    track: int  # its row among the tracks, or -1 while it is at rest
    position: Annotated[Floats, 3]  # NaN if it has none
    offset: float
    accuracy: float
    status: Int8  # never STALE, which follows from `heard`
    placed: bool  # at any time
    solved: bool  # as part of the resting network, the last time that it was
    moving: bool
    gridded: bool  # a device: it is heard by signal strength alone, and followed on a grid
    roles: Int8  # in signal strength: 1 if a source, plus 2 if a target, plus 4 if both on one link
    gain: float  # of a receiver as it hears devices, or a device's power, as a log of distance
    suspect: bool  # an anchor that the ranges put elsewhere, and that is solved for like any node
    covariance: Annotated[Floats, 3, 3]
    alternative: Annotated[Floats, 3]
    velocity: Annotated[Floats, 3]
    spare: Annotated[Floats, SPARE]
    anchor: Annotated[Floats, 3]
    anchor_sigma: float
    stale_after: float
    heights: Annotated[Floats, 2]
    key: int  # rises with the row, and outlasts it
    arrived: float  # when it last came to a new place
    restless: float  # seconds of motion so far, and one more for each start


class Link(Record):
    low: Int32  # the rows of its ends
    high: Int32
    kind: Int8
    newest: Int8  # where the recent readings end
    filled: Int8
    strays: Int8  # readings in a row that disagreed with the summary
    count: Int32  # of the readings in the summary; 0 marks a link for removal
    value: float
    scatter: float  # the variance of one reading, as far as this link has shown it
    scatter_count: float
    given: float  # the variance that the radio stated for one reading, or 0
    heard: float
    innovation: float  # the last reading less the summary before it
    drift: float  # a running mean of the same
    shift: float  # by how much the summary has lately jumped, to keep up with its readings
    roughness: float  # the latest sample of jitter, until it is tallied; else 0
    bending: float  # what an acceleration of 1 m/s² would have added to that
    has_jumped: bool  # since the last upheaval, and when
    jumped: float
    level: float  # a device's smoothed reading, as a log of distance
    taken: float  # when that was last brought up to date
    cadence: float  # the usual time between a device's readings; 0 before the first
    lessons: Annotated[Floats, np.float32, LESSON]  # what it has shown of the path loss
    times: Annotated[Floats, RECENT]
    readings: Annotated[Floats, RECENT]
    stamps: Annotated[Ints, np.int32, RECENT]  # twice the call, plus the direction


Readings = Records[Reading]
Nodes = Records[Node]
Links = Records[Link]


def blank_node() -> Nodes:
    node = Node.zeros(1)
    for name in ("position", "accuracy", "covariance", "alternative", "anchor"):
        node[name] = np.nan
    node["heard"] = node["arrived"] = -np.inf
    node["track"], node["status"], node["heights"] = -1, UNLOCATED, (-np.inf, np.inf)
    return node


class Table(Generic[R]):
    """Records with room to grow. `rows` is replaced whenever their number changes."""

    def __init__(self, record: type[R]) -> None:
        self._record = record
        self.store = self.rows = record.zeros(0)

    def reserve(self, more: int) -> None:
        if len(self.rows) + more > len(self.store):
            store = self._record.zeros(len(self.rows) * 5 // 4 + more + 16)
            store[: len(self.rows)] = self.rows
            self.store, self.rows = store, store[: len(self.rows)]

    def resize(self, count: int) -> None:
        self.reserve(count - len(self.rows))
        self.rows = self.store[:count]

    def keep(self, kept: Array) -> None:
        self.store = self.rows = self.rows[kept]
