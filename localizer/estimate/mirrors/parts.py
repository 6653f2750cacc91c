"""Parts that hang on the rest by a hinge, and their mirror images in it."""

from collections.abc import Iterator

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints
from localizer.estimate.frame import components, thickness
from localizer.estimate.local import Web
from localizer.estimate.mirrors.order import Order, flood, retrace

_BODY = 8  # fewer nodes than this, built up from one guess, count as hanging on another body
_PLANES, _UNIONS = 4, 40  # at most
_NO_PLANE = np.full(4, np.nan)


def reflect(points: Floats, plane: Floats) -> Floats:
    """Mirror points in a plane, or each in its own. A plane is a unit normal, then its level."""
    normal = plane[..., : points.shape[1]]
    return points - 2 * ((points * normal).sum(axis=1) - plane[..., 3])[:, None] * normal


def best_plane(points: Floats, weights: Floats | None = None) -> Floats:
    """Return the plane, or in 2-D the line, that the points are nearest to."""
    weights = np.ones(len(points)) if weights is None else weights
    plane, centre = np.zeros(4), weights @ points / weights.sum()
    normal = np.linalg.eigh((points - centre).T * weights @ (points - centre))[1][:, 0]
    plane[: len(normal)], plane[3] = normal, normal @ centre
    return plane


