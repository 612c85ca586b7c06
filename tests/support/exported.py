"""Episodes whose every sample tells its own number, and the check that an export kept them."""

from typing import NamedTuple

import msgspec
import numpy as np

from rig.catalog.episode import Episode
from rig.episode.labels import add_label, new_label
from rig.episode.layout import ABSENT, NONE_LOST, FrameStats, new_id, pack_row
from rig.episode.metadata import EpisodeMetadata
from rig.episode.seal import seal
from rig.episode.writer import EpisodeWriter, encoding_of
from rig.recorder.pixels import frame_encoder
from rig.storage import checksummed
from rig.streams import StreamSpec
from tests.support.harness import numbered_frame
from tests.support.stored import START_NS

CAMERA = StreamSpec(kind="color", width=64, height=48, rate_hz=30, role="state")
JOINTS = StreamSpec(kind="joints", names=["pan", "lift"], unit="deg", rate_hz=100, role="state")
RIG = {
    "top/color": CAMERA,
    "wrist/color": CAMERA,
    "arm/state": JOINTS,
    "arm/command": JOINTS.model_copy(update={"role": "command"}),
}
PASSED = {"verdict": "pass"}
LEAD_NS = 200_000_000


def value_of(spec, number):
    if spec.kind == "color":
        return numbered_frame(number, spec.width, spec.height)
    if spec.kind == "depth":
        return np.full(spec.shape, 1000 + number, np.uint16)
    return number + np.arange(len(spec.names)) / 8 + 0.5 * (spec.role == "command")


def record(
    data, minute=0, seconds=1.0, specs=RIG, rates=(), drops=(), color="h264", info=(),
    labels=(), qa=PASSED, value=value_of, events=(), noted=(), stamp=int,
    outcome="success", **attrs,
):  # fmt: skip
    """A sample's number is its place on its device's beat, plus 100 for each `minute`.

    `rates` are the true ones where they differ from the declared; `drops` are places.
    `events` are the seconds since the start of each stream without a rate, and `stamp` makes
    their timestamps from the true ones. `noted` are further attributes, by stream.
    """
    start_ns = START_NS + minute * 60 * 10**9
    stop_ns = start_ns + int(seconds * 1e9)
    usual = {"id": new_id(start_ns), "start_ns": start_ns, "rate_hz": 30, "rig": "cell-1"}
    usual["reference"] = next((name for name, spec in specs.items() if spec.is_image), None)
    usual |= {"task": "stack", "instruction": "stack", "operator": None, "robot": "so101"}
    usual |= {"origin": "simulated", "source": "simulation"}
    writer = EpisodeWriter(data, msgspec.convert(usual | attrs, EpisodeMetadata), specs, color)
    for order, (name, spec) in enumerate(specs.items()):
        encode = frame_encoder(spec, encoding_of(spec, color)) if spec.is_image else bytes
        if spec.rate_hz:
            period_ns = 1e9 / dict(rates).get(name, spec.rate_hz)
            first_ns = start_ns - LEAD_NS + (order + 1) * 10**6
            places = range(int((stop_ns - first_ns) / period_ns) + 1)
            times_ns = [first_ns + round(place * period_ns) for place in places]
        else:
            times_ns = [start_ns + round(t_s * 1e9) for t_s in dict(events).get(name, ())]
        writer.note_stream(name, info=dict(info).get(name, {}), **dict(noted).get(name, {}))
        for place, sent_ns in enumerate(times_ns):
            if place not in dict(drops).get(name, ()):
                t_ns, number = sent_ns if spec.rate_hz else stamp(sent_ns), place + 100 * minute
                times = t_ns, sent_ns, sent_ns
                row = pack_row(*times, number, ABSENT, ABSENT, *NONE_LOST, *FrameStats())
                writer.append(name, row, encode(value(spec, number)))
    if outcome:
        writer.label(new_label("outcome", outcome, attrs.get("operator")))
    writer.note(stop_ns=stop_ns, interrupted=attrs.get("interrupted"))
    writer.commit()
    path = seal(writer.journal)
    for label in labels:
        add_label(path, new_label(*label, *[None] * (3 - len(label))))
    if qa:
        (path / "qa.json").write_bytes(checksummed.dumps(qa))
    return Episode(path)


def awkward_episodes(data):
    """A clean take; drops in every stream; cameras off their rate; a trim inside a group."""
    drops = {"top/color": (12, 21, 22, 23, 30), "wrist/color": (17, 40, 41)}
    drops["arm/state"] = range(110, 125)
    trim_ns = START_NS + 3 * 60 * 10**9
    trim = {"start_ns": trim_ns + 410_000_000, "stop_ns": trim_ns + 1_500_000_000}
    return [
        record(data, 0),
        record(data, 1, 2, drops=drops, task="sort", instruction="sort the blöcke"),
        record(data, 2, 4, rates={"top/color": 29.97, "wrist/color": 30.4}),
        record(data, 3, 2, labels=[("trim", trim)]),
    ]


class Read(NamedTuple):
    """An exported episode as a reader returned it."""

    top: list
    wrist: list
    state: list
    action: list
    t_ns: list
    stream_t_ns: list
    repeated: list
    task: str | None = None


def check_alignment(episodes, reads, stride=1):
    """Each row holds what its step names, and the row before's sample where it names none."""
    assert len(reads) == len(episodes)
    for episode, read in zip(episodes, reads, strict=True):
        (start_ns, stop_ns), t_ns = episode.kept_ns, episode.steps.t_ns
        steps = [k for k in range(0, len(t_ns), stride) if start_ns <= t_ns[k] <= stop_ns]
        assert list(read.t_ns) == t_ns[steps].tolist()
        repeated = np.zeros(len(steps), bool)
        for column, (name, spec) in enumerate(RIG.items()):
            stream, samples = episode.streams[name], episode.steps.index(name)[steps].tolist()
            for row, sample in enumerate(samples):
                if sample < 0 or (row and spec.is_image and sample == samples[row - 1]):
                    samples[row], repeated[row] = samples[row - 1], True
            numbers = stream.column("seq")[samples].tolist()
            wanted = (
                numbers
                if spec.is_image
                else [value_of(spec, number).tolist() for number in numbers]
            )
            assert np.asarray(read[column]).tolist() == wanted, (episode.id, name)
            assert [row[column] for row in read.stream_t_ns] == stream.t_ns[samples].tolist()
        assert list(read.repeated) == repeated.tolist()
        assert read.task in (None, episode.instruction)
