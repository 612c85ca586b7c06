"""robomimic's HDF5, which LIBERO, MimicGen, RoboCasa and Isaac Lab write too: `data/demo_N`."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from rig.errors import RigError
from rig.exchange.imports import arrays, hdf5
from rig.exchange.imports.description import UNDESCRIBED, Description
from rig.exchange.imports.pictures import DepthUnit
from rig.exchange.imports.take import LeftOutError, Listing, Take, text_of
from rig.exchange.imports.timing import Timing, as_positive, as_rate, counted

_USUAL_HZ = 20  # robosuite's control_freq
_ROBOSUITE = 1  # robomimic's EnvType
_JOINTS = re.compile(r"obs/(?:robot(\d+)_joint_pos|joint_states|joint_pos|joint_positions)")
_COLUMNS = {
    "eef_pos": (["x", "y", "z"], "m"),
    "ee_pos": (["x", "y", "z"], "m"),
    "eef_quat": (["qx", "qy", "qz", "qw"], ""),
    "ee_ori": (["rx", "ry", "rz"], "rad"),
}


class Demo(NamedTuple):
    name: str
    masks: list[str]
    """The filter keys that list it, such as `train`."""


def list_episodes(path: Path) -> Listing:
    with hdf5.opened(path) as file:
        masks = hdf5.datasets_of(hdf5.subgroup(file, "mask")) if "mask" in file else {}
        members = {key: set(hdf5.texts_of(dataset) or ()) for key, dataset in masks.items()}
        names = hdf5.names_in(hdf5.subgroup(file, "data"))
    numbered = sorted(
        (int(match[1]), name) for name in names if (match := hdf5.DEMO.fullmatch(name))
    )
    return Listing(
        {name: Demo(name, [key for key in members if name in members[key]]) for _, name in numbered}
    )


def _field(attribute: object, *path: str) -> object:
    """Returns a field of an attribute that holds JSON, or None."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        value = json.loads(text_of(attribute))
        for key in path:
            value = value[key]
        return value
    return None


@contextmanager
def read(
    path: Path, where: Demo, rate_hz: float | None, description: Description = UNDESCRIBED
) -> Iterator[Take]:
    with hdf5.opened(path) as file:
        data = hdf5.subgroup(file, "data")
        demo = hdf5.subgroup(data, where.name)
        datasets, attrs = hdf5.datasets_of(demo), {**hdf5.attributes(data), **hdf5.attributes(demo)}
        take = Take(_USUAL_HZ, int(where.name.removeprefix("demo").lstrip("_")))
        is_robosuite = _describe(take, attrs, rate_hz)
        take.tags |= {f"mask_{key}": "yes" for key in where.masks}
        keys = sorted(datasets, key=lambda key: (key != "actions", not key.startswith("obs/"), key))
        if not keys:
            raise RigError("it holds no arrays")
        timing = counted((*datasets[keys[0]].shape, 0)[0], take.rate_hz)
        if (listed := as_positive(attrs.get("num_samples"))) not in (None, len(timing.t_ns)):
            take.inconsistent(f"it has {len(timing.t_ns)} rows, and its num_samples is {listed:g}")
        if "actions" not in datasets:
            take.missing.append("actions is missing")
        if any(key.startswith("next_obs/") for key in keys):
            take.leave_out("next_obs", "it repeats obs, one step later")
        # LIBERO keeps the renderer's own pictures: bottom row first, and depth from 0 to 1.
        is_raw = "macros_image_convention" in attrs
        metres = description.depth_scale_m or (1 if is_robosuite and not is_raw else None)
        for key in keys:
            if not key.startswith("next_obs/"):
                with take.reading(key):
                    depth = DepthUnit(description.depth_scale_m, metres)
                    _add(take, key, datasets[key], timing, depth, is_robosuite)
        has_pictures = any(track.spec.is_image for track in take.tracks.values())
        if has_pictures and text_of(attrs.get("macros_image_convention")) == "opengl":
            take.notes.append("its pictures are upside down, as LIBERO's simulator gives them")
        yield take


def _describe(take: Take, attrs: dict[str, object], rate_hz: float | None) -> bool:
    """Notes what the attributes say. Returns whether the simulator is robosuite."""
    env_args, env_info = attrs.get("env_args"), attrs.get("env_info")
    stated_hz = as_rate(
        _field(env_args, "env_kwargs", "control_freq") or _field(env_info, "control_freq")
    )
    step_s = as_positive(_field(env_args, "sim_args", "dt"))  # Isaac Lab
    if step_s and (decimation := as_positive(_field(env_args, "sim_args", "decimation"))):
        stated_hz = as_rate(f"{1 / step_s / decimation:.6g}")
    take.rate_hz = stated_hz or rate_hz or _USUAL_HZ
    if not (stated_hz or rate_hz):
        take.notes.append(f"the file states no rate: {_USUAL_HZ} Hz is assumed; see --rate")
    said = _field(attrs.get("ep_meta"), "lang") or _field(
        attrs.get("problem_info"), "language_instruction"
    )
    words = said if isinstance(said, list) else [said]
    instruction = " ".join(map(text_of, words)).strip('" ')
    take.set_task(instruction or text_of(_field(env_args, "env_name") or attrs.get("env")))
    robots = _field(env_args, "env_kwargs", "robots") or _field(env_info, "robots")
    names = robots if isinstance(robots, list) else [robots]
    take.stated["robot"] = ", ".join(filter(None, map(text_of, names))) or None
    is_robosuite = _field(env_args, "type") == _ROBOSUITE or "model_file" in attrs
    if is_robosuite or step_s:
        take.stated["source"] = "simulation"
    if isinstance(success := attrs.get("success"), bool | np.bool_):
        take.outcome = "success" if success else "failure"
    return is_robosuite


def _add(
    take: Take,
    key: str,
    dataset: h5py.Dataset,
    timing: Timing,
    depth: DepthUnit,
    is_robosuite: bool,
) -> None:
    array, name = hdf5.array_of(key, dataset), key.removeprefix("obs/")
    is_depth = "depth" in name and len(array.shape) > 2
    if array.holds_pictures or is_depth:
        camera = re.sub(r"_(image|rgb|depth)$", "", name)
        arrays.add_pictures(take, array, camera, timing, depth if is_depth else None)
    elif key == "actions":  # most often a change of the hand's pose, scaled to -1..1
        arrays.add_numbers(take, array, "robot/command", timing)
    elif len(array) != len(timing.t_ns) and not key.startswith("obs/"):
        raise LeftOutError("it is not a row of numbers for each step")
    elif joints := _JOINTS.fullmatch(key):
        device = "robot" if joints[1] in (None, "0") else f"robot{joints[1]}"
        unit = "rad" if is_robosuite else "unknown"
        arrays.add_numbers(take, array, f"{device}/state", timing, kind="joints", unit=unit)
    else:
        names, unit = _COLUMNS.get(re.sub(r"^robot\d+_", "", name), ([], ""))
        is_known = is_robosuite and array.shape[1:] == (len(names),)
        columns = {"names": names, "unit": unit} if is_known else {}
        # Other forms of the action are kept, but only one can be the command.
        arrays.add_numbers(take, array, f"robot/{name}", timing, role="state", **columns)
