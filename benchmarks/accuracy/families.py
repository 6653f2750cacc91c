"""Cold starts on simulated families of networks, beside MDS followed by GTSAM."""

import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

import localizer
from localizer.engine.warmup import warm_up
from localizer.simulate import Network, Radio, Simulation, make_network

NOISE = 0.1
SEEDS = range(4000, 4016)
_LIMITS = {}  # the bounds take longer than a solve, and the ablation asks for each many times


@dataclass(frozen=True)
class Family:
    layout: str
    nodes: int
    degree: int
    anchors: int
    target: float  # the share of nodes that should be right
    blocked: float = 0.0

    def make(self, seed: int) -> Simulation:
        network = make_network(
            self.layout, self.nodes, degree=self.degree, anchors=self.anchors, prune=True, seed=seed
        )
        return Simulation(network, Radio(noise=NOISE, blocked=self.blocked), seed=seed)


FAMILIES = {
    "square": Family("square", 1000, 14, 20, 0.97),
    "C shape": Family("c-shape", 500, 14, 10, 0.97),
    "corridor": Family("corridor", 300, 20, 8, 0.97),
    "cube": Family("cube", 300, 20, 8, 0.97),
    "C shape, a tenth blocked": Family("c-shape", 500, 16, 10, 0.95, blocked=0.1),
    "sparse square": Family("square", 1000, 9, 20, 0.80),
    "sparse corridor": Family("corridor", 300, 14, 8, 0.80),
}


def cramer_rao_radii(network: Network, clear: np.ndarray) -> np.ndarray:
    """Return the least RMS error that each node can have, given the `clear` links."""
    (n, dim), pairs = network.positions.shape, network.pairs[clear]
    along = network.positions[pairs[:, 0]] - network.positions[pairs[:, 1]]
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    blocks = along[:, :, None] * along[:, None, :] / NOISE**2
    fisher = np.zeros((n, n, dim, dim))
    for one, other in ((0, 0), (1, 1), (0, 1), (1, 0)):
        np.add.at(fisher, (pairs[:, one], pairs[:, other]), blocks if one == other else -blocks)
    prior = np.full(n, 1e-6)  # keeps the bound of a loose node finite
    prior[network.anchor_rows] = 1e8
    fisher = fisher.transpose(0, 2, 1, 3).reshape(n * dim, n * dim) + np.diag(prior.repeat(dim))
    return np.sqrt(np.diag(np.linalg.inv(fisher)).reshape(n, dim).sum(axis=1))


def score(simulation: Simulation, *, peer: bool = True) -> dict[str, float]:
    """Solve one network, and count its nodes that are not anchors."""
    network, log = simulation.network, simulation.measure()
    key = network.positions.tobytes(), simulation.excess.tobytes(), len(network.pairs)
    if key not in _LIMITS:
        _LIMITS[key] = 4 * cramer_rao_radii(network, simulation.excess == 0)
    limits = _LIMITS[key]
    free = np.setdiff1d(np.arange(len(network.ids)), network.anchor_rows)
    began = time.process_time()
    solution = localizer.locate(log.sources, log.targets, log.ranges, network.anchors)
    seconds = time.process_time() - began
    row_of = {name: row for row, name in enumerate(solution.ids)}
    rows = [row_of[network.ids[node]] for node in free]
    errors = simulation.errors(solution.ids, solution.positions)[rows]
    status, accuracy = solution.status[rows], solution.accuracy[rows]
    located = status == "located"
    counts = {
        "nodes": len(free),
        "located": located.sum(),
        "ambiguous": (status == "ambiguous").sum(),
        "right": (located & (errors <= limits[free])).sum(),
        "within": (located & (errors <= accuracy)).sum(),
        "far": (located & (errors > 3 * accuracy)).sum(),
        "seconds": seconds,
    }
    if peer:
        from benchmarks.peer import Problem

        anchors = network.positions[network.anchor_rows]
        problem = Problem(
            len(network.ids), network.pairs, log.ranges, network.anchor_rows, anchors, NOISE
        )
        began = time.process_time()
        points = problem.solve("cauchy" if simulation.radio.blocked else "plain")
        counts["peer_seconds"] = time.process_time() - began
        misses = np.linalg.norm(points - network.positions, axis=1)
        counts["peer_right"] = (misses <= limits)[free].sum()
    return counts


def table(seeds: Iterable[int] = SEEDS) -> str:
    """Return a row for each family, with the nodes of all its seeds pooled."""
    seeds = list(seeds)
    warm_up()
    lines = [
        "| family | right | target | MDS + GTSAM | `ambiguous` | within `accuracy` "
        "| beyond 3 × `accuracy` | time | time over the peer's |",
        "| --- |" + " ---: |" * 8,
    ]
    for name, family in FAMILIES.items():
        runs = [score(family.make(seed)) for seed in seeds]
        total = {key: sum(run[key] for run in runs) for key in runs[0]}
        nodes, located = total["nodes"], total["located"]
        lines.append(
            f"| {name} | {total['right'] / nodes:.1%} | {family.target:.0%} "
            f"| {total['peer_right'] / nodes:.1%} | {total['ambiguous'] / nodes:.1%} "
            f"| {total['within'] / located:.1%} | {total['far'] / located:.2%} "
            f"| {1000 * total['seconds'] / len(seeds):.0f} ms "
            f"| {total['seconds'] / total['peer_seconds']:.2f} |"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print(table(range(*map(int, sys.argv[1:3])) if len(sys.argv) > 1 else SEEDS))
