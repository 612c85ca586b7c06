"""The replay buffer of Diffusion Policy and UMI, with its pictures in it or in videos beside it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rig.errors import RigError
from rig.exchange.imports import arrays, own_export, zarr_arrays
from rig.exchange.imports.description import UNDESCRIBED, Description
from rig.exchange.imports.own_provenance import provenance_in
from rig.exchange.imports.pictures import DepthUnit
from rig.exchange.imports.take import Listing, Take, stated_columns
from rig.exchange.imports.timing import Timing, are_times, as_rate, counted, of_rows, usual_rate_hz
from rig.exchange.inside import inside
from rig.exchange.video import Video

_USUAL_HZ, _UMI_HZ = 10, 59.94  # UMI has a row for each frame of its GoPro
_CHANNELS = {"robot_joint": "state", "state": "state", "action": "command"}
_UMI_KEY = re.compile(r"(robot\d+)_(.+)")
_UMI_COLUMNS: dict[str, Mapping[str, Any]] = {
    "eef_pos": {"names": ["x", "y", "z"], "unit": "m"},
    "eef_rot_axis_angle": {"names": ["rx", "ry", "rz"], "unit": "rad"},
    "gripper_width": {"kind": "gripper", "names": ["gripper_width"], "unit": "m"},
}


class Rows(NamedTuple):
    number: int
    first: int
    end: int
    cameras: list[str]
    """Those with videos beside the buffer."""


def list_episodes(path: Path) -> Listing:
    for file in path.rglob("*"):
        if file.is_symlink():
            inside(path, file.relative_to(path))
    with zarr_arrays.opened(path) as files:
        array = files.array("meta/episode_ends", "meta/episode_ends")
        if len(array.shape) != 1 or array.dtype.kind not in "iuf" or array.unwritten().any():
            raise RigError("meta/episode_ends lacks a chunk, or is no list of row numbers")
        ends = np.nan_to_num(array.read(0, len(array))).clip(-1, 2**53).astype(np.int64).tolist()
        lengths = [0]
        for key in files.keys("data"):
            with suppress(RigError):  # reading an episode will say why
                lengths.append(len(files.array(f"data/{key}", key, max(ends[-1], 0))))
    # Only the real-robot layout has videos; another buffer may just lie beside that one.
    videos = path.parent.glob("videos/*/[!.]*.mp4") if path.name.startswith("replay_buffer") else ()
    cameras, spans = sorted({video.stem for video in videos}), zip([0, *ends], ends, strict=False)
    episodes = {f"episode_{at}": Rows(at, *span, cameras) for at, span in enumerate(spans)}
    rest = f"its last {max(lengths)} rows are of no episode in meta/episode_ends, and are left out"
    return Listing(episodes, [rest] if max(lengths) else [])


@contextmanager
def read(
    path: Path, where: Rows, rate_hz: float | None, description: Description = UNDESCRIBED
) -> Iterator[Take]:
    if not 0 <= where.first < where.end:
        raise RigError("meta/episode_ends gives it no rows", "correct that array")
    with zarr_arrays.opened(path) as files:
        keys, attrs = files.keys("data"), files.attributes()
        is_umi = "robot0_eef_rot_axis_angle" in keys
        stated_hz = as_rate(attrs.get("rate_hz")) or rate_hz
        take = Take(float(stated_hz or (_UMI_HZ if is_umi else _USUAL_HZ)), where.number)

        def array(key: str) -> arrays.Array:
            return files.array(f"data/{key}", key, where.first, where.end)

        counts = counted(where.end - where.first, take.rate_hz)
        timing = None
        if "timestamp" in keys:
            with take.reading("timestamp"):
                timing = _timing(take, array("timestamp"), len(counts.t_ns))
        if not (timing or stated_hz):
            take.notes.append(
                f"the buffer states no rate: {take.rate_hz:g} Hz is assumed; see --rate"
            )
        timing, vectors = timing or counts, attrs.get("vectors")
        for key in keys:
            if key != "timestamp" and not key.startswith("capture_"):
                with take.reading(key):
                    said = vectors.get(key) if isinstance(vectors, dict) else None
                    _add(take, array(key), timing, said, is_umi, description.depth_scale_m)
        if is_umi:
            _add_poses(take)
        for camera in where.cameras:
            with take.reading(f"the video of camera {camera}"):
                _add_video(take, path.parent, f"videos/{where.number}/{camera}.mp4", timing)
        if "capture_t_ns" in keys:
            cameras = attrs.get("cameras")
            numbered = enumerate(cameras if isinstance(cameras, list) else ())
            own_export.restore(
                take,
                provenance_in(path.parent, where.number),
                partial(own_export.capture_in, array, "capture_"),
                {},
                {str(stream): f"camera_{place}" for place, stream in numbered},
            )
        yield take


def _timing(take: Take, array: arrays.Array, rows: int) -> Timing | None:
    times_s = arrays.numbers_of(take, array, rows).ravel()
    if len(times_s) != rows or not are_times(times_s):
        take.missing.append("some of its rows have no timestamp, so all are counted at one rate")
        return None
    take.rate_hz = usual_rate_hz(times_s) or take.rate_hz
    return of_rows(times_s, take.rate_hz, take.missing)


def _add(
    take: Take, array: arrays.Array, timing: Timing,
    said: object, is_umi: bool, depth_scale_m: float | None,
) -> None:  # fmt: skip
    key = array.key
    is_depth = "depth" in key and len(array.shape) > 2
    if not len(array):
        take.missing.append(f"{key} has no rows for this episode")
    elif array.holds_pictures or is_depth:
        camera = re.sub("_(rgb|depth)$", "", key) if is_umi else key
        depth = DepthUnit(depth_scale_m, depth_scale_m) if is_depth else None
        arrays.add_pictures(take, array, camera, timing, depth)
    elif is_umi and (umi := _UMI_KEY.fullmatch(key)):
        spec = _UMI_COLUMNS.get(umi[2], {})
        fits = (len(spec.get("names", ())),) == array.shape[1:]
        arrays.add_numbers(take, array, f"{umi[1]}/{umi[2]}", timing, **(spec if fits else {}))
    else:
        said = said if isinstance(said, dict) else {}
        # The usual action is a pose of the hand, and a simulation's state is of anything.
        is_joints = key == "robot_joint" or (bool(said) and key in _CHANNELS)
        width = int(np.prod(array.shape[1:], dtype=object))
        columns = stated_columns(said.get("names"), said.get("units"), width)
        name = f"robot/{_CHANNELS.get(key, key.removeprefix('robot_'))}"
        kind = "joints" if is_joints else "vector"
        arrays.add_numbers(take, array, name, timing, kind=kind, **columns)


def _add_poses(take: Take) -> None:
    """Joins each of UMI's positions with its rotation, as the state that an export needs."""
    from scipy.spatial.transform import Rotation  # slow to import

    for name, position in list(take.tracks.items()):
        device, _, channel = name.partition("/")
        rotation = take.tracks.get(f"{device}/eef_rot_axis_angle")
        if channel == "eef_pos" and rotation:
            xyz, vectors = np.array(position.values), np.array(rotation.values)
            if xyz.shape == vectors.shape == (len(xyz), 3) and (np.abs(vectors) < 1e3).all():
                poses = np.hstack([xyz, Rotation.from_rotvec(vectors).as_quat()])
                key = f"{position.key} and {rotation.key}"
                take.add_numbers(key, f"{device}/pose", position.timing, poses, kind="pose")


def _add_video(take: Take, folder: Path, key: str, rows: Timing) -> None:
    if not (path := inside(folder, key)).is_file():
        take.missing.append(f"the video of camera {path.stem} is missing")
        return
    video, camera = Video(path), f"camera_{path.stem}"
    rate_hz = take.rate_hz
    if video.times_ns[-1]:
        rate_hz = as_rate(f"{(len(video) - 1) * 1e9 / video.times_ns[-1]:.4g}") or rate_hz
    # The recorder starts the videos with the first row, and repeats frames to keep their rate.
    start_ns, span_s = int(rows.t_ns[0]), max(0, (rows.t_ns[-1] - rows.t_ns[0]) / 1e9)
    needed = round(span_s * rate_hz) + 1
    if len(video) < needed:
        take.missing.append(f"{camera} has {len(video)} frames of the {needed} that its rows need")
    # They run on while the episode is saved; no row goes with those frames.
    count = min(len(video), max(needed, round((span_s + 1 / take.rate_hz) * rate_hz)))
    take.add_video(camera, camera, counted(count, rate_hz, start_ns), video, range(count))
