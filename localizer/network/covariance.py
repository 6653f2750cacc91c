"""Covariances of a fit, by Laplace's approximation, and the radius that holds a node 95% of the
time.

A node's covariance is its block of the inverse normal matrix Z. A link's leverage, the share of its
error that the fit takes up, is w J Z J'. Both need Z only where the matrix itself is not zero.
"""

import math

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.base.jit import kernel
from localizer.model.factor import Factors
from localizer.model.learn import Evidence
from localizer.model.radio import TERMS
from localizer.network.equations import read_inverse
from localizer.network.frame import free_motions
from localizer.network.graph import Neighbours, Network, lengths
from localizer.network.refine import Fit
from localizer.network.small import distance, eigenvalues

_LEVEL = 0.1  # of a link's length: anchors whose heights differ by less are level
_SAMPLE = 2000  # links that the design effect is measured on
_MOST_NEIGHBOURS = 200  # of each node, likewise
_SHOVES = np.random.default_rng(0).normal(size=4093)
_STILL = 1e-3  # of a shove: a node that keeps more of it is loose


def marginals(network: Network, fit: Fit) -> tuple[Floats, Evidence]:
    """Return each node's covariance, and the evidence that the fit holds for the learner."""
    # Free motions have huge variances, which cancel only at the point where the matrix was made.
    (factorization, point), dim = fit.factored, network.dim
    storage, predicted = factorization.pattern.storage, np.empty(len(network.ranges))
    nodes = np.empty((network.n, storage.block, storage.block))
    terms = np.empty((storage.terms // TERMS, TERMS, TERMS))
    Z = factorization.inverse()
    read_inverse(point.factors, network.offset_kinds, dim, storage, Z, nodes, terms, predicted)
    scaled, anchors = not network.relative, network.anchors[network.is_anchor]
    level = scaled and dim == 3 and np.ptp(anchors[:, 2]) < _LEVEL * fit.model[0].length
    return nodes[:, :dim, :dim].copy(), Evidence(
        factors=fit.factors,
        variances=network.variances,
        shares=network.shares,
        leverages=np.clip(predicted * network.shares * point.factors["weight"], 0.0, 0.999),
        offsets=fit.offsets,
        offset_variances=nodes[:, -1, -1],
        offset_kinds=np.where(network.keyframes, -1, network.offset_kinds),
        covariances=terms,
        stated_sigma=network.stated_sigma,
        scaled=scaled,
        level=bool(level),
    )


def of_shape_alone(network: Network, fit: Fit, covariances: Floats, loose: Bools) -> Floats:
    """Take the freedom of a relative frame out of the covariances (Baarda's S-transformation).

    The frame is the one that best fits the well-linked nodes: x' = x - Q G'x, with G'Q = I."""
    (factorization, point), n, dim = fit.factored, network.n, network.dim
    if not (Q := free_motions(network, point.x[:, :dim])).size:
        return covariances
    weights = np.minimum(network.graph.degrees, 2 * dim + 2) ** 4.0 * (~loose | loose.all())
    G = Q * weights[:, None, None]
    G = G @ np.linalg.pinv(np.einsum("iaq,iar->qr", Q, G))
    ZG, right, size = np.empty_like(G), np.zeros(factorization.pattern.size), point.x.size
    for q in range(G.shape[2]):
        right[:size].reshape(n, -1)[:, :dim] = G[:, :, q]
        ZG[:, :, q] = factorization.solve(right)[:size].reshape(n, -1)[:, :dim]
    crossed = (ZG - 0.5 * Q @ np.einsum("iaq,iar->qr", G, ZG)) @ Q.transpose(0, 2, 1)
    return covariances - crossed - crossed.transpose(0, 2, 1)


def loose_nodes(network: Network, fit: Fit) -> Bools:
    """Return the nodes that are free to swing, by inverse iteration from a random shove.

    Z times the tether's stiffness keeps the motions that strain no link, and all but removes the
    others. In a relative frame the largest body stands still; a dozen nodes are tried for it."""
    (factorization, point), n, dim = fit.factored, network.n, network.dim
    motion = np.resize(_SHOVES, factorization.pattern.size)
    for _ in range(2):
        motion = fit.problem.tether * factorization.solve(motion)
    moves = motion[: point.x.size].reshape(n, -1)[:, :dim]
    loose = lengths(moves) > _STILL
    if network.relative and (rigid := free_motions(network, point.x[:, :dim])).size:
        for i in np.random.default_rng(0).permutation(n)[:12]:
            near = network.graph.around(np.array([i]), np.ones(n, bool))
            along = np.linalg.lstsq(rigid[near].reshape(-1, rigid.shape[2]), moves[near].ravel())[0]
            loose = min(loose, lengths(moves - rigid @ along) > _STILL, key=np.count_nonzero)
            if 2 * loose.sum() < n:
                break
    return loose & ~network.is_anchor


@kernel
def _correlation(
    neighbours: Neighbours, positions: Floats, factors: Factors, rows: Ints
) -> tuple[float, float]:
    """Correlate the errors of a node's links to two nodes near each other. Count such pairs too."""
    start, nodes, links = neighbours
    together, alone, count = 0.0, 1e-12, 0.0
    for i in rows:
        end = min(start[i + 1], start[i] + _MOST_NEIGHBOURS)
        for p in range(start[i], end):
            nearest, gap = p, np.inf
            for q in range(start[i], end):
                apart = distance(positions[nodes[p]], positions[nodes[q]], positions.shape[1])
                if q != p and apart < gap:
                    nearest, gap = q, apart
            first, second = factors[links[p]], factors[links[nearest]]
            if gap < 0.5 * first.distance:
                a, b = first.influence * first.sigma, second.influence * second.sigma
                together, alone, count = together + a * b, alone + 0.5 * (a * a + b * b), count + 1
    return together / alone, count


def design_effect(network: Network, fit: Fit, leverages: Floats) -> float:
    """Return by how much a covariance that takes links for independent is too small.

    A wall delays every path through it, as in a clustered sample: 1 + correlation * cluster size
    (Kish, 1965). It counts as far as it is significant. The constants are set by experiment, so
    that measured networks are covered and simulated independent errors are left alone."""
    rows = np.flatnonzero(~network.is_anchor)[:: 1 + len(network.ranges) // _SAMPLE].copy()
    if not len(rows):
        return 1.0
    correlation, count = _correlation(network.graph.neighbours, fit.positions, fit.factors, rows)
    correlation += 0.55 * leverages.mean()  # fitting alone makes neighbours err oppositely
    significance = correlation / math.sqrt(2 / (count + 1e-9) + 0.05**2)
    chance = 1 / (1 + math.exp(min(3 * (2.2 - significance), 50)))
    return 1 + 1.5 * chance * max(correlation, 0) * min(network.graph.degrees[rows].mean(), 20)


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
def radii_95(covariances: Floats, dim: int) -> Floats:
    radii = np.empty(len(covariances))
    for i in range(len(covariances)):
        radii[i] = radius_95(covariances[i], dim)
    return radii
