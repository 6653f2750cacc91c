"""Bringing a layout and its error model to agree, and judging the outcome."""

from dataclasses import dataclass, replace

import numpy as np

from localizer.base.arrays import Array, Bools, Floats
from localizer.estimate.errors import LARGE_TERMS, SCALE, initial_model, reset_kind
from localizer.estimate.frame import is_floppy
from localizer.estimate.learn import Lesson, learn
from localizer.estimate.mirrors import Review, loose_nodes, review
from localizer.estimate.network import RANGING, Network
from localizer.estimate.refine import Fit, Guess, refine
from localizer.estimate.start import cold_start, evident, is_large
from localizer.estimate.start.pilot import PILOT_NODES, pilot
from localizer.estimate.start.units import model_for_original, rescaled, unit_ratio
from localizer.estimate.uncertainty import marginals, position_covariances

_ROUNDS = 12
_REPAIRS = 4
_MISREAD = 1.25  # ranges this many times too long or short may be in other units
_ROUGH = 0.04  # noise above this share of a link's length may well be multiplicative


@dataclass(frozen=True, kw_only=True, eq=False)
class Settled:
    """A fit, what its residuals taught, and how sure it is."""

    fit: Fit
    lesson: Lesson
    covariances: Floats

    @property
    def guess(self) -> Guess:
        return Guess(
            positions=self.fit.positions, offsets=self.fit.offsets, model=self.lesson.model
        )


def judge(network: Network, fit: Fit, *, relative: bool, rounds: int = 6) -> Settled:
    """Learn from the fit that was refined last, and work out its covariances."""
    found = marginals(network, fit)
    lesson = learn(network, fit, found, scaled=not relative, rounds=rounds)
    covariances = position_covariances(network, fit, found, relative=relative)
    if relative and covariances.max() > fit.model["reach"].min() ** 2:
        loose = loose_nodes(network, fit, relative=True)  # they must not take the frame with them
        covariances = position_covariances(network, fit, found, relative=True, loose=loose)
    return Settled(fit=fit, lesson=lesson, covariances=covariances * lesson.inflation)


def model_change(network: Network, before: Array, after: Array) -> float:
    """Return roughly by what share a new model would change the weights of a fit."""
    if ((before["node_sigma"] > 0) != (after["node_sigma"] > 0)).any():
        return 1.0
    known = network.variances.min() * ~after["multiplicative"]
    noise = np.log((after["noise"] ** 2 + known) / (before["noise"] ** 2 + known)) / 2
    nodes = (after["node_sigma"] - before["node_sigma"]) / (after["noise"] + after["node_sigma"])
    terms = np.abs(after["calibration"]) * (1 / after["doubt"] - 1 / before["doubt"])
    shares = after["blocked"] - before["blocked"]
    growth = after["growth"] - before["growth"]
    return float(np.abs([noise, nodes, 0.05 * terms.max(axis=1), shares, 0.3 * growth]).max())


def settle(network: Network, guess: Guess, *, relative: bool) -> Settled:
    """Refine and learn by turns, until the model holds still."""
    large = is_large(network)
    for _ in range(_ROUNDS):
        fit = refine(network, guess, steps=2 if large else 12, tolerance=0.3)
        settled = judge(network, fit, relative=relative)
        guess, change = settled.guess, model_change(network, fit.model, settled.lesson.model)
        if change < 0.25 if large else fit.converged and change < 0.03:
            break
    return settled


def repair(
    network: Network, settled: Settled, *, relative: bool, focus: Bools | None = None
) -> tuple[Settled, Review]:
    """Move to likelier layouts for as long as a review finds them."""
    for remaining in range(1 if is_large(network) or is_floppy(network) else _REPAIRS, -1, -1):
        found = review(network, settled.fit, settled.covariances, relative=relative, focus=focus)
        if found.better is None or not remaining:
            break
        if focus is not None:  # what has moved may have changed its neighbours' prospects
            focus = focus | (found.better != settled.fit.positions).any(axis=1)
        settled = settle(network, replace(settled.guess, positions=found.better), relative=relative)
    return settled, found


def assumed_model(network: Network, *, relative: bool, multiplicative: bool = False) -> Array:
    """Return the model to start a network with: nothing learned, but its links' length."""
    model = initial_model()
    reset_kind(model, RANGING, multiplicative=multiplicative)
    for kind in np.unique(network.kinds):
        model["reach"][kind] = max(np.median(network.ranges[network.kinds == kind]), 0.5)
    if relative:
        model["doubt"][:, SCALE] = 1e-6
    return model


