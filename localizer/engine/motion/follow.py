"""Running the tracks: each range at its own moment, then a look at a node's links together."""

import math
from typing import Any, NamedTuple

import numpy as np

from localizer.base.arrays import Array, Floats, Ints
from localizer.base.jit import as_int, kernel
from localizer.engine.motion.evidence import (
    copy_out,
    latest_spheres,
    links_to_place,
    new_spheres,
    window,
)
from localizer.engine.motion.filter import JERK, KICKS, MODELS, blend, coast, correct, predict
from localizer.engine.records import AMBIGUOUS, ANCHOR, LOCATED, UNLOCATED
from localizer.estimate.errors import unit_of
from localizer.estimate.network import Neighbours
from localizer.estimate.place import RADIUS, SIGMA, place, polish
from localizer.estimate.small import distance
from localizer.estimate.uncertainty import radius_95

_DECISIVE = 6.0  # log likelihood between two positions that settles which is right
_LOST = 12.0  # and by which a fresh fix must beat the track to replace it
_LINEAR = 0.15  # of a range, plus a metre: with more doubt than that, an update goes astray
_TRUST = 5.0  # seconds for which a track outlasts ranges that leave two answers
_FASTEST = 1.5  # m/s: the least that the doubt on a silent mover grows by


class World(NamedTuple):
    nodes: Array
    links: Array
    tracks: Array
    model: Array
    senses: Array
    dim: int
    floor: float


@kernel
def _publish(node: Any, track: Any, dim: int) -> None:
    """Put the track's mixed state where the node's neighbours read it."""
    blend(track, track.chances, 2 * dim, track.state, track.covariance)
    for a in range(dim):
        node.position[a], node.velocity[a] = track.state[0, a], track.state[0, dim + a]
        for b in range(dim):
            node.covariance[a, b] = track.covariance[a, b]


@kernel
def _where(world: World, j: int, t: float, toward: Floats, out: Floats) -> float:
    """Write where node j was at time t, and return its variance in the direction of a point."""
    node, dim, dt, doubt = world.nodes[j], world.dim, 0.0, 0.0
    if node.track >= 0:
        track = world.tracks[node.track]
        dt = t - track.t
        for a in range(dim):
            doubt += (track.covariance[dim + a, dim + a] + 0.1 * abs(dt)) * dt * dt / dim
        dt = coast(dt)[0]
    d = distance(node.position, toward, dim)
    for a in range(dim):
        out[a] = node.position[a] + node.velocity[a] * dt
        for b in range(dim):
            along = (toward[a] - node.position[a]) * (toward[b] - node.position[b]) / (d * d)
            doubt += node.covariance[a, b] * along
    return doubt


@kernel
def _apply(
    world: World, i: int, j: int, reading: Any, other: Floats, doubt: float, teach: bool,
    work: Floats,
) -> None:  # fmt: skip
    node, far, dim = world.nodes[i], world.nodes[j], world.dim
    track, radio = world.tracks[node.track], world.model[reading.kind]
    if reading.t - track.t > max(window(node), 3.0):  # back from a silence
        track.basis, track.linked, track.still = 0, reading.t, reading.t
    predict(track, reading.t, dim, node.heights, abs(reading.value) + 1.0, work)
    track.inherited += 0.1 * (min(doubt, 4.0 * track.inherited + 0.01) - track.inherited)
    track.anchored += 0.1 * ((far.status == ANCHOR) - track.anchored)
    spread = 0.0
    for m in range(MODELS):
        spread += track.chances[m] * (track.covariances[m, 0, 0] + track.covariances[m, 1, 1])
    track.shaky |= spread > (_LINEAR * reading.value + 1.0) ** 2
    teach &= track.basis > links_to_place(node, dim) and not track.shaky
    correct(
        track, dim, node.heights, radio, world.senses[reading.kind], other, doubt, reading,
        node.offset + far.offset, teach, work,
    )  # fmt: skip
    _publish(node, track, dim)


@kernel
def run_readings(world: World, readings: Array, found: Ints) -> bool:
    """Feed each reading to its moving ends. Say whether any was between two resting nodes."""
    nodes, work, ends, news = world.nodes, np.zeros((13, 9)), np.zeros((2, 3)), False
    for r in range(len(readings)):
        i, j = as_int(readings[r].source), as_int(readings[r].target)
        if found[r] < 0 or max(nodes[i].track, nodes[j].track) < 0:
            news |= found[r] >= 0
        elif max(nodes[i].status, nodes[j].status) != UNLOCATED:
            doubt_i = _where(world, i, readings[r].t, nodes[j].position, ends[0])
            doubt_j = _where(world, j, readings[r].t, nodes[i].position, ends[1])
            for end in range(2):
                if nodes[i].track >= 0:
                    _apply(world, i, j, readings[r], ends[1 - end], doubt_j, found[r] >= 0, work)
                i, j, doubt_j = j, i, doubt_i
    return news


