"""Where an export's columns and videos came from, so that an import can undo the layout."""

from msgspec import Struct


class ColumnSource(Struct, frozen=True, array_like=True):
    """The column is value number `place` of the stream, times `scale`, plus `offset`."""

    stream: str
    place: int
    scale: float
    offset: float


class ColumnSources(Struct, frozen=True):
    vectors: dict[str, list[ColumnSource | None]]
    """None for a column that was computed. Empty for a vector that only restates others."""
    pictures: dict[str, str]
    """The name of each stream's video or array."""
