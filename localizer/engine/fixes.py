"""Holding each track against a fix from its latest ranges alone.

A filter follows one valley of the cost, and cannot tell that another is as deep, or deeper. The fix
starts a new track, replaces a lost one, and shows when the ranges leave two answers.
"""

import math

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import as_int, kernel
from localizer.engine.following import (
    Course,
    World,
    peer_at,
    take_in,
    white_variance,
)
from localizer.engine.summary import window
from localizer.engine.tables import AMBIGUOUS, LOCATED, RECENT, UNLOCATED, Node
from localizer.model.factor import Factors, calibrate, new_factors
from localizer.model.heights import height_vote
from localizer.model.mixture import DECISIVE, GATE, MARGIN
from localizer.model.radio import common_variance, unit_of
from localizer.network.graph import Neighbours
from localizer.network.multilaterate import multilaterate, polish
from localizer.network.small import distance, weakest_direction
from localizer.tracking.predict import new_work
from localizer.tracking.track import RESTING_MODE, VELOCITY, Track, start

_LOST, _LOST_A_LINK = 8.0, 1.5  # of cost, by which a fix must beat a track to replace it
_DOUBT_S = 0.9  # and for so long: a burst of bad ranges also agrees on another place
_INSTANT_S = 0.002  # no radio reads a link eight times in this
_TRUST_S, _MOST_LEAD = 4.0, 14.0  # so a track outlasts by 4 s ranges that leave two answers
_BLIND_S = 10.0  # for which a track that hears one link keeps its position
_START_SIGMAS = 3.0  # of a link: how wide a new track starts, as its fix's ranges are used again
_VOTE = 2.0  # of cost, that the rule of heights or of being indoors counts for
_UNSURE_FIX = 0.3  # of the calibration's variance, that a fix allows for in each range
_CHECK_S = 1.0  # between the checks of a track that fits its ranges
_MISFIT = 0.4  # the share of its ranges that may be unclear, for it to count as fitting
_UNKNOWN_SPEED, _SPEED_CHANGE = 1.0, 0.1  # m/s: sigmas of a velocity, over the age of a link
_HOME_M = 0.5  # however vague a track is, beyond this from where it rested its old links are void
_STILL_S = 2.0  # for which a node counts as moving after it last clearly did


@kernel
def latest_star(
    world: World, i: int, neighbours: Neighbours
) -> tuple[Factors, Floats, Floats, Ints]:
    """Return node i's current links to placed nodes: a star, its points, their variances, and the
    places in `neighbours` that they came from.

    Each point is moved as if both ends had been where they are at the node's last range."""
    node, first, end = world.nodes[i], neighbours.start[i], neighbours.start[i + 1]
    track, fixed, count = world.tracks[node.track], world.courses[node.track].basis > 0, 0
    onset = world.courses[node.track].onset
    star, x = new_factors(end - first), np.zeros((end - first + 1, 3))
    variances, used = np.empty(end - first), np.empty(end - first, np.int64)
    speed = (
        _SPEED_CHANGE + math.sqrt(track.covariance[VELOCITY, VELOCITY]) if fixed else _UNKNOWN_SPEED
    )
    earliest, since_onset = node.heard - window(node), 0
    for k in neighbours.links[first:end]:
        since_onset += world.links[k].heard >= onset
    if since_onset > world.dim:  # enough to do without the links from where it was
        earliest = max(earliest, onset)
    for p in range(first, end):
        j, link = neighbours.nodes[p], world.links[neighbours.links[p]]
        age = node.heard - link.heard
        if world.nodes[j].status == UNLOCATED or link.heard < earliest or not link.filled:
            continue
        f, peer, used[count], count = star[count], peer_at(world, j, link.heard, node), p, count + 1
        f.second, f.kind, f.reading = count, link.kind, link.readings[link.newest]
        f.bias, f.distance = node.offset + world.nodes[j].offset, peer.variance
        for a, at in enumerate((peer.x, peer.y, peer.z)):
            x[count, a] = at + node.velocity[a] * age * fixed
        white = white_variance(world.model, world.jitter, f.kind, f.reading, link.given)
        variances[count - 1] = white + (speed * age) ** 2
    return star[:count], x, variances, used[:count]


@kernel
def _restart(
    world: World,
    i: int,
    at: Floats,
    star: Factors,
    neighbours: Neighbours,
    used: Ints,
    variance: float,
    bounds: Floats,
) -> None:
    """Start node i's track afresh at a fix, and run the readings behind that fix through it."""
    node, work = world.nodes[i], new_work()
    track, course = world.tracks[node.track], world.courses[node.track]
    start(track, node.heard, at, variance, world.dim, bounds)
    track.kind = star[0].kind
    for f in star:
        track.kind = min(track.kind, f.kind)
    node.position[0], node.position[1], node.position[2] = at[0], at[1], at[2]
    for r in range(len(star)):
        j, link = neighbours.nodes[used[r]], world.links[neighbours.links[used[r]]]
        star[r].bias = node.offset + world.nodes[j].offset
        take_in(
            world, i, peer_at(world, j, link.heard, node), star[r], link.heard, link.given, work
        )
    course.basis, course.misfit, course.doubted = len(used), 0.0, np.inf


