"""Plays a seeded take of the simulated rig through the recorder's intake and both monitors.

No time passes: the samples carry their times, with the jitter of a real rig.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rig import tap
from rig.catalog.episode import Episode
from rig.drivers.simulated import arm
from rig.drivers.simulated.camera import Camera
from rig.drivers.simulated.sim import JOINT_NAMES
from rig.episode.layout import new_id
from rig.episode.metadata import EpisodeMetadata
from rig.episode.pairing import paired
from rig.episode.seal import seal
from rig.episode.writer import EpisodeWriter
from rig.quality.judge import judge
from rig.quality.limits import Profile
from rig.quality.live import Live
from rig.recorder.loop import REPORT_PERIOD_NS
from rig.recorder.pixels import frame_encoder
from rig.recorder.receiver import StreamReceiver
from rig.streams import StreamSpec, role_from_name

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

    def during(self, from_s: float, for_s: float) -> NDArray[np.bool_]:
        return (self.t_s >= from_s) & (self.t_s < from_s + for_s)


@dataclass
class Take:
    seconds: float
    rate_hz: float
    streams: dict[str, Samples] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    baselines: dict[str, Any] = field(default_factory=dict)


def simulate(
    seed: int, rate_hz: float = 30, camera_hz: float = 30, seconds: float = 10, lag_s: float = 0
) -> Take:
    """`lag_s` delays the wrist camera's pictures behind its stamps."""
    random, take = np.random.default_rng(seed), Take(seconds, rate_hz)

    def beat(hz: float) -> NDArray[np.float64]:
        return np.arange(
            -0.5 + random.uniform(0, 1 / hz), seconds, random.uniform(0.997, 1.003) / hz
        )

    def add(name: str, t_s: Any, delay_s: Any, values: Any, counted: bool, **table: Any) -> None:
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
        add(name, t_s, delay_s, frames, on_wrist, kind="color", rate_hz=camera_hz, **size)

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
        add(f"arm/{channel}", t_s + after_s, 0.001, [it.joints for it in moments], False, **joints)
        openings = [[it.opening] for it in moments]
        add(f"arm/{grip}", t_s + after_s, 0.001, openings, False, kind="gripper", rate_hz=100)
    t_s = beat(200)
    add("imu/imu", t_s, 0.002, random.normal(size=(len(t_s), 6)), True, kind="imu", rate_hz=200)
    take.baselines["delay_ms"] = dict.fromkeys(take.streams, 1.0) | CAMERA_DELAY_MS
    return take


def play(take: Take, data: Path) -> tuple[dict[str, Any], dict[tuple[str, str], float]]:
    """The stored verdict, and when the live monitor first raised each check at each severity."""
    specs = paired({name: samples.spec for name, samples in take.streams.items()})
    attrs = {"id": new_id(START_NS), "start_ns": START_NS, "rate_hz": take.rate_hz}
    attrs |= {"reference": "overhead/color", "origin": "simulated", "baselines": take.baselines}
    attrs |= take.attrs
    writer = EpisodeWriter(data, msgspec.convert(attrs, EpisodeMetadata), specs, "h264")
    news: dict[int, Any] = defaultdict(
        lambda: {name: {"rows": b"", "values": b"", "info": {}} for name in specs}
    )
    for name, samples in take.streams.items():
        intake = StreamReceiver(samples.spec, 0)
        encode = frame_encoder(samples.spec, "h264") if samples.spec.is_image else None
        for seq, number in enumerate(np.flatnonzero(samples.kept).tolist()):
            t_ns, sent_ns = (
                START_NS + round(it[number] * 1e9) for it in (samples.t_s, samples.sent_s)
            )
            value, counter = samples.values[number], number if samples.counted else None
            header = tap.Sample(
                name, 1, seq, sent_ns, t_ns, None, None, counter, value.dtype.char, [*value.shape]
            )
            if sample := intake.on_sample(header, value.tobytes(), sent_ns, 0):
                row, content = sample.row(0, sample.lost), value.tobytes()
                writer.append(name, row, encode(value) if encode else content)
                report = news[max(0, (sent_ns - START_NS) // REPORT_PERIOD_NS) + 1][name]
                report["rows"] += row
                report["values"] += b"" if samples.spec.is_image else content

    live, raised_s = Live(specs, Profile(), START_NS), dict[tuple[str, str], float]()
    live.begin(START_NS, in_take=True)
    for number in range(1, round(take.seconds * 1e9 / REPORT_PERIOD_NS) + 1):
        result = live.update(
            news[number], START_NS + number * REPORT_PERIOD_NS, take.baselines, attrs
        )
        for error in result.errors.values():
            raise error
        for finding in live.findings:
            raised_s.setdefault((finding.check, finding.severity), number * REPORT_PERIOD_NS / 1e9)
    writer.note(stop_ns=START_NS + round(take.seconds * 1e9), interrupted=None)
    writer.commit()
    return judge(Episode(seal(writer.journal) or data)), raised_s
