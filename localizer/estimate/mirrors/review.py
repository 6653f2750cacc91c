"""The search for other layouts."""

from dataclasses import dataclass

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.estimate.frame import components
from localizer.estimate.local import Web
from localizer.estimate.mirrors.loose import loose_nodes
from localizer.estimate.mirrors.parts import reflect
from localizer.estimate.mirrors.search import search
from localizer.estimate.mirrors.sides import anchor_plane, free_to_mirror
from localizer.estimate.mirrors.suspects import suspect_anchors
from localizer.estimate.mirrors.trials import Trials
from localizer.estimate.network import Network, lengths
from localizer.estimate.refine import Fit
from localizer.estimate.uncertainty import radii_95


@dataclass(frozen=True, kw_only=True, eq=False)
class Review:
    """What the search found. All but `better` describes the fit as it was given."""

    better: Floats | None  # positions to refine from instead, if some are likelier
    alternatives: Floats  # (n, dim): each ambiguous node's farthest other candidate, else NaN
    loose: Bools  # nodes that can move freely, and so have no position
    suspects: Ints  # anchors that the ranges put elsewhere, worst first


def _spread_doubt(
    network: Network, positions: Floats, alternatives: Floats, *, relative: bool
) -> None:
    """Make groups ambiguous that hang on ambiguous nodes alone, or on those and one anchor.

    They may happen to stay put in each candidate that was tried, but not in all combinations."""
    doubtful = ~np.isnan(alternatives[:, 0])
    if not doubtful.any() or (doubtful | network.is_anchor).all():
        return
    groups = components(network, ~doubtful & ~network.is_anchor)
    near, far = np.vstack([network.pairs, network.pairs[:, ::-1]]).T
    leaving = (groups[near] >= 0) & (groups[far] < 0)
    owners, far = groups[near[leaving]], far[leaving]
    holds = np.unique((owners * network.n + far)[network.is_anchor[far]]) // network.n
    hanging = np.bincount(holds, minlength=groups.max() + 1) < 2
    hanging[np.bincount(groups[groups >= 0]).argmax()] &= not relative
    for group in np.unique(owners[hanging[owners] & doubtful[far]]):
        ends = far[(owners == group) & doubtful[far]]
        shifts = alternatives[ends] - positions[ends]
        alternatives[groups == group] = (
            positions[groups == group] + shifts[lengths(shifts).argmax()]
        )


def review(
    network: Network, fit: Fit, covariances: Floats, *, relative: bool, focus: Bools | None = None
) -> Review:
    """Look for mirrored nodes, folded parts and wrong anchors.

    With `focus`, only those nodes have changed since the last review, or were ambiguous in it."""
    web, radii = Web(network, fit.model, fit.offsets), radii_95(covariances)
    trials = Trials(web, fit.positions, radii, relative=relative)
    loose = np.zeros(network.n, bool)
    if radii.max() > web.reach:
        loose = loose_nodes(network, fit, relative=relative)
    suspects = suspect_anchors(trials) if not relative else np.empty(0, np.int64)
    if focus is None:
        focus = np.ones(network.n, bool)
    else:  # a changed link may end on the hinge of a part, not in it
        focus = focus | (web.touching(focus & ~network.is_anchor) > 0)
    search(trials, focus, loose)
    alternatives = trials.alternatives
    _spread_doubt(network, fit.positions, alternatives, relative=relative)
    if not relative and (plane := anchor_plane(network)) is not None:
        images = reflect(fit.positions, plane)
        nearer = ~(lengths(alternatives - fit.positions) > lengths(images - fit.positions))
        mirrored = nearer & free_to_mirror(network, fit.positions, plane)
        alternatives[mirrored] = images[mirrored]
    alternatives[network.is_anchor] = np.nan
    return Review(better=trials.better(), alternatives=alternatives, loose=loose, suspects=suspects)
