"""Measured networks: `localizer solve` beside GTSAM in three modes."""

import csv
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.peer import MODES, Problem
from benchmarks.scoring import MEASURED_NETWORKS, errors, geometric_mean, read_points, rms
from localizer.base.limits import MIN_RANGE_M
from localizer.io.files import read_ranges


def _ours(folder: Path, anchors: dict) -> tuple[dict, np.ndarray]:
    command = [sys.executable, "-m", "localizer", "solve", str(folder / "ranges.csv")]
    command += ["--anchors", str(folder / "anchors.csv")] if anchors else []
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = [row for row in csv.DictReader(output.splitlines()) if row["status"] != "anchor"]
    points = {row["id"]: (float(row["x"]), float(row["y"])) for row in rows}
    return points, np.array([float(row["accuracy"]) for row in rows])


def _peer(folder: Path, ids: list[str], anchors: dict, sigma: float) -> Problem:
    log, row_of = read_ranges(folder / "ranges.csv"), {name: row for row, name in enumerate(ids)}
    links = defaultdict(list)
    for source, target, value in zip(log.sources, log.targets, log.ranges, strict=True):
        if value >= MIN_RANGE_M:
            links[tuple(sorted((row_of[source], row_of[target])))].append(value)
    medians = np.array([np.median(values) for values in links.values()])
    anchor_rows = np.array([row_of[name] for name in anchors], int)
    points = np.array(list(anchors.values())).reshape(-1, 2)
    return Problem(len(ids), np.array(list(links)), medians, anchor_rows, points, sigma)


def table(data: Path) -> str:
    lines = [
        "| set | GTSAM plain | Cauchy | GNC | localizer | over Cauchy | within `accuracy` |",
        "| --- | --- | --- | --- | --- | --- | --- |",
    ]
    ratios, shares = [], []
    for name, sigma in MEASURED_NETWORKS.items():
        truth, anchors = (read_points(data / name / f"{kind}.csv") for kind in ("truth", "anchors"))
        problem = _peer(data / name, list(truth), anchors, sigma)
        answers = [dict(zip(truth, problem.solve(mode), strict=True)) for mode in MODES]
        points, accuracy = _ours(data / name, anchors)
        missed = [errors(answer, truth, anchors) for answer in (*answers, points)]
        rmse = [rms(each) for each in missed]
        ratios.append(rmse[-1] / rmse[1])
        shares.append(np.mean(missed[-1] <= accuracy))
        cells = " | ".join(f"{value:.3f}" for value in rmse)
        lines.append(f"| {name} | {cells} | {ratios[-1]:.2f} | {shares[-1]:.0%} |")
    mean = geometric_mean(ratios)
    return "\n".join([*lines, f"| all | | | | | **{mean:.2f}** | **{np.mean(shares):.0%}** |"])
