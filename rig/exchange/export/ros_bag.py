"""An MCAP file of ROS 2 messages for each episode: every stream at its own rate and true times."""

import heapq
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from mcap.writer import Writer

from rig.catalog.episode import Episode
from rig.episode.layout import Times
from rig.episode.stream import Stream
from rig.errors import RigError
from rig.exchange.export import ros_messages
from rig.exchange.export.intrinsics import reported_intrinsics
from rig.exchange.export.layout import Layout, topics
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.options import Options
from rig.exchange.export.parts import PROVENANCE, Order, Part
from rig.exchange.export.ros_messages import TYPES
from rig.exchange.export.rows import kept_steps
from rig.exchange.export.staging import Staging
from rig.exchange.export.video import packets, picture
from rig.streams import StreamSpec

_FILE = "episode.mcap"


class _Entry(NamedTuple):
    t_ns: int
    topic: str
    stream: str
    sample: int
    message: Any


def _chosen_samples(episode: Episode, order: Order) -> dict[str, Times]:
    """Those that the steps name, and without --rate all others inside the trim."""
    (start_ns, stop_ns), chosen = episode.kept_ns, {}
    for name, index in kept_steps(episode, order.layout.rate_hz, order.layout.specs)[1].items():
        t_ns = episode.streams[name].t_ns
        wanted = (t_ns >= start_ns) & (t_ns <= stop_ns) & (order.options.rate_hz is None)
        wanted[index[index >= 0]] = True
        samples = np.flatnonzero(wanted)
        chosen[name] = samples[np.argsort(t_ns[samples], kind="stable")]
    return chosen


def _entries(
    stream: Stream, samples: Times, topic: str, order: Order, tally: Counter[str]
) -> Iterator[_Entry]:
    spec, frame_id = order.layout.specs[stream.name], topic[1:].replace("/", "_")
    lens = spec.is_image and reported_intrinsics(stream, spec)
    is_video = stream.metadata.encoding == "h264"
    coded = packets(stream, samples, spec, order.options.rate_hz or spec.rate_hz or 30, tally)
    values = np.empty((0, 0)) if spec.is_image else stream[samples]
    for place, sample in enumerate(samples.tolist()):
        t_ns = int(stream.t_ns[sample])
        if is_video:
            message = ros_messages.video(t_ns, frame_id, next(coded)[0])
        elif spec.is_image:
            message = ros_messages.image(t_ns, frame_id, spec, picture(stream, sample, spec))
        else:
            message = ros_messages.numbers(t_ns, frame_id, spec, values[place])
        if lens:
            info = ros_messages.camera_info(t_ns, frame_id, lens)
            yield _Entry(t_ns, f"{topic}/camera_info", stream.name, sample, info)
        yield _Entry(
            t_ns, f"{topic}/image" if spec.is_image else topic, stream.name, sample, message
        )


def _add_channel(writer: Writer, entry: _Entry, spec: StreamSpec, schemas: dict[str, int]) -> int:
    kind = entry.message.__msgtype__
    if kind not in schemas:
        definition, _ = TYPES.generate_msgdef(kind, ros_version=2)
        schemas[kind] = writer.register_schema(kind, "ros2msg", definition.encode())
    metadata = {"rig.stream": entry.stream, "rig.spec": json.dumps(spec.to_json())}
    metadata["offered_qos_profiles"] = ""
    channel: int = writer.register_channel(entry.topic, "cdr", schemas[kind], metadata)
    return channel


def write_episode(episode: Episode, order: Order) -> Counts:
    samples, tally = _chosen_samples(episode, order), Counter[str]()
    streams = [
        _entries(episode.streams[name], samples[name], topic, order, tally)
        for name, topic in topics(samples).items()
        if len(samples[name])
    ]
    if not streams:
        raise RigError("it has no sample in the part that is kept; discard it, or change --stream")
    channels: dict[str, int] = {}
    schemas: dict[str, int] = {}
    with (order.folder / _FILE).open("wb") as file:
        writer = Writer(file)
        writer.start(profile="ros2")
        writer.add_metadata("rig", {"provenance": (order.folder / PROVENANCE).read_text()})
        for entry in heapq.merge(*streams, key=lambda it: it.t_ns):
            if entry.topic not in channels:
                spec = order.layout.specs[entry.stream]
                channels[entry.topic] = _add_channel(writer, entry, spec, schemas)
            content = bytes(TYPES.serialize_cdr(entry.message, entry.message.__msgtype__))
            writer.add_message(channels[entry.topic], entry.t_ns, content, entry.t_ns, entry.sample)
            tally["messages"] += 1
        writer.finish()  # type: ignore[no-untyped-call]
    return Counts(repeated_by_stream={}, **tally)


def merge(parts: list[Part], options: Options, layout: Layout, staging: Staging) -> None:
    for number, part in enumerate(parts):
        staging.adopt(part, _FILE, f"episode_{number:06d}.mcap")


def remarks(episodes: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
    foreign = {
        name
        for layout in layouts
        for name, spec in layout.specs.items()
        if ros_messages.is_joint_state(spec) and not set(spec.units) <= {"rad", "m"}
    }
    if foreign:
        yield (
            f"JointState has no units, and the `position` of {', '.join(sorted(foreign))} is not "
            "in radians or metres; each channel's metadata gives the units"
        )
    if len({(it.robot, *((n, *s.shape) for n, s in it.specs.items())) for it in layouts}) > 1:
        yield "the episodes come from unlike rigs; each file has its own topics"
