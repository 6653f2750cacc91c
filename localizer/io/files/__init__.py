"""Range, anchor and position files, as CSV."""

from localizer.base.rangelog import RangeLog
from localizer.io.files.anchors import Anchors, read_anchors, write_anchors
from localizer.io.files.positions import EventWriter, PositionWriter
from localizer.io.files.ranges import RangeWriter, read_ranges

__all__ = [
    "Anchors",
    "EventWriter",
    "PositionWriter",
    "RangeLog",
    "RangeWriter",
    "read_anchors",
    "read_ranges",
    "write_anchors",
]
