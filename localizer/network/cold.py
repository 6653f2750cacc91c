"""The cold start: a layout and a model from the ranges alone.

A search needs a model, and a model needs a layout. So a pilot, a small piece of the network, is
solved first for its model. If doubt remains, the search is repeated in other units and with
multiplicative errors, and the answer with the least leave-one-out log loss is kept.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from localizer.model.mixture import DECISIVE, MARGIN
from localizer.model.radio import (
    HELD,
    LARGE_TERMS,
    RANGING,
    ROUGH,
    SCALE,
    USUAL_NOISE,
    Model,
    initial_model,
    relative_noise,
)
from localizer.network.alternate import Solved, alternate
from localizer.network.frame import is_relative, select
from localizer.network.graph import Network
from localizer.network.refine import Guess
from localizer.network.start.anchoring import MISREAD
from localizer.network.start.multistart import MOST_STARTS, is_evident, multistart

_PILOT_NODES = 80  # a network of up to three times as many is its own pilot
_PILOT_STARTS = 3
_ABSURD = 6.0  # times a large calibration term: only a wrong layout teaches so much
_PATH_SOURCES = 12  # anchors
_ADDITIVE_ODDS = 3.0  # of log loss: errors in metres are the rule, so the other model must win well


def assumed_model(network: Network, *, multiplicative: bool = False) -> Model:
    """Return the model to start a network with: nothing learned, but its links' length."""
    model = initial_model(multiplicative=multiplicative)
    for kind in np.unique(network.kinds):
        model["length"][kind] = max(np.median(network.ranges[network.kinds == kind]), 0.5)
    if network.relative:
        model["prior_sigma"][:, SCALE] = HELD
    return model


def _for_searching(learned: Model, assumed: Model) -> Model:
    """Return a model as wide as the learned one, offsets included, but open to any calibration."""
    model, axes = learned.copy(), learned["multiplicative"]
    model["noise"] = np.hypot(learned["noise"], 1.4 * learned["offset_sigma"])
    model["noise"] = np.maximum(model["noise"], 0.5 * assumed["noise"] * ~axes)
    model["offset_sigma"] = 0.0
    for name in ("blocked", "wild"):
        model[name] = np.maximum(learned[name], 0.3 * assumed[name])
    same = axes == assumed["multiplicative"]
    model["prior_sigma"][same] = np.maximum(learned["prior_sigma"], assumed["prior_sigma"])[same]
    absurd = (np.abs(model["calibration"]) > _ABSURD * LARGE_TERMS[axes * 1]).any(axis=1)
    for name in ("calibration", "prior_sigma"):
        model[name][absurd] = assumed[name][absurd]
    return model


