"""The calibration record, which each episode embeds. The defaults belong to the format."""

from msgspec import Struct

from rig.calibration.results import HandEye, Stereo, StoredDetection, StoredIntrinsics


class Record(Struct, kw_only=True):
    """What each file under `<data>/calibration` has. `id` is None until it is stored."""

    id: str | None = None
    t_ns: int = 0
    rig: str | None = None
    by: str | None = None


class CameraCalibration(Struct, omit_defaults=True):
    """What was measured of a colour stream. It holds for this size and rotation only."""

    size: list[int] = []
    rotation: int = 0
    intrinsics: StoredIntrinsics | None = None
    hand_eye: HandEye | None = None
    baseline: StoredDetection | None = None


class StreamMode(Struct):
    """The part of a stream's declaration that a measured latency holds for."""

    width: int
    height: int
    format: str
    rate_hz: float | None
    latency_ms: float


class MeasuredLatency(Struct, omit_defaults=True):
    latency_ms: float
    error_ms: float
    mode: StreamMode
    t_ns: int
    version: int = 1
    """Since 2, a RealSense's timestamps, and so its latency, leave out the USB transfer."""


class RestPose(Struct):
    """An arm's values in each placement of the baseline."""

    names: list[str]
    units: list[str]
    placements: list[list[float]]


class CalibrationRecord(Record):
    parent: str | None = None
    change: str = ""
    conventions: dict[str, str] = {}
    cameras: dict[str, CameraCalibration] = {}
    stereo: list[Stereo] = []
    latency: dict[str, MeasuredLatency] = {}
    rest: dict[str, RestPose] = {}

    def camera(self, stream: str) -> CameraCalibration:
        return self.cameras.get(stream) or CameraCalibration()
