"""From the latest solution to the frames that the page draws.

A frame is four bytes of length, a JSON header of that length, and the arrays that the header
lists as `name: [type, offset, count]`. Text would hold the GIL thirty times as long.
"""

import secrets
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from localizer.base.arrays import Array, Ints
from localizer.engine.solution import STATUSES, Solution
from localizer.extensions.interface import Host


class Cycle(NamedTuple):
    number: int
    roster: int  # changes whenever the ids do
    solution: Solution
    places: tuple[Ints, Ints] | None  # each row's zone and floor


class Feed:
    """The cycle's thread offers; all the work is done on the server's, and only when asked for."""

    def __init__(self, connected: Callable[[], bool], host: Host | None = None) -> None:
        self.run = secrets.token_hex(4)  # tells the page that the daemon has been restarted
        self.latest: Cycle | None = None
        self.wake: Callable[[], object] | None = None  # set while a viewer waits
        self._connected, self._host = connected, host

    def offer(self, solution: Solution, places: tuple[Ints, Ints] | None) -> None:
        last = self.latest or Cycle(0, 1, solution, places)
        roster = last.roster + (solution.ids is not last.solution.ids)
        self.latest = Cycle(last.number + 1, roster, solution, places)
        if wake := self.wake:
            wake()

    def encode(self, cycle: Cycle, *, ids: bool, links: bool) -> bytes:
        solution = cycle.solution
        header: dict[str, Any] = {
            "run": self.run,
            "cycle": cycle.number,
            "roster": cycle.roster,
            "connected": self._connected(),
            "frame": solution.frame,
            "dim": solution.positions.shape[1],
            "linkCount": solution.link_count,
            "residual": solution.residual,
        }
        arrays = _node_arrays(solution)
        host = self._host
        silence = host.ages(solution.heard) if host else solution.t - solution.heard
        arrays["silence"] = silence.astype("<f4")
        if cycle.places:
            arrays["zone"], arrays["floor"] = (held.astype("<i4") for held in cycle.places)
        if ids:
            header["ids"] = solution.ids
        if links:
            found = solution.diagnostics
            header["suspect"], header["silent"] = found.suspect_anchors, found.silent_anchors
            header["warnings"] = [*found.warnings, *(host.warnings if host else ())]
            header["calibration"] = asdict(found.calibration)
            arrays["linkEnds"] = found.links.pairs.astype("<i4")
            arrays["linkRange"] = found.links.ranges.astype("<f4")
            arrays["linkResidual"] = found.links.residuals.astype("<f4")
            arrays["linkSigma"] = found.links.sigmas.astype("<f4")
        return _pack(header, arrays)


def _node_arrays(solution: Solution) -> dict[str, Array]:
    status = np.zeros(len(solution.ids), np.uint8)
    for code, name in enumerate(STATUSES):
        status[solution.status == name] = code
    return {
        "status": status,
        "position": solution.positions.astype("<f8"),  # a site may be in national grid coordinates
        "alternative": solution.alternatives.astype("<f8"),
        "covariance": solution.covariances[:, [0, 0, 1], [0, 1, 1]].astype("<f4"),
        "accuracy": solution.accuracy.astype("<f4"),
        "velocity": solution.velocities.astype("<f4"),
        "moving": solution.moving.astype(np.uint8),
        "links": solution.links.astype("<i4"),
    }


def _pack(header: dict[str, Any], arrays: dict[str, Array]) -> bytes:
    parts, offset, listed = [], 0, {}
    for name, array in arrays.items():
        listed[name] = array.dtype.name, offset, array.size
        parts.append(array.tobytes() + bytes(-array.nbytes % 8))  # typed arrays must be aligned
        offset += len(parts[-1])
    text = to_json({**header, "arrays": listed}, inf_nan_mode="null", fallback=np.generic.item)
    text += b" " * (-(len(text) + 4) % 8)
    return b"".join([len(text).to_bytes(4, "little"), text, *parts])
