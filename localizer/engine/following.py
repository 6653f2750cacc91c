"""Feeding the tracks: each range at its own moment, and each track brought to the cycle's time."""

from typing import Annotated, NamedTuple

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import as_int, kernel
from localizer.base.records import Record, Records
from localizer.engine.summary import window
from localizer.engine.tables import AMBIGUOUS, UNLOCATED, Links, Node, Nodes, Readings
from localizer.model.factor import Factor, new_factors
from localizer.model.heights import clamped
from localizer.model.jitter import jitter_unit
from localizer.model.radio import Model, unit_of
from localizer.network.covariance import radius_95
from localizer.network.small import distance
from localizer.tracking.predict import coast, new_work, predict, projected
from localizer.tracking.track import MODES, MOTION, VELOCITY, Track
from localizer.tracking.update import Peer, update

_LINEAR = 0.15  # of a range, plus a metre: with a larger sigma than that, an update goes astray
_SILENCE_S = 3.0  # after so long with no range, and a round, a node counts as back from a silence
_ACCELERATION = 0.2  # m²/s³, how fast a moving peer's velocity stops telling where it is
# A variance widens by this times the blocked share, as a short delay passes for a clear path.
_UNSEEN_DELAYS = 2.0
_TURNING = 0.5  # of the way that a silent node has gone on, as a sigma: its radius covers that way


class Course(Record):
    """What the engine notes of a track, beside the filter's own state."""

    onset: float  # when it began to move
    basis: int  # how many links it was last fixed from; 0 if it needs a new fix
    vague: bool  # it was updated from too vague a prediction, and not checked since
    misfit: float  # the running share of its ranges that were not clear
    residual: float  # the running mean square of those that were
    checked: float  # its last range, as of the last check against a fix
    lead: float  # in cost, of its valley over the next, as a running mean over the checks
    doubted: float  # since when fixes have disagreed with it; infinite if the last did not
    peer: int  # the key of the other end of its last range
    linked: float  # when it last heard another link, or came back from a silence
    stirred: float  # when it last clearly moved
    still: float  # since when it has stayed at `stay`
    stay: Annotated[Floats, 3]
    stay_radius: float  # how well that was known
    home: Annotated[Floats, 3]  # where it rested before
    departed: bool  # it has really left there, so its old links are void
    sampled: Annotated[Floats, 3]  # where its last keyframe was taken


class World(NamedTuple):
    nodes: Nodes
    links: Links
    tracks: Records[Track]
    courses: Records[Course]
    model: Model
    jitter: Floats
    dim: int
    floor: float
    middle: Floats  # of the anchors
    plane: Floats  # that all the anchors lie in, if they do; else NaN


@kernel
def publish(node: Node, track: Track) -> None:
    """Put the track's mixed state where the node's neighbours read it."""
    for a in range(3):
        node.position[a], node.velocity[a] = track.state[a], track.state[VELOCITY + a]
        for b in range(3):
            node.covariance[a, b] = track.covariance[a, b]


@kernel
def peer_at(world: World, j: int, t: float, toward: Node) -> Peer:
    """Return where node j was at time t, with its variance in the direction of another node."""
    node, dt, variance, squared = world.nodes[j], 0.0, 0.0, 1e-18
    for a in range(world.dim):
        squared += (toward.position[a] - node.position[a]) ** 2
        for b in range(world.dim):
            along = (toward.position[a] - node.position[a]) * (
                toward.position[b] - node.position[b]
            )
            variance += node.covariance[a, b] * along
    variance = variance / squared if squared > 1e-12 else node.covariance[0, 0]
    x, v = node.position, node.velocity
    if node.track >= 0:
        track = world.tracks[node.track]
        dt, x = t - track.t, track.state[:3]
        variance += (track.covariance[VELOCITY, VELOCITY] + _ACCELERATION * abs(dt)) * dt * dt
        dt = coast(dt)[0]
        return Peer(node.key, x[0] + v[0] * dt, x[1] + v[1] * dt, x[2] + v[2] * dt, variance)
    return Peer(node.key, node.position[0], node.position[1], node.position[2], variance)


