"""The engine's tables: one record type each for nodes, links, readings and tracks.

Coordinates are relative to the site's origin, and always three wide; z is 0 in a 2-D site.
"""

import numpy as np

from localizer.base.arrays import Array
from localizer.estimate.lift import SPARE

ANCHOR, LOCATED, AMBIGUOUS, UNLOCATED, STALE = range(5)
RECENT = 8  # readings that a link keeps with their own times

READING = np.dtype(
    [
        ("source", np.int32),
        ("target", np.int32),
        ("value", float),
        ("t", float),
        ("sigma", float),  # 0 if not given
        ("kind", np.int32),
        ("call", np.int32),  # which call to `add` brought it
    ]
)

NODE = np.dtype(
    [
        ("heard", float),
        ("period", float),  # the usual time between two readings of one of its links; 0 if unknown
        ("airtime", float),  # how long it has been heard for in all
        ("track", np.int64),  # its row among the tracks, or -1 while it is at rest
        ("position", float, 3),  # NaN if it has none
        ("offset", float),
        ("accuracy", float),
        ("status", np.int8),  # never STALE, which follows from `heard`
        ("placed", np.bool_),  # at any time
        ("surveyed", np.bool_),  # by the last solve of the resting network
        ("moving", np.bool_),
        ("covariance", float, (3, 3)),
        ("alternative", float, 3),
        ("velocity", float, 3),
        ("spare", float, SPARE),
        ("anchor", float, 3),
        ("anchor_sigma", float),
        ("heights", float, 2),
        ("key", np.int64),  # rises with the row, and outlasts it
        ("arrived", float),  # when it last came to rest in a new place
        ("suspicion", float),  # log odds that what looks like its jitter is motion
        ("weighed", float),  # its last range, as of the last update of that
        ("restless", float),  # seconds of motion so far, and a few more for each start
    ],
    align=True,
)

LINK = np.dtype(
    [
        ("low", np.int32),  # the rows of its ends
        ("high", np.int32),
        ("kind", np.int8),
        ("newest", np.int8),  # where the recent readings end
        ("filled", np.int8),
        ("strays", np.int8),  # readings in a row that disagreed with the summary
        ("count", np.int32),  # of the readings in the summary; 0 marks a link for removal
        ("value", float),
        ("scatter", float),  # the variance of one reading, as far as this link has shown it
        ("scatter_count", float),
        ("given", float),  # the variance that the radio stated for one reading, or 0
        ("heard", float),
        ("jolt", float),  # the last reading less the summary before it
        ("drift", float),  # a running mean of the same
        ("times", float, RECENT),
        ("readings", float, RECENT),
        ("stamps", np.int32, RECENT),  # twice the call, plus the direction
    ],
    align=True,
)


def blank_node() -> Array:
    node = np.zeros((), NODE)
    for name in ("position", "accuracy", "covariance", "alternative", "anchor"):
        node[name] = np.nan
    node["heard"] = node["arrived"] = node["weighed"] = -np.inf
    node["track"], node["status"], node["heights"] = -1, UNLOCATED, (-np.inf, np.inf)
    return node


class Table:
    """Records with room to grow. `rows` is replaced whenever their number changes."""

    def __init__(self, dtype: np.dtype) -> None:
        self.store = self.rows = np.zeros(0, dtype)

    def reserve(self, more: int) -> None:
        if len(self.rows) + more > len(self.store):
            store = np.zeros(len(self.rows) * 5 // 4 + more + 16, self.store.dtype)
            store[: len(self.rows)] = self.rows
            self.store, self.rows = store, store[: len(self.rows)]

    def resize(self, count: int) -> None:
        self.reserve(count - len(self.rows))
        self.rows = self.store[:count]

    def keep(self, kept: Array) -> None:
        self.store = self.rows = self.rows[kept]
