"""An MCAP file of ROS 2 messages for each episode: every stream at its own rate and true times."""

import heapq
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rig.catalog.episode import Episode
from rig.episode.layout import Times
from rig.errors import RigError, import_extra
from rig.exchange.export import ros_messages
from rig.exchange.export.episode_job import PROVENANCE, EpisodeJob, ExportedEpisode
from rig.exchange.export.framing import picture
from rig.exchange.export.intrinsics import fitted, reported_intrinsics
from rig.exchange.export.layout import Capabilities, Layout, topics
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.ros_messages import TYPES
from rig.exchange.export.rows import capture_times, kept_steps
from rig.exchange.export.staging import Staging
from rig.exchange.export.video import packets
from rig.streams import StreamSpec

mcap = import_extra("mcap.writer", "mcap", "ros")

CAPABILITIES = Capabilities(has_rows=False, depth="exact")
_FILE = "episode.mcap"


class _Message(NamedTuple):
    t_ns: int
    topic: str
    stream: str
    sample: int
    content: Any


def _chosen_samples(episode: Episode, job: EpisodeJob) -> dict[str, Times]:
    """Returns those that the steps name, and without --rate all others inside the trim."""
    start_ns, stop_ns, chosen = job.kept.start_ns, job.kept.stop_ns, {}
    stored = {name: job.layout.stored[name] for name in job.layout.specs}
    _, indices = kept_steps(episode, job, stored.values())
    for name, own in stored.items():
        t_ns, index = capture_times(episode, own, job.layout), indices[own]
        wanted = (t_ns >= start_ns) & (t_ns <= stop_ns) & (job.options.rate_hz is None)
        wanted[index[index >= 0]] = True
        samples = np.flatnonzero(wanted)
        chosen[name] = samples[np.argsort(t_ns[samples], kind="stable")]
    return chosen


def _messages(
    episode: Episode, name: str, samples: Times, topic: str, job: EpisodeJob, tally: Counter[str]
) -> Iterator[_Message]:
    stream = episode.streams[job.layout.stored[name]]
    spec, frame_id = job.layout.specs[name], topic[1:].replace("/", "_")
    fit, times_ns = (
        job.layout.fits.get(name, "stretch"),
        capture_times(episode, stream.name, job.layout),
    )
    intrinsics = spec.is_image and fitted(reported_intrinsics(stream), stream.spec, spec, fit)
    is_video = stream.metadata.encoding == "h264"
    coded = packets(stream, samples, spec, job.options.rate_hz or spec.rate_hz or 30, tally, fit)
    values = np.empty((0, 0)) if spec.is_image else stream[samples]
    for place, sample in enumerate(samples.tolist()):
        t_ns = int(times_ns[sample])
        if is_video:
            message = ros_messages.video(t_ns, frame_id, next(coded)[0])
        elif spec.is_image:
            message = ros_messages.image(t_ns, frame_id, spec, picture(stream, sample, spec, fit))
        else:
            message = ros_messages.numbers(t_ns, frame_id, spec, values[place])
        if intrinsics:
            info = ros_messages.camera_info(t_ns, frame_id, intrinsics)
            yield _Message(t_ns, f"{topic}/camera_info", name, sample, info)
        yield _Message(t_ns, f"{topic}/image" if spec.is_image else topic, name, sample, message)


def _add_channel(writer: Any, message: _Message, spec: StreamSpec, schemas: dict[str, int]) -> int:
    kind = message.content.__msgtype__
    if kind not in schemas:
        definition, _ = TYPES.generate_msgdef(kind, ros_version=2)
        schemas[kind] = writer.register_schema(kind, "ros2msg", definition.encode())
    metadata = {"rig.stream": message.stream, "rig.spec": json.dumps(spec.to_json())}
    metadata["offered_qos_profiles"] = ""
    channel: int = writer.register_channel(message.topic, "cdr", schemas[kind], metadata)
    return channel


def write_episode(episode: Episode, job: EpisodeJob) -> Counts:
    samples, tally = _chosen_samples(episode, job), Counter[str]()
    streams = [
        _messages(episode, name, samples[name], topic, job, tally)
        for name, topic in topics(samples).items()
        if len(samples[name])
    ]
    if not streams:
        raise RigError("it has no sample in the part that is kept; discard it, or change --stream")
    channels: dict[str, int] = {}
    schemas: dict[str, int] = {}
    with (job.folder / _FILE).open("wb") as file:
        writer = mcap.Writer(file)
        writer.start(profile="ros2")
        writer.add_metadata("rig", {"provenance": (job.folder / PROVENANCE).read_text()})
        for message in heapq.merge(*streams, key=lambda message: message.t_ns):
            if message.topic not in channels:
                spec = job.layout.specs[message.stream]
                channels[message.topic] = _add_channel(writer, message, spec, schemas)
            encoded = bytes(TYPES.serialize_cdr(message.content, message.content.__msgtype__))
            writer.add_message(
                channels[message.topic], message.t_ns, encoded, message.t_ns, message.sample
            )
            tally["messages"] += 1
        writer.finish()
    return msgspec.convert(dict(tally), Counts)


def merge(episodes: list[ExportedEpisode], layout: Layout, staging: Staging) -> None:
    for number, episode in enumerate(episodes):
        staging.adopt(episode, _FILE, f"episode_{number:06d}.mcap")


def notes(entries: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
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
    rigs = {(own.robot, frozenset((n, s.shape) for n, s in own.specs.items())) for own in layouts}
    if len(rigs) > 1:
        yield "the episodes come from unlike rigs; each file has its own topics"
