"""A simulation run against the clock."""

import threading
import time
from collections.abc import Iterator

from localizer.io.files import RangeLog
from localizer.simulate.simulation import Simulation


def live_rounds(
    simulation: Simulation, interval: float, stop: threading.Event, *, fixed_every: int = 1
) -> Iterator[RangeLog]:
    """Yield a round each `interval`, from the simulation's time 0, until `stop` is set.

    The fixed nodes take part in one round of every `fixed_every`.
    """
    began, rounds = time.monotonic(), 0
    while not stop.is_set():
        yield simulation.measure(time.monotonic() - began, fixed=rounds % fixed_every == 0)
        rounds += 1
        stop.wait(interval - (time.monotonic() - began) % interval)
