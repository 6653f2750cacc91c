"""Networks for the tests that call the solver without the engine."""

import numpy as np

from localizer.network.frame import is_relative
from localizer.network.graph import UNBOUNDED, Graph, Network


def network_of(pairs, ranges, anchors, **fields):
    """`anchors` has a row for each node, NaN for those that are not anchors."""
    n, m = len(anchors), len(pairs)
    plain = dict(
        variances=np.zeros(m),
        shares=np.ones(m),
        kinds=np.zeros(m, np.int64),
        anchor_sigmas=np.zeros(n),
        heights=np.tile(UNBOUNDED, (n, 1)),
        keyframes=np.zeros(n, bool),
        relative=is_relative(anchors[~np.isnan(anchors[:, 0])]),
    )
    return Network(
        graph=Graph(n, np.array(pairs)), ranges=ranges, anchors=anchors, **plain | fields
    )
