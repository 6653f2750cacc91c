"""Measured Bluetooth logs, beside a weighted centroid that is tuned on the truth for each."""

from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.scoring import read_points, rms
from benchmarks.tracking.runs import Run, measured
from benchmarks.tracking.score import follow
from localizer import locate
from localizer.io.files import read_anchors, read_ranges

WALKS, POINTS = ("tetam-ble", "tetam-ble-d", "warsaw-ble"), ("uji-ble", "guelph-ble")
_TOLERANCE_M = 0.1  # of the truth
_POWERS, _WINDOWS_S = (0.5, 1, 1.5, 2, 3, 4, 6), (1, 3, 6, 12)


def _centroid(anchors, cells, ranges, count, power):
    """`cells` holds each range's estimate and anchor. An anchor with no range weighs nothing."""
    logs, heard = np.zeros((2, count, len(anchors)))
    np.add.at(logs, cells, np.log(np.maximum(ranges, 0.1)))
    np.add.at(heard, cells, 1)
    weights = np.exp(-power * np.where(heard > 0, logs / np.maximum(heard, 1), 6.0))
    return weights @ np.array(list(anchors.values())) / weights.sum(axis=1, keepdims=True)


def _tuned_on_walk(run: Run) -> float:
    ages, scores = run.cycles[:, None] - run.t, []
    for window, power in product(_WINDOWS_S, _POWERS):
        cycles, recent = np.nonzero((ages >= 0) & (ages < window))
        cells = cycles, run.ends.max(axis=1)[recent] - 1
        found = _centroid(run.anchors, cells, run.ranges[recent], len(run.cycles), power)
        scores.append(rms(run.errors(found[:, None])))
    return min(scores)


def compare(folder: Path) -> tuple[float, float, float]:
    """Return our RMSE, the centroid's, and our share within `accuracy`."""
    if folder.name in WALKS:
        run = measured(folder, 2, 2, _TOLERANCE_M, 1.0)
        ours = follow(run, signal_strength=True)
        return ours.rmse, _tuned_on_walk(run), ours.inside
    log, truth = read_ranges(folder / "ranges.csv"), read_points(folder / "truth.csv")
    anchors = {k: at[:2] for k, at in read_anchors(folder / "anchors.csv").positions.items()}
    nodes = [node for node in truth if node not in anchors]
    places, order = np.array([truth[node][:2] for node in nodes]), [*nodes, *anchors]
    ends = np.sort([[order.index(n) for n in side] for side in (log.sources, log.targets)], axis=0)
    cells = ends[0], ends[1] - len(nodes)
    centroids = [_centroid(anchors, cells, log.ranges, len(nodes), power) for power in _POWERS]
    found = locate(log.sources, log.targets, log.ranges, anchors, signal_strength=True)
    rows = [found.ids.index(node) for node in nodes]
    missed = np.linalg.norm(found.positions[rows] - places, axis=1)
    peer = min(rms(np.linalg.norm(each - places, axis=1)) for each in centroids)
    return rms(missed), peer, np.mean(missed <= found.accuracy[rows] + _TOLERANCE_M)
