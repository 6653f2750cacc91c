"""Trying other positions for some nodes against the layout as it stands."""

from typing import NamedTuple

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.estimate.frame import align
from localizer.estimate.local import Web, crowding, relax
from localizer.estimate.mirrors.region import Region
from localizer.estimate.mirrors.sides import height_vote
from localizer.estimate.network import lengths

# Costs are minus log likelihoods.
ABOUT_AS_WELL = 5.5  # odds of 250 to 1
STRONGEST_VOTE = 4.5  # rules and missing links choose only among layouts that fit about as well
MARGIN = 1.0  # by which a layout must win to replace the standing one
FIRM = 3.5  # sigmas within which a link counts as met
_HOPELESS = 60.0  # with the neighbours held; their giving way will not make up for so much
_TORN = 250.0  # the same for a body, in convex cost: two for each sigma that its links miss by
_RING, _REGION = 40, 300  # the nodes that may give way to a few nodes, and to a body
_BODY = 8  # nodes


class _Outcome(NamedTuple):
    ring: Ints  # the nodes that were tried, then those that gave way
    here: Floats  # where they settle as the layout stands
    there: Floats
    extra: float  # the cost of `there` over `here`


class Trials:
    """A layout under review. `positions` takes up each likelier layout that is found.

    `radii` says how far each node may be off without that being another position."""

    def __init__(self, web: Web, positions: Floats, radii: Floats, *, relative: bool) -> None:
        self.web, self.radii, self.relative = web, radii, relative
        self.positions, self._trial = positions.copy(), positions.copy()
        self.alternatives = np.full_like(positions, np.nan)
        self.moved = np.zeros(len(positions), bool)
        self.given = web.network.is_anchor & (not relative)
        self.strains = web.strains(positions)
        self.firm = np.abs(self.strains) < FIRM
        self.near = np.minimum(radii, 4 * web.sigma)  # a mirror image beyond this is another place
        self.effort = 200 + len(positions) // 5  # left to spend; about a millisecond each
        self._farthest = np.zeros(len(positions))

    def better(self) -> Floats | None:
        """Return the likelier layout, if one was found."""
        network = self.web.network
        if not self.moved.any():
            return None
        if self.relative and network.is_anchor.any():  # they were free to move
            return align(self.positions, network.anchors)
        return self.positions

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
        web, degrees = self.web, self.web.network.graph.degrees
        found, added, open_ = [rows], rows, ~self.given
        for _ in range(most // 16):
            open_[added] = False
            added = web.around(added, open_)
            found.append(added[degrees[added].argsort()[:most]])
            most -= len(added)
            if most <= 0 or not len(added):
                break
        return np.concatenate(found)

    def attempt(self, rows: Ints, points: Floats) -> None:
        """Put `rows` at these points and let all settle. Note, or adopt, what comes of it."""
        if self.effort <= 0:  # what has not been ruled out stays possible
            far = lengths(points - self.positions[rows]) > self.near[rows]
            self.note(rows[far], points[far])
            return
        self.effort -= 1 if len(rows) < _BODY else 3
        found = (self._body if len(rows) >= _BODY else self._few)(rows, points)
        if found is None:
            return
        ring, here, there, extra = found
        if self.relative and len(ring) == len(self.positions) > len(rows) + points.shape[1]:
            targets = self.positions[ring]  # nothing held the rest, so put it back
            targets[: len(rows)] = np.nan
            here, there = align(here, targets, rounds=3), align(there, targets, rounds=3)
        limits = np.concatenate([self.near[rows], (self.radii + self.near)[ring[len(rows) :]]])
        far = lengths(there - here) > limits
        if extra > ABOUT_AS_WELL or not far[: len(rows)].any() or self._same_map(ring, there):
            return
        self.note(ring[far], there[far])
        if abs(extra + MARGIN) < STRONGEST_VOTE:
            # Only a ridge between the two makes a move last: refinement would slide back.
            costs = [self._relaxed(ring, x, steps=0)[0] for x in (here, there, (here + there) / 2)]
            ridge = costs[2] - max(costs[:2]) > 2
            extra += -self._vote(ring, there, far, anchored=len(ring) == len(rows)) if ridge else 2
        if extra < -MARGIN:
            self.adopt(ring, there)

    def _relaxed(
        self, rows: Ints, points: Floats, steps: int = 8, *, convex: bool = False
    ) -> tuple[float, Floats]:
        """Return the cost and the positions that `rows` come to from these points."""
        trial, sweeps = self._trial, 40 + min(len(rows), 100)
        trial[rows] = points
        cost = relax(self.web, trial, rows, steps=steps, sweeps=sweeps, convex=convex)
        points, trial[rows] = trial[rows], self.positions[rows]
        return cost, points

    def _few(self, rows: Ints, points: Floats) -> _Outcome | None:
        """Settle a few nodes among held neighbours and, if that is promising, among free ones."""
        here = self.positions[rows]
        if len(rows) > 1:
            _, points = self._relaxed(rows, points, convex=True)
        cost, points = self._relaxed(rows, points)
        elsewhere = (lengths(points - here) > self.near[rows]).any()
        if not elsewhere or cost > self._relaxed(rows, here, steps=0)[0] + _HOPELESS:
            return None
        ring = self.ring(rows)
        after, there = self._relaxed(ring, np.vstack([points, self.positions[ring[len(rows) :]]]))
        before, here = self._relaxed(ring, self.positions[ring])
        return _Outcome(ring, here, there, after - before)

    def _body(self, rows: Ints, points: Floats) -> _Outcome | None:
        """Draw a body and its joints together and, if that is promising, bend the region round."""
        ring = self.ring(rows)
        start = np.vstack([points, self.positions[ring[len(rows) :]]])
        after, points = self._relaxed(ring, start, convex=True)
        before, here = self._relaxed(ring, self.positions[ring], steps=2, convex=True)
        if after > before + _TORN or not (lengths(points - here) > self.near[ring]).any():
            return None
        inside = np.zeros(len(self.positions), bool)
        inside[rows] = True
        usable = self.firm | (inside[self.web.first] != inside[self.web.second])
        start = self.positions.copy()
        start[ring] = points
        usable |= self.web.strains(start) < FIRM  # what is left out reads long either way
        self.effort -= 5
        ring = self.ring(rows, _REGION)
        region = Region(self.web, self.positions, ring, usable)
        after, there = region.settle(start[ring], broken=True)
        before, here = region.settle(self.positions[ring], broken=False)
        return _Outcome(ring, here, there, after - before)

    def _same_map(self, ring: Ints, there: Floats) -> bool:
        """Say whether a relative map would only be itself again, turned or mirrored."""
        if not self.relative or len(ring) < len(self.positions):
            return False
        here = self.positions[ring]
        return bool((lengths(align(there, here) - here) < (self.radii + self.near)[ring]).all())

    def _vote(self, ring: Ints, points: Floats, far: Bools, *, anchored: bool) -> float:
        """Return how strongly missing links, or else the rule of heights, favour a move."""
        web, rows = self.web, ring[far]
        here, there = self.positions[rows], points[far]
        self._trial[ring] = points
        vote = crowding(web, self.positions, rows, here).sum()
        vote -= crowding(web, self._trial, rows, there).sum()
        self._trial[ring] = self.positions[ring]
        if abs(vote) < 2 and not self.relative and web.network.dim == 3:
            poses = np.array([here.mean(axis=0), there.mean(axis=0)])
            poses[:, 2] = here[:, 2].min(), there[:, 2].min()  # a part is as low as its lowest node
            strength = STRONGEST_VOTE if anchored else 2 * MARGIN
            vote = strength * height_vote(poses[:1], poses[1:], web.network.floor)[0] or vote
        return float(np.clip(vote, -STRONGEST_VOTE, STRONGEST_VOTE))
