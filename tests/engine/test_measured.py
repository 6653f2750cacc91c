"""Public measurements, held to the figures in the docs."""

import numpy as np

from benchmarks.scoring import errors, read_points, rms
from benchmarks.tracking.runs import measured
from benchmarks.tracking.score import follow, swarm
from localizer import locate
from localizer.io.files import read_ranges

# The RMSE of GTSAM's best mode, in metres.
PEER = {
    "torgau-nlos": 0.254,
    "torgau-los": 0.214,
    "michigan-uwb7": 0.237,
    "bern-uwb40": 0.567,
    "patwari-rss": 2.43,
    "wifi-rtt-floor": 2.30,
}


def test_measured_networks_beat_the_peer_with_honest_accuracy(data_dir):
    shares = []
    for name, best in PEER.items():
        truth, anchors = (read_points(data_dir / name / f"{k}.csv") for k in ("truth", "anchors"))
        log = read_ranges(data_dir / name / "ranges.csv")
        solution = locate(log.sources, log.targets, log.ranges, anchors)
        assert "unlocated" not in solution.status, name
        missed = errors(dict(zip(solution.ids, solution.positions, strict=True)), truth, anchors)
        assert rms(missed) < best, name
        shares.append(np.mean(missed <= solution.accuracy[solution.status != "anchor"]))
    assert np.mean(shares) >= 0.85


def test_a_robot_whose_radios_read_long_is_followed(data_dir):
    missed, accuracy, _, scored = follow(measured(data_dir / "plaza2"))
    assert rms(missed[scored]) < 1.1 * 0.85
    assert (missed <= accuracy)[scored].mean() > 0.9


def test_robots_with_no_anchors_keep_their_shape(data_dir):
    result = swarm(data_dir / "tiers")
    assert result["ours"] < result["latest"]
    assert result["mirrors"] == 0
    assert result["placed"] > 0.95
