"""The cost of a layout, with its gradient and its Gauss-Newton matrix."""

import math
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import kernel
from localizer.estimate.errors import TERMS, loss, misfit, widths
from localizer.estimate.small import eigenvalues, weakest_direction
from localizer.estimate.system import Layout

LINK_FIT = np.dtype(
    [
        ("sigma", float),  # of a clear path, on the model's axis like the next five
        ("tail", float),
        ("error", float),
        ("force", float),  # the slope of the link's cost
        ("weight", float),
        ("cost", float),
        ("clear", float),  # the probability of a clear path
        ("distance", float),
        ("slope", float),  # of the predicted reading, by the distance
        ("by_scale", float),
        ("by_bend", float),
    ]
)
_WALL = 1e5  # the stiffness of a height bound, per square metre


class Priors(NamedTuple):
    """Node i adds (x - centres[i])' precisions[i] (x - centres[i]) / 2, and has walls on z."""

    centres: Floats
    precisions: Floats
    heights: Floats


@kernel
def set_widths(
    pairs: Ints, variances: Floats, kinds: Ints, positions: Floats, model: Array, links: Array
) -> None:
    """Fix each link's sigma and tail for one refinement, from the distances that it starts at."""
    for k in range(len(pairs)):
        squared = 0.0
        for a in range(positions.shape[1]):
            squared += (positions[pairs[k, 0], a] - positions[pairs[k, 1], a]) ** 2
        links[k].sigma, links[k].tail = widths(model[kinds[k]], math.sqrt(squared), variances[k])


@kernel
def add_links(
    pairs: Ints,
    ranges: Floats,
    kinds: Ints,
    node_kinds: Ints,
    x: Floats,
    dim: int,
    model: Array,
    layout: Layout,
    links: Array,
    gradient: Floats,
    values: Floats,
) -> float:
    """Add every link's share to the gradient and the matrix, and return their cost."""
    columns, below, block, terms = layout
    first_term = len(gradient) - terms
    near, far, by_term = np.zeros(4), np.zeros(4), np.ones(TERMS)
    cost = 0.0
    for k in range(len(pairs)):
        i, j, kind, link = pairs[k, 0], pairs[k, 1], kinds[k], links[k]
        squared, bias = 1e-18, 0.0
        for a in range(dim):
            near[a] = x[i, a] - x[j, a]
            squared += near[a] ** 2
        if block > dim:  # a node's offset belongs to the kind of radio that it mostly uses
            near[dim], far[dim] = node_kinds[i] == kind, node_kinds[j] == kind
            bias = near[dim] * x[i, dim] + far[dim] * x[j, dim]
        d = link.distance = math.sqrt(squared)
        link.error, link.slope, link.by_scale, link.by_bend = misfit(
            model[kind], ranges[k], d, bias
        )
        link.cost, force, w, link.clear = loss(model[kind], link.error, link.sigma, link.tail)
        link.force, link.weight = force, w
        cost += link.cost
        for a in range(dim):
            near[a] *= link.slope / d
            far[a] = -near[a]
        i, j = i * block, j * block
        for b in range(block):
            gradient[i + b] -= force * near[b]
            gradient[j + b] -= force * far[b]
            at_i, at_j = columns[i + b + 1] - b - 1, columns[j + b + 1] - b - 1
            between = columns[j + b] + below[k]
            for a in range(b + 1):
                values[at_i + a] += w * near[a] * near[b]
                values[at_j + a] += w * far[a] * far[b]
            for a in range(block):
                values[between + a] += w * near[a] * far[b]
        by_term[1], by_term[2] = link.by_scale, link.by_bend
        own = first_term + kind * TERMS
        for b in range(TERMS):
            gradient[own + b] -= force * by_term[b]
            at, scaled = columns[own + b], w * by_term[b]
            for a in range(block):
                values[at + i + a] += scaled * near[a]
                values[at + j + a] += scaled * far[a]
            for a in range(b + 1):
                values[at + own + a] += scaled * by_term[a]
    return cost


@kernel
def add_priors(
    priors: Priors,
    x: Floats,
    dim: int,
    model: Array,
    layout: Layout,
    damping: float,
    gradient: Floats,
    values: Floats,
) -> float:
    """Add what is known of nodes and calibration apart from the links, and return its cost."""
    columns, _, block, terms = layout
    centres, precisions, heights = priors
    cost = 0.0
    for i in range(len(x)):
        for b in range(block):
            column, pull = i * block + b, 0.0
            diagonal = columns[column + 1] - 1
            for a in range(block):
                pull += precisions[i, a, b] * (x[i, a] - centres[i, a])
                if a <= b:
                    values[diagonal - b + a] += precisions[i, a, b]
            cost += 0.5 * pull * (x[i, b] - centres[i, b])
            if b == 2 and dim == 3:
                beyond = x[i, 2] - min(max(x[i, 2], heights[i, 0]), heights[i, 1])
                cost += 0.5 * _WALL * beyond * beyond
                pull += _WALL * beyond
                values[diagonal] += _WALL * (beyond != 0.0)
            gradient[column] += pull
            values[diagonal] += damping
    for term in range(terms):
        radio, b, column = model[term // TERMS], term % TERMS, len(x) * block + term
        diagonal = columns[column + 1] - 1
        values[diagonal] += 1.0 / radio.doubt[b] ** 2
        pull = radio.calibration[b] / radio.doubt[b] ** 2
        for a in range(TERMS):
            pull += radio.evidence[a, b] * radio.calibration[a]
            if a <= b:
                values[diagonal - b + a] += radio.evidence[a, b]
        cost += (0.5 * pull - radio.pull[b]) * radio.calibration[b]
        gradient[column] += pull - radio.pull[b]
    return cost


@kernel
def stiffen_flat_nodes(pairs: Ints, dim: int, layout: Layout, links: Array, values: Floats) -> None:
    """Bound the variance of a node that lies in line, or in plane, with all its neighbours.

    To first order it is free to move sideways. But a move of h lengthens a link by h^2 / 2d, so
    the link holds it to about h^2 = 2 d sigma. That spring is added, to the matrix alone, and
    only for such nodes: everywhere, it would wrongly stiffen the network against bending."""
    columns, below, block, terms = layout
    n = (len(columns) - 1 - terms) // block
    springs, held = np.empty(len(pairs)), np.zeros(n)
    for k in range(len(pairs)):
        springs[k] = (
            0.1 * math.sqrt(links[k].weight) * abs(links[k].slope) / (links[k].distance + 0.1)
        )
        held[pairs[k, 0]] += springs[k]
        held[pairs[k, 1]] += springs[k]
    own, sideways = np.empty((3, 3)), np.zeros((n, 3))
    for i in range(n):
        for b in range(dim):
            for a in range(b + 1):
                own[a, b] = own[b, a] = values[columns[i * block + b + 1] - b - 1 + a]
        held[i] = max(1.0 - eigenvalues(own, dim)[2] / (held[i] + 1e-100), 0.0)
        if held[i] > 0.0:
            weakest_direction(own, dim, sideways[i])
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        flat = i if held[i] > held[j] else j
        if held[flat] > 0.0:
            for b in range(dim):
                for a in range(dim):
                    entry = held[flat] * springs[k] * sideways[flat, a] * sideways[flat, b]
                    values[columns[j * block + b] + below[k] + a] -= entry
                    if a <= b:
                        values[columns[i * block + b + 1] - b - 1 + a] += entry
                        values[columns[j * block + b + 1] - b - 1 + a] += entry
