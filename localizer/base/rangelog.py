"""A batch of ranges, whether it came from a file, a broker, a board or the simulator."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from localizer.base.arrays import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class RangeLog:
    """Measured ranges, one row each. Its columns are the arguments of `Localizer.add`."""

    t: Floats
    sources: list[str]
    targets: list[str]
    ranges: Floats
    sigma: Floats | None = None  # NaN where a row has none
    # Marks the rows that came from signal strength. Left out, it is filled with False.
    signal_strength: Bools = field(default_factory=lambda: np.zeros(0, bool))
    skipped: int = 0  # rows of the file with an impossible range or none

    def __post_init__(self) -> None:
        if not len(self.signal_strength):
            object.__setattr__(self, "signal_strength", np.zeros(len(self), bool))

    def __len__(self) -> int:
        return len(self.ranges)

    def __getitem__(self, rows: slice | Ints) -> "RangeLog":
        def pick(ids: list[str]) -> list[str]:
            if isinstance(rows, slice):
                return ids[rows]
            return list(map(ids.__getitem__, rows.tolist()))

        return RangeLog(
            t=self.t[rows],
            sources=pick(self.sources),
            targets=pick(self.targets),
            ranges=self.ranges[rows],
            sigma=None if self.sigma is None else self.sigma[rows],
            signal_strength=self.signal_strength[rows],
            skipped=self.skipped,
        )

    def in_time_order(self) -> "RangeLog":
        """Return the rows by time. Those of one moment keep their order."""
        if np.all(self.t[1:] >= self.t[:-1]):
            return self
        return self[np.argsort(self.t, kind="stable")]

    def batches(self, size: int) -> Iterator["RangeLog"]:
        return (self[start : start + size] for start in range(0, len(self), size))
