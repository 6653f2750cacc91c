"""The map's feed, its frame time, and the zones: `python -m benchmarks.speed.feed`."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from types import SimpleNamespace

import numpy as np

from localizer import Localizer, Solution
from localizer.extensions.map.extension import LiveMap
from localizer.extensions.map.feed import Feed
from localizer.extensions.places.whereabouts import Whereabouts
from localizer.io.settings import Settings
from localizer.simulate import Radio, Simulation, make_network
from tests.map.browser import chromium, open_map
from tests.support.peers import find_peer

SIZES = (1000, 10_000)
NODES_A_ZONE = 10
INTERVAL_S = 0.2

Row = tuple[str, str, str, str]

# Each display frame moves the view by `step` pixels. Returns the gaps between frames, in ms.
_WATCH = """async ({ zoom, step }) => {
    const { view } = await import("./main.js");
    view.zoom(zoom);
    const times = [];
    while (times.length < 2 || times.at(-1) - times[0] < 5000) {
        times.push(await new Promise(requestAnimationFrame));
        if (step) view.pan(step * Math.cos(times.length / 10), step * Math.sin(times.length / 10));
    }
    return times.slice(1).map((time, n) => time - times[n]);
}"""


def solutions(nodes: int, count: int) -> list[Solution]:
    """Return successive cycles of a site in which one node in twenty walks."""
    network = make_network("square", nodes - nodes // 20, anchors=max(nodes // 50, 8))
    simulation = Simulation(network, Radio(blocked=0.05), tags=nodes // 20)
    engine, found = Localizer(network.anchors), []
    for step in range(15 + count):
        log = simulation.measure(step * INTERVAL_S, fixed=step % 5 == 0)
        engine.add(log.sources, log.targets, log.ranges, log.t)
        found.append(engine.step(step * INTERVAL_S))
    return found[15:]


def _octagons(solution: Solution) -> list[dict]:
    """Return zones on a grid over the site."""
    low, high = np.nanmin(solution.positions, axis=0), np.nanmax(solution.positions, axis=0)
    side = math.isqrt(len(solution.ids) // NODES_A_ZONE)
    turns = np.arange(8) * np.pi / 4
    ring = 0.5 + 0.5 * np.column_stack([np.cos(turns), np.sin(turns)])
    return [
        {"name": str(cell), "polygon": (low + (ring + cell) * (high - low) / side).tolist()}
        for cell in np.ndindex(side, side)
    ]


def _milliseconds(job: Callable[[Solution], object], cycles: list[Solution]) -> float:
    """Return the median CPU time of a job over the cycles."""
    times = []
    for solution in cycles:
        began = time.thread_time()
        job(solution)
        times.append(time.thread_time() - began)
    return 1000 * float(np.median(times))


def _daemon_side(nodes: int) -> dict[str, float]:
    cycles, feed = solutions(nodes, 11), Feed(lambda: True)
    where = Whereabouts(Settings.model_validate({"site": "s", "zones": _octagons(cycles[0])}))

    def frame(solution: Solution, links: bool) -> bytes:
        feed.offer(solution, where.settled)
        assert feed.latest
        return feed.encode(feed.latest, ids=links, links=links)

    return {
        f"zones, one for each {NODES_A_ZONE} nodes": _milliseconds(where.update, cycles),
        "the map with no viewer": _milliseconds(lambda s: feed.offer(s, where.settled), cycles),
        "a frame of the map's feed": _milliseconds(partial(frame, links=False), cycles),
        "the same with ids, diagnostics and links": _milliseconds(
            partial(frame, links=True), cycles
        ),
    }


@contextmanager
def replayed(cycles: list[Solution]) -> Iterator[int]:
    """Serve a map of these cycles, there and back in real time, and yield its port."""
    live = LiveMap(Settings.model_validate({"site": "large", "map": {"listen": 0}}), None)
    live.start(SimpleNamespace(connected=True, warnings=(), ages=np.zeros_like))
    stop = threading.Event()

    def play() -> None:
        for solution in cycle(cycles + cycles[::-1]):
            live.after_cycle(solution, 0.0)
            if stop.wait(INTERVAL_S):
                return

    threading.Thread(target=play, daemon=True).start()
    try:
        yield live.address.port
    finally:
        stop.set()
        live.close()


def _browser_side() -> list[Row]:
    views = {"whole site": (1, 0), "panning it": (1, 6), "panning, zoomed in": (4, 6)}
    table = []
    with (
        replayed(solutions(2000, 40)) as port,
        chromium() as browser,
        open_map(browser, port) as page,
    ):
        page.locator("#rows button").first.wait_for()
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable")

        def cpu() -> float:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "ProcessTime")

        for name, (zoom, step) in views.items():
            began = cpu()
            gaps = page.evaluate(_WATCH, {"zoom": zoom, "step": step})
            table.append(
                (
                    f"frame time, 2,000 nodes of which 100 walk, no GPU: {name}",
                    f"{np.mean(gaps):.0f} ms, of which {1000 * (cpu() - began) / len(gaps):.0f} "
                    f"ms is the page's CPU; 95% within {np.percentile(gaps, 95):.0f} ms",
                    "the display: 17 ms",
                    "33 ms",
                )
            )
    return table


def rows() -> list[Row]:
    """Return (figure, ours, comparison, target) for each measurement."""
    small, large = map(_daemon_side, SIZES)
    table = [
        (
            f"{name}, {SIZES[1]:,} nodes",
            f"{large[name]:.3f} ms",
            f"{SIZES[0]:,} nodes: {small[name]:.3f} ms ({large[name] / small[name]:.1f} times)",
            "10 times at most",
        )
        for name in small
    ]
    return table + (_browser_side() if find_peer("chromium") else [])


if __name__ == "__main__":
    for row in [("figure", "ours", "comparison", "target"), ("---",) * 4, *rows()]:
        print(f"| {' | '.join(row)} |")
