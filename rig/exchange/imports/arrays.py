"""Makes streams of the arrays of HDF5 and Zarr, which both read unwritten rows as zeros."""

import math
from collections.abc import Buffer, Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.errors import RigError
from rig.exchange.imports import pictures
from rig.exchange.imports.take import LeftOutError, Take, Track, check_sides, ranges
from rig.exchange.imports.timing import Timing
from rig.streams import MAX_SIDE_PX, MAX_VALUES

MAX_CHUNK_BYTES = 1 << 30
_BLOCK_BYTES = 32 << 20
_MAX_NUMBERS = 50_000_000


@dataclass
class Array:
    """One episode's rows of an array."""

    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, int], NDArray[Any]]
    """Returns the rows from the first number to before the second. Raises RigError."""
    unwritten: Callable[[], NDArray[np.bool_]]
    chunk_rows: int = 1
    encoded: Iterable[Buffer] | None = None
    """Its chunks as they are stored, if those are cheaper to hash than its rows."""

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 0

    @property
    def holds_pictures(self) -> bool:
        """Whether each row is height x width x channels, or channels first."""
        sides = self.shape[1:]
        return len(sides) == 3 and math.prod(sides) > 64 and min(sides[0], sides[2]) <= 4

    def rows(self, unwritten: NDArray[np.bool_]) -> Iterator[Any]:
        """Yields each row, or None. A damaged chunk costs only its own rows."""
        row_bytes = max(math.prod(self.shape[1:]) * self.dtype.itemsize, 1 << 16)
        block = max(1, self.chunk_rows, _BLOCK_BYTES // 8 // row_bytes)
        for first in range(0, len(unwritten), block):
            yield from self._block(first, min(first + block, len(unwritten)), unwritten)

    def _block(self, first: int, end: int, unwritten: NDArray[np.bool_]) -> list[Any]:
        if unwritten[first:end].all():
            return [None] * (end - first)
        try:
            rows = zip(self.read(first, end), unwritten[first:end], strict=True)
            return [None if is_absent else row for row, is_absent in rows]
        except RigError:
            if end - first <= max(1, self.chunk_rows // 8):
                return [None] * (end - first)
        middle = (first + end) // 2
        return self._block(first, middle, unwritten) + self._block(middle, end, unwritten)


def numbers_of(take: Take, array: Array, count: int) -> NDArray[np.float64]:
    """Returns up to `count` rows. Those that were never written are NaN, and a finding."""
    width, count = math.prod(array.shape[1:]), min(len(array), count)
    if array.dtype.kind not in "biuf" or not 0 < width <= MAX_VALUES:
        raise LeftOutError(f"it is not rows of 1 to {MAX_VALUES} numbers")
    if count * width > _MAX_NUMBERS:
        raise LeftOutError(f"it has over {_MAX_NUMBERS:,} numbers")
    if not count:
        raise LeftOutError("it has no rows")
    unwritten = array.unwritten()[:count]
    with np.errstate(all="ignore"):
        values = np.array(array.read(0, count), np.float64).reshape(count, width)
    if unwritten.any():
        filler = values[unwritten.argmax()].copy()
        rows = f"{array.key} has no stored chunk for rows {ranges(np.flatnonzero(unwritten))}"
        # Zarr may leave out a chunk that holds only its fill value, as flags and counters often do.
        if array.dtype.kind != "f" or (values[~unwritten] == filler).all(axis=1).any():
            take.notes.append(f"{rows}; they are read as its fill value, {filler[0]:g}")
        else:
            take.missing.append(f"{rows}; they are not read as {filler[0]:g}, but as NaN")
            values[unwritten] = np.nan
    return values


def add_numbers(take: Take, array: Array, name: str, timing: Timing, **spec: Any) -> Track | None:
    values = numbers_of(take, array, len(timing.t_ns))
    timing = take.fitted(array.key, timing, len(array))
    return take.add_numbers(array.key, name, timing, values, **spec)


def add_pictures(
    take: Take, array: Array, camera: str, timing: Timing,
    depth: pictures.DepthUnit | None = None, is_swapped: bool = False,
) -> None:  # fmt: skip
    """Each row is a picture, or the bytes of an image file. For `is_swapped`, see `decoded`."""
    is_encoded = len(array.shape) <= 2
    if is_encoded and not (array.dtype.kind in "SOV" or array.dtype == np.uint8):
        raise LeftOutError("it holds no pictures")
    if not is_encoded:
        check_sides(sorted(array.shape[1:])[-2:])
    if math.prod(array.shape[1:]) * array.dtype.itemsize > 16 * MAX_SIDE_PX**2:
        raise LeftOutError("its rows are too large for pictures")
    if not is_encoded and array.dtype.kind not in "uif":
        raise LeftOutError("its pixels are not numbers")
    timing = take.fitted(array.key, timing, len(array))
    unwritten = array.unwritten()[: len(timing.t_ns)]
    if unwritten.all():
        take.missing.append(f"{array.key} has no stored chunk for any of its frames")
        return

    def frames() -> Iterator[NDArray[Any] | None]:
        for row in array.rows(unwritten):
            if is_encoded and not isinstance(row, bytes | np.ndarray | np.void):
                row = None
            yield pictures.decoded(row, is_swapped) if is_encoded else row

    stored = (_as_bytes(row) for row in array.rows(unwritten))
    pictures.add_pictures(take, array.key, camera, timing, frames, array.encoded or stored, depth)


def _as_bytes(row: Any) -> Buffer:
    if isinstance(row, np.ndarray):
        return np.ascontiguousarray(row).data
    return bytes(row) if isinstance(row, bytes | np.void) else b""
