"""Comparing positions with the truth."""

import argparse
import csv
import os
import sys
from pathlib import Path

import numpy as np

# Each set with the sigma that the peer is told. Localizer is told nothing.
MEASURED_NETWORKS = {
    "torgau-nlos": 0.1,
    "torgau-los": 0.1,
    "michigan-uwb7": 0.1,
    "bern-uwb40": 0.3,
    "patwari-rss": 2.0,
    "wifi-rtt-floor": 1.0,
}


def data_folder(description: str) -> Path | None:
    """Return the folder of measured sets that the command line or LOCALIZER_DATA names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("LOCALIZER_DATA"))
    if (data := parser.parse_args().data) is None:
        print("No DATA or LOCALIZER_DATA: skipping the measured sets.", file=sys.stderr)
    return data


def rms(errors):
    return float(np.sqrt(np.nanmean(np.square(errors))))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def rigid_fit(points, targets, rows=slice(None)):
    """Turn, shift and if need be mirror `points`, so that `rows` of them best match `targets`."""
    here, there = points[rows].mean(axis=0), targets.mean(axis=0)
    left, _, right = np.linalg.svd((points[rows] - here).T @ (targets - there))
    return (points - here) @ left @ right + there


def read_points(path: Path) -> dict[str, tuple[float, float]]:
    rows = csv.DictReader(path.read_text().splitlines()) if path.exists() else ()
    return {row["id"]: (float(row["x"]), float(row["y"])) for row in rows}


def errors(points: dict, truth: dict, anchors: dict) -> np.ndarray:
    """Return each other node's error; after a rigid fit, if there are no anchors."""
    scored = [name for name in points if name not in anchors]
    found, true = (np.array([source[name] for name in scored]) for source in (points, truth))
    return np.linalg.norm((found if anchors else rigid_fit(found, true)) - true, axis=1)
