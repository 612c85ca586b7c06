"""LeRobot datasets. Where metadata and rows disagree, the rows win and a finding says so."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rig.errors import RigError
from rig.exchange import lerobot_tables as tables
from rig.exchange.imports import lerobot_listing, lerobot_pictures, own_export
from rig.exchange.imports.description import UNDESCRIBED, Description
from rig.exchange.imports.lerobot_labels import add_labels
from rig.exchange.imports.lerobot_listing import Whereabouts
from rig.exchange.imports.lerobot_pictures import Rows
from rig.exchange.imports.own_provenance import provenance_in
from rig.exchange.imports.take import LeftOutError, Take, ranges, stated_columns
from rig.exchange.imports.timing import are_times, check_rows, of_rows, usual_rate_hz
from rig.exchange.inside import inside
from rig.exchange.lerobot_source import (
    Dataset,
    Feature,
    frame_numbers,
    in_frame_order,
    whole_number,
)
from rig.streams import MAX_VALUES, RATE_TOLERANCE

_BOOKKEEPING = {"timestamp", "frame_index", "episode_index", "index", "__index_level_0__"}
_CHANNELS = {"state": "state", "action": "command", "actions": "command"}
_JOINTS = re.compile(r"(.*[._])?(qpos|joints?([._](pos|positions?|state))?)")
_TIME_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}

list_episodes = lerobot_listing.list_episodes


@contextmanager
def read(
    root: Path, where: Whereabouts, rate_hz: float | None, description: Description = UNDESCRIBED
) -> Iterator[Take]:
    dataset = Dataset(root)
    info = dataset.info
    take = Take(info.fps, where.number, stated={"robot": info.robot_type})
    for fault in where.faults:
        take.faults.append(fault)
        take.notes += [fault.text] if fault.cause == "stale_metadata" else []
    table = _table(take, dataset, where)
    times_s = _times_s(take, table)
    rows = Rows(dataset, where, table, times_s, of_rows(times_s, take.rate_hz, take.missing))
    done = _BOOKKEEPING | add_labels(take, rows)
    if unlisted := [key for key in table.column_names if key not in {*info.features, *done}]:
        take.overruled(f"meta/info.json does not list the columns {', '.join(unlisted):.300}")
    for key, feature in (info.features | dict.fromkeys(unlisted, Feature())).items():
        if key not in done and not key.startswith("capture."):
            with take.reading(key):
                _add(take, rows, key, feature, description.depth_scale_m)
    provenance = provenance_in(dataset.root, where.number)
    if provenance or "capture.t_ns" in table.column_names:
        keys = {"state": "observation.state", "action": "action"}
        own_export.restore(take, provenance, partial(_capture, rows), keys)
    yield take


def _capture(rows: Rows) -> own_export.Capture:
    table = rows.table
    if "capture.t_ns" not in table.column_names:  # it was exported `--like` another dataset
        beside = inside(rows.dataset.root, f"capture/episode_{rows.where.number:06d}.parquet")
        table = tables.read_rows(beside, None)
    keys = [f"capture.{name}" for name in own_export.Capture._fields]
    columns = [tables.cells(table[key]) for key in keys if key in table.column_names]
    if len(present := [column for column in columns if column is not None]) < len(keys):
        raise RigError("a column of its true times is missing")
    return own_export.Capture(*present)


def _table(take: Take, dataset: Dataset, where: Whereabouts) -> tables.Table:
    paths = [inside(dataset.root, path.relative_to(dataset.root)) for path in where.files]
    parts = [tables.read_rows(path, where.in_rows) for path in paths]
    if len(set(parts[0].column_names)) < parts[0].num_columns:
        raise RigError(f"{paths[0]} has two columns of one name")
    table = parts[0] if len(parts) == 1 else tables.joined(parts)
    if len(parts) > 1 and frame_numbers(table) is None:
        # A recording that was resumed after a crash leaves an earlier attempt under this number.
        listed = whole_number(where.entry.get("length"))
        at = max(range(len(parts)), key=lambda at: (len(parts[at]) == listed, at))
        take.inconsistent(f"{len(parts)} files each hold it; only {paths[at].name} is read")
        table = parts[at]
    check_rows(len(table))
    listed = whole_number(where.entry.get("length"))
    if listed not in (None, len(table)):
        text = f"it has {len(table)} rows, and is listed with {listed}"
        (take.missing.append if len(table) < (listed or 0) else take.inconsistent)(text)
    first, end = (whole_number(where.entry.get(f"dataset_{end}_index")) for end in ("from", "to"))
    if first is not None and end is not None and "index" in table.column_names:
        indices = tables.whole_numbers(table["index"])
        if indices is not None and (indices.min() != first or indices.max() != end - 1):
            take.overruled(
                f"its rows have the index {indices.min()} to {indices.max()}, and it is listed "
                f"with {first} to {end - 1}"
            )
    if (ordered := in_frame_order(table)) is not table:
        take.overruled("its rows are stored out of order, and are sorted by frame_index")
    return ordered


def _times_s(take: Take, table: tables.Table) -> NDArray[np.float64]:
    """Returns the rows' times. If they keep another rate than `fps`, that becomes the take's."""
    fps, numbers = take.rate_hz, frame_numbers(table)
    counted_s = (np.arange(len(table)) if numbers is None else numbers - numbers[0]) / fps
    if not are_times(counted_s):
        counted_s = np.arange(len(table)) / fps
    if "timestamp" not in table.column_names:
        take.notes.append(f"its rows have no timestamp, and are counted at {fps:g} Hz")
        return counted_s
    times_s = tables.scalars(table["timestamp"])
    if times_s is not None and len(times_s) > 1 and np.isfinite(times_s).all():
        periods = float(np.median(np.diff(times_s))) * fps
        for unit, per_second in _TIME_UNITS.items():
            if 0.5 < periods / per_second < 2:
                take.overruled(f"its timestamps are in {unit}, and not in seconds")
                times_s = times_s / per_second
    if times_s is None or not are_times(times_s):
        problem = "some of its rows have no valid timestamp"
    elif len(times_s) > 1 and np.median(np.diff(times_s)) <= 0:
        problem = "its timestamps do not advance"  # as happens to dates in float32
    else:
        rate_hz = usual_rate_hz(times_s) or fps
        is_steady = len(times_s) > 2 and np.ptp(np.diff(times_s)) * rate_hz < 0.01
        if is_steady and abs(rate_hz / fps - 1) > RATE_TOLERANCE:
            take.inconsistent(f"its rows are at {rate_hz:g} Hz, and meta/info.json says {fps:g}")
            take.rate_hz = rate_hz
        return times_s
    take.inconsistent(f"{problem}, so its rows are counted at {fps:g} Hz")
    return counted_s


def _add(take: Take, rows: Rows, key: str, feature: Feature, depth_scale_m: float | None) -> None:
    name = re.sub(r"^observations?\.(images?\.)?", "", key)
    if feature.dtype == "video":
        lerobot_pictures.add_video(take, rows, key, name, depth_scale_m)
        return
    if key not in rows.table.column_names:
        take.missing.append(f"the column {key} is missing")
        return
    column = rows.table[key]
    values = tables.cells(column)
    if values is None and (feature.dtype == "image" or "bytes: " in str(column.type)):
        lerobot_pictures.add_image_column(take, rows, key, name, feature, depth_scale_m)
    elif values is None:
        if not (key == "language_persistent" and take.phases):
            raise LeftOutError("it holds no numbers, and no text that stays the same")
    elif feature.dtype == "image" or (values.ndim > 2 and _is_picture(key, feature, values)):
        lerobot_pictures.add_array_column(take, rows, key, name, values, feature, depth_scale_m)
    else:
        if column.null_count:
            empty = np.flatnonzero(column.is_null().to_numpy())
            take.missing.append(f"{key} is empty in rows {ranges(empty)}, which are NaN")
        width, names = values[0].size, feature.stated_names()
        if feature.shape and math.prod(feature.shape) != width:
            text = f"{key} has {width} values a row, and its shape is listed as {feature.shape}"
            take.inconsistent(text)
        elif len(names) > 1 and values.ndim == 2 and len({*names}) != width:
            take.overruled(f"{key} has {width} values a row, and {len({*names})} different names")
        if len(names) != width:
            names = _modality_names(rows.dataset, key, width)
        take.add_numbers(
            key,
            f"robot/{_CHANNELS.get(name, name)}",
            rows.timing,
            values,
            kind="joints" if name in _CHANNELS or _JOINTS.fullmatch(name) else "vector",
            **stated_columns(names, feature.units, width),
        )


def _is_picture(key: str, feature: Feature, values: NDArray[np.generic]) -> bool:
    is_named = feature.is_depth or "depth" in key or "image" in key
    return is_named or (values.dtype == np.uint8 and values[0].size > MAX_VALUES)


def _modality_names(dataset: Dataset, key: str, width: int) -> list[str]:
    """GR00T names ranges of columns in a file of its own."""
    group = {"observation.state": "state", "action": "action"}.get(key)
    names = [""] * min(width, MAX_VALUES)
    with suppress(RigError, LookupError, TypeError, AttributeError):
        modality = tables.read_json(inside(dataset.root, "meta/modality.json"))
        for part, span in modality[group].items():  # type: ignore[index]
            places = range(len(names))[span["start"] : span["end"]]
            for at, place in enumerate(places if span.get("original_key", key) == key else ()):
                names[place] = part if len(places) == 1 else f"{part}_{at}"
    return names if all(names) else []
