"""Following nodes from one solution's rows to the next's."""

from collections.abc import Sequence

import numpy as np

from localizer.base.arrays import Ints


def rows_in(ids: Sequence[str], wanted: Sequence[str]) -> Ints:
    """Return the row in `ids` of each wanted id, or -1 for one that is not there."""
    if ids[: len(wanted)] == wanted:  # the usual case: nodes have joined, and none has left
        return np.arange(len(wanted))
    row_of = {node: row for row, node in enumerate(ids)}
    return np.array([row_of.get(node, -1) for node in wanted], np.int64)
