"""What is lost with each part of the solver off: python -m benchmarks.ablation DATA [WORD ...]"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.ablation import trials
from benchmarks.ablation.switches import SWITCHES
from localizer.engine.warmup import warm_up

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("words", nargs="*", help="run only the switches whose name holds one of these")
given = parser.parse_args()
warm_up()
print("| switched off | measured | within | right | wrong | rough | stale start | scenes | time |")
print("| --- |" + " ---: |" * 8)
for name, switch in SWITCHES.items():
    if any(word in name for word in given.words or [""]):
        with switch:
            rmse, within = trials.measured(given.data)
            (right, wrong), began = trials.families(), time.process_time()
            rough, seconds = trials.rough(), time.process_time() - began
            stale = np.mean([trials.stale_start(seed) for seed in range(6)])
            print(
                f"| {name} | {rmse:.3f} | {within:.0%} | {right:.1%} | {wrong} | {rough:.2f} "
                f"| {stale:.0%} | {trials.scenes()} | {seconds:.0f} s |",
                flush=True,
            )
