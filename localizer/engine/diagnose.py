"""What an installer should know about a solution."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from localizer.base.arrays import Array, Bools, Floats, Ints
from localizer.engine.geometry import Geometry
from localizer.engine.records import AMBIGUOUS, ANCHOR, UNLOCATED
from localizer.engine.solution import Calibration, Diagnostics, LinkTable
from localizer.estimate.calibration import wrong_scale
from localizer.estimate.errors import BEND, OFFSET, SCALE
from localizer.estimate.estimator import Estimate
from localizer.estimate.frame import frame_of
from localizer.estimate.network import KINDS

_WORST = 10
_THIN, _THICK = 0.03, 0.1  # anchors are flat if they spread less than this share, and these metres
_UNITS = {
    0.3048: "the anchors are in feet and the ranges in metres",
    1 / 0.3048: "the ranges are in feet and the anchors in metres",
    0.0254: "the anchors are in inches and the ranges in metres",
    1 / 0.0254: "the ranges are in inches and the anchors in metres",
    0.01: "the anchors are in centimetres and the ranges in metres",
    100.0: "the ranges are in centimetres and the anchors in metres",
    0.001: "the anchors are in millimetres and the ranges in metres",
    1000.0: "the ranges are in millimetres and the anchors in metres",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """What `diagnose` needs, frozen, so that it can run later and on any thread."""

    ids: list[str]
    geometry: Geometry
    frame: str
    codes: Ints
    silent: Bools
    degrees: Ints
    model: Array
    estimate: Estimate | None
    rows: Ints  # of the estimate's nodes
    kinds: Ints  # how many links there are of each


def geometry_warning(geometry: Geometry) -> str | None:
    """Say what the anchors leave open, and what would settle it."""
    dim, anchors = geometry.dim, geometry.anchors[:, : geometry.dim]
    if not len(anchors):
        return None
    if frame_of(anchors) == "relative":
        wanted = "three anchors that are not on a line" if dim == 2 else "four, not in one plane"
        return f"The anchors cannot stop the map turning, so the frame is relative. Give {wanted}."
    spread = np.linalg.svd(anchors - anchors.mean(axis=0), compute_uv=False)
    if spread[-1] > _THIN * spread[0] or spread[-1] > _THICK * math.sqrt(len(anchors)):
        return None
    if dim == 2:
        return (
            "The anchors are all on or near one line, so the map could be mirrored across it. "
            "Add an anchor off that line."
        )
    lowest, highest = anchors[:, 2].min(), anchors[:, 2].max()
    one_side = geometry.height[0] >= lowest or geometry.height[1] <= highest
    if highest - lowest < 5 * _THICK and one_side:
        return None
    return (
        "The anchors are all in or near one plane, so a node could be on either side of it. "
        "Set height bounds that rule one side out, or add an anchor outside the plane."
    )


def _units_warning(scale: float) -> str:
    nearest = min(_UNITS, key=lambda ratio: abs(math.log(ratio / scale)))
    close = abs(math.log(nearest / scale)) < 0.15
    cause = _UNITS[nearest] if close else "the two are in different units, or the survey is wrong"
    return (
        f"The ranges are {scale:.3g} times the distances that the anchors imply, a scale error "
        f"too large to be calibration. Most likely {cause}. Give both in metres."
    )


def _calibration(radio: Any, node_offset: float, known: float) -> Calibration:
    """Fold the bend into the line that touches the calibration at the typical length."""
    terms, multiplicative = radio["calibration"], bool(radio["multiplicative"])
    return Calibration(
        scale=math.exp(terms[SCALE] + 2 * node_offset)
        if multiplicative
        else float(
            1 + terms[SCALE] + terms[BEND] / radio["reach"] * (radio["doubt"][SCALE] > 1e-5)
        ),
        offset=0.0
        if multiplicative
        else float(terms[OFFSET] + 2 * node_offset - terms[BEND] * (radio["doubt"][SCALE] > 1e-5)),
        noise=math.sqrt(radio["noise"] ** 2 + (0.0 if multiplicative else known)),
        multiplicative=multiplicative,
        blocked=float(radio["blocked"]),
        wild=float(radio["wild"]),
    )


def _link_table(findings: Findings) -> LinkTable:
    estimate = findings.estimate
    if estimate is None:
        empty = np.zeros(0)
        return LinkTable(pairs=np.zeros((0, 2), int), ranges=empty, residuals=empty, sigmas=empty)
    network, links = estimate.network, estimate.fit.links
    residuals = links["error"] / links["slope"]
    logarithmic = estimate.fit.model["multiplicative"][network.kinds]
    residuals[logarithmic] = np.expm1(links["error"][logarithmic]) / links["slope"][logarithmic]
    residuals[estimate.loose[network.pairs].any(axis=1)] = np.nan
    return LinkTable(
        pairs=findings.rows[network.pairs],
        ranges=network.ranges,
        residuals=residuals,
        sigmas=links["sigma"] / links["slope"],
    )


def _steady_misses(estimate: Estimate) -> Floats:
    """Return what all of a node's links miss by alike: an offset that was taken for blocking."""
    network, links = estimate.network, estimate.fit.links
    ends, errors = network.pairs.ravel(), np.repeat(links["error"], 2)
    count = np.maximum(network.graph.degrees, 1)
    mean, square = (np.bincount(ends, errors**power, network.n) / count for power in (1, 2))
    return np.where((count >= 5) & (mean**2 > 0.85 * square), mean, 0.0)