@kernel
def _image(star: Factors, x: Floats, here: Floats, dim: int, sigma: float, out: Floats) -> None:
    """Write the node's image in the plane that its neighbours are nearest to.

    Close to that plane, a step of h aside lengthens a link by only h² / 2d. So the image is put at
    least as far off as the noise allows: a linear filter would not know that it may be there."""
    M, centre, normal, d = np.zeros((3, 3)), np.zeros(3), np.zeros(3), np.inf
    for k in range(len(star)):
        d = min(d, star[k].length)
        for a in range(dim):
            centre[a] += x[k + 1, a] / len(star)
    for k in range(len(star)):
        for a in range(dim):
            for b in range(dim):
                M[a, b] += (x[k + 1, a] - centre[a]) * (x[k + 1, b] - centre[b])
    weakest_direction(M, dim, normal)
    height = 0.0
    for a in range(dim):
        height += normal[a] * (here[a] - centre[a])
    aside = math.copysign(max(abs(height), math.sqrt(GATE * (d + sigma) * sigma)), height)
    for a in range(3):
        out[a] = here[a] - (height + aside) * normal[a]


@kernel
def _shares_mirror(
    world: World, i: int, star: Factors, x: Floats, neighbours: Neighbours, used: Ints, out: Floats
) -> bool:
    """Say whether node i could be mirrored along with an ambiguous neighbour, and write where."""
    node, dim, widest = world.nodes[i], world.dim, 0.0
    for p in used:
        other = world.nodes[neighbours.nodes[p]]
        span = distance(other.position, other.alternative, dim)
        if other.status == AMBIGUOUS and other.track < 0 and span > widest:
            widest, across = span, 0.0
            for a in range(dim):
                middle = 0.5 * (other.position[a] + other.alternative[a])
                across += (node.position[a] - middle) * (other.position[a] - middle) * 4.0 / span**2
            for a in range(dim):
                out[a] = node.position[a] - across * (other.position[a] - other.alternative[a])
    for k in range(len(star) * (widest > 0.0)):
        change = distance(out, x[k + 1], dim) - distance(node.position, x[k + 1], dim)
        if (
            world.nodes[neighbours.nodes[used[k]]].status < AMBIGUOUS
            and abs(change * star[k].slope) > GATE * star[k].sigma
        ):
            return False
    return widest > 0.0


@kernel
def _weigh(world: World, star: Factors, variances: Floats) -> tuple[float, float]:
    """Set the star's widths. Return its least sigma and its mean variance, in metres."""
    least, mean = np.inf, 0.0
    for k in range(len(star)):
        f, radio = star[k], world.model[star[k].kind]
        unsure = _UNSURE_FIX * common_variance(radio) * unit_of(radio, f.reading) ** 2
        sigma = calibrate(radio, f, variances[k] + f.distance + unsure)
        least, mean = min(least, sigma), mean + sigma**2 / len(star)
    return least, mean


@kernel
def _site_image(world: World, here: Floats, out: Floats) -> float:
    """Write a point's image in the plane of the anchors, and return how far off that is; NaN if
    none."""
    plane = world.plane
    height = here[0] * plane[0] + here[1] * plane[1] + here[2] * plane[2] - plane[3]
    for a in range(3):
        out[a] = here[a] - 2.0 * height * plane[a]
    return 2.0 * abs(height)


@kernel
def _oldest_recent(world: World, neighbours: Neighbours, used: Ints) -> float:
    """Return the time of the oldest reading that these links hold, if all hold their fill."""
    oldest = np.inf
    for p in used:
        link = world.links[neighbours.links[p]]
        for r in range(RECENT):
            oldest = min(oldest, link.times[r] if link.filled == RECENT else -np.inf)
    return oldest


