"""Pictures of a result, seen from above. matplotlib is imported only when one is drawn."""

from array import array
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from localizer.base.errors import InputError
from localizer.engine.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABELS = 80
_MAX_NAMED_TRACKS = 10
_MAX_VECTOR_SHAPES = 20_000  # more go into a .svg or .pdf as pixels
_CHI2_95 = 5.991  # two degrees of freedom
_MARKERS = {
    "located": ("o", "#0b7a5b"),
    "ambiguous": ("D", "#e08a00"),
    "stale": ("o", "#999999"),
    "anchor": ("^", "#111111"),
}


class Trails:
    """Where nodes were while they moved."""

    def __init__(self) -> None:
        self.paths: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._moving: set[str] = set()

    def add(self, solution: Solution) -> None:
        rows = np.flatnonzero(solution.moving & (solution.status != "stale"))
        moving = {solution.ids[row]: solution.positions[row, :2].tolist() for row in rows}
        for node_id, point in moving.items():
            self.paths[node_id].extend(point)
        for node_id in self._moving - moving.keys():
            self.paths[node_id].extend((np.nan, np.nan))  # lifts the pen
        self._moving = set(moving)


def plot_network(solution: Solution, path: Path) -> None:
    """Draw the nodes, their 95% ellipses, and the links coloured by residual."""
    axes = _new_axes(solution)
    _draw_links(axes, solution)
    _draw_nodes(axes, solution)
    _save(axes, path)


def plot_tracks(last: Solution, tracks: Trails, path: Path) -> None:
    """Draw the path of each node that moved, and every node where it ended."""
    axes = _new_axes(last)
    longest = sorted(tracks.paths, key=lambda node_id: -len(tracks.paths[node_id]))
    for rank, node_id in enumerate(longest):
        x, y = np.reshape(tracks.paths[node_id], (-1, 2)).T
        label = f"track of {node_id}" if rank < _MAX_NAMED_TRACKS else None
        axes.plot(x, y, linewidth=1, alpha=0.8, label=label, color=None if label else "#bbbbbb")
    _draw_nodes(axes, last)
    _save(axes, path)


def _new_axes(solution: Solution) -> "Axes":
    from matplotlib.figure import Figure

    placed = solution.positions[np.isfinite(solution.positions[:, 0]), :2]
    width, height = np.ptp(placed, axis=0) + 1 if len(placed) else (1, 1)
    figure = Figure(figsize=(11, 1.8 + 9 * np.clip(height / width, 0.3, 0.9)), layout="constrained")
    axes = figure.add_subplot(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.ticklabel_format(useOffset=False, style="plain")
    title = f"{len(solution.ids):,} nodes in the {solution.frame} frame, with 95% ellipses"
    if unlocated := len(solution.ids) - len(placed):
        title += f" ({unlocated:,} unlocated, not shown)"
    axes.set_title(title + (", from above" if solution.positions.shape[1] == 3 else ""))
    return axes


def _draw_links(axes: "Axes", solution: Solution) -> None:
    from matplotlib.collections import LineCollection

    links = solution.diagnostics.links
    fitted = np.flatnonzero(np.isfinite(links.residuals))
    if not len(fitted):
        return
    fitted = fitted[np.argsort(np.abs(links.residuals[fitted]))]  # the worst on top
    residuals = links.residuals[fitted]
    limit = max(6 * float(np.median(links.sigmas[fitted])), 0.05)
    badness = np.minimum(np.abs(residuals) / limit, 1)
    lines = LineCollection(
        list(solution.positions[links.pairs[fitted], :2]),
        array=residuals,
        cmap="coolwarm",
        linewidths=(0.5 + 1.3 * badness) * _scale(solution),
        rasterized=len(fitted) > _MAX_VECTOR_SHAPES,
        zorder=1,
    )
    lines.set_clim(-limit, limit)
    axes.add_collection(lines)
    label = "range less fitted distance (m)"
    axes.figure.colorbar(lines, ax=axes, label=label, extend="both", shrink=0.7)


def _draw_nodes(axes: "Axes", solution: Solution) -> None:
    points = solution.positions[:, :2]
    size = 30 * _scale(solution) ** 2
    many = len(points) > _MAX_VECTOR_SHAPES
    for status, (marker, colour) in _MARKERS.items():
        rows = np.flatnonzero(solution.status == status)
        if len(rows):
            style: dict[str, Any] = {"marker": marker, "color": colour, "rasterized": many}
            area = size * (2.5 if status == "anchor" else 0.6)
            axes.scatter(
                points[rows, 0], points[rows, 1], area, lw=0, label=status, zorder=3, **style
            )
            _draw_ellipses(axes, solution, rows, colour)

    rings: dict[str, Any] = {"facecolors": "none", "zorder": 4}
    if (mirrored := np.isfinite(solution.alternatives[:, 0])).any():
        x, y = solution.alternatives[mirrored, :2].T
        marker, colour = _MARKERS["ambiguous"]
        axes.scatter(x, y, size, marker=marker, edgecolors=colour, label="or here", **rings)
        if mirrored.sum() <= _MAX_LABELS:
            ends = [points[mirrored, 0], x], [points[mirrored, 1], y]
            axes.plot(*ends, color=colour, linestyle=":", linewidth=0.8)
    if suspects := set(solution.diagnostics.suspect_anchors):
        x, y = points[[node_id in suspects for node_id in solution.ids]].T
        axes.scatter(x, y, 260, edgecolors="#d01c1c", label="suspect anchor", **rings)

    named = np.isfinite(points[:, 0])
    if named.sum() > _MAX_LABELS:
        named = solution.status == "anchor"
    for row in np.flatnonzero(named) if named.sum() <= _MAX_LABELS else ():
        axes.annotate(
            solution.ids[row],
            points[row],
            xytext=(5, 4),
            textcoords="offset points",
            fontsize=8,
            parse_math=False,
        )


def _draw_ellipses(axes: "Axes", solution: Solution, rows: np.ndarray, colour: str) -> None:
    from matplotlib.collections import EllipseCollection

    rows = rows[np.isfinite(solution.covariances[rows, :2, :2]).all(axis=(1, 2))]
    variances, directions = np.linalg.eigh(solution.covariances[rows, :2, :2])
    widths, heights = 2 * np.sqrt(_CHI2_95 * np.maximum(variances, 0)).T
    ellipses = EllipseCollection(
        widths,
        heights,
        np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0])),
        units="xy",
        offsets=solution.positions[rows, :2],
        offset_transform=axes.transData,
        facecolors="none",
        edgecolors=colour,
        linewidths=0.6,
        alpha=0.7,
        rasterized=len(rows) > _MAX_VECTOR_SHAPES,
        zorder=2,
    )
    axes.add_collection(ellipses, autolim=False)


def _scale(solution: Solution) -> float:
    """Return how much to shrink marks so that a crowd stays readable."""
    return float(np.clip(15 / np.sqrt(len(solution.ids) + 1), 0.15, 1))


def _save(axes: "Axes", path: Path) -> None:
    figure: Any = axes.figure
    axes.autoscale_view()
    if axes.get_legend_handles_labels()[0]:
        legend = figure.legend(loc="outside lower center", ncols=6, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)  # an id may hold dollar signs
    try:
        figure.savefig(path, dpi=130)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
