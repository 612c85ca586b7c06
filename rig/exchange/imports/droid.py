"""DROID's raw episodes: `trajectory.h5`, with each camera's video under `recordings`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rig.exchange.imports import arrays, hdf5
from rig.exchange.imports.description import UNDESCRIBED, Description
from rig.exchange.imports.take import Listing, Take, text_of
from rig.exchange.imports.timing import (
    Timing,
    are_times,
    as_positive,
    counted,
    of_rows,
    usual_rate_hz,
)
from rig.exchange.inside import inside
from rig.exchange.source_errors import UnsupportedError
from rig.exchange.video import Video
from rig.streams import MAX_VALUES

type Datasets = Mapping[str, h5py.Dataset]

_USUAL_HZ = 15
_STATE, _TIMES = "observation/robot_state/", "observation/timestamp/"
_STEP_START = f"{_TIMES}control/step_start"
_JOINTS = {"kind": "joints", "names": [f"joint_{number}" for number in range(1, 8)], "unit": "rad"}
_GRIPPER = {"kind": "gripper", "names": ["gripper"], "unit": ""}  # 0 is open, and 1 closed
_POSE = {"names": ["x", "y", "z", "roll", "pitch", "yaw"], "unit": ["m"] * 3 + ["rad"] * 3}
_STREAMS: dict[str, tuple[str, Mapping[str, Any]]] = {
    f"{_STATE}joint_positions": ("state", _JOINTS),
    "action/joint_position": ("command", _JOINTS | {"role": "command"}),
    f"{_STATE}gripper_position": ("gripper", _GRIPPER),
    "action/gripper_position": ("gripper_command", _GRIPPER | {"role": "command"}),
    f"{_STATE}cartesian_position": ("cartesian_position", _POSE),
    "action/cartesian_position": ("action_cartesian_position", _POSE),
}
_NOT_STREAMS = _TIMES, "observation/camera_type/", "action/robot_state/"
_TAGS = "building", "scene_id"
_HAND_CAMERA = 0


def list_episodes(path: Path) -> Listing:
    return Listing({"": None})


@contextmanager
def read(
    path: Path, where: None, rate_hz: float | None, description: Description = UNDESCRIBED
) -> Iterator[Take]:
    with hdf5.opened(path) as file:
        datasets, take = hdf5.datasets_of(file), Take(rate_hz or _USUAL_HZ)
        _describe(take, hdf5.attributes(file))
        timing = _timing(take, datasets)
        take.missing += [f"{key} is missing" for key in [*_STREAMS][:2] if key not in datasets]
        for key in [*_STREAMS, *sorted(datasets.keys() - _STREAMS.keys())]:
            if key in datasets and not key.startswith(_NOT_STREAMS):
                with take.reading(key):
                    _add(take, hdf5.array_of(key, datasets[key]), timing)
        if any(key.startswith("action/robot_state/") for key in datasets):
            take.leave_out("action/robot_state", "it is a second reading of the state")
        with take.reading(_TIMES):
            _add_times(take, datasets, timing)
        for serial, camera in _cameras(take, datasets).items():
            with take.reading(f"the video of camera {serial}"):
                _add_video(take, path.parent, serial, camera, timing)
        yield take


def _describe(take: Take, attrs: Mapping[str, object]) -> None:
    take.set_task(text_of(attrs.get("current_task")))
    take.stated["operator"] = text_of(attrs.get("user")) or None
    take.stated["robot"] = text_of(attrs.get("robot_serial_number")).partition("-")[0] or None
    take.tags |= {key: text_of(attrs[key]) or str(attrs[key]) for key in _TAGS if key in attrs}
    if "success" in attrs:
        take.outcome = "success" if as_positive(attrs["success"]) else "failure"
    else:  # it is written as the file is closed
        take.interrupted = "its recorder did not close it"


def _timing(take: Take, datasets: Datasets) -> Timing:
    """All streams get the time at which their step began, so that DROID's rows stay together."""
    if _STEP_START in datasets:
        with take.reading(_STEP_START):
            array = hdf5.array_of(_STEP_START, datasets[_STEP_START])
            times_ms = arrays.numbers_of(take, array, len(array))[:, 0]
            if are_times(times_ms / 1e3) and (rate_hz := usual_rate_hz(times_ms / 1e3)):
                take.rate_hz = rate_hz
                timing = of_rows((times_ms - times_ms[0]) / 1e3, rate_hz, take.missing)
                return timing._replace(t_ns=timing.t_ns + int(times_ms[0]) * 10**6)
    take.notes.append(f"its steps have no times: {take.rate_hz:g} Hz is assumed; see --rate")
    rows = (
        dataset.shape[0] for key, dataset in datasets.items() if dataset.shape and _STATE in key
    )
    return counted(max(rows, default=0), take.rate_hz)