@kernel
def _restart(world: World, i: int, at: Floats, spheres: Floats, used: Ints, reading: Any) -> None:
    """Start node i's track afresh at a fix, and run the readings behind that fix through it."""
    node, dim, work, other = world.nodes[i], world.dim, np.zeros((13, 9)), np.zeros(3)
    track, radio = world.tracks[node.track], world.model[world.links[used[0]].kind]
    wide = 0.0
    for sphere in spheres:
        calibration = radio.covariance[0, 0] + radio.covariance[1, 1] * sphere[RADIUS] ** 2
        wide += (9.0 * sphere[SIGMA] ** 2 + 4.0 * calibration) / len(spheres)
    for m in range(MODELS):
        track.chances[m] = 1.0 / MODELS
        brisk = min(0.5 + 10.0 * (KICKS[m] + JERK[m]), 4.0) * (m > 0)
        for a in range(9):
            track.states[m, 0, a] = at[a] if a < dim else 0.0
            track.states[m, 1, a] = track.states[m, 2, a] = 0.0
            for b in range(9):
                track.covariances[m, a, b] = (a == b) * (wide if a < dim else brisk * (a < 2 * dim))
    track.t, track.basis = node.heard, 0
    for k in used:
        link = world.links[k]
        j = as_int(link.low + link.high - i)
        reading.value, reading.t = link.readings[link.newest], link.heard
        reading.sigma, reading.kind = math.sqrt(link.given), link.kind
        _apply(world, i, j, reading, other, _where(world, j, link.heard, at, other), k < 0, work)
    track.basis = len(used)


@kernel
def _shares_mirror(world: World, i: int, spheres: Floats, used: Ints, out: Floats) -> bool:
    """Say whether node i could be mirrored along with an ambiguous neighbour, and write where."""
    node, dim, found = world.nodes[i], world.dim, False
    for k in used:
        other = world.nodes[world.links[k].low + world.links[k].high - i]
        if other.status == AMBIGUOUS and other.track < 0 and not found:
            span, across, found = distance(other.position, other.alternative, dim), 0.0, True
            for a in range(dim):
                middle = 0.5 * (other.position[a] + other.alternative[a])
                across += (node.position[a] - middle) * (other.position[a] - middle) * 4.0 / span**2
            for a in range(dim):
                out[a] = node.position[a] - across * (other.position[a] - other.alternative[a])
    for s in range(len(used)):
        link, sphere = world.links[used[s]], spheres[s]
        if found and world.nodes[link.low + link.high - i].status < AMBIGUOUS:
            change = distance(out, sphere, dim) - distance(node.position, sphere, dim)
            found = abs(change) < 4.0 * sphere[SIGMA]
    return found


@kernel
def check_tracks(world: World, rows: Ints, neighbours: Neighbours, spare: Array) -> None:
    """Hold each of these tracks against a fix from its latest ranges alone.

    That places a new one, finds a lost one, and shows when the ranges leave two answers."""
    spheres, used = new_spheres()
    dim, out, here, heights = world.dim, np.zeros((2, 3)), np.zeros(3), np.zeros(2)
    for i in rows:
        node = world.nodes[i]
        track, needed = world.tracks[node.track], links_to_place(node, dim)
        track.looked = node.heard
        speed = 1.0 if track.basis <= needed else 0.3 + math.sqrt(track.covariance[dim, dim])
        count = latest_spheres(
            i, neighbours, world.nodes, world.links, world.model, world.senses, dim, speed,
            spheres, used,
        )  # fmt: skip
        trust = max(_TRUST, 2.0 * window(node))
        if count >= 2:
            track.linked = node.heard
        if count < needed:
            if node.heard - track.linked > 2.0 * trust:
                node.status = UNLOCATED
            _judge_motion(node, track, dim)
            continue
        seen, radio = spheres[:count], world.model[world.links[used[0]].kind]
        copy_out(node, here, heights)
        best, second = place(seen, dim, radio, heights, world.floor, here, out)
        afresh = track.basis < min(count, needed + 1) or node.status == UNLOCATED
        if not afresh:
            lost = dim if track.shaky else _LOST
            afresh = polish(seen, dim, radio, heights, here, as_int(0)) > best + lost
            if second < np.inf and distance(here, out[1], dim) < distance(here, out[0], dim):
                unsure = node.heard - track.sure > trust
                afresh |= unsure and not best + 1.0 < second < best + _DECISIVE
        if afresh:
            _restart(world, i, out[0], seen, used[:count], spare[0])
            track.sure = -np.inf
        track.shaky = False
        _judge_motion(node, track, dim)
        if second > best + _DECISIVE and (count > needed or needed < dim):
            track.sure = node.heard
        torn = node.heard - track.sure > trust and second < np.inf
        if torn and distance(node.position, out[0], dim) > distance(node.position, out[1], dim):
            for a in range(dim):
                out[1, a] = out[0, a]
        torn = torn or _shares_mirror(world, i, seen, used[:count], out[1])
        node.status = AMBIGUOUS if torn else LOCATED
        for a in range(dim):
            node.alternative[a] = out[1, a] if torn else np.nan


