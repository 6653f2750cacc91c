"""The site at a glance: the summary message, the gauges, and warnings in the log."""

import logging
import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

import numpy as np
from pydantic_core import to_json

from localizer.engine.solution import STATUSES, Solution
from localizer.io.metrics import Metrics

log = logging.getLogger(__name__)

MAX_IDS = 100


class Reporter:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._logged: set[str] = set()

    def count(self, solution: Solution) -> None:
        """Set the gauges that are cheap enough for every cycle."""
        for status, count in _count_statuses(solution).items():
            self._metrics.nodes.labels(status).set(count)
        self._metrics.links.set(solution.link_count)
        self._metrics.residual.set(solution.residual)

    def summarize(self, solution: Solution, now: float, more: Sequence[str]) -> bytes:
        """Set the gauges that need diagnostics, log new warnings, and return the summary.

        `more` holds warnings that are not the engine's.
        """
        found = solution.diagnostics
        self._metrics.scale.set(found.calibration.scale)
        self._metrics.offset.set(found.calibration.offset)
        self._metrics.silent_anchors.set(len(found.silent_anchors))
        self._metrics.suspect_anchors.set(len(found.suspect_anchors))
        sentences = [*found.warnings, *more]
        # A warning whose figure has drifted is not a new one.
        warnings = {re.sub(r"\d+(\.\d+| ?%)", "", text): text for text in sentences}
        for key, text in warnings.items():
            if key not in self._logged:
                log.warning("%s", text)
        self._logged = set(warnings)
        unlocated = np.flatnonzero(solution.status == "unlocated")[:MAX_IDS]
        summary = {
            "t": round(now, 3),
            "frame": solution.frame,
            "nodes": _count_statuses(solution),
            "links": solution.link_count,
            "residual": solution.residual,
            "scale": found.calibration.scale,
            "offset": found.calibration.offset,
            "calibrations": {kind: asdict(fit) for kind, fit in found.calibrations.items()},
            "node_offsets": dict(islice(found.node_offsets.items(), MAX_IDS)),
            "suspect_anchors": found.suspect_anchors[:MAX_IDS],
            "silent_anchors": found.silent_anchors[:MAX_IDS],
            "unlocated": [solution.ids[row] for row in unlocated],
            "needs_links": found.needs_links[:MAX_IDS],
            "worst_links": [
                {"source": source, "target": target, "residual": residual}
                for source, target, residual in found.worst_links
            ],
            "warnings": sentences,
        }
        return to_json(_tidy(summary), inf_nan_mode="null")


def _count_statuses(solution: Solution) -> dict[str, int]:
    return {status: int(np.count_nonzero(solution.status == status)) for status in STATUSES}


def _tidy(value: Any) -> Any:
    """Return plain values, with no more decimals than mean something."""
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_tidy(item) for item in value]
    plain = value.item() if isinstance(value, np.generic) else value
    return round(plain, 4) + 0.0 if isinstance(plain, float) else plain