def _taught(network: Network, learned: Array, assumed: Array) -> Array:
    """Return a model to search with: as wide as the learned one, but open to any calibration."""
    model = learned.copy()
    model["noise"] = np.hypot(learned["noise"], 1.4 * learned["node_sigma"])
    model["noise"] = np.maximum(model["noise"], 0.5 * assumed["noise"] * ~model["multiplicative"])
    model["node_sigma"] = 0.0
    for name in ("blocked", "wild"):
        model[name] = np.maximum(learned[name], 0.3 * assumed[name])
    same_axis = model["multiplicative"] == assumed["multiplicative"]
    model["doubt"][same_axis] = np.maximum(learned["doubt"], assumed["doubt"])[same_axis]
    for name in ("evidence", "pull"):
        model[name][same_axis] = assumed[name][same_axis]
    # A wrong layout can teach a calibration that no radio has.
    absurd = (np.abs(model["calibration"]) > 6 * LARGE_TERMS[model["multiplicative"] * 1]).any(
        axis=1
    )
    for name in ("calibration", "doubt"):
        model[name][absurd] = assumed[name][absurd]
    return model


def _likelier(network: Network, one: Settled, other: Settled, margin: float = 0.0) -> Settled:
    """Return `other` if it beats `one` by this much in all."""
    gain = (one.lesson.surprise - other.lesson.surprise) * len(network.ranges)
    return other if gain > margin else one


def _searched(network: Network, assumed: Array, *, relative: bool) -> tuple[Settled, bool]:
    """Search and learn by turns. Say too whether the answer is evidently right."""
    model, small = assumed, network.n <= 3 * PILOT_NODES
    if not small:
        piece, free = pilot(network)
        if len(piece.ranges) > 3 * piece.n:
            learned = _solved(piece, relative=free, prior=initial_model())[0].lesson.model
            model = _taught(network, learned, assumed)
    fit = cold_start(network, model, scouting=small)
    best, sure = settle(network, fit, relative=relative), evident(network, fit)
    if is_floppy(network):
        return best, False
    for _ in range(0 if sure else 2):
        before, model = model, _taught(network, best.lesson.model, assumed)
        if not small and model_change(network, before, model) < 0.3:
            break
        fit, small = cold_start(network, model), False
        other = settle(network, fit, relative=relative)
        if (best := _likelier(network, best, other, 1.0)) is not other:
            break
    return best, sure


def _in_other_units(network: Network, best: Settled) -> Settled:
    """Return a better answer than `best` if ranges and anchors differ in their units."""
    ratio = unit_ratio(network, assumed_model(network, relative=False))
    if 1 / _MISREAD < ratio < _MISREAD:
        return best
    scaled = rescaled(network, ratio)
    model = assumed_model(scaled, relative=False)
    model["doubt"][RANGING, SCALE] = 0.2
    found = _searched(scaled, model, relative=False)[0]
    radio = found.lesson.model[RANGING]
    gain = (best.lesson.surprise - found.lesson.surprise - np.log(ratio)) * len(network.ranges)
    if gain < 5 or abs(radio["calibration"][SCALE]) > 0.6 or radio["multiplicative"]:
        return best
    guess = Guess(
        positions=found.fit.positions,
        offsets=found.fit.offsets * ratio,
        model=model_for_original(found.lesson.model, ratio),
    )
    return settle(network, guess, relative=False)


def _solved(network: Network, *, relative: bool, prior: Array) -> tuple[Settled, bool]:
    """Return the likeliest layout, with additive errors, in other units, or with multiplicative."""

    def assumed(network: Network, *, multiplicative: bool = False) -> Array:
        model = assumed_model(network, relative=relative, multiplicative=multiplicative)
        same_axis = model["multiplicative"] == prior["multiplicative"]
        for name in ("evidence", "pull"):
            model[name][same_axis] = prior[name][same_axis]
        return model

    best, sure = _searched(network, assumed(network), relative=relative)
    if sure or is_floppy(network) or not (network.kinds == RANGING).any():
        return best, sure
    if (
        not relative
        and not network.kinds.any()
        and not best.lesson.model["multiplicative"][RANGING]
    ):
        best = _in_other_units(network, best)
    radio = best.lesson.model[RANGING]
    rough = radio["noise"] > max(_ROUGH * radio["reach"] * (1 + radio["calibration"][SCALE]), 0.15)
    if rough and not radio["multiplicative"]:
        model = assumed(network, multiplicative=True)
        guess = Guess(positions=best.fit.positions, offsets=np.zeros(network.n), model=model)
        other = settle(network, guess, relative=relative)
        if other.lesson.surprise < best.lesson.surprise + 0.02 + 5 / len(network.ranges):
            fit = cold_start(network, _taught(network, other.lesson.model, model))
            other = _likelier(network, other, settle(network, fit, relative=relative))
        # Additive errors are the rule, so the other model must win by more than chance.
        best = _likelier(network, best, other, 3.0)
    return best, False


def solve_cold(network: Network, *, relative: bool, prior: Array) -> tuple[Settled, Review]:
    """Solve a network afresh. Of `prior`, only what moving nodes have shown is used."""
    best, sure = _solved(network, relative=relative, prior=prior)
    if not sure:  # a rival was refined last, and a review needs this fit's own factorization
        best = settle(network, best.guess, relative=relative)
    return repair(network, best, relative=relative)
