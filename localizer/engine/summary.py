"""One link's readings, boiled down to a value, a scatter and a count that wild ones cannot move."""

import math

import numpy as np

from localizer.base.arrays import Floats, Ints
from localizer.base.jit import kernel
from localizer.engine.tables import RECENT, Link, Links, Node
from localizer.model.jitter import USUAL_JITTER, jitter_unit
from localizer.model.mixture import GATE

_FINEST_M = 0.002  # metres: no radio repeats better than this
# A summary is of this many readings at most, and this time, so that it follows slow drift.
_MEMORY, _MEMORY_S, _LEAST_MEMORY = 5000, 900.0, 4
_SHIFT_S = 20.0  # for which a jump of the summary counts as a sign of motion


@kernel
def window(node: Node) -> float:
    """Return how far back from its last range a node's links still speak of the present."""
    return 1.6 * node.period + 0.2 if node.period else 3.0


@kernel
def _site_variance(link: Link, jitter: Floats) -> float:
    return ((jitter[link.kind] or USUAL_JITTER) * jitter_unit(link.kind, link.value)) ** 2


@kernel
def jitter_variance(link: Link, jitter: Floats) -> float:
    """Return the variance of one reading: the site's, unless this link is clearly different."""
    variance = _site_variance(link, jitter)
    if link.scatter_count > 0.0:
        doubt = 1.0 + 6.0 / math.sqrt(link.scatter_count + 1.0)
        least, most = link.scatter / doubt, max(link.scatter, 0.1 * variance) * doubt**2
        variance = min(max(variance, least), most)
    return max(variance, _FINEST_M**2)


@kernel
def known_variances(
    links: Links, rows: Ints, jitter: Floats, values: Floats, out: Floats, kinds: Ints
) -> None:
    """Write these links' values and kinds, and the part of their variance that their readings
    reveal.

    Jitter averages out. But a link that jitters far more than the site's others has several paths
    to choose from, and its mean is off by as much or more."""
    for k in range(len(rows)):
        link = links[rows[k]]
        values[k], out[k], kinds[k] = link.value, link.given / link.count, link.kind
        if jitter[link.kind] > 0.0:
            own = jitter_variance(link, jitter)
            restless = own - max(1.5 * _site_variance(link, jitter), link.given, _FINEST_M**2)
            out[k] = max(own, link.given) / link.count + 2.0 * max(restless, 0.0)


@kernel
def _median(values: Floats) -> float:
    """Sorts in place, by Shell's method: numba's own sort takes seconds to compile."""
    gap = len(values)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for k in range(gap, len(values)):
            held, at = values[k], k
            while at >= gap and values[at - gap] > held:
                values[at] = values[at - gap]
                at -= gap
            values[at] = held
    # Of an even number, a gap in the middle means two camps: blocked paths read long.
    return values[(len(values) - 1) // 2]


@kernel
def summarize(link: Link, values: Floats, scratch: Floats, least: float) -> float:
    """Set a link's value and count to the mean and number of the readings near their median.

    Return their sigma. `least` is a lower bound on it, and `values` gets sorted."""
    count = len(values)
    middle = _median(values)
    for k in range(count):
        scratch[k] = abs(values[k] - middle)
    sigma = 1.4826 * _median(scratch[:count]) * (1.0 + 2.0 / count)
    total, link.count = 0.0, 0
    for value in values:
        if abs(value - middle) <= GATE * max(sigma, least):
            total += value
            link.count += 1
    link.value = total / link.count
    return sigma


@kernel
def restart(link: Link, since: float, jitter: Floats, scratch: Floats) -> None:
    """Begin the summary again from the recent readings taken at or after `since`, if any."""
    count = 0
    for slot in range(link.filled):
        if link.times[slot] >= since:
            scratch[count] = link.readings[slot]
            count += 1
    link.count = link.strays = 0
    link.innovation = link.drift = link.shift = 0.0
    if count:
        least = math.sqrt(jitter_variance(link, jitter))
        summarize(link, scratch[:count], scratch[RECENT:], least)


@kernel
def _note_jitter(link: Link, value: float, t: float, resting: bool, sigma: float) -> None:
    """Take a sample of the jitter: how far the last reading lies off the line through its
    neighbours."""
    last = link.newest
    off, spread, link.bending = value - link.readings[last], 2.0, np.inf
    if link.filled > 1:
        before = (last + RECENT - 1) % RECENT
        whole = t - link.times[before]
        share = (
            min(max((link.times[last] - link.times[before]) / whole, 0.0), 1.0) if whole else 0.5
        )
        off = link.readings[last] - share * value - (1.0 - share) * link.readings[before]
        spread = 1.0 + share**2 + (1.0 - share) ** 2
        link.bending = 0.5 * share * (1.0 - share) * whole**2
    if link.filled > 1 and resting:
        link.scatter_count = min(link.scatter_count + 1.0, 200.0)
        squared = min(off * off / spread, (GATE * sigma) ** 2)
        link.scatter += (squared - link.scatter) / link.scatter_count
    link.roughness = abs(off) / math.sqrt(spread) / jitter_unit(link.kind, value) + 1e-12


@kernel
def absorb(
    link: Link, value: float, t: float, stamp: int, resting: bool, jitter: Floats, scratch: Floats,
) -> None:  # fmt: skip
    """Add one reading to a link."""
    sigma = math.sqrt(max(jitter_variance(link, jitter), link.given))
    in_order, gap = t >= link.heard, max(t - link.heard, 1e-3)
    if link.filled and in_order:
        _note_jitter(link, value, t, resting, sigma)
    # The ring stays in time order: a late reading goes in behind the newer ones.
    slot = link.newest = (link.newest + 1) % RECENT if link.filled else 0
    link.filled = min(link.filled + 1, RECENT)
    for _ in range(link.filled - 1):
        before = (slot + RECENT - 1) % RECENT
        if link.times[before] <= t:
            break
        link.times[slot], link.readings[slot] = link.times[before], link.readings[before]
        link.stamps[slot], slot = link.stamps[before], before
    link.times[slot], link.readings[slot], link.stamps[slot] = t, value, stamp
    link.heard = max(link.heard, t)
    if link.count == 0:
        link.value, link.count = value, 1
        return
    off = value - link.value
    limit = GATE * sigma * math.sqrt(1.0 + 1.0 / link.count)
    innovation = off if in_order else link.innovation
    drift = link.drift + 0.2 * (min(max(off, -limit), limit) - link.drift)
    if abs(off) <= limit:
        link.count, link.strays = (
            min(link.count + 1, max(int(_MEMORY_S / gap), _LEAST_MEMORY), _MEMORY),
            0,
        )
        link.value += off / link.count
    else:
        link.strays += 1
    # A link has really changed if a whole ring of readings disagrees, or their running mean stays
    # well off. While it is new, the first readings may be the wild ones: the majority decides.
    shift = link.shift * (1.0 - min(gap / _SHIFT_S, 1.0 / RECENT))
    shifted = link.count > 4 * RECENT and abs(drift) > 2.5 * sigma and link.strays == 0
    if link.strays >= RECENT or shifted:
        shift -= link.value
        restart(link, -np.inf, jitter, scratch)
        shift, drift = shift + link.value, 0.0
    elif link.strays >= link.count:
        strays, slot = link.strays, link.newest + RECENT + 1 - min(link.filled, 2 * link.strays)
        restart(link, link.times[slot % RECENT], jitter, scratch)
        link.strays = strays if abs(value - link.value) > limit else 0
    link.innovation, link.drift, link.shift = innovation, drift, shift
