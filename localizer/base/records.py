"""Records: NumPy structured types that are declared as classes, so that mypy checks their fields.

    class Link(Record):
        length: float
        direction: Annotated[Floats, 3]

    links = Link.zeros(100)
    links[0].length, links["length"]  # one record's field, and the column

Kernels take such arrays as they are. A record is a view: writing to it writes to its array.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Generic, Self, TypeVar, overload

import numpy as np

from localizer.base.arrays import Array

R = TypeVar("R", bound="Record")
Int8 = Annotated[int, np.int8]
Int32 = Annotated[int, np.int32]


class Records(np.ndarray, Generic[R]):
    """How annotations name an array of one kind of record. The arrays are plain ndarrays."""

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def __getitem__(self, key: int | np.integer) -> R: ...
        @overload
        def __getitem__(self, key: str) -> Array: ...
        @overload
        def __getitem__(self, key: slice | Array) -> Self: ...
        def __getitem__(self, key: object) -> object: ...
        def take(self, rows: Array) -> Self: ...  # type: ignore[override]
        def __iter__(self) -> Iterator[R]: ...  # type: ignore[override]


class Record:
    """A field is a float, an int, a bool, a narrower integer, or an array with its shape."""

    dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        fields: list[tuple] = []
        for name, kind in cls.__annotations__.items():
            assert not hasattr(np.record, name), f"NumPy's own {name!r} would hide this field"
            match getattr(kind, "__metadata__", (kind,)):
                case (type() as scalar, *shape):
                    fields.append((name, scalar, tuple(shape)))
                case shape:
                    fields.append((name, float, shape))
        cls.dtype = np.dtype((np.record, np.dtype(fields, align=True)))

    @classmethod
    def zeros(cls, count: int) -> Records[Self]:
        return np.zeros(count, cls.dtype)  # type: ignore[return-value]


def copied(records: Records[R]) -> Records[R]:
    """Return a copy, made as one block of bytes. NumPy's own goes field by field."""
    return records.view(np.uint8).copy().view(records.dtype)  # type: ignore[return-value]


def concatenated(parts: Sequence[Records[R]]) -> Records[R]:
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)  # type: ignore[return-value]
