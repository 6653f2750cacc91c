"""Covariances of a fit, and the radius that holds a node 95% of the time."""

import math
from dataclasses import dataclass

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.errors import TERMS
from localizer.estimate.frame import free_motions
from localizer.estimate.network import Network
from localizer.estimate.priors import node_kinds
from localizer.estimate.refine import Fit
from localizer.estimate.small import eigenvalues
from localizer.estimate.system import Layout


@dataclass(frozen=True, kw_only=True, eq=False)
class Marginals:
    """The blocks of the inverse normal matrix that anything needs."""

    nodes: Floats  # (n, block, block)
    terms: Floats  # (kinds in use, TERMS, TERMS)
    leverages: Floats  # per link: the share of its error that the fit takes up


@kernel
def _read_inverse(
    pairs: Ints,
    kinds: Ints,
    own_kinds: Ints,
    x: Floats,
    dim: int,
    layout: Layout,
    links: Array,
    Z: Floats,
    nodes: Floats,
    term_blocks: Floats,
    leverages: Floats,
) -> None:
    columns, below, block, terms = layout
    n = len(x)
    for column in range(n * block + terms):
        size, at = (block, column) if column < n * block else (TERMS, column - n * block)
        blocks, b = nodes if column < n * block else term_blocks, at % size
        for a in range(b + 1):
            blocks[at // size, a, b] = blocks[at // size, b, a] = Z[columns[column + 1] - b - 1 + a]
    near, far, by_term = np.zeros(4), np.zeros(4), np.ones(TERMS)
    for k in range(len(pairs)):
        i, j, kind, link = pairs[k, 0], pairs[k, 1], kinds[k], links[k]
        for a in range(dim):
            near[a] = (x[i, a] - x[j, a]) * link.slope / link.distance
            far[a] = -near[a]
        near[dim], far[dim] = own_kinds[i] == kind, own_kinds[j] == kind
        by_term[1], by_term[2] = link.by_scale, link.by_bend
        total = 0.0
        for b in range(block):
            between = columns[j * block + b] + below[k]
            for a in range(block):
                total += near[a] * nodes[i, a, b] * near[b] + far[a] * nodes[j, a, b] * far[b]
                total += 2.0 * near[a] * Z[between + a] * far[b]
        for b in range(TERMS):
            at = columns[n * block + kind * TERMS + b]
            for a in range(block):
                crossed = near[a] * Z[at + i * block + a] + far[a] * Z[at + j * block + a]
                total += 2.0 * by_term[b] * crossed
            for a in range(TERMS):
                total += by_term[a] * term_blocks[kind, a, b] * by_term[b]
        leverages[k] = min(max(total * link.weight, 0.0), 0.999)


def marginals(network: Network, fit: Fit) -> Marginals:
    """Invert the fit's normal matrix where it is not zero. Call it before the next refinement."""
    # Free motions have huge variances, which cancel only at the point where the matrix was made.
    layout, (x, links) = fit.system.layout, fit.factored_at
    found = Marginals(
        nodes=np.empty((network.n, layout.block, layout.block)),
        terms=np.empty((layout.terms // TERMS, TERMS, TERMS)),
        leverages=np.empty(len(network.ranges)),
    )
    _read_inverse(
        network.pairs, network.kinds, node_kinds(network), x, network.dim, layout, links,
        fit.system.inverse(), found.nodes, found.terms, found.leverages,
    )  # fmt: skip
    return found


def position_covariances(
    network: Network, fit: Fit, found: Marginals, *, relative: bool, loose: Bools | None = None
) -> Floats:
    """Return each node's covariance; in a relative frame, that of the shape alone."""
    n, dim, block = network.n, network.dim, fit.system.layout.block
    covariances = found.nodes[:, :dim, :dim].copy()
    Q = free_motions(network, fit.factored_at[0][:, :dim]) if relative else np.empty((n, dim, 0))
    if not Q.size:
        return covariances
    # The frame is the one that best fits the well-linked nodes: x' = x - Q G'x, with G'Q = I.
    weights = np.minimum(network.graph.degrees, 2 * dim + 2) ** 4.0
    if loose is not None and not loose.all():
        weights[loose] = 0.0
    G = Q * weights[:, None, None]
    G = G @ np.linalg.pinv(np.einsum("iaq,iar->qr", Q, G))
    ZG, right = np.empty_like(G), np.zeros(fit.system.size)
    for q in range(G.shape[2]):
        right[: n * block].reshape(n, block)[:, :dim] = G[:, :, q]
        ZG[:, :, q] = fit.system.solve(right)[: n * block].reshape(n, block)[:, :dim]
    crossed = (ZG - 0.5 * Q @ np.einsum("iaq,iar->qr", G, ZG)) @ Q.transpose(0, 2, 1)
    return covariances - crossed - crossed.transpose(0, 2, 1)


@kernel
def radius_95(covariance: Floats, dim: int) -> float:
    """Return the radius of the ball that holds 95% of a Gaussian, to within 2%.

    Its squared length is matched to a chi-squared distribution by three moments (Pearson), whose
    quantile comes from the Wilson-Hilferty cube."""
    a, b, c = eigenvalues(covariance, dim)
    a = max(a, 1e-12)
    b, c = max(b, 0.0) / a, max(c, 0.0) / a
    second, third = 1.0 + b * b + c * c, 1.0 + b**3 + c**3
    freedom = second**3 / third**2
    root = 1.0 - 2.0 / (9.0 * freedom) + 1.6449 * math.sqrt(2.0 / (9.0 * freedom))
    return 1.005 * math.sqrt(a * (1.0 + b + c + third / second * freedom * (root**3 - 1.0)))


@kernel
def radii_95(covariances: Floats) -> Floats:
    radii = np.empty(len(covariances))
    for i in range(len(covariances)):
        radii[i] = radius_95(covariances[i], covariances.shape[1])
    return radii
