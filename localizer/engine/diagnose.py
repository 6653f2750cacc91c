"""What an installer should know about a solution."""

import math
from dataclasses import dataclass

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.engine.assembly import Assembly
from localizer.engine.geometry import Geometry
from localizer.engine.solution import Calibration, Diagnostics, LinkTable
from localizer.engine.tables import AMBIGUOUS, ANCHOR, UNLOCATED
from localizer.model.calibration import wrong_scale
from localizer.model.pathloss import PathLoss
from localizer.model.radio import BEND, HELD, KINDS, OFFSET, SCALE, SIGNAL_STRENGTH, Model, Radio
from localizer.network.warm import Estimate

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
class Observed:
    """What `diagnose` needs, frozen, so that it can run later and on any thread."""

    ids: list[str]
    geometry: Geometry
    codes: Ints
    silent: Bools
    degrees: Ints
    model: Model
    estimate: Estimate | None
    assembly: Assembly | None  # what the estimate is of
    offsets: Floats
    path_loss: PathLoss | None  # of the devices, if there are any
    upheaval: bool  # there was one lately
    freed: Ints  # the suspect anchors that are solved for
    kinds: Ints  # how many links there are of each


def geometry_warning(geometry: Geometry) -> str | None:
    """Say what the anchors leave open, and what would settle it."""
    dim, anchors = geometry.dim, geometry.anchors[:, : geometry.dim]
    if not len(anchors):
        return None
    if geometry.relative:
        wanted = "three anchors that are not on a line" if dim == 2 else "four, not in one plane"
        return f"The anchors cannot stop the map turning, so the frame is relative. Give {wanted}."
    if geometry.shown < dim:  # a mirror in height is no ambiguity in a plan view
        dim, anchors = 2, anchors[:, :2]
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


def _calibration(radio: Radio, node_offset: float, known: float) -> Calibration:
    """Fold the bend into the line that touches the calibration at the typical length."""
    terms, multiplicative = radio.calibration, bool(radio.multiplicative)
    bend = terms[BEND] * (radio.prior_sigma[SCALE] > 2 * HELD)
    scale, offset = 1 + terms[SCALE] + bend / radio.length, terms[OFFSET] + 2 * node_offset - bend
    return Calibration(
        scale=math.exp(terms[SCALE] + 2 * node_offset) if multiplicative else float(scale),
        offset=0.0 if multiplicative else float(offset),
        noise=math.sqrt(radio.noise**2 + (0.0 if multiplicative else known)),
        multiplicative=multiplicative,
        blocked=float(radio.blocked),
        wild=float(radio.wild),
    )


def _link_table(estimate: Estimate | None, assembly: Assembly | None) -> LinkTable:
    if estimate is None or assembly is None:
        empty = np.zeros(0)
        return LinkTable(pairs=np.zeros((0, 2), int), ranges=empty, residuals=empty, sigmas=empty)
    links, pairs = (
        estimate.fit.factors[: len(assembly.links)],
        estimate.network.graph.pairs[: len(assembly.links)],
    )
    errors, logarithmic = links["error"].copy(), estimate.fit.model["multiplicative"][links["kind"]]
    errors[logarithmic] = np.expm1(errors[logarithmic])
    errors[estimate.last.flips.loose[pairs].any(axis=1)] = np.nan
    return LinkTable(
        pairs=assembly.rows[pairs],
        ranges=links["reading"].copy(),
        residuals=errors / links["slope"],
        sigmas=links["sigma"] / links["slope"],
    )


def _steady_misses(estimate: Estimate) -> Floats:
    """Return what all of a node's links miss by alike: an offset that was taken for blocking."""
    network, links = estimate.network, estimate.fit.factors
    ends, errors = network.graph.pairs.ravel(), np.repeat(links["error"], 2)
    count = np.maximum(network.graph.degrees, 1)
    mean, square = (np.bincount(ends, errors**power, network.n) / count for power in (1, 2))
    return np.where((count >= 5) & (mean**2 > 0.85 * square), mean, 0.0)


def diagnose(observed: Observed) -> Diagnostics:
    ids, codes, estimate, model = observed.ids, observed.codes, observed.estimate, observed.model
    links = _link_table(estimate, observed.assembly)
    warnings = [warning] if (warning := geometry_warning(observed.geometry)) else []
    suspects = [ids[row] for row in observed.freed]
    offsets: dict[str, float] = {}
    middle = known = 0.0
    if estimate is not None and (assembly := observed.assembly):
        suspects += [ids[assembly.rows[row]] for row in estimate.last.flips.suspects]
        known = float(np.median(estimate.network.variances))
        rows, own = np.union1d(assembly.rows, assembly.owners), observed.offsets.copy()
        middle = float(np.median(own[rows]))  # what all nodes share belongs to the common offset
        own[assembly.rows] += _steady_misses(estimate)[: len(assembly.rows)]
        for row in rows[np.argsort(-np.abs(own[rows] - middle))]:
            if abs(own[row] - middle) < max(0.03, 0.5 * model["noise"][observed.kinds.argmax()]):
                break
            offsets[ids[row]] = float(own[row] - middle)
    if scale := wrong_scale(model):
        warnings.insert(0, _units_warning(max(1 + scale, 1e-9)))
    if observed.upheaval:
        warnings.append(
            "Most ranges jumped at once, so the radios are being learned afresh. "
            "Check for a change of firmware or units, or for radios that send one value."
        )
    if suspects:
        warnings.append(
            f"The ranges disagree with the surveyed position of {', '.join(suspects[:_WORST])}. "
            "Check whether an anchor was moved, mistyped or swapped with another."
        )
    main = int(observed.kinds.argmax())
    calibrations = {
        name: _calibration(model[kind], middle * (kind == main), known)
        for kind, name in enumerate(KINDS)
        if observed.kinds[kind] or kind == main
    }
    if loss := observed.path_loss:  # the ratio of range to distance, at the typical length
        ratio = math.exp(
            loss.terms[3] + (loss.terms[0] - 1) * math.log(model[SIGNAL_STRENGTH].length)
        )
        calibrations[KINDS[SIGNAL_STRENGTH]] = Calibration(
            scale=ratio, offset=0.0, noise=loss.sigma, multiplicative=True, blocked=0.0, wild=0.0
        )
    badness = np.nan_to_num(np.abs(links.residuals) / links.sigmas)
    worst = [k for k in np.argsort(-badness)[:_WORST] if badness[k] > 3]
    wanting = np.flatnonzero((codes == AMBIGUOUS) | (codes == UNLOCATED))
    return Diagnostics(
        links=links,
        calibration=calibrations[KINDS[main]],
        calibrations=calibrations,
        node_offsets=offsets,
        suspect_anchors=suspects,
        silent_anchors=[ids[row] for row in np.flatnonzero((codes == ANCHOR) & observed.silent)],
        worst_links=[
            (ids[links.pairs[k, 0]], ids[links.pairs[k, 1]], float(links.residuals[k]))
            for k in worst
        ],
        needs_links=[ids[row] for row in wanting[observed.degrees[wanting].argsort(kind="stable")]],
        warnings=warnings,
    )