@kernel
def white_variance(model: Model, jitter: Floats, kind: int, reading: float, given: float) -> float:
    """Return the variance of one reading, in m². Until jitter is known, half the noise may be
    it."""
    if jitter[kind] > 0.0:
        return max(given, (jitter[kind] * jitter_unit(kind, reading)) ** 2)
    return max(given, 0.5 * (model[kind].noise * unit_of(model[kind], reading)) ** 2)


@kernel
def take_in(
    world: World, i: int, peer: Peer, f: Factor, t: float, given: float, work: Floats
) -> None:
    """Run one reading through node i's track. `work` is scratch, as `new_work` makes it."""
    node = world.nodes[i]
    track, course = world.tracks[node.track], world.courses[node.track]
    if t - track.t > max(window(node), _SILENCE_S):
        course.linked = course.still = t
    if peer.key != course.peer:
        course.peer, course.linked = peer.key, max(t, course.linked)
    bounds, at = np.empty(2), np.empty(3)
    bounds[0], bounds[1] = node.heights[0], node.heights[1]
    predict(track, t, world.dim, f.reading, bounds, work)
    spread = 0.0
    for m in range(MODES):
        spread += track.probabilities[m] * (track.covariances[m, 0, 0] + track.covariances[m, 1, 1])
    course.vague |= spread > (_LINEAR * f.reading + 1.0) ** 2
    white = white_variance(world.model, world.jitter, f.kind, f.reading, given)
    at[0], at[1], at[2] = track.state[0], track.state[1], track.state[2]
    clear = update(track, world.model[f.kind], f, peer, white, track.t - t, bounds, at, work[0])
    course.misfit += 0.1 * (1.0 - clear - course.misfit)
    course.residual += 0.05 * clear * ((f.error / f.slope) ** 2 - course.residual)
    publish(node, track)


@kernel
def run_readings(world: World, readings: Readings, found: Ints) -> bool:
    """Feed each reading to its moving ends. Say whether any was between two resting nodes."""
    nodes, work, f, news = world.nodes, new_work(), new_factors(1), False
    for r in range(len(readings)):
        reading, i, j = readings[r], as_int(readings[r].source), as_int(readings[r].target)
        if found[r] < 0 or max(nodes[i].track, nodes[j].track) < 0:
            news |= found[r] >= 0
        elif max(nodes[i].status, nodes[j].status) != UNLOCATED:
            f[0].kind, f[0].reading, f[0].bias = (
                reading.kind,
                reading.value,
                nodes[i].offset + nodes[j].offset,
            )
            peer, other = (
                peer_at(world, j, reading.t, nodes[i]),
                peer_at(world, i, reading.t, nodes[j]),
            )
            for _ in range(2):
                if nodes[i].track >= 0:
                    take_in(world, i, peer, f[0], reading.t, reading.sigma**2, work)
                i, j, peer = j, i, other
    return news


@kernel
def project(world: World, rows: Ints, t: float, shown: int) -> None:
    """Set each node's position, covariance and accuracy at time t, in `shown` dimensions."""
    x, C = np.zeros(MOTION), np.zeros((MOTION, MOTION))
    for i in rows:
        node = world.nodes[i]
        track, course = world.tracks[node.track], world.courses[node.track]
        dt, v = min(max(t - track.t, 0.0), node.stale_after), node.velocity
        projected(track, dt, world.dim, x, C)
        # Once ranges are overdue, it may have gone any way at the speed that it last had.
        blind = max(track.t - course.linked - window(node), 0.0)  # with one link, or none
        overdue = max(dt + blind - min(1.5 * node.period, 2.0), 0.0)
        inflation = 1.0 + _UNSEEN_DELAYS * world.model[track.kind].blocked
        unseen = (_TURNING * overdue) ** 2 * (v[0] ** 2 + v[1] ** 2 + v[2] ** 2)
        for a in range(3):
            node.position[a], C[a, a] = x[a], C[a, a] + unseen * (a < world.dim)
            for b in range(3):
                node.covariance[a, b] = C[a, b] = C[a, b] * inflation
        node.position[2] = clamped(node.position[2], node.heights)
        node.accuracy = radius_95(C, shown)
        if node.status == AMBIGUOUS:
            node.accuracy += distance(node.position, node.alternative, shown)
