"""Bluetooth on measured logs and in simulated houses: python -m benchmarks.rooms [DATA]"""

import time
import tracemalloc

import numpy as np

from benchmarks.rooms.house import PLANS, House, block
from benchmarks.rooms.measured import POINTS, WALKS, compare
from benchmarks.rooms.score import Score, follow, score
from benchmarks.scoring import data_folder, geometric_mean

FIRST_SEED = 100  # the defaults were chosen on lower ones
MINUTES, SEEDS = 30, 6


def logs(data) -> None:
    print("| run | localizer | centroid | ratio | within `accuracy` |\n" + "| --- " * 5 + "|")
    ratios = []
    for name in WALKS + POINTS:
        ours, peer, inside = compare(data / name)
        ratios.append(ours / peer)
        print(f"| {name} | {ours:.2f} | {peer:.2f} | {ours / peer:.2f} | {inside:.0%} |")
    print(f"| all | | | **{geometric_mean(ratios):.2f}** | |")


def houses() -> None:
    print("| shadowing | plan | room right | nearest receiver | ratio | changes | floor | within |")
    print("| --- " * 8 + "|")
    for shadow_db in (6.0, 3.0):
        for name, plan in PLANS.items():
            runs = [
                score(House(plan, FIRST_SEED + k, shadow_db=shadow_db), MINUTES)
                for k in range(SEEDS)
            ]
            s = Score(*np.mean(runs, axis=0))
            print(
                f"| {shadow_db:.0f} dB | {name} | {s.room:.0%} | {s.nearest:.0%} | "
                f"{(1 - s.room) / (1 - s.nearest):.2f} | {s.changes:.2f} "
                f"| {s.floor:.0%} | {s.inside:.0%} |"
            )


def cost(name: str, house: House) -> None:
    """Time the cycles after the tenth, at one a second, and then trace the memory of another
    run."""
    seconds = list(house.live(20))
    clock = [time.process_time() for _ in follow(house, iter(seconds))]
    tracemalloc.start()
    for _ in follow(house, iter(seconds)):
        pass
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"{name}: {np.diff(clock[-10:]).mean():.1%} of a core, {peak:.0f} MB")


if __name__ == "__main__":
    if data := data_folder(__doc__):
        logs(data)
    houses()
    cost("200 devices in 30 rooms", House(block(5, 3, 2, 4.0), FIRST_SEED, devices=200))
    cost(
        "500 devices on 200 x 200 m",
        House(block(10, 10, 1, 20.0), FIRST_SEED, devices=500, reach=60.0),
    )
