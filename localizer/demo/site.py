"""The demo's site, and a real daemon for it in a process of its own."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from localizer.demo.broker import LOOPBACK, free_port
from localizer.io.files import write_anchors
from localizer.simulate import Network, Radio, Simulation, make_network

SITE = "demo"

_SETTINGS = """\
site = "{site}"
anchors = "anchors.csv"
interval = 0.2

[mqtt]
url = "mqtt://{host}:{broker}"
[metrics]
listen = "{host}:{metrics}"
[map]
listen = "{host}:{map}"

[[zones]]
name = "Goods in"
polygon = [[0, 0], [12, 0], [12, 13], [0, 13]]
[[zones]]
name = "Dispatch"
polygon = [[0, 17], [12, 17], [12, 30], [0, 30]]
[[zones]]
name = "Racking"
polygon = [[15, 0], [36, 0], [36, 18], [15, 18]]
[[zones]]
name = "Packing"
polygon = [[15, 21], [36, 21], [36, 30], [15, 30]]
[[zones]]
name = "Workshop"
polygon = [[39, 0], [50, 0], [50, 30], [39, 30]]
"""


def make_simulation() -> Simulation:
    """Return a hall of 50 by 30 m with uncalibrated radios, blocked paths and four walkers."""
    rng = np.random.default_rng(1)
    grid = np.array([(x, y) for y in range(6) for x in range(10)])
    positions = 5.0 * grid + rng.uniform(0.8, 4.2, grid.shape)
    anchor_rows = np.array([0, 4, 9, 50, 55, 59])  # the corners, and the middle of each long wall
    ids = [f"a{row}" if row in anchor_rows else f"n{row}" for row in range(len(grid))]
    linked = make_network(dict(zip(ids, positions.tolist(), strict=True)), reach=14.0, anchors=0)
    network = Network(
        ids=ids, positions=positions, pairs=linked.pairs, anchor_rows=anchor_rows, reach=14.0
    )
    radio = Radio(noise=0.1, offset=0.3, blocked=0.1, loss=0.05)
    return Simulation(network, radio, tags=4, pause=1.5, seed=1)


@dataclass(frozen=True, kw_only=True)
class DemoDaemon:
    process: "subprocess.Popen[bytes]"
    log: Path
    addresses: dict[str, str]

    def check(self) -> None:
        """End the demo, with the daemon's log, if the daemon has failed."""
        if self.process.poll() is not None:
            sys.exit(f"The daemon ended:\n{self.log.read_text(errors='replace')[-4000:]}")


@contextmanager
def demo_daemon(simulation: Simulation, broker_port: int, map_port: int) -> Iterator[DemoDaemon]:
    """Run `localizer run` on free ports, in a folder that is removed afterwards."""
    ports = {"broker": broker_port, "metrics": free_port(), "map": free_port(map_port)}
    addresses = {
        "Map": f"http://{LOOPBACK}:{ports['map']}/",
        "Metrics": f"http://{LOOPBACK}:{ports['metrics']}/metrics",
        "Broker": f"mqtt://{LOOPBACK}:{broker_port}, topics localizer/{SITE}/#",
    }
    # Settings meant for a real site would send simulated positions to its broker.
    environ = {name: text for name, text in os.environ.items() if not name.startswith("LOCALIZER_")}
    with TemporaryDirectory(prefix="localizer-demo-") as name:
        folder = Path(name)
        with (folder / "anchors.csv").open("w") as file:
            write_anchors(file, simulation.network.anchors)
        (folder / "site.toml").write_text(_SETTINGS.format(site=SITE, host=LOOPBACK, **ports))
        command = [sys.executable, "-m", "localizer", "run", "-c", str(folder / "site.toml")]
        with (folder / "daemon.log").open("w") as log:
            # Outside our process group, Ctrl-C reaches it only through the orderly stop below.
            process = subprocess.Popen(
                command, env=environ, stdin=subprocess.DEVNULL, stderr=log, process_group=0
            )
        try:
            yield DemoDaemon(process=process, log=folder / "daemon.log", addresses=addresses)
        finally:
            process.terminate()
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