@kernel
def recalibrate(world: World, rows: Ints, offset: float, scale: float) -> None:
    """Move the tracks as this change of the calibration would have, and put their nodes at the
    tracks' own times."""
    for i in rows:
        track = world.tracks[world.nodes[i].track]
        for m in range(MODELS):
            for a in range(3 * world.dim):
                track.states[m, 0, a] += (
                    offset * track.states[m, 1, a] + scale * track.states[m, 2, a]
                )
        _publish(world.nodes[i], track, world.dim)


@kernel
def _judge_motion(node: Any, track: Any, dim: int) -> None:
    """Decide whether a node is moving, and since when it has been still."""
    speed = speed_variance = variance = 0.0
    for a in range(dim):
        speed += node.velocity[a] ** 2
        speed_variance += track.covariance[dim + a, dim + a] / dim
        variance += track.covariance[a, a]
    near, strayed = 3.0 * math.sqrt(variance) + 0.02, distance(node.position, track.stay, dim)
    if (
        track.chances[0] < 0.05 and speed > 5.0 * speed_variance
    ) or strayed > near + track.stay_radius:
        node.restless += min(max(track.t - track.stirred, 0.0), max(node.period, 1.0))
        track.stirred = track.t
    if not track.departed and distance(node.position, track.home, dim) > near + 0.1:
        track.departed, node.arrived = True, track.t - window(node)
    lately = track.t - track.stirred < max(2.0, window(node))
    node.moving = track.stirred == track.t or (lately and track.chances[0] < 0.7)
    if node.moving or not strayed < near:
        track.still, track.stay_radius = track.t, near
        for a in range(3):
            track.stay[a] = node.position[a]


@kernel
def project(world: World, rows: Ints, t: float, stale_after: float, out: Floats) -> None:
    """Write each node's covariance, and below it its position, at time t to `out`."""
    dim, C = world.dim, world.model[0].covariance
    for r in range(len(rows)):
        node = world.nodes[rows[r]]
        track = world.tracks[node.track]
        x, P = track.state, track.covariance
        speed = node.velocity[0] ** 2 + node.velocity[1] ** 2 + node.velocity[2] ** 2
        dt = min(max(t - track.t, 0.0), stale_after)
        carried = coast(dt)[0]
        # Once ranges are overdue, it may have gone any way at the speed that it last had.
        blind = max(track.t - track.linked - window(node), 0.0)  # with one link, or none
        overdue = max(dt + blind - min(1.5 * node.period, 2.0), 0.0)
        unseen = (
            overdue * max(math.sqrt(speed) * 1.3, _FASTEST * (node.restless > 6.0)) / 2.2
        ) ** 2
        radio = world.model[0]
        shared = 0.5 * track.inherited + (radio.noise * unit_of(radio, radio.reach)) ** 2 * 0.05
        for a in range(dim):
            out[r, 3, a] = x[0, a] + carried * x[0, dim + a]
            for b in range(dim):
                v, w = dim + a, dim + b
                out[r, a, b] = (
                    P[a, b]
                    + carried * (P[a, w] + P[v, b] + carried * P[v, w])
                    + x[1, a] * (C[0, 0] * x[1, b] + C[0, 1] * x[2, b])
                    + x[2, a] * (C[0, 1] * x[1, b] + C[1, 1] * x[2, b])
                    + (a == b) * (shared + unseen + 0.2 * carried**3 * node.moving)
                )
        if dim == 3:
            out[r, 3, 2] = min(max(out[r, 3, 2], node.heights[0]), node.heights[1])
        node.accuracy = radius_95(out[r], dim)
        if node.status == AMBIGUOUS:
            node.accuracy += distance(node.position, node.alternative, dim)
