"""What the daemon withstands: `python -m benchmarks.faults [scenario ...]`. Needs Mosquitto."""

import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.faults import delivery, load, restarts, simulated

SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        restarts.kills,
        restarts.broker_restarts,
        delivery.events,
        simulated.week,
        simulated.flood,
        simulated.writes,
        load.soak,
        load.memory,
        load.overload,
    )
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(SCENARIOS)
    if not set(names) <= SCENARIOS.keys():
        sys.exit(f"The scenarios are {', '.join(SCENARIOS)}.")
    print("| Figure | Measured | Target |\n| --- | --- | --- |", flush=True)
    for name in names:
        with ProcessPoolExecutor(1) as fresh:  # so that none is charged for another's memory
            for row in fresh.submit(SCENARIOS[name]).result():
                print(f"| {' | '.join(row)} |", flush=True)
