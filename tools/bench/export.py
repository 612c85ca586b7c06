"""How many times faster than real time `rig export` runs, from its start to its exit.

Three 640x480 cameras at 30 fps, each with its own phase and jitter, show the given video with
sensor noise; 14 joints report state and command at 100 Hz.
"""

import argparse
import json
import tempfile
import time
from itertools import islice
from pathlib import Path

import av
import cv2
import msgspec
import numpy as np

from rig.episode.h264 import GROUP_FRAMES, Encoder, to_i420
from rig.episode.layout import ABSENT, NONE_LOST, FrameStats, new_id, pack_row
from rig.episode.metadata import EpisodeMetadata
from rig.episode.names import QA
from rig.episode.qa import QaResult
from rig.episode.seal import seal
from rig.episode.writer import EpisodeWriter
from rig.storage import checksummed
from rig.streams import StreamSpec
from tools.bench.cost import RIG, cost

CAMERA = StreamSpec(kind="color", width=640, height=480, rate_hz=30, role="state")
JOINTS = StreamSpec(kind="joints", names=list("abcdefghijklmn"), unit="rad", rate_hz=100)
SPECS = {
    **{f"{name}/color": CAMERA for name in ("top", "left", "right")},
    **{f"arm/{role}": JOINTS.model_copy(update={"role": role}) for role in ("state", "command")},
}
JITTER_NS = 300_000
random = np.random.default_rng(0)


def footage(video: Path) -> list[bytes]:
    """Returns whole groups, so that they can be stored in a loop."""
    encoder, packets = Encoder(640, 480, 30), []
    with av.open(str(video)) as container:
        for frame in islice(container.decode(video=0), 150):
            image = cv2.resize(frame.to_ndarray(format="rgb24"), (640, 480))
            noisy = (image + random.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
            packets.append(encoder.encode(to_i420(noisy)))
    return packets[: len(packets) - len(packets) % GROUP_FRAMES]


def store(
    data: Path,
    start_ns: int,
    seconds: int,
    packets: list[bytes],
    specs: dict[str, StreamSpec] = SPECS,
) -> None:
    attrs = {"id": new_id(start_ns), "start_ns": start_ns, "rate_hz": 30, "reference": "top/color"}
    attrs |= {"instruction": "benchmark", "origin": "simulated", "task": None, "operator": None}
    writer = EpisodeWriter(data, msgspec.convert(attrs, EpisodeMetadata), specs, "h264")
    for name, spec in specs.items():
        rate_hz, phase = spec.rate_hz or 0, random.random()
        for number in range(int((seconds + 0.5) * rate_hz)):
            since_ns = ((number + phase) / rate_hz - 0.5) * 1e9 + random.normal(0, JITTER_NS)
            times = [start_ns + int(since_ns)] * 3
            value = packets[number % len(packets)] if spec.is_image else random.random(14).tobytes()
            stats = (
                FrameStats(0.5, 0.9, (1 + random.random()) / 100) if spec.is_image else FrameStats()
            )
            writer.append(name, pack_row(*times, number, ABSENT, ABSENT, *NONE_LOST, *stats), value)
    writer.note(stop_ns=start_ns + seconds * 10**9, interrupted=None)
    writer.commit()
    (seal(writer.journal) / QA).write_bytes(checksummed.dumps(QaResult(verdict="pass")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to rig export.")
    parser.add_argument("video", type=Path)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--format", default="lerobot-v3")
    given, others = parser.parse_known_args()
    packets = footage(given.video)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(given.episodes):
            store(Path(folder, "data"), time.time_ns() + number * 10**12, given.seconds, packets)
        out = Path(folder, "out")
        took = cost(
            *RIG, "export", f"{folder}/data", "--format", given.format, "--out", out, *others
        )
        summary = json.loads((out / "manifest.json").read_text())
    recorded_s, took_s = summary["hours"] * 3600, took.wall_s
    print(
        f"{given.format}: {recorded_s:.0f} s in {took_s:.2f} s, {recorded_s / took_s:.0f} times "
        f"real time; {summary['copied_frames']} frames copied, {summary['encoded_frames']} "
        f"encoded; {took.cpu_s:.1f} s of CPU; largest process "
        f"{took.peak_mb:.0f} MB"
    )


if __name__ == "__main__":
    main()