@kernel
def _check(world: World, i: int, neighbours: Neighbours) -> None:
    node, dim, model = world.nodes[i], world.dim, world.model
    course, (low, high) = world.courses[node.track], (node.heights[0], node.heights[1])
    star, x, variances, used = latest_star(world, i, neighbours)
    needed, since, course.checked = (
        2 if high - low < np.inf else dim,
        node.heard - course.checked,
        node.heard,
    )
    if len(star) < needed:
        if course.basis < 0 or node.heard - course.linked > max(_BLIND_S, 4.0 * window(node)):
            node.status = UNLOCATED
        return
    here, bounds, out = np.empty(3), np.empty((1, 2)), np.zeros((3, 3))
    here[0], here[1], here[2] = node.position[0], node.position[1], node.position[2]
    (sigma, variance), bounds[0, 0], bounds[0, 1] = _weigh(world, star, variances), low, high
    costs = multilaterate(star, model, x, dim, bounds, world.floor, here, out)
    # The track is in one valley, and stays there unless the ranges or the rule of heights object.
    own = int(costs[1] < np.inf and distance(here, out[1], dim) < distance(here, out[0], dim))
    lead, other = costs[1 - own] - costs[own], out[1 - own]
    vote = height_vote(out[own, 2], other[2], distance(out[own], other, dim), world.floor)
    if vote == 0.0 and math.isnan(world.plane[0]):  # then indoors is likelier than out
        inward = distance(out[own], world.middle, as_int(2)) - distance(
            other, world.middle, as_int(2)
        )
        vote = (
            min(max(2.0 * inward / distance(out[own], other, dim), -1.0), 1.0)
            if lead < np.inf
            else 0.0
        )
    lasting = max(lead, course.lead) if course.basis > 0 else lead
    outvoted = lead < -DECISIVE or lasting - _VOTE * vote < -MARGIN
    excess = polish(star, model, x, bounds, here, as_int(0)) - costs[own]
    course.doubted = (
        min(course.doubted, node.heard)
        if outvoted or excess > _LOST + _LOST_A_LINK * len(star)
        else np.inf
    )
    afresh = course.basis < min(len(star), needed + 1) or node.status == UNLOCATED
    afresh |= course.vague and (excess > dim or outvoted)
    # Site time stands still in an outage, so a backlog from one has no time in which to be doubted.
    backlog = node.heard - _oldest_recent(world, neighbours, used) < _INSTANT_S
    if afresh or node.heard - course.doubted > (-1.0 if backlog else _DOUBT_S):
        if outvoted:
            own, lead, other = 1 - own, -lead, out[own]
        _restart(world, i, out[own], star, neighbours, used, _START_SIGMAS**2 * variance, bounds[0])
        since = np.inf
    here[0], here[1], here[2] = node.position[0], node.position[1], node.position[2]
    _image(star, x, here, dim, sigma, out[2])
    if lead > DECISIVE and low <= out[2, 2] <= high:
        lead, other = (
            min(lead, polish(star, model, x, bounds, out[2], as_int(0)) - costs[own]),
            out[2],
        )
    memory = 0.0 if course.vague else math.exp(-since / _TRUST_S)
    course.lead, course.vague = memory * course.lead + (1.0 - memory) * min(lead, _MOST_LEAD), False
    torn = course.lead < DECISIVE and lead < np.inf
    torn = torn or _shares_mirror(world, i, star, x, neighbours, used, other)
    if (
        _site_image(world, here, out[own]) > distance(here, other, dim) * torn
        and low <= out[own, 2] <= high
    ):
        other, torn = out[own], True
    node.status = AMBIGUOUS if torn else LOCATED
    for a in range(3):
        node.alternative[a] = other[a] if torn else np.nan


@kernel
def _judge_motion(node: Node, track: Track, course: Course, dim: int) -> None:
    """Decide whether a node is moving, and since when it has been still."""
    speed = speed_variance = variance = 0.0
    for a in range(dim):
        speed += node.velocity[a] ** 2
        speed_variance += track.covariance[VELOCITY + a, VELOCITY + a] / dim
        variance += track.covariance[a, a]
    near, strayed = 3.0 * math.sqrt(variance) + 0.02, distance(node.position, course.stay, dim)
    resting = track.probabilities[RESTING_MODE]
    if (resting < 0.05 and speed > 5.0 * speed_variance) or strayed > near + course.stay_radius:
        node.restless += min(max(track.t - course.stirred, 0.0), max(node.period, 1.0))
        course.stirred = track.t
    if not course.departed and distance(node.position, course.home, dim) > min(near, _HOME_M) + 0.1:
        course.departed, node.arrived = True, track.t - window(node)
    lately = track.t - course.stirred < max(_STILL_S, window(node))
    node.moving = course.stirred == track.t or (lately and resting < 0.7)
    if node.moving or not strayed < near:
        course.still, course.stay_radius = track.t, near
        for a in range(3):
            course.stay[a] = node.position[a]


@kernel
def check_tracks(world: World, rows: Ints, neighbours: Neighbours) -> None:
    """Check those of these tracks that are due, and judge the motion of all."""
    for i in rows:
        node = world.nodes[i]
        track, course = world.tracks[node.track], world.courses[node.track]
        sound = (
            course.basis > world.dim
            and node.status == LOCATED
            and not course.vague
            and course.doubted == np.inf
        )
        if not sound or course.misfit > _MISFIT or node.heard - course.checked >= _CHECK_S:
            _check(world, i, neighbours)
        if course.basis > 0:
            _judge_motion(node, track, course, world.dim)
