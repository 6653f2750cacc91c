"""Everything that the engine knows, in one place for the stages of a cycle to work on.

It is the only state that lasts. The layers below take values from it, and return values.
"""

import math
from collections import Counter

from localizer.base.arrays import Bools
from localizer.base.limits import Limits
from localizer.engine.geometry import Geometry
from localizer.engine.inbox import Inbox
from localizer.engine.keyframes import FIRST_KEY, Keyframes
from localizer.engine.links import Aggregator
from localizer.engine.roster import Roster
from localizer.engine.tables import Nodes
from localizer.model.pathloss import PathLoss
from localizer.model.radio import initial_model
from localizer.network.graph import Graph


class Site:
    def __init__(self, geometry: Geometry, limits: Limits) -> None:
        self.limits = limits
        self.dropped: Counter[str] = Counter()
        self.roster = Roster(geometry, limits.nodes)
        self.links = Aggregator(limits.links, self.dropped)
        self.inbox = Inbox(self.roster, self.dropped)
        self.model = initial_model()
        self.keyframes, self.next_keyframe = Keyframes.none(), FIRST_KEY
        self.path_loss, self.farthest = (
            PathLoss(),
            -math.inf,
        )  # of devices, and their longest log range
        self.algorithm2 = Counter(adopted=0, declined=0)
        self.upheaval = -math.inf  # the time of the last
        self.revision = 0

    @property
    def nodes(self) -> Nodes:
        return self.roster.nodes

    @property
    def dim(self) -> int:
        return self.roster.geometry.dim

    @property
    def resting(self) -> Bools:
        return (self.nodes["track"] < 0) & ~self.nodes["gridded"]

    @property
    def relative(self) -> bool:
        return self.roster.geometry.relative

    @property
    def floor(self) -> float:
        return -float(self.roster.origin[2])

    @property
    def graph(self) -> Graph:
        return self.links.graph(len(self.nodes))