class Parts:
    """How a layout holds together, by its `firm` links."""

    def __init__(self, web: Web, positions: Floats, firm: Bools, given: Bools) -> None:
        self._web, self.positions, self._firm, self._given = web, positions, firm, given
        self.dim = positions.shape[1]
        links = np.where(given, -1, web.count(firm))
        self.order: Order = retrace(web, positions, firm, given, int(links.argmax()))
        self.bodies = self._label()
        largest = self.bodies == np.bincount(self.bodies[~given], minlength=1).argmax()
        if not largest[links.argmax()]:  # a fold is found from its larger side
            self.order = retrace(web, positions, firm, given, int((links * largest).argmax()))
            self.bodies = self._label()

    def _label(self) -> Ints:
        """Number the bodies: what follows surely from one guess, with all that hangs on it."""
        ranks, supports, parents, _ = self.order
        guesses = np.flatnonzero(supports >= 0)
        guesses = guesses[ranks[guesses].argsort()]
        runs = self.runs = np.searchsorted(ranks[guesses], ranks, side="right")
        sizes, roots = np.bincount(runs).tolist(), list(range(len(guesses) + 1))
        short = (supports[guesses] < self.positions.shape[1]).tolist()
        for run, parent in enumerate(parents[guesses].tolist(), 1):
            if parent < 0:
                continue
            # A guess with too few links starts a body, and the next guess completes its seed.
            follows = run > 1 and short[run - 2] and runs[parent] == run - 1
            seeds = short[run - 1] and sum(sizes[run : run + 3]) > _BODY
            if follows or (sizes[run] < _BODY and not seeds):
                roots[run] = roots[runs[parent]]
        return np.array(roots)[runs]

    def __iter__(self) -> Iterator[tuple[Ints, Floats | None]]:
        """Yield parts of two nodes or more that might fold, each with its hinge if known."""
        web, (ranks, supports, _, planes) = self._web, self.order
        n, dim = self.positions.shape
        guesses = np.flatnonzero(supports >= 0)
        if not len(guesses):
            return
        yield from ((rows, None) for rows in self._unions())
        yield from self._off_planes(guesses[supports[guesses] > dim + 1])
        slack = np.where(self._firm, np.minimum(5 * web.sigmas, 0.15 * web.reach), np.inf)
        rows = np.empty(n + 1, np.int64)
        for i in guesses[web.meshed(self._given)[guesses]]:
            for plane in (planes[i], None) if supports[i] >= dim else (None,):
                rows[0] = i
                count = flood(
                    web.neighbours, self.positions, slack, ranks,
                    _NO_PLANE if plane is None else plane, dim + (plane is None), web.slots, rows,
                )  # fmt: skip
                if count > 1:
                    yield rows[:count].copy(), plane

    def _unions(self) -> Iterator[Ints]:
        """Yield the bodies that no anchors hold fast: singly, then in ever larger linked sets."""
        web, bodies, given = self._web, self.bodies, self._given
        one, other = bodies[web.first], bodies[web.second]
        across = np.flatnonzero(one != other)
        linked = np.unique(
            np.minimum(one, other)[across] * len(bodies) + np.maximum(one, other)[across]
        )
        held = web.network.pairs[across[self._firm[across]]]
        trusted = given & (web.count(self._firm) > 0.7 * web.network.graph.degrees)
        held = held[trusted[held].any(axis=1)]
        anchors, owners = held[given[held]], bodies[held[~given[held]]]
        free = set()
        for body in (np.flatnonzero(np.bincount(bodies)[1:] > 1) + 1).tolist():
            holds = np.flatnonzero(np.bincount(anchors[owners == body], minlength=1) >= self.dim)
            if thickness(self.positions[holds]) < 0.3 * web.reach:
                free.add(body)
        joints = [set(divmod(key, len(bodies))) for key in linked.tolist()]
        joints = [joint for joint in joints if joint <= free]
        unions = [{body} for body in sorted(free)]
        for union in unions:
            yield np.flatnonzero(np.isin(bodies, list(union)))
            for joint in joints:
                if (
                    len(joint & union) == 1
                    and len(unions) < _UNIONS
                    and union | joint not in unions
                ):
                    unions.append(union | joint)
        if len(unions) >= _UNIONS:  # too many to try them all, but whole groups must be
            groups = components(web.network, ~given) + 1
            for group in np.flatnonzero(np.bincount(groups)[1:] > 1) + 1:
                yield np.flatnonzero(groups == group)

    def _off_planes(self, guesses: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield the parts that a whole wall or ceiling of nodes cuts off, on either side of it.

        Many links that leave a node in doubt give such a plane away."""
        web, positions, dim = self._web, self.positions, self.positions.shape[1]
        layer = (2 * web.sigma * web.reach) ** 0.5  # a step aside that links hardly notice
        guesses = guesses[np.argsort(-self.order.supports[guesses])]
        for _ in range(0 if web.rough else _PLANES):
            if not len(guesses):
                return
            plane, near = self.order.planes[guesses[0]], web.around(guesses[:1], self.bodies >= 0)
            for _ in range(3):
                flat = np.abs(positions @ plane[:dim] - plane[3]) < layer
                if flat[near].sum() > dim:
                    plane, near = best_plane(positions[near[flat[near]]]), np.flatnonzero(flat)
            labels = components(web.network, ~flat) + 1
            sizes = np.bincount(labels)
            sizes[0] = sizes[labels[self._given]] = 0
            for label in np.flatnonzero(sizes > 1):
                yield web.around(np.flatnonzero(labels == label), ~self._given), plane
            rest = guesses[1:]
            guesses = rest[np.abs(self.order.planes[rest, :3] @ plane[:3]) < 0.98]

    def cut(self, rows: Ints) -> Ints:
        """Return the links between a part and the rest."""
        entries, inside = self._web.entries(rows), np.zeros(len(self.positions), bool)
        inside[rows] = True
        _, nodes, links = self._web.neighbours
        return links[entries[~inside[nodes[entries]]]]

    def hinge(self, cut: Ints) -> tuple[Floats, float]:
        """Return the plane in which a mirror changes these links least, and by how many sigmas.

        A link whose ends stand g and h off the plane changes by 2 g h / d, so it is kept if either
        end is in the plane. Links that are not met already count for little."""
        web, positions, dim = self._web, self.positions, self.dim
        ends = web.network.pairs[cut]
        points, firm = positions[ends], np.where(self._firm[cut], 1.0, 0.03)[:, None]
        ease = 2 * firm / ((web.radii[cut] + web.sigma) * web.sigmas[cut])[:, None]
        shares = np.bincount(ends.ravel())[ends] + 0.5 * self._given[ends]
        weights = firm * (shares >= shares[:, ::-1])  # at first, the end that more links share
        best, least = _NO_PLANE, np.inf
        for _ in range(4):
            plane = best_plane(points.reshape(-1, dim), weights.ravel())
            heights = np.abs(points @ plane[:dim] - plane[3])
            changes = ease * heights[:, :1] * heights[:, 1:]
            if changes.sum() < least:
                best, least = plane, changes.sum()
            weights = (ease * heights[:, ::-1]) ** 2 / (1 + changes) + 1e-12
        return best, least
