"""Parts that might fold, and the planes that they would fold in.

Mirroring a part changes a link whose ends stand g and h off the plane by about 2 g h / d.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix

from localizer.base.arrays import Bools, Floats, Ints
from localizer.model.mixture import GATE
from localizer.network.calibrated import CalibratedGraph
from localizer.network.flips.order import flood, retrace
from localizer.network.frame import best_plane, thickness
from localizer.network.graph import lengths

BODY = 8  # nodes; fewer, built up from one guess, count as hanging on another body
_MOST_UNIONS = 40
_THIN = 0.3  # of the reach: anchors that stand less far off one plane leave a body free to fold
_BENDING = 0.1  # the share of a change to an anchor's links that bending does not take up
_ENDLESS = 1_000_000  # a capacity that no cut takes
_NO_PLANE = np.full(4, np.nan)


class Parts:
    """How a layout holds together by its inlying links. A *body* follows surely from one guess."""

    def __init__(
        self, links: CalibratedGraph, positions: Floats, inliers: Bools, given: Bools
    ) -> None:
        self._links, self.positions, self._inliers, self._given = links, positions, inliers, given
        self.dim, counts = positions.shape[1], np.where(given, -1, links.graph.count(inliers))
        self._retrace(int(counts.argmax()))
        largest = self.bodies == np.bincount(self.bodies[~given], minlength=1).argmax()
        if not largest[counts.argmax()]:  # a fold is found from its larger side
            self._retrace(int((counts * largest).argmax()))

    def _retrace(self, seed: int) -> None:
        self.order = retrace(self._links, self.positions, self._inliers, self._given, seed)
        ranks, supports, parents, _ = self.order
        guesses = np.flatnonzero(supports >= 0)
        guesses = guesses[ranks[guesses].argsort()]
        runs = self.runs = np.searchsorted(ranks[guesses], ranks, side="right")
        sizes, roots = np.bincount(runs).tolist(), list(range(len(guesses) + 1))
        short = (supports[guesses] < self.dim).tolist()
        for run, parent in enumerate(parents[guesses].tolist(), 1):
            # A guess with too few links starts a body, and the next guess completes its seed.
            follows = run > 1 and short[run - 2] and runs[parent] == run - 1
            seeds = short[run - 1] and sum(sizes[run : run + 3]) > BODY
            if parent >= 0 and (follows or (sizes[run] < BODY and not seeds)):
                roots[run] = roots[runs[parent]]
        self.bodies: Ints = np.array(roots)[runs]

    def unions(self) -> Iterator[Ints]:
        """Yield the bodies that no anchors hold fast: singly, then in ever larger linked sets."""
        graph, bodies, given = self._links.graph, self.bodies, self._given
        across = bodies[self._links.first] != bodies[self._links.second]
        trusted = given & (graph.count(self._inliers) > 0.7 * graph.degrees)
        held = graph.pairs[across & self._inliers]
        held = held[trusted[held].any(axis=1)]
        anchors, owners, free = held[given[held]], bodies[held[~given[held]]], set()
        for body in (np.flatnonzero(np.bincount(bodies)[1:] > 1) + 1).tolist():
            holds = np.flatnonzero(np.bincount(anchors[owners == body], minlength=1) >= self.dim)
            if thickness(self.positions[holds]) < _THIN * self._links.reach:
                free.add(body)
        linked = np.unique(np.sort(bodies[graph.pairs[across]]) @ [graph.n + 1, 1]).tolist()
        joints = [joint for key in linked if (joint := set(divmod(key, graph.n + 1))) <= free]
        unions = [{body} for body in sorted(free)]
        for union in unions:
            yield np.flatnonzero(np.isin(bodies, list(union)))
            for wider in (union | joint for joint in joints if len(joint & union) == 1):
                if len(unions) < _MOST_UNIONS and wider not in unions:
                    unions.append(wider)

    def flaps(self) -> Iterator[tuple[Ints, Floats | None]]:
        """Yield what must go along with each guess: if it is mirrored in its plane, and in any."""
        links, (ranks, supports, _, planes) = self._links, self.order
        slack = np.minimum((GATE + 1) * links.sigmas, 0.15 * links.reach)
        slack[~self._inliers], rows = np.inf, np.empty(len(ranks) + 1, np.int64)
        meshed = links.graph.touching(self._given) < links.graph.degrees
        for i in np.flatnonzero((supports >= 0) & meshed):
            for plane in (planes[i], None) if supports[i] >= self.dim else (None,):
                rows[0] = i
                count = flood(
                    links.neighbours, self.positions, slack, ranks,
                    _NO_PLANE if plane is None else plane, self.dim + (plane is None),
                    links.slots, rows,
                )  # fmt: skip
                if count > 1:
                    yield rows[:count].copy(), plane

    def cut(self, rows: Ints) -> Ints:
        """Return the links between a part and the rest."""
        graph = self._links.graph
        entries = graph.entries(rows)
        return graph.neighbours.links[entries[~graph.mask(rows)[graph.neighbours.nodes[entries]]]]

    def hinge(self, cut: Ints) -> tuple[Floats, float]:
        """Return the plane in which a mirror changes these links least, and by how many sigmas.

        It is found by reweighted least squares. Links that are not met already count for little."""
        links, dim = self._links, self.dim
        ends, trust = links.graph.pairs[cut], np.where(self._inliers[cut], 1.0, 0.03)[:, None]
        points = self.positions[ends]
        ease = 2 * trust / ((links.lengths[cut] + links.sigma) * links.sigmas[cut])[:, None]
        shares = np.bincount(ends.ravel())[ends] + 0.5 * self._given[ends]
        weights = trust * (shares >= shares[:, ::-1])  # at first, the end that more links share
        best, least = _NO_PLANE, np.inf
        for _ in range(4):
            plane = best_plane(points.reshape(-1, dim), weights.ravel())
            heights = np.abs(points @ plane[:dim] - plane[3])
            changes = ease * heights[:, :1] * heights[:, 1:]
            if changes.sum() < least:
                best, least = plane, changes.sum()
            weights = (ease * heights[:, ::-1]) ** 2 / (1 + changes) + 1e-12
        return best, least

    def twist(self, rows: Ints, cut: Ints, most: float) -> tuple[Ints, Floats] | None:
        """Return the stretch of a long, thin part that can be mirrored in its axis, and that axis.

        Its anchors lie near the axis, and it bends to meet them. Its ends are the minimum cut of
        the changes to the links, which must be under `most` sigmas in all."""
        from scipy.sparse.csgraph import breadth_first_order, maximum_flow

        links, positions, given, n = self._links, self.positions, self._given, len(self.positions)
        ends, first, second = links.graph.pairs[cut], links.first, links.second
        anchors, joints = np.unique(ends[given[ends]]), ends[~given[ends].any(axis=1)].ravel()
        if not len(anchors) or not len(joints):
            return None
        weights = np.r_[np.ones(len(anchors)), np.full(len(joints), 0.2 / len(joints))]
        plane = best_plane(positions[np.r_[anchors, joints]], weights)
        heights = np.abs(positions @ plane[: self.dim] - plane[3])
        spread = lengths(positions[rows] - positions[rows].mean(axis=0))
        narrow = heights[rows].max() < min(2.5 * links.reach, 0.8 * spread.max())
        if heights[anchors].max() > 0.5 * links.reach or not narrow:
            return None
        changes = (
            2 * heights[first] * heights[second] / (links.lengths + links.sigma) / links.sigmas
        )
        changes *= self._inliers * np.where(given[first] | given[second], _BENDING, 1.0)
        middle, held, source, sink = (
            rows[spread <= np.median(spread)],
            np.flatnonzero(given),
            n,
            n + 1,
        )
        tails = np.r_[first, second, np.full(len(middle), source), held]
        heads = np.r_[second, first, middle, np.full(len(held), sink)]
        capacities = np.r_[changes, changes, np.full(len(middle) + len(held), _ENDLESS)]
        capacities = np.ceil(np.minimum(capacities, _ENDLESS)).astype(np.int32)
        graph = csr_matrix((capacities, (tails, heads)), shape=(n + 2, n + 2))
        if (flow := maximum_flow(graph, source, sink)).flow_value > most:
            return None
        reached = breadth_first_order(graph - flow.flow > 0, source, return_predecessors=False)
        return np.sort(reached[1:]).astype(np.int64), plane
