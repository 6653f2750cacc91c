"""Nodes and parts that are free to swing."""

import numpy as np

from localizer.base.arrays import Bools
from localizer.estimate.frame import free_motions
from localizer.estimate.network import Network, lengths
from localizer.estimate.priors import extent
from localizer.estimate.refine import TETHER, Fit

_SHOVES = np.random.default_rng(0).normal(size=4093)
_PICKS = np.arange(12) * 0.618 % 1  # where to look for the largest body
_STILL = 1e-3  # of a shove


def loose_nodes(network: Network, fit: Fit, *, relative: bool) -> Bools:
    """Shove every node at random, and return those that only their tether holds.

    The inverse of the normal matrix, times the tether's stiffness, keeps the motions that strain
    no link and all but removes the others. In a relative frame, the largest body stands still."""
    (n, dim), system = fit.positions.shape, fit.system
    tether, block = (TETHER * extent(fit.positions, fit.model)) ** -2, system.layout.block
    positions = fit.factored_at[0][:, :dim]
    motion = np.resize(_SHOVES, system.size)
    for _ in range(2):
        motion = tether * system.solve(motion)
    moves = motion[: n * block].reshape(n, block)[:, :dim]
    loose = lengths(moves) > _STILL
    if relative and (rigid := free_motions(network, positions)).size:
        start, nodes, _ = network.graph.neighbours
        for i in (_PICKS * n).astype(int):
            near = np.append(nodes[start[i] : start[i + 1]], i)
            along = np.linalg.lstsq(rigid[near].reshape(-1, rigid.shape[2]), moves[near].ravel())[0]
            loose = min(loose, lengths(moves - rigid @ along) > _STILL, key=np.count_nonzero)
            if 2 * loose.sum() < n:
                break
    return loose & ~network.is_anchor
