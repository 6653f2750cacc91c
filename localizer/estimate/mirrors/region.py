"""Exact refinement of a region of a network, whose edge stands still.

A long, thin network bends easily, so a change at one joint is felt far away. Local relaxation is
too slow to find that."""

from dataclasses import replace

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.estimate.local import Web
from localizer.estimate.refine import Guess, refine

_BROAD = 8.0  # times the noise, at which links that a mirror has broken still pull


class Region:
    """The nodes `rows`, held by the `usable` links among them and to their neighbours."""

    def __init__(self, web: Web, positions: Floats, rows: Ints, usable: Bools) -> None:
        network, inside = web.network, np.zeros(len(positions), bool)
        inside[rows] = True
        links = np.flatnonzero(usable & (inside[web.first] | inside[web.second]))
        nodes = np.union1d(rows, network.pairs[links])
        self._rows, self._start = np.searchsorted(nodes, rows), positions[nodes]
        self._network = replace(
            network.part(nodes, links),
            ranges=web.radii[links],
            anchors=np.where(inside[nodes, None], np.nan, self._start),
        )
        self._model = web.model.copy()  # the ranges are calibrated already, and must stay so
        for name in ("calibration", "node_sigma", "evidence", "pull"):
            self._model[name] = 0.0
        self._model["doubt"] = 1e-6

    def settle(self, points: Floats, *, broken: bool) -> tuple[float, Floats]:
        """Return the cost and the positions that the region comes to from these points."""
        positions, offsets = self._start.copy(), np.zeros(len(self._start))
        positions[self._rows] = points
        for factor in (_BROAD, 1.0) if broken else (1.0,):
            model = self._model.copy()
            model["noise"] *= factor
            network = replace(self._network, variances=self._network.variances * factor**2)
            guess = Guess(positions=positions, offsets=offsets, model=model)
            fit = refine(network, guess, steps=8, tolerance=1.0)
            positions = fit.positions
        return fit.cost, positions[self._rows]
