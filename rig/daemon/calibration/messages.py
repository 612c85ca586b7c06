"""What the daemon and its process that checks the cameras send each other."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from rig.calibration.results import (
    CameraResult,
    Limits,
    StoredDetection,
)
from rig.daemon.calibration.cameras import CheckedCamera
from rig.daemon.calibration.records import Check
from rig.episode.calibration import CalibrationRecord, RestPose
from rig.episode.stream_metadata import StoredSpec
from rig.process.messages import Message, Request


class Setup(Message):
    config: Path
    streams: dict[str, StoredSpec]
    limits: Limits


class Heartbeat(Message):
    pass


class RigState(Struct):
    cameras: list[CheckedCamera]
    record: CalibrationRecord
    infos: dict[str, dict[str, Any]]
    """What the devices have said of their streams."""


class Checked(Struct):
    check: Check
    jpeg: bytes


class Placement(Struct):
    """Where the cameras saw the board, and where the arms rested, in one try of a baseline."""

    cameras: dict[str, StoredDetection]
    arms: dict[str, list[float] | None]
    unseen: dict[str, str]
    """Why each of the other cameras did not."""


class Baseline(Struct):
    cameras: dict[str, StoredDetection]
    rest: dict[str, RestPose]
    against_old: dict[str, CameraResult]
    against_new: Checked


class RunCheck(Request[Checked]):
    rig: RigState


class RunQuickCheck(Request[dict[str, CameraResult]]):
    """Compares one frame of each camera: enough to tell whether a check is called for."""

    rig: RigState


class TakePlacement(Request[Placement]):
    rig: RigState


class TakeBaseline(Request[Baseline]):
    """Takes the last placement."""

    rig: RigState
    earlier: list[Placement]


Job = RunCheck | RunQuickCheck | TakePlacement | TakeBaseline
