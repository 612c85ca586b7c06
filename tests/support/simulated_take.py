"""Plays a take through the recorder's measurements, the live monitor and the stored check.

No time passes: the samples carry their times. `simulate` gives those a real rig's jitter.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rig.drivers.simulated import arm
from rig.drivers.simulated.camera import Camera
from rig.drivers.simulated.sim import JOINT_NAMES
from rig.episode.layout import ABSENT, FrameStats, Lost, new_id, pack_row, preview_record
from rig.episode.metadata import EpisodeMetadata
from rig.episode.pairing import paired
from rig.episode.qa import QaResult
from rig.episode.reader import EpisodeReader
from rig.episode.seal import seal
from rig.episode.writer import EpisodeWriter
from rig.quality.limits import Profile
from rig.quality.live import Arrivals, Live
from rig.quality.verdict import Assessment, assess
from rig.recorder.pixels import FrameAnalyzer
from rig.streams import StreamSpec, role_from_name

_REPORT_PERIOD_NS = 200_000_000
START_NS = 1_800_000_000 * 10**9
CAMERA_DELAY_MS = {"overhead/color": 55.0, "wrist/color": 35.0}
LIMIT_RAD = 2.8


@dataclass
class Samples:
    spec: StreamSpec
    t_s: NDArray[np.float64]
    sent_s: NDArray[np.float64]
    values: NDArray[Any]
    kept: NDArray[np.bool_]
    counted: bool
    """Whether the device numbers its samples."""
    info: dict[str, Any] = field(default_factory=dict)

    def during(self, from_s: float, for_s: float) -> NDArray[np.bool_]:
        return (self.t_s >= from_s) & (self.t_s < from_s + for_s)


@dataclass
class Take:
    seconds: float
    metadata: EpisodeMetadata
    streams: dict[str, Samples] = field(default_factory=dict)


def simulate(
    seed: int, rate_hz: float = 30, camera_hz: float = 30, seconds: float = 10, lag_s: float = 0
) -> Take:
    """`lag_s` delays the wrist camera's pictures behind its stamps."""
    metadata = EpisodeMetadata(
        id="", start_ns=START_NS, rate_hz=rate_hz, reference="overhead/color", origin="simulated"
    )
    random, take = np.random.default_rng(seed), Take(seconds, metadata)

    def beat(hz: float) -> NDArray[np.float64]:
        return np.arange(
            -0.5 + random.uniform(0, 1 / hz), seconds, random.uniform(0.997, 1.003) / hz
        )

    def stream(name: str, t_s: Any, delay_s: Any, values: Any, counted: bool, **table: Any) -> None:
        spec = StreamSpec(role=role_from_name(name.partition("/")[2]), **table)
        stalls_s = (random.random(len(t_s)) < 0.004) * random.uniform(0, 0.1, len(t_s))
        sent_s = np.maximum.accumulate(t_s + delay_s + stalls_s)
        kept = np.ones(len(t_s), bool)
        take.streams[name] = Samples(spec, t_s, sent_s, np.array(values), kept, counted)

    for name, usual_ms in CAMERA_DELAY_MS.items():
        on_wrist, true_s = name == "wrist/color", beat(camera_hz)
        camera = Camera(on_wrist, 160, 120, seed, False)
        frames = [
            camera.capture(1 + at_s - lag_s * on_wrist, number)["color"].copy()
            for number, at_s in enumerate(true_s.tolist())
        ]
        # One camera has a clock and a frame counter; the other is stamped by a busy program.
        t_s = true_s + random.uniform(-1, 1, len(true_s)) * (0.0005 if on_wrist else 0.005)
        delay_s = usual_ms / 1e3 + random.uniform(-0.01, 0.01, len(t_s))
        size = {"width": 160, "height": 120}
        stream(name, t_s, delay_s, frames, on_wrist, kind="color", rate_hz=camera_hz, **size)

    t_s = beat(100)
    t_s = np.sort(
        t_s + random.exponential(0.001, len(t_s)) + (random.random(len(t_s)) < 0.005) * 0.03
    )
    joints = {"kind": "joints", "names": JOINT_NAMES, "unit": "rad", "rate_hz": 100}
    joints["limits"] = dict.fromkeys(JOINT_NAMES, (-LIMIT_RAD, LIMIT_RAD))
    for channel, grip, moment, after_s in (
        ("state", "gripper", arm.actual, 0),
        ("command", "gripper_command", arm.commanded, 1e-4),
    ):
        moments = [moment(seed, 1 + at_s) for at_s in t_s.tolist()]
        stream(
            f"arm/{channel}", t_s + after_s, 0.001, [now.joints for now in moments], False, **joints
        )
        openings = [[now.opening] for now in moments]
        stream(f"arm/{grip}", t_s + after_s, 0.001, openings, False, kind="gripper", rate_hz=100)
    t_s = beat(200)
    stream("imu/imu", t_s, 0.002, random.normal(size=(len(t_s), 6)), True, kind="imu", rate_hz=200)
    metadata.baselines.delay_ms.update(dict.fromkeys(take.streams, 1.0) | CAMERA_DELAY_MS)
    return take


class Played(NamedTuple):
    assessment: Assessment
    qa: QaResult
    raised: dict[tuple[str, str], set[str]]
    """The causes that the live monitor raised, by check and severity."""


def play(take: Take, data: Path) -> Played:
    """The frames are measured, but not encoded."""
    specs = paired({name: samples.spec for name, samples in take.streams.items()})
    metadata = replace(take.metadata, id=new_id(START_NS))
    writer = EpisodeWriter(data, metadata, specs, "h264")
    reports: dict[int, dict[str, Arrivals]] = defaultdict(lambda: dict.fromkeys(specs, Arrivals()))
    for name, samples in take.streams.items():
        writer.note_stream(name, info=samples.info)
        analyzer, last = FrameAnalyzer(samples.spec), -1
        for seq, number in enumerate(np.flatnonzero(samples.kept).tolist()):
            t_ns, sent_ns = (
                START_NS + round(at_s[number] * 1e9) for at_s in (samples.t_s, samples.sent_s)
            )
            value, stats, preview = samples.values[number], FrameStats(), b""
            if samples.spec.is_image:
                stats, preview = analyzer.measure(value, t_ns)
            content = b"" if samples.spec.is_image else value.astype(float).tobytes()
            lost, last = Lost(device=(number - last - 1) * bool(samples.counted and seq)), number
            row = pack_row(t_ns, sent_ns, sent_ns, seq, ABSENT, ABSENT, *lost, *stats)
            writer.append(name, row, content, preview)
            report = reports[max(0, (sent_ns - START_NS) // _REPORT_PERIOD_NS) + 1]
            news = row, content, preview_record(row, preview)
            report[name] = Arrivals(*map(add, report[name][:3], news, strict=True), samples.info)

    live, raised = Live(specs, Profile()), defaultdict(set)
    live.begin(in_take=True)
    for number in range(1, round(take.seconds * 1e9 / _REPORT_PERIOD_NS) + 1):
        output = live.update(reports[number], START_NS + number * _REPORT_PERIOD_NS, metadata)
        assert not output.errors, "".join(output.errors.values())
        for finding in live.findings:
            raised[finding.check, finding.severity].add(finding.cause)
    writer.note(stop_ns=START_NS + round(take.seconds * 1e9), interrupted=None)
    writer.commit()
    assessment = assess(EpisodeReader(seal(writer.journal) or data), verify=False)
    assert not assessment.output.errors, "".join(assessment.output.errors.values())
    return Played(assessment, assessment.result(metadata.baselines), dict(raised))
