"""Diffusion Policy's replay buffer in Zarr, with its pictures in it or in videos beside it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, ZipStore

from rig.errors import RigError
from rig.exchange.imports.take import Beat, Listing, Take, counted, stated_columns
from rig.exchange.inside import inside
from rig.exchange.video import Video

_USUAL_HZ = 10
_CHANNELS = {"robot_joint": "state", "state": "state", "action": "command"}
_BLOCK_BYTES = 32 << 20


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r") as store:
        yield zarr.open_group(store, mode="r", use_consolidated=False)


def _array(root: Any, key: str) -> Any:
    array = root[key]
    # numcodecs would unpickle the chunks, and so run whatever they hold.
    if "pickle" in repr(array.metadata).lower():
        raise RigError(f"{key} is stored with pickle, which is not safe to read; store it without")
    return array


def _videos(path: Path) -> Path:
    return path.parent / "videos"


def list_episodes(path: Path) -> Listing:
    for file in path.rglob("*"):
        if file.is_symlink():
            inside(path, file.relative_to(path))
    with _opened(path) as root:
        ends = _array(root, "meta/episode_ends")[:].tolist()
    # Only the real-robot layout has videos; another buffer may just lie beside that one.
    filmed = path.name.startswith("replay_buffer")
    cameras = sorted({it.stem for it in _videos(path).glob("*/[!.]*.mp4")}) if filmed else []
    spans = enumerate(zip([0, *ends], ends, strict=False))
    return Listing({f"episode_{number}": (number, *span, cameras) for number, span in spans})


@contextmanager
def read(path: Path, where: Any, rate_hz: float | None) -> Iterator[Take]:
    number, first, end, cameras = where
    if not 0 <= first < end:
        raise RigError("meta/episode_ends gives it no rows; correct that array")
    with _opened(path) as root:
        names = sorted(root["data"].array_keys())
        arrays = {name: _array(root, f"data/{name}") for name in names}
        take = Take(float(root.attrs.get("rate_hz") or rate_hz or _USUAL_HZ), number)
        beat = counted(end - first, take.rate_hz)
        if "timestamp" in arrays:
            times_s = np.asarray(arrays.pop("timestamp")[first:end], np.float64).ravel()
            if len(times_s) != end - first or not np.isfinite(times_s).all():
                raise RigError("some of its rows have no timestamp; fetch the buffer again")
            if len(times_s) > 1 and (usual_s := float(np.median(np.diff(times_s)))) > 0:
                take.rate_hz = float(f"{1 / usual_s:.4g}")
            beat = take.stamped(np.rint(times_s * 1e9).astype(np.int64))
        elif not (rate_hz or root.attrs.get("rate_hz")):
            take.notes.append(f"the buffer states no rate: {_USUAL_HZ} Hz is assumed; see --rate")
        for key, array in arrays.items():
            if not key.startswith("capture_"):
                _add(take, key, array, first, beat, root.attrs.get("vectors", {}).get(key, {}))
        for camera in cameras:
            _add_video(take, path.parent, f"videos/{number}/{camera}.mp4", beat)
        yield take


def _add(take: Take, key: str, array: Any, first: int, beat: Beat, said: dict[str, Any]) -> None:
    end = min(first + len(beat.t_ns), array.shape[0] if array.ndim else 0)
    if end <= first:
        take.missing.append(f"{key} has no rows for this episode")
    elif array.ndim == 4 and array.shape[3] == 3 and array.dtype.kind in "uf":
        block = max(1, _BLOCK_BYTES * array.shape[0] // array.nbytes)

        def blocks() -> Iterator[Any]:
            return (array[row : min(row + block, end)] for row in range(first, end, block))

        for frames in blocks():
            take.content.update(frames.tobytes())
            # Push-T keeps 0 to 255 in floats.
            if not ((frames >= 0) & (frames <= 255) & (frames == frames.round())).all():
                take.leave_out(key, "its pixels are not whole numbers from 0 to 255")
                return
        pictures = (frame for frames in blocks() for frame in frames.astype(np.uint8))
        take.add_images(key, key, take.fitted(key, beat, end - first), pictures, array.shape[1:])
    else:
        values = array[first:end]
        # The usual action is a pose of the hand, and a simulation's state is of anything.
        joints = bool(said) if key != "robot_joint" else True
        columns = stated_columns(said.get("names"), said.get("units"), values[0].size)
        name = f"robot/{_CHANNELS.get(key, re.sub('^robot_', '', key))}"
        kind = "joints" if joints and key in _CHANNELS else "vector"
        take.add_numbers(key, name, beat, values, kind=kind, **columns)


def _add_video(take: Take, folder: Path, key: str, rows: Beat) -> None:
    if not (path := inside(folder, key)).is_file():
        take.missing.append(f"the video of camera {path.stem} is missing")
        return
    video, camera = Video(path), f"camera_{path.stem}"
    rate_hz = take.rate_hz
    if video.times_ns[-1]:
        rate_hz = float(f"{(len(video) - 1) * 1e9 / video.times_ns[-1]:.4g}")
    # The recorder starts the videos with the first row, and repeats frames to keep their rate.
    start_ns, span_s = int(rows.t_ns[0]), (rows.t_ns[-1] - rows.t_ns[0]) / 1e9
    needed = round(span_s * rate_hz) + 1
    if len(video) < needed:
        take.missing.append(f"{camera} has {len(video)} frames of the {needed} that its rows need")
    # They run on while the episode is saved; no row goes with those frames.
    count = min(len(video), max(needed, round((span_s + 1 / take.rate_hz) * rate_hz)))
    take.add_video(camera, camera, counted(count, rate_hz, start_ns), video, range(count))
