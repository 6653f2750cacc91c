"""Public measurements, held to the figures in the docs."""

import numpy as np

from benchmarks.rooms.measured import POINTS, WALKS, compare
from benchmarks.scoring import errors, geometric_mean, read_points, rms
from benchmarks.tracking.runs import MEASURED, measured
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
# The RMSE of the tuned filter of benchmarks/tracking, for each of its runs.
TUNED = [
    0.309, 0.068, 0.858, 0.114, 0.152, 3.704, 0.175, 1.007, 0.875, 0.215, 0.079, 0.184, 0.168, 0.2,
]  # fmt: skip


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
    score = follow(measured(data_dir / "plaza2"))
    assert score.rmse < 1.1 * 0.85
    assert score.inside > 0.9


def test_measured_tags_are_followed_as_well_as_by_a_filter_tuned_on_the_truth(data_dir):
    scores = [follow(measured(data_dir / name, *how)) for name, how in MEASURED.items()]
    ratios = np.array([score.rmse for score in scores]) / TUNED
    assert geometric_mean(ratios) < 1.06
    assert ratios.max() < 1.75
    assert min(score.inside for score in scores) > 0.7
    assert np.mean([score.inside for score in scores]) > 0.9
    assert np.mean([score.far for score in scores]) < 0.01
    assert geometric_mean([score.width for score in scores]) < 3
    assert min(score.placed for score in scores) > 0.98


def test_measured_bluetooth_beats_a_centroid_tuned_on_the_truth(data_dir):
    ours, peer, inside = np.transpose([compare(data_dir / name) for name in WALKS + POINTS])
    assert geometric_mean(ours / peer) < 0.93 and (ours / peer).max() < 1.28
    assert inside.mean() > 0.9 and inside.min() > 0.7


def test_robots_with_no_anchors_keep_their_shape(data_dir):
    result = swarm(data_dir / "tiers")
    assert result["ours"] < result["latest"]
    assert result["mirrors"] == 0
    assert result["placed"] > 0.95
