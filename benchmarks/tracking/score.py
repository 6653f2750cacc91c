"""Replaying logs through the engine, and scoring it beside the peers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from benchmarks.scoring import read_points, rigid_fit, rms
from benchmarks.tracking.runs import Run, position, read_tracks
from localizer import Localizer, track
from localizer.io.files import read_ranges
from localizer.simulate import Simulation, make_network

INTERVAL = 0.2


def _cycles(times):
    """Return the cycles' times, and which count: within 1 s of a range, after the first tenth."""
    cycles = np.arange(times[0] + INTERVAL, times[-1], INTERVAL)
    since = cycles - times[np.searchsorted(times, cycles, side="right") - 1]
    return cycles, (since <= 1) & (cycles > times[0] + 0.1 * (times[-1] - times[0]))


class Score(NamedTuple):
    rmse: float
    inside: float  # the share within `accuracy`, plus the truth's tolerance
    far: float  # the share that is `located` and beyond three times that
    width: float  # the median `accuracy` over the RMSE
    placed: float


def follow(run: Run, **options) -> Score:
    found = track(*run.log, run.anchors, interval=run.interval, **options)
    at = np.ix_(
        np.searchsorted(found.t, run.cycles - 1e-6), [found.ids.index(tag) for tag in run.tracks]
    )
    errors, accuracy = run.errors(found.positions[at]), found.accuracy[at][run.scored]
    placed, beyond = ~np.isnan(errors), errors - run.tolerance
    return Score(
        rmse=rms(run.errors(found.positions[at], run.axes)),
        inside=np.mean((beyond <= accuracy)[placed]),
        far=np.mean((found.status[at][run.scored] == "located") & (beyond > 3 * accuracy)),
        width=np.nanmedian(accuracy) / rms(errors),
        placed=placed.mean(),
    )


def _handedness(points, truth):
    return np.sign(np.linalg.det((points - points.mean(axis=0)).T @ (truth - truth.mean(axis=0))))


def swarm(folder: Path) -> dict[str, float]:
    """Score the shape of robots that range only to each other."""
    log, tracks = read_ranges(folder / "ranges.csv"), read_tracks(folder / "track.csv")
    tracks |= {name: np.array([[0, *at]]) for name, at in read_points(folder / "truth.csv").items()}
    engine = Localizer()
    engine.add(log.sources, log.targets, log.ranges, log.t, sigma=log.sigma)
    ids = engine.step(log.t[0]).ids
    ends = np.sort([[ids.index(name) for name in side] for side in (log.sources, log.targets)], 0)
    latest, (first, second) = np.zeros((len(ids), len(ids))), np.triu_indices(len(ids), 1)
    ours, theirs, hands, used = [], [], [], 0

    def misfit(flat):
        x = flat.reshape(-1, 2)
        return np.linalg.norm(x[first] - x[second], axis=1) - latest[first, second]

    for t, scored in zip(*_cycles(log.t), strict=True):
        points, due = engine.step(t).positions, np.searchsorted(log.t, t, side="right")
        latest[ends[0, used:due], ends[1, used:due]], used = log.ranges[used:due], due
        if scored:
            truth = np.vstack([position(tracks[name], [t]) for name in ids])
            fix = least_squares(misfit, truth.ravel()).x.reshape(-1, 2)  # from the truth
            theirs.append(np.linalg.norm(rigid_fit(fix, truth) - truth, axis=1))
            if not np.isnan(points).any():
                ours.append(np.linalg.norm(rigid_fit(points, truth) - truth, axis=1))
                hands.append(_handedness(points, truth))
    mirrors, placed = int((np.diff(hands) != 0).sum()), len(ours) / len(theirs)
    return {"latest": rms(theirs), "ours": rms(ours), "mirrors": mirrors, "placed": placed}


def crowd(seed: int, seconds: float = 60.0) -> dict[str, float]:
    """Score 200 fixed nodes with and without 50 walking tags. Every link is ranged each second."""
    network = make_network("square", 200, anchors=8, prune=True, seed=seed)
    simulation = Simulation(network, tags=50, seed=seed)
    both, alone = Localizer(network.anchors), Localizer(network.anchors)
    errors = {"with": [], "without": [], "tags": []}
    within = []
    for cycle in range(round(seconds / INTERVAL)):
        t = cycle * INTERVAL
        if cycle % round(1 / INTERVAL) == 0:
            log = simulation.measure(t + 1, span=1.0)
            fixed = len(network.pairs)
            both.add(log.sources, log.targets, log.ranges, log.t)
            alone.add(log.sources[-fixed:], log.targets[-fixed:], log.ranges[-fixed:], t + 1)
        solution, reference = both.step(t), alone.step(t)
        if t > seconds / 10:
            missed = simulation.errors(solution.ids, solution.positions, t)
            tags = np.char.startswith(solution.ids, "tag")
            errors["with"].append(rms(missed[~tags]))
            errors["without"].append(rms(simulation.errors(reference.ids, reference.positions)))
            errors["tags"].append(rms(missed[tags]))
            within.append(np.mean((missed <= solution.accuracy)[tags]))
    return {name: rms(each) for name, each in errors.items()} | {"within": float(np.mean(within))}
