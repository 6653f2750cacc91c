"""Keyframes: what moving nodes teach the model, as in keyframe-based mapping (Klein and Murray,
2007).

Each time that a tag has covered some ground, its current ranges are kept as a node of their own.
These nodes join the resting network, so the one solver and the one learner see them: they fix the
calibration, the radios' offsets and the error mixture, and show up wrong anchors. No motion model
ties them together, so they teach only what the geometry shows.

Links from one place err alike. A keyframe with n others near it counts for 1 / (1 + c n), where c
is the share of the variance that is not white, so evidence grows with ground covered and not with
time.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.base.records import Record, Records, concatenated
from localizer.engine.fixes import latest_star
from localizer.engine.following import World
from localizer.model.radio import RANGING, Model, Radio, unit_of
from localizer.network.graph import Neighbours
from localizer.network.small import distance

FIRST_KEY = 1 << 48  # above that of any node
MOST_KEYFRAMES = 240
_SPACING = 0.1  # of a typical link: the travel between two keyframes, where errors are not white
_GROUND = 0.25  # of a typical link: the distance over which errors are alike
# Wander below this share of the white variance is the prior's, and cannot be told from none.
_UNTOLD = 0.3
_LEAST_CORRELATION = 0.02


class Keyframe(Record):
    key: int
    owner: int  # the key of its tag
    t: float
    position: Annotated[Floats, 3]


class KeyframeLink(Record):
    first: int  # the key of a keyframe
    second: int  # and that of a resting node, or of a keyframe that was taken with it
    kind: int
    reading: float
    variance: float


def _correlation(radio: Radio, jitter: Floats) -> float:
    wander = (radio.noise * unit_of(radio, radio.length)) ** 2
    white = jitter[RANGING] ** 2
    return max((wander - _UNTOLD * white) / (wander + white), radio.blocked, _LEAST_CORRELATION)


def spacing(model: Model, jitter: Floats) -> float:
    """Return the travel between two keyframes. The whiter the errors, the sooner one is news."""
    return _SPACING * model[RANGING].length * _correlation(model[RANGING], jitter) ** 0.5


@dataclass(frozen=True, eq=False)
class Keyframes:
    """In rising order of key."""

    nodes: Records[Keyframe]
    links: Records[KeyframeLink]

    @staticmethod
    def none() -> "Keyframes":
        return Keyframes(Keyframe.zeros(0), KeyframeLink.zeros(0))

    def __len__(self) -> int:
        return len(self.nodes)

    def then(self, newer: "Keyframes") -> "Keyframes":
        """Return these and the newer ones, less the oldest beyond the limit."""
        nodes = concatenated([self.nodes, newer.nodes])[-MOST_KEYFRAMES:]
        links = concatenated([self.links, newer.links])
        return Keyframes(nodes, links[links["first"] >= nodes["key"].min(initial=2 * FIRST_KEY)])

    def shares(self, model: Model, jitter: Floats) -> Floats:
        """Return how much of an independent sample each keyframe is."""
        radio, positions = model[RANGING], self.nodes["position"]
        apart = np.linalg.norm(positions[:, None] - positions, axis=2)
        return 1 / (
            1
            + _correlation(radio, jitter)
            * (np.exp(-apart / (_GROUND * radio.length)).sum(axis=1) - 1)
        )


@kernel
def _fill(
    world: World, rows: Ints, keys: Ints, neighbours: Neighbours, out: Records[KeyframeLink]
) -> int:
    count = 0
    for i in rows:
        node, (star, x, variances, used) = world.nodes[i], latest_star(world, i, neighbours)
        for k in range(len(star)):
            j, link = neighbours.nodes[used[k]], out[count]
            other, radio = world.nodes[j], world.model[star[k].kind]
            if other.track < 0 or keys[j] > keys[i]:
                link.first, link.second = keys[i], other.key if other.track < 0 else keys[j]
                link.kind, link.variance, count = star[k].kind, variances[k], count + 1
                then, now = (
                    distance(node.position, x[k + 1], 3),
                    distance(node.position, other.position, 3),
                )
                link.reading = star[k].reading + (now - then) * (
                    1.0 + radio.calibration[1] * (not radio.multiplicative)
                )
                if world.jitter[link.kind] == 0.0:  # then all that is not stated counts as noise
                    link.variance -= 0.5 * (radio.noise * unit_of(radio, star[k].reading)) ** 2
                    link.variance = max(link.variance, world.links[neighbours.links[used[k]]].given)
    return count


def take_keyframes(world: World, rows: Ints, neighbours: Neighbours, first_key: int) -> Keyframes:
    """Return a keyframe of each of these tracked nodes, as of its last range."""
    keys, taken = np.full(len(world.nodes), -1), Keyframe.zeros(len(rows))
    keys[rows] = taken["key"] = first_key + np.arange(len(rows))
    for field, source in (("owner", "key"), ("t", "heard"), ("position", "position")):
        taken[field] = world.nodes[source][rows]
    links = KeyframeLink.zeros(int((neighbours.start[rows + 1] - neighbours.start[rows]).sum()))
    return Keyframes(taken, links[: _fill(world, rows, keys, neighbours, links)])
