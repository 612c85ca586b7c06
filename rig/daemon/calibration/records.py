"""Calibrations, checks and overrides in the data folder: immutable JSON files. No NumPy."""

import contextlib
import hashlib
import json
import time
from pathlib import Path
from typing import Any, Literal

from rig.errors import DamagedError
from rig.storage import durable
from rig.storage.location import Location

FOLDER = "calibration"
Kind = Literal["records", "checks", "overrides"]
Entry = dict[str, Any]

CONVENTIONS = {
    "camera_axes": "x right, y down, z forwards",
    "pixels": "(0, 0) is the centre of the top left pixel",
    "distortion": "OpenCV's k1, k2, p1, p2, k3",
    "poses": "translation_m and quaternion_xyzw map points from the camera's frame into `frame`",
    "stereo": "the second stream's camera in the frame of the first",
    "latency_ms": "already taken off the stream's t_ns",
}


def _digest(fields: Entry) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:12]


def paths(data: Location, kind: Kind) -> list[Location]:
    """Oldest first, for each rig."""
    found: list[Location] = [*(data / FOLDER / kind).glob("[0-9]" * 6 + "-*.json")]
    return sorted(found, key=lambda path: path.name)


def read(path: Location) -> Entry:
    name = path.name.removesuffix(".json")
    with contextlib.suppress(ValueError, TypeError):
        fields = dict(json.loads(path.read_bytes()))
        if fields.pop("id", None) == name and name.endswith(_digest(fields)):
            return {"id": name, **fields}
    raise DamagedError(f"{path} is damaged or was edited")


def picture_path(data: Path, check_id: str) -> Path:
    return data / FOLDER / "checks" / f"{check_id}.jpg"


def write(data: Path, kind: Kind, fields: Entry) -> Entry:
    """Its id is a running number, which no change of the clock can reorder, and a digest."""
    fields = json.loads(json.dumps({"t_ns": time.time_ns()} | fields))
    number = max((int(path.name[:6]) for path in paths(data, kind)), default=0) + 1
    entry = {"id": f"{number:06}-{_digest(fields)}", **fields}
    path = data / FOLDER / kind / f"{entry['id']}.json"
    durable.replace_file(path, json.dumps(entry).encode(), durable.READ_ONLY)
    return entry


def newest(data: Path, kind: Kind, rig: str) -> Entry | None:
    """A restored folder may hold other rigs' too. Raises DamagedError, and takes no older one."""
    return next((it for it in map(read, reversed(paths(data, kind))) if it["rig"] == rig), None)


def read_checks(data: Path) -> list[Entry]:
    """Oldest first, without those that are damaged."""
    checks = []
    for path in paths(data, "checks"):
        with contextlib.suppress(DamagedError):
            checks.append(read(path))
    return checks
