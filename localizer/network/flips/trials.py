"""Likelihood-ratio trials: other positions for some nodes, against the layout as it stands.

Both are relaxed with their surroundings free to give way, and then their costs are compared.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.model.heights import height_vote
from localizer.model.mixture import DECISIVE, GATE, MARGIN
from localizer.model.radio import HELD
from localizer.network.calibrated import CalibratedGraph
from localizer.network.flips.parts import BODY
from localizer.network.flips.sides import on_one_side
from localizer.network.frame import align
from localizer.network.graph import lengths
from localizer.network.refine import Guess, refine

STRONGEST_VOTE = DECISIVE - MARGIN  # rules choose only among layouts that fit about as well
_HOPELESS = 60.0  # of cost, with the neighbours held; their giving way will not make up for it
_TORN = 250.0  # the same for a body, in convex cost: two for each sigma that its links miss by
_RING, _REGION = 40, 300  # the nodes that may give way to a few nodes, and to a body
_BROAD = 8.0  # times the noise, at which links that a mirror has broken still pull


class _Outcome(NamedTuple):
    ring: Ints  # the nodes that were tried, then those that gave way
    here: Floats  # where they settle as the layout stands
    there: Floats
    extra: float  # the cost of `there` over `here`


class Trials:
    """The working copy of one search. `positions` takes up each likelier layout that is found.

    `radii` says how far each node may be off without that being another position."""

    def __init__(self, links: CalibratedGraph, positions: Floats, radii: Floats) -> None:
        self.links, self.network, self.radii, n = links, links.network, radii, len(positions)
        self._start, self.positions, self._trial = positions, positions.copy(), positions.copy()
        self.alternatives, self._farthest = np.full_like(positions, np.nan), np.zeros(n)
        self.moved, self.given = (
            np.zeros(n, bool),
            self.network.is_anchor & (not self.network.relative),
        )
        self.residuals = links.residuals(positions)
        self.inliers = np.abs(self.residuals) < GATE
        self.near = np.minimum(radii, GATE * links.sigma)  # an image beyond this is another place
        self.effort = 200 + n // 5  # left to spend; about a millisecond each

    def better(self) -> Floats | None:
        """Return the likelier layout, if one was found."""
        if not self.moved.any():
            return None
        unheld = (self.network.is_anchor & ~self.given).any()
        return (
            align(self.positions, self.network.anchors)
            if unheld
            else on_one_side(self.network, self.positions, ~self.given, self._start)
        )

    def note(self, rows: Ints, points: Floats) -> None:
        """Record that these nodes could as well be at these points."""
        distances = lengths(points - self.positions[rows])
        farther = distances > self._farthest[rows]
        self.alternatives[rows[farther]] = points[farther]
        self._farthest[rows[farther]] = distances[farther]

    def adopt(self, rows: Ints, points: Floats) -> None:
        self.moved[rows] |= lengths(points - self.positions[rows]) > self.near[rows]
        self.positions[rows] = self._trial[rows] = points

    def ring(self, rows: Ints, most: int = _RING) -> Ints:
        """Return these nodes, then up to `most` of the nearest others that would give way."""
        graph, found, added, open_ = self.links.graph, [rows], rows, ~self.given
        for _ in range(most // 16):
            open_[added] = False
            added = graph.around(added, open_)
            found.append(added[graph.degrees[added].argsort()[:most]])
            most -= len(added)
            if most <= 0 or not len(added):
                break
        return np.concatenate(found)

    def attempt(self, rows: Ints, points: Floats) -> None:
        """Put `rows` at these points and let all settle. Note, or adopt, what comes of it."""
        if self.effort <= 0:  # what has not been ruled out stays possible
            far = lengths(points - self.positions[rows]) > self.near[rows]
            return self.note(rows[far], points[far])
        self.effort -= 1 if len(rows) < BODY else 3
        if (found := (self._body if len(rows) >= BODY else self._few)(rows, points)) is None:
            return
        (ring, here, there, extra), allowed = found, (self.radii + self.near)[found.ring]
        if self.network.relative and len(ring) == len(self.positions):  # nothing held the map
            if (lengths(align(there, here) - here) < allowed).all():
                return  # it is only itself again, turned or mirrored
            if len(ring) > len(rows) + points.shape[1]:
                targets = self.positions[ring]
                targets[: len(rows)] = np.nan
                here, there = align(here, targets, rounds=3), align(there, targets, rounds=3)
        far = lengths(there - here) > np.r_[self.near[rows], allowed[len(rows) :]]
        if extra > DECISIVE or not far[: len(rows)].any():
            return
        self.note(ring[far], there[far])
        if abs(extra + MARGIN) < STRONGEST_VOTE:
            # Only a ridge between the two makes a move last: refinement would slide back.
            costs = [self.relaxed(ring, x, steps=0)[0] for x in (here, there, (here + there) / 2)]
            ridge = costs[2] > max(costs[:2]) + 2 * MARGIN
            extra -= self._vote(ring, there, far) if ridge else -2 * MARGIN
        if extra < -MARGIN:
            self.adopt(ring, there)

    def relaxed(
        self, rows: Ints, points: Floats, steps: int = 8, *, convex: bool = False
    ) -> tuple[float, Floats]:
        """Return the cost and the positions that `rows` come to. Those beyond `points` start as
        they are."""
        trial, sweeps = self._trial, 40 + min(len(rows), 100)
        trial[rows[: len(points)]] = points
        cost = self.links.relax(trial, rows, steps=steps, sweeps=sweeps, convex=convex)
        points, trial[rows] = trial[rows], self.positions[rows]
        return cost, points

    def _few(self, rows: Ints, points: Floats) -> _Outcome | None:
        """Settle a few nodes among held neighbours and, if that is promising, among free ones."""
        here = self.positions[rows]
        if len(rows) > 1:
            _, points = self.relaxed(rows, points, convex=True)
        cost, points = self.relaxed(rows, points)
        elsewhere = (lengths(points - here) > self.near[rows]).any()
        if not elsewhere or cost > self.relaxed(rows, here, steps=0)[0] + _HOPELESS:
            return None
        ring = self.ring(rows)
        (before, here), (after, there) = self.relaxed(ring, here), self.relaxed(ring, points)
        return _Outcome(ring, here, there, after - before)

    def _body(self, rows: Ints, points: Floats) -> _Outcome | None:
        """Draw a body and its joints together and, if that is promising, bend the region round.

        A long, thin network bends so easily that relaxation is too slow for that: it is
        factored."""
        links, ring, start = self.links, self.ring(rows), self.positions.copy()
        after, start[ring] = self.relaxed(ring, points, convex=True)
        before, here = self.relaxed(ring, self.positions[ring], steps=2, convex=True)
        if after > before + _TORN or not (lengths(start[ring] - here) > self.near[ring]).any():
            return None
        self.effort, ring = self.effort - 5, self.ring(rows, _REGION)
        body, inside, pairs = links.graph.mask(rows), links.graph.mask(ring), links.graph.pairs
        # A link is left out if it reads long either way, unless it joins the body to the rest.
        usable = (
            self.inliers
            | (links.residuals(start) < GATE)
            | (body[links.first] != body[links.second])
        )
        chosen = np.flatnonzero(usable & (inside[links.first] | inside[links.second]))
        nodes = inside | links.graph.mask(pairs[chosen].ravel())
        edge = np.where(inside[:, None], np.nan, self.positions)
        region = replace(self.network, ranges=links.lengths, anchors=edge).part(nodes, chosen)

        def settled(positions: Floats, widening: float) -> tuple[float, Floats]:
            model = links.model.copy()  # the lengths are calibrated already, and must stay so
            model["calibration"] = model["prior_mean"] = model["offset_sigma"] = 0.0
            model["prior_sigma"], model["noise"] = HELD, model["noise"] * widening
            guess = Guess(positions=positions, offsets=np.zeros(region.n), model=model)
            wider = replace(region, variances=region.variances * widening**2)
            fit = refine(wider, guess, steps=8, tolerance=1.0)
            return fit.cost, fit.positions

        after, there = settled(settled(start[nodes], _BROAD)[1], 1.0)
        before, here = settled(self.positions[nodes], 1.0)
        own = (nodes.cumsum() - 1)[ring]
        return _Outcome(ring, here[own], there[own], after - before)

    def _vote(self, ring: Ints, points: Floats, far: Bools) -> float:
        """Return how strongly missing links, or else the rule of heights, favour a move."""
        links, rows, there = self.links, ring[far], points[far]
        here, self._trial[ring] = self.positions[rows], points
        vote = (
            links.crowding(self.positions, rows, here) - links.crowding(self._trial, rows, there)
        ).sum()
        self._trial[ring] = self.positions[ring]
        if abs(vote) < 2 * MARGIN and not self.network.relative and self.network.dim == 3:
            low, other = here[:, 2].min(), there[:, 2].min()  # a part is as low as its lowest node
            apart = math.hypot(*(there - here)[:, :2].mean(axis=0), other - low)
            strength = STRONGEST_VOTE if far.all() else 2 * MARGIN  # weaker if others must give way
            vote = strength * height_vote(low, other, apart, self.network.floor) or vote
        return float(np.clip(vote, -STRONGEST_VOTE, STRONGEST_VOTE))
