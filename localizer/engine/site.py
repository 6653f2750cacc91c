"""Everything that the engine knows, in one place for the stages of a cycle to work on."""

from collections import Counter

from localizer.base.arrays import Array
from localizer.base.limits import Limits
from localizer.engine.geometry import Geometry
from localizer.engine.inbox import Inbox
from localizer.engine.links import Links
from localizer.engine.roster import Roster
from localizer.estimate.errors import initial_model
from localizer.estimate.network import Graph


class Site:
    def __init__(self, geometry: Geometry, limits: Limits) -> None:
        self.limits = limits
        self.dropped: Counter[str] = Counter()
        self.roster = Roster(geometry, limits.nodes)
        self.links = Links(limits.links, self.dropped)
        self.inbox = Inbox(self.roster, self.dropped)
        self.model = initial_model()
        self.revision = 0

    @property
    def nodes(self) -> Array:
        return self.roster.nodes

    @property
    def dim(self) -> int:
        return self.roster.geometry.dim

    @property
    def floor(self) -> float:
        return -float(self.roster.origin[2])

    @property
    def graph(self) -> Graph:
        return self.links.graph(len(self.nodes))
