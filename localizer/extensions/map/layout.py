"""What the map shows that comes from the settings, and the survey that it offers."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from localizer.base.errors import InputError
from localizer.base.ids import id_key
from localizer.engine.solution import STATUSES, Solution
from localizer.extensions.places.whereabouts import Whereabouts
from localizer.io.files import Anchors, write_anchors
from localizer.io.settings import Settings
from localizer.io.settings.extensions import PlanSettings


class MapLayout:
    def __init__(
        self,
        settings: Settings,
        whereabouts: Whereabouts | None,
        carried: Callable[[str], bool] | None,
    ) -> None:
        self.images: list[Path] = []
        self.anchors: Anchors | None = None
        self._carried = carried or (lambda node: False)
        zones = whereabouts.outlines.zones if whereabouts and whereabouts.outlines else []
        self.json = to_json(
            {
                "site": settings.site,
                "statuses": STATUSES,
                "zones": zones,  # in the order that frames number them
                "plan": self._add_plan(settings.map.plan),
                "floors": [
                    {"name": floor.name, "height": floor.height, "plan": self._add_plan(floor.plan)}
                    for floor in settings.floors
                ],
            }
        )

    def survey(self, solution: Solution) -> str:
        """Return an anchors file: the anchors, and the nodes with one position that never moved.

        In a plan view the anchors keep their surveyed z, and the others' is left to be filled in.
        """
        fixed = np.isin(solution.status, ("located", "stale")) & ~solution.moved
        fixed &= np.isnan(solution.alternatives[:, 0])
        dim = solution.positions.shape[1]
        sigmas = np.sqrt(np.einsum("ijj->i", solution.covariances) / dim)
        rows = np.flatnonzero(solution.status == "anchor").tolist()
        rows += [r for r in np.flatnonzero(fixed).tolist() if not self._carried(solution.ids[r])]
        ids, file = [solution.ids[row] for row in rows], io.StringIO()
        points = solution.positions[rows]
        if (anchors := self.anchors) and anchors.dim > dim:
            heights = {id_key(node): place[2] for node, place in anchors.positions.items()}
            points = np.column_stack([points, [heights.get(id_key(node), np.nan) for node in ids]])
        write_anchors(
            file,
            dict(zip(ids, points.tolist(), strict=True)),
            {node: sigma for node, sigma in zip(ids, sigmas[rows].tolist(), strict=True) if sigma},
            dim=dim,
        )
        return file.getvalue()

    def _add_plan(self, plan: PlanSettings | None) -> dict[str, object] | None:
        if plan is None:
            return None
        try:
            plan.image.open("rb").close()
        except OSError as error:
            raise InputError(f"{plan.image}: cannot read the plan: {error.strerror}") from None
        self.images.append(plan.image)
        return {"url": f"plans/{len(self.images) - 1}", "width": plan.width, "corner": plan.corner}
