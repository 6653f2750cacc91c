"""The ranges that radios would measure on a network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from localizer.base.arrays import Floats, Ints
from localizer.io.files import RangeLog
from localizer.simulate.errors import PathErrors
from localizer.simulate.network import Network
from localizer.simulate.walks import Walks

TAG_HEIGHT_M = 1.2  # above the lowest node: where a person carries a tag, in 3-D


@dataclass(frozen=True, kw_only=True)
class Radio:
    """range = scale * distance + offset + the link's excess if it is blocked + noise.

    A tag's ranges also have the errors of `errors.py`. Their defaults are like those of measured
    UWB."""

    noise: float = 0.1  # standard deviation, drawn afresh for each range
    blocked: float = 0.0  # the share of links that steadily read long
    blocked_mean: float = 2.0  # by an exponential amount with this mean
    loss: float = 0.0  # the share of ranges that never arrive
    offset: float = 0.0
    scale: float = 1.0
    steady: float = 0.05  # sigma of the error that a tag's link keeps everywhere
    wander: float = 0.07  # sigma of the error that changes as a tag travels
    shadowed: float = 0.1  # the share of a tag's way on which a link is blocked, beyond `blocked`
    shadowed_mean: float = 0.3  # by an exponential amount with this mean


class Simulation:
    """A network, its radios and its walking tags. Rows are the fixed nodes, then the tags.

    A tag walks at `speed`, rests `pause` seconds on average at each turn, and ranges to the
    nearest `tag_links` fixed nodes within reach.
    """

    def __init__(
        self,
        network: Network,
        radio: Radio | None = None,
        *,
        tags: int = 0,
        speed: float = 1.4,
        pause: float = 0.0,
        tag_links: int = 8,
        seed: int = 0,
    ) -> None:
        self.network, self.radio = network, radio or Radio()
        self.tag_ids = [f"tag{number}" for number in range(tags)]
        self.ids = network.ids + self.tag_ids
        self._id_array = np.array(self.ids, dtype=object)
        self._rows = {node_id: row for row, node_id in enumerate(self.ids)}
        self._rng = np.random.default_rng([seed, 1])
        self.excess = self._draw_excess(len(network.pairs))  # per link; 0 on a clear path
        self._errors = PathErrors(network.dim, np.random.default_rng([seed, 3])) if tags else None
        self._tag_links = tag_links
        self._walks = Walks(
            network, tags, speed, pause, TAG_HEIGHT_M, np.random.default_rng([seed, 2])
        )
        self._tree = KDTree(network.positions)
        self._distances = network.distances

    def tag_positions(self, t: float) -> Floats:
        return self._walks.at(np.arange(len(self.tag_ids)), t)

    def truth(self, t: float = 0.0) -> Floats:
        """Return where every node is, in the order of `ids`."""
        return np.concatenate([self.network.positions, self.tag_positions(t)])

    def errors(self, ids: Sequence[str], positions: Floats, t: float = 0.0) -> Floats:
        """Return how far each of `positions` is from the truth; NaN where there is none."""
        rows = np.fromiter(map(self._rows.__getitem__, ids), np.int64, len(ids))
        return np.linalg.norm(positions - self.truth(t)[rows], axis=1)

    def measure(self, t: float = 0.0, *, span: float = 0.0, fixed: bool = True) -> RangeLog:
        """Return one round: a range per link, less those lost, in time order.

        The tags' ranges are spread over the `span` seconds up to `t`, each true of its own
        moment. Without `fixed`, only the tags range.
        """
        times, pairs, distances, excess = self._tag_round(t, span)
        if fixed:
            times = np.concatenate([times, np.full(len(self.excess), t)])
            pairs = np.concatenate([pairs, self.network.pairs])
            distances = np.concatenate([distances, self._distances])
            excess = np.concatenate([excess, self.excess])
        radio = self.radio
        ranges = radio.scale * distances + radio.offset + excess
        ranges += self._rng.normal(0.0, radio.noise, len(ranges))
        if radio.loss:
            arrived = self._rng.random(len(ranges)) >= radio.loss
            times, pairs, ranges = times[arrived], pairs[arrived], ranges[arrived]
        sources, targets = self._id_array[pairs.T].tolist()
        return RangeLog(t=times, sources=sources, targets=targets, ranges=ranges)

    def _tag_round(self, t: float, span: float) -> tuple[Floats, Ints, Floats, Floats]:
        fixed = len(self.network.ids)
        nearest = self._tree.query(
            self.tag_positions(t),
            range(1, self._tag_links + 1),
            distance_upper_bound=self.network.reach,
        )[1]
        tags, slots = np.nonzero(nearest < fixed)
        order = self._rng.permutation(len(tags))
        tags, nodes = tags[order], nearest[tags, slots][order]
        times = np.sort(t - span * self._rng.random(len(tags)))
        places, excess, radio = self._walks.at(tags, times), np.zeros(0), self.radio
        if self._errors:
            steady, wander, openness, delays = self._errors.at(tags, nodes, places)
            blocked = np.select(
                [openness < radio.blocked, openness > 1 - radio.shadowed],
                [radio.blocked_mean, radio.shadowed_mean],
            )
            excess = radio.steady * steady + radio.wander * wander + blocked * delays
        offsets = places - self.network.positions[nodes]
        pairs = np.column_stack([fixed + tags, nodes])
        return times, pairs, np.linalg.norm(offsets, axis=1), excess

    def _draw_excess(self, links: int) -> Floats:
        blocked = self._rng.random(links) < self.radio.blocked
        return blocked * self._rng.exponential(self.radio.blocked_mean, links)