def _add(take: Take, array: arrays.Array, timing: Timing) -> None:
    name = array.key.removeprefix(_STATE).removeprefix("observation/")
    channel, spec = _STREAMS.get(array.key, (name, {}))
    if (len(spec.get("names", ())),) != (array.shape[1:] or (1,)):
        spec = {}
    # It stores the action in every space. Those beside the joints' are kept, but not as commands.
    arrays.add_numbers(take, array, f"robot/{channel}", timing, **{"role": "state", **spec})


def _add_times(take: Take, datasets: Datasets, timing: Timing) -> None:
    """Keeps the time of each reading, capture and command, from the start of its step."""
    columns: dict[str, np.typing.NDArray[Any]] = {}
    rows = len(timing.t_ns)
    for key, dataset in datasets.items():
        is_time = key.startswith(_TIMES) and "robot_timestamp" not in key and "skip" not in key
        if is_time and dataset.shape == (rows,) and len(columns) < MAX_VALUES:
            times_ms = arrays.numbers_of(take, hdf5.array_of(key, dataset), rows)[:, 0]
            columns[key.removeprefix(_TIMES)] = times_ms - timing.t_ns // 10**6
    if columns and timing.t_ns[0]:
        values, key = np.column_stack(list(columns.values())), _TIMES.rstrip("/")
        take.add_numbers(key, "robot/timestamps", timing, values, names=list(columns), unit="ms")


def _cameras(take: Take, datasets: Datasets) -> dict[str, str]:
    """Names each serial number as DROID's own tools do."""
    names: dict[str, str] = {}
    for key in sorted(key for key in datasets if key.startswith("observation/camera_type/")):
        with take.reading(key):
            kind = arrays.numbers_of(take, hdf5.array_of(key, datasets[key]), 1)[0, 0]
            exterior = f"ext{sum(name != 'wrist' for name in names.values()) + 1}"
            names[key.rpartition("/")[2]] = "wrist" if kind == _HAND_CAMERA else exterior
    return names


def _add_video(take: Take, folder: Path, serial: str, camera: str, timing: Timing) -> None:
    places = f"MP4/{serial}.mp4", f"{serial}.mp4", f"MP4/{serial}-stereo.mp4"
    key = next((key for place in places if (folder / (key := f"recordings/{place}")).exists()), "")
    if not key:
        if any(path.stem == serial for path in folder.glob("recordings/**/*.svo*")):
            raise UnsupportedError("it is only a ZED SVO file", "convert it with DROID's svo2mp4")
        take.missing.append(f"the video of camera {serial} is missing")
        return
    video, rows = Video(inside(folder, key)), len(timing.t_ns)
    # Frame i goes with row i. An SVO often lacks the last frame, as DROID's own reader expects.
    if len(video) == rows - 1:
        take.notes.append(f"{key} has no frame for the last row")
        timing = timing.subset(slice(len(video)))
    timing = take.fitted(key, timing, len(video))
    take.add_video(key, camera, timing, video, range(len(timing.t_ns)))
