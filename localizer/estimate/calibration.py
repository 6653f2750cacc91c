"""How far the calibration is allowed to stray: its priors, learned from what the ranges show."""

import itertools
import math
from typing import Any

import numpy as np

from localizer.base.arrays import Array, Floats
from localizer.estimate.errors import LARGE_TERMS, SCALE, SMALL_TERMS, TERMS, initial_model
from localizer.estimate.network import RANGING, SIGNAL_STRENGTH, Network
from localizer.estimate.priors import node_kinds, offset_precision
from localizer.estimate.refine import Fit
from localizer.estimate.uncertainty import Marginals

_WAYS = np.array(list(itertools.product([False, True], repeat=TERMS)))
_ODDS_OF_BEING_OFF = np.log([1.0, 0.3, 1.0])
_LARGEST_SCALE_ERROR = 0.15
_USUAL_NODE_SIGMA = 0.25  # of the noise
_FAITH = 6.0  # in that, as a number of nodes


def _positive_part(matrix: Floats) -> Floats:
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(values, 0)) @ axes.T


def learn_doubts(
    radio: Any, covariance: Floats, *, scaled: bool, stated: float = np.inf, level: bool = False
) -> None:
    """Widen the prior of each calibration term by the chance that the term is really off.

    The terms can stand in for each other, so all ways for some of them to be off are weighed.
    Under `level` anchors they can stand in for height too, and ten times the evidence is asked."""
    axis = int(radio["multiplicative"])
    large = np.maximum(LARGE_TERMS[axis], np.abs(radio["calibration"]))
    # Radios that state a sigma claim to be no further off than that.
    doubts = np.where(_WAYS, large, np.minimum(SMALL_TERMS[axis], np.inf if axis else stated))
    if not scaled:
        doubts[:, SCALE] = 1e-6
    precision = np.linalg.inv(covariance)
    pull = precision @ radio["calibration"]
    shown = _positive_part(precision - np.diag(radio["doubt"] ** -2))  # by the ranges alone
    whitened, pulls = np.eye(TERMS) + shown * doubts[:, None] * doubts[:, :, None], pull * doubts
    gains = (pulls * np.linalg.solve(whitened, pulls[:, :, None])[:, :, 0]).sum(axis=1)
    odds = 0.5 * (gains - np.linalg.slogdet(whitened)[1]) + _WAYS @ (
        _ODDS_OF_BEING_OFF - 2.3 * level
    )
    chances = np.exp(odds - odds.max())
    radio["doubt"], radio["covariance"] = chances @ doubts / chances.sum(), covariance


def calibrate_alone(model: Array, *, scaled: bool) -> Array:
    """Solve for the calibration from what moving nodes have shown, where no link is at rest."""
    model = model.copy()
    radio = model[RANGING]
    covariance = np.linalg.inv(radio["evidence"] + np.diag(radio["doubt"] ** -2))
    radio["calibration"] = covariance @ radio["pull"]
    learn_doubts(radio, covariance, scaled=scaled)
    return model


def with_evidence_kept(model: Array) -> Array:
    """Return a model whose calibration no longer needs the network that it was solved with."""
    model = model.copy()
    radio = model[RANGING]
    shown = np.linalg.inv(radio["covariance"]) - np.diag(radio["doubt"] ** -2)
    added = 0.25 * _positive_part(shown - radio["evidence"])  # movers will have other biases
    radio["evidence"] += added
    radio["pull"] += added @ radio["calibration"]
    return model


def without_lessons(model: Array) -> Array:
    """Return a model that holds only what moving nodes have shown."""
    if model["multiplicative"][RANGING] and model["evidence"].any():
        return model  # that evidence is on this axis
    fresh = initial_model()
    fresh["evidence"], fresh["pull"] = model["evidence"], model["pull"]
    return fresh


def wrong_scale(model: Array) -> float:
    """Return the scale term if it is surely too large to be calibration, else 0."""
    radio = model[RANGING]
    scale = radio["calibration"][SCALE]
    if radio["multiplicative"] or abs(scale) < _LARGEST_SCALE_ERROR:
        return 0.0
    margin = 2 * math.sqrt(radio["covariance"][SCALE, SCALE])
    return float(scale) if abs(scale) > _LARGEST_SCALE_ERROR + margin else 0.0


def learn_node_sigma(network: Network, fit: Fit, found: Marginals, radio: Any, kind: int) -> None:
    """Size the prior of the per-node offsets.

    They triple the cost of a solve, so they are left out of a network that has links enough to
    show them and does not."""
    mine = network.kinds == kind
    ends, sigma = network.pairs[mine].ravel(), fit.links["sigma"][mine].mean()
    degrees = np.bincount(ends)
    # By how many standard errors the test below would stand out, for offsets as large as the noise.
    power = (degrees @ degrees) / math.sqrt(2 * (degrees @ degrees))
    optional = kind != SIGNAL_STRENGTH and power * _USUAL_NODE_SIGMA**2 > 8
    usual = _USUAL_NODE_SIGMA * radio["noise"]
    if radio["node_sigma"]:
        rows = node_kinds(network) == kind
        offsets = fit.offsets[rows]
        precisions = offset_precision(offsets, radio["node_sigma"])
        determined = max((1 - found.nodes[rows, -1, -1] * precisions).sum(), 0)
        shown = radio["node_sigma"] ** 2 * precisions @ offsets**2
        learned = math.sqrt((shown + _FAITH * usual**2) / (determined + _FAITH))
        radio["node_sigma"] = 0.0 if optional and learned < 0.1 * sigma else learned
        return
    # Do a node's links err together? This estimates (node sigma / link sigma) squared.
    force = np.repeat(fit.links["force"][mine] * fit.links["sigma"][mine], 2)
    alone = np.bincount(ends, force * force)
    shared = (np.bincount(ends, force) ** 2 - alone).sum() / (alone @ degrees + 1e-12)
    if not optional or shared > max(3 / power, 0.2**2):
        radio["node_sigma"] = max(2 * usual, sigma * math.sqrt(max(shared, 0)))
