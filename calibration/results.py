"""What fits and checks find, as it is stored and printed. It needs no NumPy.

The defaults belong to the stored format, and never change.
"""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import UNSET, Struct, UnsetType

Mount = Literal["wrist", "fixed"]
Moved = Literal["nothing", "camera", "board", "camera or board"]
Verdict = Literal["pass", "inconclusive", "warn", "fail"]


def severity(verdict: Verdict) -> int:
    return get_args(Verdict).index(verdict)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=severity, default="inconclusive")


class Measurement(Struct, kw_only=True, omit_defaults=True):
    """How well something was fitted. A part of another fit has none of these."""

    quality: Literal["good", "poor"] | None = None
    error_px: float | None = None
    board: str | None = None
    views: int | None = None
    t_ns: int = 0
    """When it was put in force."""


class StoredIntrinsics(Measurement):
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...]
    focal_uncertainty_percent: float | None = None
    board_flaw_mm: float | UnsetType | None = UNSET
    """How far the print is from its spec, or None if that does not show."""


class Pose(Measurement):
    translation_m: list[float]
    quaternion_xyzw: list[float]
    frame: str


class HandEye(Pose):
    """The camera in the flange frame (`wrist`) or in the base frame (`fixed`)."""

    mount: Mount
    intrinsics: StoredIntrinsics
    board_pose: Pose | None = None
    spread_mm: float | None = None
    left_out_mm: float | None = None
    closed_form_left_out_mm: float | None = None
    left_out_px: float | None = None
    closed_form_left_out_px: float | None = None
    uncertainty_mm: float | None = None
    uncertainty_deg: float | None = None
    arm: str | None = None
    frames: dict[str, str] = {}
    """The names of the flange and the base."""


class Stereo(Pose):
    """The right camera in the frame of the left."""

    baseline_mm: float
    epipolar_px: float
    left: StoredIntrinsics
    right: StoredIntrinsics
    streams: list[str] = []


class Fit[Result: Measurement](Struct):
    """A result, and what became of each view. With `problems` it should not be used."""

    result: Result
    used: list[str]
    outliers: list[str]
    problems: list[str]
    no_board: list[str] = []
    calibration_id: str | UnsetType | None = UNSET
    """The record that holds it, if it is for a running rig."""


class StoredDetection(Struct):
    """A `BoardDetection` as JSON."""

    board: str
    size: tuple[int, int]
    ids: list[int]
    pixels: list[tuple[float, float]]
    frames: int
    noise_mm: float
    noise_deg: float
    t_ns: int = 0


class Limits(Struct, frozen=True):
    warn_mm: float = 3.0
    fail_mm: float = 5.0
    warn_deg: float = 0.3
    fail_deg: float = 0.5
    epipolar_px: float = 1.0


class CheckResult(Struct):
    verdict: Verdict
    reason: str = ""
    remedy: str = ""

    @property
    def text(self) -> str:
        return f"{self.reason}; {self.remedy}" if self.remedy else self.reason


class CameraResult(CheckResult):
    """A camera against its baseline. The figures are None if the board could not be compared."""

    moved: Moved = "nothing"
    displacement_mm: float | None = None
    rotation_deg: float | None = None
    floor_mm: float | None = None
    floor_deg: float | None = None

    @property
    def has_drifted(self) -> bool:
        return self.verdict in ("warn", "fail") and self.moved != "board"

    @property
    def figures(self) -> str:
        if self.displacement_mm is None:
            return ""
        return (
            f"{self.displacement_mm:.2f} mm, {self.rotation_deg:.2f} deg "
            f"(noise floor {self.floor_mm:.2f} mm, {self.floor_deg:.2f} deg)"
        )


class DepthResult(CheckResult):
    """`offset_mm` is positive where depth reads too far, and `scatter_mm` is about that offset."""

    valid_share: float = 0.0
    offset_mm: float | None = None
    scatter_mm: float | None = None


class StereoResult(CheckResult):
    epipolar_px: float | None = None
