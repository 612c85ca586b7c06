"""The stored result of the checks, `qa.json`. The defaults belong to the format."""

from typing import Literal

import msgspec
from msgspec import Struct

Verdict = Literal["pass", "review", "fail"]
Severity = Literal["note", "review", "fail"]
StoredProfile = dict[str, str | int | float]
"""The limits by their keys in `[quality]`, and their `name`."""

# Faults of a rig's set-up, which spoil every take alike even before an alert stands for them.
_SETUP_FAULTS = {
    ("action", "copy"),
    ("action", "missing"),
    ("desync", "clock"),
    ("dropped_frames", "slow"),
    ("gripper", "inverted"),
    ("joint_limits", "degrees"),
    ("measured_lag", "camera"),
    ("measured_lag", "servo"),
    ("measured_lag", "trail"),
    *(("tracking", cause) for cause in ("offset", "scale", "sign")),
    *(("view", cause) for cause in ("moved", "one_feed", "other_view", "red_blue", "swapped")),
}


class StoredFinding(Struct, frozen=True, kw_only=True, gc=False):
    check: str
    cause: str
    severity: Severity
    streams: tuple[str, ...] = ()
    start_s: float = 0
    end_s: float = 0
    value: float = 0
    limit: float = 0
    unit: str = ""
    text: str = ""
    remedy: str = ""
    standing: bool = False

    @property
    def is_damage(self) -> bool:
        """Whether it is about the files of one copy, rather than about the take."""
        return self.cause == "damaged"

    @property
    def is_of_the_setup(self) -> bool:
        return self.standing or (self.check, self.cause) in _SETUP_FAULTS


class Unknown(Struct, frozen=True):
    """A check could not judge. It is shown, and leaves the verdict alone."""

    check: str
    streams: tuple[str, ...]
    reason: str


class Score(Struct, frozen=True):
    value: float | None = None
    parts: dict[str, float | None] = {}
    jerk_per_s2: float | None = None


class LengthBaseline(Struct, frozen=True):
    takes: int
    median_s: float
    mad_s: float


class CameraView(Struct, frozen=True, kw_only=True):
    """What a camera showed in a take, or usually shows. Levels run from 0 to 255."""

    gray: bytes
    """The median of its previews."""
    steadiness: float
    """How well its previews correlate with that median while the arm moves."""
    sharpness: float
    contrast: float
    brightness: float
    glare: float
    """The share of white pixels."""
    redness: list[int]
    """Quantiles of red less blue."""
    takes: int = 1


class LagCurve(Struct, frozen=True):
    """How much of a camera's motion the joints explain, at lags from -300 to 300 ms."""

    seconds: float
    scores: list[float]


class Baselines(Struct, frozen=True):
    """What the rig's earlier takes, or a delivery's other episodes, measured; by stream."""

    delay_ms: dict[str, float] = {}
    servo_ms: dict[str, float] = {}
    lag_ms: dict[str, float] = {}
    length: LengthBaseline | None = None
    views: dict[str, CameraView] = {}
    lag_curves: dict[str, LagCurve] = {}


class QaResult(Struct, kw_only=True):
    verdict: Verdict
    findings: list[StoredFinding] = []
    unknown: list[Unknown] = []
    measures: dict[str, dict[str, float]] = {}
    score: Score | None = None
    profile: StoredProfile = {}
    baselines: Baselines = msgspec.field(default_factory=Baselines)
    judged_ns: int = 0
    """When `rig check --save` made it. Between copies, the later counts."""
