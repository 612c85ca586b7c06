"""Gives each row of a LeRobot episode its frame: from a video, or from the table itself."""

import glob
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from rig.episode.steps import nearest
from rig.errors import RigError
from rig.exchange import lerobot_tables as tables
from rig.exchange.imports.lerobot_listing import Whereabouts
from rig.exchange.imports.pictures import MILLIMETRE_M, DepthUnit, add_pictures, as_counts, decoded
from rig.exchange.imports.take import LeftOutError, Take
from rig.exchange.imports.timing import Timing
from rig.exchange.inside import inside
from rig.exchange.lerobot_source import Dataset, Feature, frame_numbers, video_span_s
from rig.exchange.video import Video

_ON_FRAME_S = 0.001  # Matroska counts in milliseconds
_TOP_CODE = 4095
_QUANTISER = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5}  # LeRobot's defaults, in metres
_UNITS_M = {"m": 1.0, "mm": MILLIMETRE_M}


class Rows(NamedTuple):
    """An episode's table, in order."""

    dataset: Dataset
    where: Whereabouts
    table: tables.Table
    times_s: NDArray[np.float64]
    """By which LeRobot looks up their frames."""
    timing: Timing


def add_video(take: Take, rows: Rows, key: str, camera: str, given_m: float | None) -> None:
    dataset, where, feature = rows.dataset, rows.where, rows.dataset.info.features[key]
    if not (path := _video_file(take, dataset, where, key)):
        return
    period_s, span_s = 1 / dataset.info.fps, video_span_s(where.entry, key)
    if span_s:
        from_s, to_s = span_s
        listed = round((to_s - from_s) / period_s)
        # LeRobot goes by the start alone. Half a frame less, so that rounding moves no frame.
        rows_end_s = from_s + rows.times_s.max() + period_s
        end_s = to_s if listed == len(rows.times_s) and not _is_on_frames(rows) else rows_end_s
        video = Video(path, from_s - period_s / 2, end_s - period_s / 2)
        if listed != (needed := round((end_s - from_s) / period_s)):
            # Some writers give the time of the last frame as the end.
            (take.overruled if listed == needed - 1 else take.inconsistent)(
                f"the video of {key} is listed from {from_s:.3f} s to {to_s:.3f} s, which is "
                f"{listed} frames, and its rows take {needed}"
            )
    elif dataset.is_v3 and "{episode_index" not in str(dataset.info.video_path):
        raise RigError(f"meta/episodes does not say where in {path.name} it begins")
    else:
        from_s, video = 0, Video(path)
    timing, frames = _frames_of_rows(take, rows, key, video, from_s)
    is_grey = video.pixel_format.startswith("gray1")  # of 10 to 16 bits
    if feature.is_depth or (is_grey and "depth" in key):
        _add_depth_video(take, key, camera, timing, video, frames, feature, given_m)
        return
    if len(feature.shape) == 3 and not {video.height, video.width} <= set(feature.shape):
        size = f"{video.width}x{video.height}"
        take.overruled(f"the video of {key} is {size}, and its shape is listed as {feature.shape}")
    take.add_video(key, camera, timing, video, frames)


def _video_file(take: Take, dataset: Dataset, where: Whereabouts, key: str) -> Path | None:
    numbers = dict.fromkeys(n for n in (where.number, where.file_number) if n is not None)
    paths = [dataset.video_path(number, where.entry, key) for number in numbers]
    if path := next(filter(os.path.lexists, paths), None):
        return path
    # The top folder may have been renamed; and GR00T's reader does not mind a wrong chunks_size.
    listed = paths[0].relative_to(dataset.root)
    pattern = "/".join(["*", *map(glob.escape, listed.parts[1:])])
    if "{episode_index" in str(dataset.info.video_path):
        pattern = re.sub(r"chunk-\d+", "chunk-*", pattern)
    if key in str(Path(*listed.parts[1:])) and len(found := list(dataset.root.glob(pattern))) == 1:
        own = found[0].relative_to(dataset.root)
        take.overruled(f"the video of {key} is {own}, and is listed as {listed}")
        return inside(dataset.root, own)
    take.missing.append(f"the video of {key} is missing")
    return None


def _is_on_frames(rows: Rows) -> bool:
    places = rows.times_s * rows.dataset.info.fps
    return rows.times_s[0] < _ON_FRAME_S and bool(np.abs(places - np.rint(places)).max() < 0.05)


def _frames_of_rows(
    take: Take, rows: Rows, key: str, video: Video, from_s: float
) -> tuple[Timing, list[int]]:
    """By each row's timestamp, as LeRobot does. Where that finds no frame, by its number."""
    frames_s = video.start_s - from_s + np.array(video.times_ns) / 1e9
    frames, count = nearest(frames_s, rows.times_s), len(rows.times_s)
    reach_s = _ON_FRAME_S + np.abs(rows.times_s) * np.finfo(np.float32).eps
    is_shown = np.abs(frames_s[frames] - rows.times_s) <= reach_s
    numbers = frame_numbers(rows.table)
    if is_shown.all():
        if spare := len(video) - 1 - frames.max():
            take.inconsistent(
                f"{key} has {spare} frames after that of its last row, of {count} rows"
            )
        return rows.timing, frames.tolist()
    if len(video) == count:
        take.notes.append(f"row i goes with frame i of {key}, as their timestamps differ")
        return rows.timing, list(range(count))
    is_counted = rows.timing.time_source == "synthetic"
    if is_counted and is_shown.sum() >= 0.9 * len(video):  # it ends early, or has gaps
        take.missing.append(f"{key} has {is_shown.sum()} samples for {count} rows")
        return rows.timing.subset(is_shown), frames[is_shown].tolist()
    # Where rows were cut out and the video was not, each row still names its frame.
    if numbers is not None and numbers[0] >= 0 and count < numbers[-1] + 1 <= len(video):
        take.notes.append(f"each row goes with the frame of {key} that its frame_index names")
        return rows.timing, numbers.tolist()
    timing = take.fitted(key, rows.timing, len(video))
    return timing, list(range(len(timing.t_ns)))


