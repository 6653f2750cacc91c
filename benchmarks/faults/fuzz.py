"""Coverage-guided fuzzing of the way in: packets, payloads, and the intake queue.

pip install atheris
python -m benchmarks.faults.fuzz -max_total_time=120
"""

import logging
import sys

import atheris
import numpy as np

from benchmarks.faults.traffic import scratch
from localizer.base.ids import id_problem
from localizer.io.metrics import Metrics
from localizer.io.mqtt import packets, ranges
from localizer.service.clock import SiteClock
from localizer.service.intake import Intake

SEEDS = [
    b'tag\0{"target": "a1", "range": 4.21}',
    b'tag\0{"target": 17, "range": -1, "sigma": 1e-3, "t": 1800000001.5, "x": [null, true]}',
    b'7D:1A\0{"ranges": [{"target": "\\u00e9", "range": NaN}, {"target": "7d:1a", "range": 1e5}]}',
]

intake = Intake(SiteClock(wall=lambda: 1.8e9), Metrics(), 1000, lambda node_id: node_id)


def try_one(data: bytes) -> None:
    source, _, payload = data.partition(b"\0")
    name = source.decode("utf-8", "replace")
    stream = packets.encode_publish(name, payload)
    reader, cut = packets.PacketReader(), sum(data) % len(stream)
    assert reader.feed(stream[:cut]) + reader.feed(stream[cut:]) == [(name, payload, False)]

    intake.parser.parse(source.decode("utf-8", "surrogateescape"), payload)
    intake.commit()
    found = intake.drain()
    assert not any(map(id_problem, found.sources + found.targets))
    assert np.all((found.ranges >= -1) & (found.ranges <= 1e5) & (found.t <= 1))
    assert not np.any((found.sigma <= 0) | np.isinf(found.sigma))


if __name__ == "__main__":
    logging.disable()
    parser = ranges.RangeParser
    for function in (parser.parse, parser.add, parser._learn, ranges._optional_fields, id_problem):
        atheris.instrument_func(function)
    with scratch() as corpus:
        for number, seed in enumerate(SEEDS):
            (corpus / str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, str(corpus)], try_one)
        atheris.Fuzz()
