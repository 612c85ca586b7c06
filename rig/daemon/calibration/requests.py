"""Calibration's commands on the control socket, but for the operator's `CalibrationOverride`."""

from typing import Annotated

from msgspec import Meta, Struct

from rig.calibration.results import HandEye, Stereo, StoredIntrinsics
from rig.control.requests import Request
from rig.daemon.calibration.records import CheckOutcome
from rig.episode.calibration import CalibrationRecord

_TIMEOUT_S = 240


class CalibrationBegin(Request[CalibrationRecord]):
    """Says that someone is about to move the board around, which is no bump."""


class StoreFit(Request[str | None], tag="calibration_store"):
    """Puts one fit in force. The reply is the new calibration's id."""

    timeout_s = _TIMEOUT_S
    streams: list[str]
    intrinsics: StoredIntrinsics | None = None
    hand_eye: HandEye | None = None
    stereo: Stereo | None = None


class CalibrationPlace(Request[dict[str, str]]):
    """Takes a placement before the last. The reply says why any camera did not see it."""

    timeout_s = _TIMEOUT_S
    number: Annotated[int, Meta(ge=0, le=50)]


class CalibrationBaseline(Request[CheckOutcome]):
    """Takes the last placement, after `earlier` ones."""

    timeout_s = _TIMEOUT_S
    earlier: int = 0
    board_moved: bool = False


class CheckCameras(Request[CheckOutcome], tag="calibration_check"):
    timeout_s = _TIMEOUT_S


class CameraLatency(Struct):
    lag_ms: float | None = None
    """How much later than the joints its timestamps were."""
    error_ms: float | None = None
    problem: str | None = None
    latency_ms: float | None = None
    """What is to be subtracted in all."""


class LatencyOutcome(Struct):
    cameras: dict[str, CameraLatency]
    id: str | None = None
    """The new calibration's."""


class CalibrationLatency(Request[LatencyOutcome]):
    timeout_s = _TIMEOUT_S
    seconds: Annotated[float, Meta(ge=4, le=60)] = 20
    apply: bool = True
