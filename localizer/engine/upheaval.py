"""The test for an upheaval: most of the live links jump at once, and stay where they landed.

No motion does that. A change of firmware or of units does, and so does a radio that sends zeros
or one constant, both when it begins and when it ends. What was learned before then says nothing of
the ranges after, so the engine learns afresh. It need not know which side was the fault.
"""

import numpy as np

from localizer.base.jit import kernel
from localizer.engine.tables import RECENT, Link, Links
from localizer.model.radio import RANGING

_LEAST_JUMP_M = 1.0  # well above the noise of a clear UWB link
_STANDS_OUT = 3.0  # times any other step among a link's recent readings
_LEAST_LINKS = 3  # that must jump, as one or two may just have been blocked


@kernel
def note_jump(link: Link) -> bool:
    """Say whether a link's recent readings have one large step, in their middle, and note when."""
    after = (link.newest + RECENT // 2 + 1) % RECENT
    jump = abs(link.readings[after] - link.readings[(after + RECENT - 1) % RECENT])
    if jump < _LEAST_JUMP_M or link.filled < RECENT or link.kind != RANGING:
        return False
    for slot in range(RECENT):
        step = abs(link.readings[slot] - link.readings[(slot + RECENT - 1) % RECENT])
        if slot != after and slot != (link.newest + 1) % RECENT and _STANDS_OUT * step > jump:
            return False
    link.jumped, link.has_jumped = link.times[after], True
    return True


def upheaval(links: Links, since: float) -> float | None:
    """Return the time of an upheaval that the links' recent readings, or all `since`, show."""
    live = links[(links["filled"] == RECENT) & (links["kind"] == RANGING)]
    jumped = live["has_jumped"] & (live["jumped"] >= live["times"].min(axis=1, initial=since))
    if not jumped.any():
        return None
    jumped &= live["heard"] >= live["jumped"][jumped].max()
    when = float(np.median(live["jumped"][jumped]))
    return when if jumped.sum() >= max(0.5 * (live["heard"] >= when).sum(), _LEAST_LINKS) else None