def _add_depth_video(
    take: Take, key: str, camera: str, timing: Timing,
    video: Video, frames: list[int], feature: Feature, given_m: float | None,
) -> None:  # fmt: skip
    if video.pixel_format.startswith("gray12"):
        counts, scale_m = _dequantised(feature)
        take.notes.append(f"{key} has the {_TOP_CODE + 1} levels of LeRobot's depth video")
    elif video.pixel_format.startswith("gray16"):
        counts = np.arange(1 << 16, dtype=np.uint16)
        scale_m = _depth_unit(take, key, feature, given_m).whole_m or MILLIMETRE_M
    else:
        raise LeftOutError("its depth is stored as pictures, not as readings")
    depths = video.frames(frames, partial(_looked_up, counts))
    take.add_images(key, _camera(camera), timing, depths, (video.height, video.width), scale_m)
    take.content.append([np.array(video.checksums, "<u4").data])


def _looked_up(counts: NDArray[np.uint16], frame: av.VideoFrame) -> NDArray[Any]:
    return np.asarray(counts.take(np.asarray(frame.to_ndarray(), np.uint16), mode="clip"))


def _dequantised(feature: Feature) -> tuple[NDArray[np.uint16], float]:
    """Returns the count for each of the video's codes, and the metres of a count."""
    stated = [feature.fact(name) for name in _QUANTISER]
    numbers = [
        value if isinstance(value, int | float) and abs(value) < 1e6 else usual
        for value, usual in zip(stated, _QUANTISER.values(), strict=True)
    ]
    near_m, far_m, shift_m = numbers
    is_log = feature.fact("use_log") is not False
    if not 0 <= near_m < far_m or (is_log and near_m + shift_m <= 0):
        raise RigError("its depth_min, depth_max and shift give no range of depths")
    if is_log:
        depths_m = np.geomspace(near_m + shift_m, far_m + shift_m, _TOP_CODE + 1) - shift_m
    else:
        depths_m = np.linspace(near_m, far_m, _TOP_CODE + 1)
    depths_m[0] = 0  # a pixel without a reading gets the lowest code
    scale_m = next((scale for scale in (1e-4, 1e-3) if far_m / scale <= 0xFFFF), far_m / 0xFFFF)
    return as_counts(depths_m, 1 / scale_m), scale_m


def _depth_unit(take: Take, key: str, feature: Feature, given_m: float | None) -> DepthUnit:
    if unit_m := _UNITS_M.get(str(feature.fact("depth_unit"))) or given_m:
        return DepthUnit(unit_m, unit_m)
    take.notes.append(
        f"{key} states no unit: as in LeRobot, whole numbers are millimetres and floats are "
        "metres; see --depth-scale"
    )
    return DepthUnit(MILLIMETRE_M, 1)


def _camera(name: str) -> str:
    """Depth goes with the colour of its camera: `top_depth` becomes `top/depth`."""
    words = name.replace(".", "_").split("_")
    return "_".join(word for word in words if word not in ("depth", "depths")) or name


def add_image_column(
    take: Take, rows: Rows, key: str, camera: str, feature: Feature, given_m: float | None
) -> None:
    """A cell holds an image file, or the path of one."""

    def files() -> Iterator[bytes]:
        for cell in rows.table[key]:
            picture = cell.as_py()
            if isinstance(picture, dict):
                picture = picture.get("bytes") or picture.get("path")
            if isinstance(picture, str) and "\0" not in picture:
                path = inside(rows.dataset.root, picture)
                picture = path.read_bytes() if path.is_file() else None
            yield picture if isinstance(picture, bytes) else b""

    first = next((one for one in map(decoded, files()) if one is not None), None)
    depth = None
    if feature.is_depth or (first is not None and first.ndim == 2 and first.itemsize > 1):
        depth, camera = _depth_unit(take, key, feature, given_m), _camera(camera)
    add_pictures(take, key, camera, rows.timing, lambda: map(decoded, files()), files(), depth)


def add_array_column(
    take: Take, rows: Rows, key: str, camera: str,
    values: NDArray[Any], feature: Feature, given_m: float | None,
) -> None:  # fmt: skip
    """A cell holds the pixels themselves."""
    depth = None
    if feature.is_depth or "depth" in key:
        depth, camera = _depth_unit(take, key, feature, given_m), _camera(camera)
    content = [np.ascontiguousarray(values).data]
    add_pictures(take, key, camera, rows.timing, lambda: values, content, depth)
