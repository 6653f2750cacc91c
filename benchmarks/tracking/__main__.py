"""Moving tags beside a filter that is tuned on the truth: python -m benchmarks.tracking [DATA]"""

import resource
import time

import numpy as np

import localizer
from benchmarks.scoring import data_folder, geometric_mean
from benchmarks.tracking.peers import tuned
from benchmarks.tracking.runs import MEASURED, SCENES, measured, simulated
from benchmarks.tracking.score import crowd, follow, swarm


def table(runs):
    print("| run | localizer | filter | ratio | within | `--smooth` | smoother | ratio | within |")
    print("| --- |" + " ---: |" * 8)
    rows = []
    for name, run in runs:
        pairs = list(zip((follow(run), follow(run, smooth=True)), tuned(run), strict=True))
        rows.append([(ours.rmse / peer, *ours[1:]) for ours, peer in pairs])
        cells = (
            f"{s.rmse:.3f} | {peer:.3f} | {s.rmse / peer:.2f} | {s.inside:.0%}" for s, peer in pairs
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for how, (ratio, inside, far, width, placed) in zip(
        ("live", "smoothed"), np.transpose(rows, (1, 2, 0)), strict=True
    ):
        print(
            f"{how}: ratio {geometric_mean(ratio):.2f}, within {inside.mean():.0%}, "
            f"far {far.mean():.1%}, width {geometric_mean(width):.1f}, placed {placed.min():.0%}"
        )


if data := data_folder(__doc__):
    table((name, measured(data / name, *how)) for name, how in MEASURED.items())
    print("tiers:", swarm(data / "tiers"))
table((name, simulated(100, **scene)) for name, scene in SCENES.items())
print("crowd:", crowd(100))
for rate in (160, 1600):  # over ten minutes
    run = simulated(0, side=30, speed=1.2, rate=rate, noise=0.1, agility=1)
    began = time.process_time()
    localizer.track(*run.log, run.anchors, interval=0.2, smooth=True)
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"smoothing {len(run.t):,} ranges: {seconds:.1f} s; {peak / 1e3:.0f} MB at most so far")
