"""The fixed list of what an export tells of an episode, unless it is made with `--real-names`.

Free text may name anyone and any machine, in any script, so none of it is scrubbed: it stays out.
Converting a record to one of these types drops whatever the type does not declare.
"""

import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import Literal

import msgspec
from msgspec import Struct

from rig.catalog.episode import Episode
from rig.catalog.row import plain_text
from rig.catalog.rubric import RUBRIC
from rig.catalog.selection import Selection
from rig.episode.labels import INTERVENTION, INTERVENTION_END, Label, PhaseStart
from rig.episode.metadata import Origin, StereoPair
from rig.episode.qa import Score, Severity, StoredProfile, Verdict
from rig.episode.stream import Stream
from rig.episode.stream_metadata import StreamMetadata
from rig.exchange.export.intrinsics import reported_intrinsics
from rig.exchange.export.manifest import FailedEpisode

WITHHELD = "withheld"
_LABELS_WITHOUT_TEXT = {"review", "outcome", "grade", "trim", "discarded", "undo"}
_LABELS_WITHOUT_TEXT |= {"recoveries", "interventions"}
_FIXED_MARKS = {INTERVENTION, INTERVENTION_END}
_INFO = {"color_from_depth": list[list[float]], "rotation": int, "aligned": bool}
_TEXT_OPTIONS = {"task", "operator", "mark", "tag"}


class Pseudonyms:
    """Numbers people in the order given. Unlike a hash, a number cannot be guessed back."""

    def __init__(self, people: Iterable[str]) -> None:
        names = dict.fromkeys(map(plain_text, people))
        self._aliases = {name: f"operator-{number}" for number, name in enumerate(names, 1)}

    def of(self, name: str | None) -> str | None:
        return name and self._aliases.get(plain_text(name), "operator")

    def occur_in(self, text: str) -> bool:
        # Chinese and Japanese put no space around a name.
        either = "|".join(map(re.escape, filter(None, self._aliases))) or "(?!)"
        return bool(re.search(rf"(?<![a-z0-9])(?:{either})(?![a-z0-9])", plain_text(text)))


class _Intrinsics(Struct, omit_defaults=True):
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: list[float] | None = None
    error_px: float | None = None


class _Pose(Struct, kw_only=True, omit_defaults=True):
    frame: Literal["base", "flange", "left"] | None = None
    translation_m: list[float]
    quaternion_xyzw: list[float]
    error_px: float | None = None


class _HandEye(_Pose, kw_only=True):
    mount: str | None = None
    arm: str | None = None
    frames: dict[str, str] = {}
    intrinsics: _Intrinsics | None = None
    spread_mm: float | None = None
    uncertainty_mm: float | None = None
    uncertainty_deg: float | None = None


class _Stereo(_Pose, kw_only=True):
    streams: list[str]
    left: _Intrinsics
    right: _Intrinsics


class _Camera(Struct, omit_defaults=True):
    size: list[int] = []
    rotation: int = 0
    intrinsics: _Intrinsics | None = None
    hand_eye: _HandEye | None = None


class _Latency(Struct):
    latency_ms: float
    error_ms: float | None = None


class _Calibration(Struct):
    cameras: dict[str, _Camera] = {}
    stereo: list[_Stereo] = []
    latency: dict[str, _Latency] = {}
    conventions: dict[str, str] = {}
    id: str | None = None


class _CalibrationCheck(Struct):
    state: str
    age_s: float | None = None


class _Clock(Struct):
    state: str
    offset_ns: int | None


class PublicMetadata(Struct):
    format_version: int
    software: str | None
    id: str
    start_ns: int
    stop_ns: int
    interrupted: str | None
    rate_hz: float
    reference: str | None
    streams: list[str]
    rig: str | None
    robot: str | None
    source: str | None
    origin: Origin
    operator: str | None
    task: str | None
    instruction: str | None
    phases: list[str]
    calibration_id: str | None
    calibration: _Calibration | None
    calibration_check: _CalibrationCheck | None
    stereo: list[StereoPair]
    clock: _Clock | None
    profile: StoredProfile


class _Finding(Struct):
    check: str
    cause: str
    severity: Severity
    streams: list[str]
    start_s: float
    end_s: float
    value: float
    limit: float
    unit: str


class PublicQa(Struct):
    verdict: Verdict
    findings: list[_Finding]
    score: Score | None
    profile: StoredProfile


def _listed[T](record: object, kind: type[T]) -> T | None:
    """Returns the declared fields of free JSON, or None if it has another shape."""
    try:
        return msgspec.convert(record, kind)
    except ValueError:
        return None


def public_metadata(episode: Episode, pseudonyms: Pseudonyms) -> PublicMetadata:
    metadata, status = episode.metadata, episode.standing
    replaced = {
        "interrupted": metadata.interrupted and WITHHELD,
        "operator": pseudonyms.of(metadata.operator),
        "task": status.task,  # a correction may have taken a name out of the first wording
        "instruction": status.instruction,
        "calibration": _listed(msgspec.to_builtins(metadata.calibration), _Calibration),
    }
    return msgspec.convert(metadata.to_attrs() | replaced, PublicMetadata)


def public_qa(episode: Episode) -> PublicQa | None:
    if qa := _listed(msgspec.to_builtins(episode.qa), PublicQa):
        for finding in qa.findings:  # that of a clock names a PC
            finding.streams = [name for name in finding.streams if name in episode.streams]
    return qa


def public_stream(stream: Stream) -> StreamMetadata:
    info: dict[str, object] = {
        key: _listed(stream.metadata.info.get(key), kind) for key, kind in _INFO.items()
    }
    info["intrinsics"] = reported_intrinsics(stream)
    stated = {key: value for key, value in info.items() if value is not None}
    return msgspec.structs.replace(stream.metadata, info=stated)


def public_name(name: str, episode: Episode) -> str:
    """Returns the name of a mark or a phase if the rig or the task's config supplied it."""
    return name if name in _FIXED_MARKS or name in episode.metadata.phases else WITHHELD


def public_labels(episode: Episode, pseudonyms: Pseudonyms) -> list[Label]:
    labels = []
    for label in episode.labels:
        value = label.value
        if label.kind == "mark":
            value = public_name(value, episode)
        elif label.kind == "phases":
            value = [PhaseStart(public_name(p.name, episode), p.start_ns) for p in value]
        elif label.kind not in _LABELS_WITHOUT_TEXT:
            continue
        by, reason = pseudonyms.of(label.by), label.reason if label.reason in RUBRIC else None
        labels.append(
            Label(
                label.id, label.kind, value, by, label.written_ns,
                t_ns=label.t_ns, over=label.over, reason=reason, stance=label.stance,
            )
        )  # fmt: skip
    return labels


def given_options(selection: Selection, real_names: bool) -> dict[str, object]:
    return {
        key: value if real_names or key not in _TEXT_OPTIONS else WITHHELD
        for key, value in asdict(selection).items()
        if value
    }


def public_failure(failure: FailedEpisode) -> FailedEpisode:
    """An episode that cannot be read goes by its folder's name, which may be anything."""
    is_id = re.fullmatch(r"\d{8}-\d{6}-(ep\d+-)?[0-9a-f]+", failure.id)
    return FailedEpisode(failure.id if is_id else WITHHELD, WITHHELD)