def diagnose(findings: Findings) -> Diagnostics:
    ids, codes, estimate, model = findings.ids, findings.codes, findings.estimate, findings.model
    links = _link_table(findings)
    warnings = [warning] if (warning := geometry_warning(findings.geometry)) else []
    suspects: list[str] = []
    offsets: dict[str, float] = {}
    middle = known = 0.0
    if estimate is not None:
        suspects = [ids[row] for row in findings.rows[estimate.suspects]]
        known = float(np.median(estimate.network.variances))
        # What all nodes share belongs to the common offset.
        middle = float(np.median(estimate.fit.offsets))
        own = estimate.fit.offsets - middle + _steady_misses(estimate)
        for row in np.argsort(-np.abs(own)):
            if abs(own[row]) < max(0.03, 0.5 * model["noise"][findings.kinds.argmax()]):
                break
            offsets[ids[findings.rows[row]]] = float(own[row])
    if scale := wrong_scale(model):
        warnings.insert(0, _units_warning(max(1 + scale, 1e-9)))
    if suspects:
        warnings.append(
            f"The ranges disagree with the surveyed position of {', '.join(suspects[:_WORST])}. "
            "Check whether an anchor was moved, mistyped or swapped with another."
        )
    main = int(findings.kinds.argmax())
    calibrations = {
        name: _calibration(model[kind], middle * (kind == main), known)
        for kind, name in enumerate(KINDS)
        if findings.kinds[kind] or kind == main
    }
    badness = np.nan_to_num(np.abs(links.residuals) / links.sigmas)
    worst = [k for k in np.argsort(-badness)[:_WORST] if badness[k] > 3]
    wanting = np.flatnonzero((codes == AMBIGUOUS) | (codes == UNLOCATED))
    return Diagnostics(
        links=links,
        calibration=calibrations[KINDS[main]],
        calibrations=calibrations,
        node_offsets=offsets,
        suspect_anchors=suspects,
        silent_anchors=[ids[row] for row in np.flatnonzero((codes == ANCHOR) & findings.silent)],
        worst_links=[
            (ids[links.pairs[k, 0]], ids[links.pairs[k, 1]], float(links.residuals[k]))
            for k in worst
        ],
        needs_links=[ids[row] for row in wanting[findings.degrees[wanting].argsort(kind="stable")]],
        warnings=warnings,
    )
