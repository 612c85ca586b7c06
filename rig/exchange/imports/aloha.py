"""ALOHA's HDF5 files, one for each episode, with raw or JPEG pictures."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rig.errors import RigError
from rig.exchange.imports.take import Beat, Listing, Take, counted, decoded, stated_columns

_USUAL_HZ = 50  # ALOHA's DT is 0.02 s
_CHANNELS = {"observations/qpos": "state", "action": "command"}


def list_episodes(path: Path) -> Listing:
    return Listing({"": None})


def _arrays(file: h5py.File) -> dict[str, Any]:
    found: dict[str, Any] = {}

    def visit(key: str, link: Any) -> bool | None:
        # A soft link names something that is visited under its own name.
        item = file[key] if isinstance(link, h5py.HardLink) else None
        found[key] = item
        elsewhere = isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)
        return True if elsewhere or isinstance(link, h5py.ExternalLink) else None

    if file.visititems_links(visit):
        raise RigError(f"{[*found][-1]} leads outside the file; store its data in the file itself")
    return {key: item for key, item in found.items() if isinstance(item, h5py.Dataset)}


@contextmanager
def read(path: Path, where: None, rate_hz: float | None) -> Iterator[Take]:
    with h5py.File(path, "r", locking=False) as file:
        arrays, attrs = _arrays(file), file.attrs
        if not (lead := next((key for key in _CHANNELS if key in arrays), None)):
            raise RigError(
                "it has neither observations/qpos nor action, so it is not in ALOHA's layout; "
                "convert it to that, or to LeRobot's"
            )
        if not len(arrays[lead]):
            raise RigError("it has no rows; remove the file")
        stated_hz = next((attrs[key] for key in ("rate_hz", "fps") if key in attrs), None)
        number = re.search(r"(?<!\d)\d{1,6}$", path.stem)
        take = Take(float(stated_hz or rate_hz or _USUAL_HZ), int(number[0]) if number else None)
        if not (stated_hz or rate_hz):
            take.notes.append(f"the file states no rate: {_USUAL_HZ} Hz is assumed; see --rate")
        if attrs.get("sim"):
            take.attrs["source"] = "simulation"
        if said := attrs.get("instruction"):
            text = said.decode() if isinstance(said, bytes) else str(said)
            take.attrs |= {"task": text, "instruction": text}
        beat = counted(len(arrays[lead]), take.rate_hz)
        take.missing += [f"{key} is missing" for key in _CHANNELS if key not in arrays]
        for key in sorted(arrays, key=lambda key: (key != lead, key)):
            if key != "compress_len" and not key.startswith("capture/"):
                _add(take, key, arrays[key], beat)
        yield take


def _add(take: Take, key: str, array: Any, beat: Beat) -> None:
    name, scale_m = key.rpartition("/")[2], array.attrs.get("scale_m")
    if not array.shape or not len(array):
        take.leave_out(key, "it has no rows")
    elif "depth" in key and not (scale_m and array.dtype == np.uint16 and array.ndim == 3):
        take.leave_out(key, "depth needs uint16 readings and the attribute scale_m")
    elif "depth" in key or "image" in key:
        # ALOHA hands OpenCV its RGB frames unswapped, so its JPEGs decode to RGB again.
        def picture(row: Any) -> Any:
            return decoded(row) if array.ndim <= 2 else row

        first = picture(array[0])
        if not scale_m and (first.shape[2:], first.dtype) != ((3,), np.uint8):
            take.leave_out(key, "it is not height x width x 3 bytes")
            return
        beat = take.fitted(key, beat, len(array))
        rows = range(len(beat.t_ns))
        for row in rows:
            take.content.update(bytes(array[row]))
        frames = (picture(array[row]) for row in rows)
        take.add_images(key, name, beat, frames, first.shape, scale_m and float(scale_m))
    elif array.ndim > 2 or (len(array) != len(beat.t_ns) and key not in _CHANNELS):
        take.leave_out(key, "it is not a row of numbers for each step")
    else:
        values = array[:]
        columns = stated_columns(array.attrs.get("names"), array.attrs.get("units"), array[0].size)
        kind = "joints" if key in _CHANNELS else "vector"
        take.add_numbers(
            key, f"robot/{_CHANNELS.get(key, name)}", beat, values, kind=kind, **columns
        )
