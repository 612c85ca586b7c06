"""Calibrations, checks and overrides in the data folder, as immutable JSON files. No NumPy."""

import contextlib
import hashlib
import json
import time
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from rig.calibration.results import (
    CameraResult,
    CheckResult,
    DepthResult,
    Limits,
    StereoResult,
    Verdict,
)
from rig.episode.calibration import CalibrationRecord, Record
from rig.errors import DamagedError
from rig.storage import durable
from rig.storage.location import Location

FOLDER = "calibration"
Trigger = Literal["command", "baseline", "between takes"]

CONVENTIONS = {
    "camera_axes": "x right, y down, z forwards",
    "pixels": "(0, 0) is the centre of the top left pixel",
    "distortion": "OpenCV's k1, k2, p1, p2, k3",
    "poses": "translation_m and quaternion_xyzw map points from the camera's frame into `frame`",
    "stereo": "the second stream's camera in the frame of the first",
    "latency_ms": "already taken off the stream's t_ns",
}


class RestResult(Struct, omit_defaults=True):
    """An arm against its rest pose. `in_place` is None if the baseline has none."""

    in_place: bool | None
    text: str
    offsets: dict[str, float] = {}
    units: list[str] = []


class LatestResult(CameraResult, kw_only=True):
    """The last conclusive result of a camera, a depth stream or a stereo pair."""

    valid_share: float | None = None
    offset_mm: float | None = None
    scatter_mm: float | None = None
    epipolar_px: float | None = None
    t_ns: int
    good_ns: int
    """When it was last seen in place."""
    found_ns: int | None
    """When its drift was first seen."""


class Check(Record):
    """A drift check. The last four fields carry on from the checks before it."""

    cameras: dict[str, CameraResult] = {}
    depth: dict[str, DepthResult] = {}
    stereo: dict[str, StereoResult] = {}
    arms: dict[str, RestResult] = {}
    compute_s: float = 0
    trigger: Trigger = "command"
    limits: Limits = Limits()
    verdict: Verdict = "inconclusive"
    calibration_id: str | None = None
    override_id: str | None = None
    latest: dict[str, LatestResult] = field(default={}, name="standing")
    inconclusive: dict[str, str] = field(default={}, name="unsure")
    """The reason for each that the last whole check could not judge."""
    remedies: dict[str, str] = {}
    """For each of those."""
    checked_ns: int | None = None
    """When the last whole check ran."""

    @property
    def results(self) -> dict[str, CheckResult]:
        return {**self.cameras, **self.depth, **self.stereo}


class CheckOutcome(Check):
    """A check as its command returns it."""

    picture: str | None = None
    sent_to_review: list[str] = []
    blocks: bool = False


class Override(Record):
    reason: str
    check_id: str | None


_SUBFOLDERS = {CalibrationRecord: "records", Check: "checks", Override: "overrides"}


def _digest(document: object) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:12]


def paths(data: Location, kind: type[Record]) -> list[Location]:
    """Returns the files of a kind, which for each rig are oldest first."""
    found: list[Location] = [*(data / FOLDER / _SUBFOLDERS[kind]).glob("[0-9]" * 6 + "-*.json")]
    return sorted(found, key=lambda path: path.name)


def read[Kind: Record](path: Location, kind: type[Kind]) -> Kind:
    name = path.name.removesuffix(".json")
    with contextlib.suppress(ValueError, TypeError):
        # The digest is of the file's own keys, which may be fewer or more than the type's.
        document = dict(json.loads(path.read_bytes()))
        if document.pop("id", None) == name and name.endswith(_digest(document)):
            return msgspec.convert(document | {"id": name}, kind)
    raise DamagedError(f"{path} is damaged or was edited")


def picture_path(data: Path, check: Check) -> Path:
    return data / FOLDER / _SUBFOLDERS[Check] / f"{check.id}.jpg"


def write[Kind: Record](data: Path, record: Kind) -> Kind:
    """Stores a record under a running number, which no clock can reorder, and its digest."""
    document = msgspec.to_builtins(record) | {"t_ns": record.t_ns or time.time_ns()}
    del document["id"]
    number = max((int(path.name[:6]) for path in paths(data, type(record))), default=0) + 1
    name = f"{number:06}-{_digest(document)}"
    path = data / FOLDER / _SUBFOLDERS[type(record)] / f"{name}.json"
    durable.replace_file(path, json.dumps({"id": name, **document}).encode(), durable.READ_ONLY)
    return msgspec.structs.replace(record, id=name, t_ns=document["t_ns"])


def newest[Kind: Record](data: Path, kind: type[Kind], rig: str) -> Kind | None:
    """Returns a rig's last record. If that is damaged it raises, and takes no older one."""
    newest_first = (read(path, kind) for path in reversed(paths(data, kind)))
    return next((record for record in newest_first if record.rig == rig), None)


def read_checks(data: Path) -> list[Check]:
    """Returns the checks that are not damaged, oldest first."""
    checks = []
    for path in paths(data, Check):
        with contextlib.suppress(DamagedError):
            checks.append(read(path, Check))
    return checks
