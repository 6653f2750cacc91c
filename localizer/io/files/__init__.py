"""Range, anchor and position files, as CSV."""

from localizer.base.rangelog import RangeLog
from localizer.io.files.anchors import Anchors, read_anchors, write_anchors
from localizer.io.files.positions import PositionWriter, write_events
from localizer.io.files.ranges import RangeWriter, read_ranges

__all__ = [
    "Anchors",
    "PositionWriter",
    "RangeLog",
    "RangeWriter",
    "read_anchors",
    "read_ranges",
    "write_anchors",
    "write_events",
]
