"""The normal equations of Gauss-Newton: H = J'WJ + priors, and the gradient g = -J'psi + priors.

The unknowns are one block per node (its coordinates, then its offset if offsets are in use),
followed by the calibration terms. `factorization.py` says how H is stored.
"""

import math

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.model.factor import Factor, Factors
from localizer.model.radio import NEAR_M, TERMS, Model
from localizer.network.factorization import Storage
from localizer.network.priors import Priors
from localizer.network.small import eigenvalues, weakest_direction


@kernel
def _jacobian(f: Factor, offset_kinds: Ints, dim: int, J: Floats) -> None:
    """Lay a factor's Jacobian out in rows: by its first node, its second, and the calibration."""
    for a in range(dim):
        J[0, a], J[1, a] = f.slope * f.direction[a], -f.slope * f.direction[a]
    J[0, dim], J[1, dim] = offset_kinds[f.first] == f.kind, offset_kinds[f.second] == f.kind
    J[2, 0], J[2, 1], J[2, 2] = 1.0, f.by_scale, f.by_bend


@kernel
def add_links(
    factors: Factors, shares: Floats, offset_kinds: Ints, dim: int, storage: Storage, g: Floats,
    H: Floats,
) -> None:  # fmt: skip
    columns, below, block, terms = storage
    J = np.zeros((3, 4))
    for k in range(len(factors)):
        f = factors[k]
        _jacobian(f, offset_kinds, dim, J)
        i, j, own = f.first * block, f.second * block, len(g) - terms + f.kind * TERMS
        psi, w = shares[k] * f.influence, shares[k] * f.weight
        for b in range(block):
            g[i + b] -= psi * J[0, b]
            g[j + b] -= psi * J[1, b]
            at_i, at_j = columns[i + b + 1] - b - 1, columns[j + b + 1] - b - 1
            for a in range(b + 1):
                H[at_i + a] += w * J[0, a] * J[0, b]
                H[at_j + a] += w * J[1, a] * J[1, b]
            for a in range(block):
                H[columns[j + b] + below[k] + a] += w * J[0, a] * J[1, b]
        for b in range(TERMS):
            g[own + b] -= psi * J[2, b]
            at, scaled = columns[own + b], w * J[2, b]
            for a in range(block):
                H[at + i + a] += scaled * J[0, a]
                H[at + j + a] += scaled * J[1, a]
            for a in range(b + 1):
                H[at + own + a] += scaled * J[2, a]


@kernel
def add_priors(
    priors: Priors, x: Floats, model: Model, storage: Storage, g: Floats, H: Floats
) -> float:
    """Return the cost of what is known apart from the links. Add it to g and H, unless they are
    empty."""
    columns, _, block, terms = storage
    (centres, precisions), cost = priors, 0.0
    for i in range(len(x)):
        for b in range(block):
            column, pull = i * block + b, 0.0
            for a in range(block):
                pull += precisions[i, a, b] * (x[i, a] - centres[i, a])
            cost += 0.5 * pull * (x[i, b] - centres[i, b])
            if len(g):
                g[column] += pull
                for a in range(b + 1):
                    H[columns[column + 1] - 1 - b + a] += precisions[i, a, b]
    for term in range(terms):
        radio, b, column = model[term // TERMS], term % TERMS, len(x) * block + term
        off, precision = radio.calibration[b] - radio.prior_mean[b], 1.0 / radio.prior_sigma[b] ** 2
        cost += 0.5 * precision * off * off
        if len(g):
            g[column], H[columns[column + 1] - 1] = precision * off, precision
    return cost


@kernel
def stiffen_flat_nodes(
    factors: Factors, shares: Floats, dim: int, storage: Storage, H: Floats
) -> None:
    """Bound the variance of a node that lies in line, or in plane, with all its neighbours.

    To first order it is free to move sideways. But a move of h lengthens a link by h² / 2d, so
    the link holds it to about h² = 2 d sigma. A fifth of that spring is added, to the matrix alone,
    and only for such nodes: everywhere, it would wrongly stiffen the network against bending."""
    columns, below, block, terms = storage
    n = (len(columns) - 1 - terms) // block
    springs, held = np.empty(len(factors)), np.zeros(n)
    for k in range(len(factors)):
        f = factors[k]
        springs[k] = 0.1 * shares[k] * math.sqrt(f.weight) * abs(f.slope) / (f.distance + NEAR_M)
        held[f.first] += springs[k]
        held[f.second] += springs[k]
    own, sideways = np.empty((3, 3)), np.zeros((n, 3))
    for i in range(n):
        for b in range(dim):
            for a in range(b + 1):
                own[a, b] = own[b, a] = H[columns[i * block + b + 1] - b - 1 + a]
        held[i] = max(1.0 - eigenvalues(own, dim)[2] / (held[i] + 1e-100), 0.0)
        if held[i] > 0.0:
            weakest_direction(own, dim, sideways[i])
    for k in range(len(factors)):
        i, j = factors[k].first, factors[k].second
        flat = i if held[i] > held[j] else j
        for b in range(dim * (held[flat] > 0.0)):
            for a in range(dim):
                entry = held[flat] * springs[k] * sideways[flat, a] * sideways[flat, b]
                H[columns[j * block + b] + below[k] + a] -= entry
                if a <= b:
                    H[columns[i * block + b + 1] - b - 1 + a] += entry
                    H[columns[j * block + b + 1] - b - 1 + a] += entry


@kernel
def read_inverse(
    factors: Factors, offset_kinds: Ints, dim: int, storage: Storage, Z: Floats, nodes: Floats,
    calibration: Floats, variances: Floats,
) -> None:  # fmt: skip
    """From Z, the inverse of H, write its diagonal blocks, and J Z J' for each link."""
    columns, below, block, terms = storage
    first_term, J = len(nodes) * block, np.zeros((3, 4))
    for column in range(first_term + terms):
        size, at = (block, column) if column < first_term else (TERMS, column - first_term)
        blocks, b = nodes if column < first_term else calibration, at % size
        for a in range(b + 1):
            blocks[at // size, a, b] = blocks[at // size, b, a] = Z[columns[column + 1] - b - 1 + a]
    for k in range(len(factors)):
        f, total = factors[k], 0.0
        _jacobian(f, offset_kinds, dim, J)
        i, j = f.first, f.second
        for b in range(block):
            for a in range(block):
                total += J[0, a] * nodes[i, a, b] * J[0, b] + J[1, a] * nodes[j, a, b] * J[1, b]
                total += 2.0 * J[0, a] * Z[columns[j * block + b] + below[k] + a] * J[1, b]
        for b in range(TERMS):
            at = columns[first_term + f.kind * TERMS + b]
            for a in range(block):
                crossed = J[0, a] * Z[at + i * block + a] + J[1, a] * Z[at + j * block + a]
                total += 2.0 * J[2, b] * crossed
            for a in range(TERMS):
                total += J[2, a] * calibration[f.kind, a, b] * J[2, b]
        variances[k] = total
