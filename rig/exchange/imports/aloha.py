"""ALOHA's HDF5 files, and others that hold one episode with a row of each array for each step."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py

from rig.exchange.imports import arrays, hdf5, own_export
from rig.exchange.imports.description import UNDESCRIBED, Description
from rig.exchange.imports.own_provenance import parse_provenance
from rig.exchange.imports.pictures import DepthUnit
from rig.exchange.imports.take import LeftOutError, Listing, Take, stated_columns, text_of
from rig.exchange.imports.timing import Timing, as_positive, as_rate, counted
from rig.exchange.source_errors import UnsupportedError

_USUAL_HZ = 50  # ALOHA's DT is 0.02 s
_CHANNELS = {"observations/qpos": "state", "action": "command"}
_RATE_KEYS = "rate_hz", "fps", "frame_rate", "frequency"
_TASK_KEYS = (
    "instruction",
    "language_instruction",
    "language_raw",
    "task_description",
    "task",
    "prompt",
)
_PICTURES = re.compile(r"image|rgb|color|depth")


def list_episodes(path: Path) -> Listing:
    return Listing({"": None})


@contextmanager
def read(
    path: Path, where: None, rate_hz: float | None, description: Description = UNDESCRIBED
) -> Iterator[Take]:
    with hdf5.opened(path) as file:
        datasets, attrs = hdf5.datasets_of(file), hdf5.attributes(file)
        chosen = (*description.state, *description.command)
        if not (lead := next((key for key in (*_CHANNELS, *chosen) if key in datasets), None)):
            raise UnsupportedError(
                "it is HDF5, but not in the layout of ALOHA, robomimic, LIBERO or DROID",
                "if it is one episode, name its state and command with --state and --command; "
                f"it has {', '.join(datasets) or 'no arrays':.300}",
            )
        stated_hz = next(filter(None, (as_rate(attrs.get(key)) for key in _RATE_KEYS)), None)
        number = re.search(r"(?<!\d)\d{1,6}$", path.stem)
        take = Take(float(stated_hz or rate_hz or _USUAL_HZ), int(number[0]) if number else None)
        if not (stated_hz or rate_hz):
            take.notes.append(f"the file states no rate: {_USUAL_HZ} Hz is assumed; see --rate")
        if as_positive(attrs.get("sim")):
            take.stated["source"] = "simulation"
        said = {key: text_of(attrs.get(key)) for key in _TASK_KEYS}
        for key in list(datasets):
            name = key.rpartition("/")[2]
            if name in _TASK_KEYS and (texts := hdf5.texts_of(datasets[key])):
                said[name] = said[name] or "; ".join(filter(None, dict.fromkeys(texts)))
                del datasets[key]
        if task := next(filter(None, said.values()), None):
            take.set_task(task)
        timing = counted((*datasets[lead].shape, 0)[0], take.rate_hz)
        if not chosen:
            take.missing += [f"{key} is missing" for key in _CHANNELS if key not in datasets]
        for key in sorted(datasets, key=lambda key: (key != lead, key)):
            if key != "compress_len" and not key.startswith("capture/"):
                with take.reading(key):
                    _add(take, key, datasets[key], timing, description)
        if all(f"capture/{name}" in datasets for name in own_export.Capture._fields):
            own_export.restore(
                take,
                parse_provenance(text_of(attrs.get("provenance"))),
                partial(
                    own_export.capture_in, lambda key: hdf5.array_of(key, datasets[key]), "capture/"
                ),
                {"state": "observations/qpos", "action": "action"},
            )
        yield take


def _add(
    take: Take, key: str, dataset: h5py.Dataset, timing: Timing, description: Description
) -> None:
    array, attrs = hdf5.array_of(key, dataset), hdf5.attributes(dataset)
    *groups, name = key.split("/")
    is_wide = array.dtype.kind in "SOV" or len(array.shape) > 2 or array.dtype == "uint8"
    if array.holds_pictures or (_PICTURES.search(key) and is_wide):
        scale_m = as_positive(attrs.get("scale_m")) or description.depth_scale_m
        depth = DepthUnit(scale_m, scale_m) if "depth" in key else None
        camera = groups[-1] if groups and _PICTURES.fullmatch(name) else name
        # ALOHA hands OpenCV its RGB frames unswapped, so its JPEGs decode to RGB again.
        arrays.add_pictures(take, array, camera, timing, depth, is_swapped=True)
    elif len(array) != len(timing.t_ns) and key not in (*_CHANNELS, *description.command):
        raise LeftOutError("it is not a row of numbers for each step")
    else:
        width = (*array.shape, 1)[1] if len(array.shape) <= 2 else 0
        columns = stated_columns(attrs.get("names"), attrs.get("units"), width) if width else {}
        kind = "joints" if key in _CHANNELS else "vector"
        arrays.add_numbers(
            take, array, f"robot/{_CHANNELS.get(key, name)}", timing, kind=kind, **columns
        )