def _pilot(network: Network) -> Network:
    """Return the surroundings of a well-linked node."""
    start, nodes, _ = network.graph.neighbours
    found = [int((network.graph.degrees * ~network.is_anchor).argmax())]
    for i in found:
        if len(found) < _PILOT_NODES:
            near = nodes[start[i] : start[i + 1]][:_PILOT_NODES].tolist()
            found += [j for j in near if j not in found][: _PILOT_NODES // 2]
    piece = network.part(network.graph.mask(np.array(found)))
    # Where anchors are few they would only be in the way, and might be wrong.
    few = piece.is_anchor[piece.graph.pairs].any(axis=1).mean() < 0.5
    if few or is_relative(piece.anchors[piece.is_anchor]):
        piece = replace(piece, anchors=np.full_like(piece.anchors, np.nan), relative=True)
    return piece.part(select(piece))


def _likelier(one: Solved, other: Solved, margin: float = 0.0) -> Solved:
    return other if other.log_loss < one.log_loss - margin else one


def _searched(network: Network, assumed: Model) -> tuple[Solved, bool]:
    """Search and learn. Say too whether the answer is evidently right."""
    model, small = assumed, network.n <= 3 * _PILOT_NODES
    if not small and len((piece := _pilot(network)).ranges) > 3 * piece.n:
        model = _for_searching(solve_cold(piece).model, assumed)
    fit = multistart(network, model, _PILOT_STARTS if small else MOST_STARTS)
    best, sure = alternate(network, fit), is_evident(network, fit)
    if small and not sure and not network.is_underconstrained:
        again = multistart(network, _for_searching(best.model, assumed))
        best = _likelier(best, alternate(network, again), MARGIN)
    return best, sure


def _unit_ratio(network: Network) -> float:
    """Return roughly how many times longer the ranges read than the anchors imply.

    Paths between anchors are at least as long as the straight line, and the best come close."""
    from scipy.sparse.csgraph import dijkstra

    (start, nodes, links), anchors = network.graph.neighbours, np.flatnonzero(network.is_anchor)
    sources = anchors[:: 1 + len(anchors) // _PATH_SOURCES]
    graph = csr_matrix((np.maximum(network.ranges[links], 1e-3), nodes, start), (network.n,) * 2)
    paths = dijkstra(graph, indices=sources)[:, anchors]
    straight = np.linalg.norm(network.anchors[sources, None] - network.anchors[anchors], axis=2)
    usable = np.isfinite(paths) & (straight > 0.3 * straight.mean())
    return float(np.quantile(paths[usable] / straight[usable], 0.25)) if usable.any() else 1.0


def _in_other_units(network: Network, best: Solved) -> Solved:
    """Return a better answer than `best` if ranges and anchors differ in their units."""
    if 1 / MISREAD < (ratio := _unit_ratio(network)) < MISREAD:
        return best
    scaled = replace(
        network,
        ranges=network.ranges / ratio,
        variances=network.variances / ratio**2,
        stated_sigma=network.stated_sigma / ratio,
    )
    model = assumed_model(scaled)
    model["prior_sigma"][RANGING, SCALE] = MISREAD - 1  # the ratio is only rough
    found = _searched(scaled, model)[0]
    model, gain = (
        found.model.copy(),
        best.log_loss - found.log_loss - np.log(ratio) * network.shares.sum(),
    )
    radio = model[RANGING]
    if gain < DECISIVE or abs(radio.calibration[SCALE]) > 2 * (MISREAD - 1) or radio.multiplicative:
        return best
    for name in ("noise", "tail", "offset_sigma", "calibration", "prior_sigma"):
        model[name][RANGING] *= ratio
    radio.calibration[SCALE] += ratio - 1
    radio.prior_sigma[SCALE] = max(abs(radio.calibration[SCALE]), radio.prior_sigma[SCALE])
    offsets = found.fit.offsets * ratio
    return alternate(network, Guess(positions=found.fit.positions, offsets=offsets, model=model))


def _with_errors_by_a_factor(network: Network, best: Solved) -> Solved:
    model = assumed_model(network, multiplicative=True)
    guess = Guess(positions=best.fit.positions, offsets=np.zeros(network.n), model=model)
    other = alternate(network, guess)
    if other.log_loss < best.log_loss + 0.02 * len(network.ranges) + DECISIVE:  # it has a chance
        again = multistart(network, _for_searching(other.model, model))
        other = _likelier(other, alternate(network, again))
    return _likelier(best, other, _ADDITIVE_ODDS)


def solve_cold(network: Network) -> Solved:
    """Solve a network afresh."""
    best, sure = _searched(network, assumed_model(network))
    if sure or network.is_underconstrained or not (network.kinds == RANGING).any():
        return best
    if not (network.relative or network.kinds.any() or best.model[RANGING].multiplicative):
        best = _in_other_units(network, best)
    radio = best.model[RANGING]
    rough = relative_noise(best.model)[RANGING] > ROUGH * (1 + radio.calibration[SCALE])
    if rough and radio.noise > 2 * USUAL_NOISE[0] and not radio.multiplicative:
        best = _with_errors_by_a_factor(network, best)
    return best
