"""Reads the Parquet and JSON Lines files of a LeRobot dataset."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.errors import RigError, import_extra
from rig.exchange.source_errors import require_content

type Table = Any
"""Arrow's, which has no type stubs."""

EPISODE = "episode_index"
_MAX_UNPACKED_BYTES = 8 << 30
_MAX_VALUES = 2_000_000_000


def _arrow(module: str = "") -> Any:
    return import_extra(f"pyarrow{module}", "reading a LeRobot dataset", "lerobot")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    require_content(path)
    try:
        with _arrow(".parquet").ParquetFile(path) as file:
            yield file
    except _arrow().ArrowException, OSError, ValueError, OverflowError:
        with path.open("rb") as raw:
            head = raw.read(4)
            raw.seek(max(0, path.stat().st_size - 4))
            cause = "is damaged" if raw.read() == head else "is cut off, or was never closed"
        if head != b"PAR1":
            cause = "is not as LeRobot writes it: it is no Parquet file"
        raise RigError(f"{path} {cause}") from None


def _read(file: Any, groups: list[int], columns: list[str] | None = None) -> Table:
    parts = [file.metadata.row_group(group) for group in groups]
    values = sum(part.column(at).num_values for part in parts for at in range(part.num_columns))
    if sum(part.total_byte_size for part in parts) > _MAX_UNPACKED_BYTES or values > _MAX_VALUES:
        raise RigError(f"a table unpacks to over {_MAX_UNPACKED_BYTES >> 30} GiB", "split it")
    table = file.read_row_groups(groups, columns, use_threads=False)
    table.validate(full=True)
    return table


def _episode_numbers(file: Any, group: int) -> NDArray[np.int64]:
    numbers = whole_numbers(_read(file, [group], [EPISODE])[EPISODE])
    if numbers is None or (numbers < 0).any():
        raise RigError(f"its column {EPISODE} does not give each row a whole number")
    return numbers


def episodes_in(path: Path) -> list[int] | None:
    """Returns the episodes that a table has rows of; None if its rows do not say."""
    with _opened(path) as file:
        if EPISODE not in file.schema_arrow.names:
            return None
        groups = range(file.num_row_groups)
        return sorted(
            {int(n) for group in groups for n in np.unique(_episode_numbers(file, group))}
        )


def read_rows(path: Path, episode: int | None) -> Table:
    """Returns an episode's rows, or all, in the order of the file."""
    with _opened(path) as file:
        groups = list(range(file.num_row_groups))
        if episode is None or EPISODE not in file.schema_arrow.names:
            return _read(file, groups)
        groups = [group for group in groups if episode in _episode_numbers(file, group)]
        own = [_episode_numbers(file, group) == episode for group in groups]
        table, places = _read(file, groups), np.flatnonzero(np.concatenate([[], *own]))
        if len(places) and places[-1] - places[0] + 1 == len(places):
            return table.slice(places[0], len(places))
        return table.take(places)


def joined(tables: list[Table]) -> Table:
    try:
        return _arrow().concat_tables(tables, promote_options="permissive")
    except _arrow().ArrowException:
        raise RigError("its rows lie in files whose columns differ in type") from None


def cells(column: Any) -> NDArray[Any] | None:
    """Returns a column of numbers or nested lists as one array, with NaN for empty cells.

    None if it holds anything else. Raises RigError if the rows differ in length.
    """
    types, array = _arrow().types, column.combine_chunks()
    array, shape = getattr(array, "storage", array), [len(array)]
    is_null = None
    if array.null_count and array.null_count < len(array):
        is_null, array = array.is_null().to_numpy(zero_copy_only=False), array.drop_null()
    while hasattr(array, "value_lengths") and hasattr(array.type, "value_type"):
        lengths = np.unique(array.value_lengths().fill_null(0).to_numpy())
        if len(lengths) > 1:
            if types.is_struct(array.type.value_type) or types.is_string(array.type.value_type):
                return None
            raise RigError(f"its rows hold from {lengths[0]} to {lengths[-1]} values")
        shape.append(int(lengths[0]) if len(lengths) else 0)
        array = array.flatten()
    if not any(
        test(array.type) for test in (types.is_integer, types.is_floating, types.is_boolean)
    ):
        return None
    values: NDArray[Any] = array.to_numpy(zero_copy_only=False)
    values = values.astype(np.float64) if values.dtype == object else values
    if is_null is None:
        return values.reshape(shape)
    filled = np.full(shape, np.nan)
    filled[~is_null] = values.reshape(len(is_null) - is_null.sum(), *shape[1:])
    return filled


def scalars(column: Any) -> NDArray[np.float64] | None:
    """Returns one number for each row, also where each is wrapped in a list; else None."""
    try:
        values = cells(column)
    except RigError:
        return None
    if values is None or values.size != len(column):
        return None
    with np.errstate(invalid="ignore"):
        return values.ravel().astype(np.float64)


def whole_numbers(column: Any) -> NDArray[np.int64] | None:
    values = scalars(column)
    if values is None or not ((np.abs(values) < 2**53) & (values == np.rint(values))).all():
        return None
    return values.astype(np.int64)


def read_json(path: Path, text: str | None = None) -> object:
    """Python's parser, as LeRobot's writer puts NaN into its files."""
    try:
        parsed = json.loads(text := _text(path) if text is None else text)
        if "\\ud" in text.lower():  # half of a surrogate pair cannot be stored
            return json.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace"))
        return parsed
    except (ValueError, RecursionError) as error:
        raise RigError(f"{path} is not valid JSON ({error!s:.100})") from None


def _text(path: Path) -> str:
    require_content(path)
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_records(path: Path) -> list[dict[str, object]]:
    """Returns the rows of a table under meta/, without statistics."""
    if path.suffix == ".jsonl":
        rows = [read_json(path, line) for line in _text(path).split("\n") if line.strip()]
        return [row for row in rows if isinstance(row, dict)]
    with _opened(path) as file:
        wanted = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        return list(_read(file, list(range(file.num_row_groups)), wanted).to_pylist())
