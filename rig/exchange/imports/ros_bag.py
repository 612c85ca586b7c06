"""ROS 1 and ROS 2 bags and MCAP files. A recording is one episode; each stream keeps its times."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from rig.errors import FatalError, RigError
from rig.exchange.imports import ros_files
from rig.exchange.imports.description import UNDESCRIBED, Description, OptionError
from rig.exchange.imports.own_provenance import parse_provenance, restore_labels
from rig.exchange.imports.ros_images import intrinsics, pictures_of
from rig.exchange.imports.ros_numbers import Roles, add_numbers
from rig.exchange.imports.ros_series import BagContent, Series, Source
from rig.exchange.imports.ros_times import timed
from rig.exchange.imports.take import Listing, Take
from rig.exchange.source_errors import UnsupportedError
from rig.ros.images import MILLIMETRE_M, ImageDecoder
from rig.ros.messages import MalformedError, MessageError
from rig.ros.topics import absolute, camera_name
from rig.settings import nearest
from rig.streams import StreamSpec

_STEPS_HZ = 30  # without a camera to follow


def list_episodes(path: Path) -> Listing:
    return Listing({"": None})


@contextmanager
def read(
    path: Path,
    where: Sequence[Path] | None,
    rate_hz: float | None,
    description: Description = UNDESCRIBED,
) -> Iterator[Take]:
    """`where` has the parts of a recording that was split."""
    take, messages = Take(_STEPS_HZ), hashlib.sha256()
    states, commands = _sources(description.state), _sources(description.command)
    content = BagContent([*states, *commands], messages.update)
    with ExitStack() as stack:
        _read_parts(take, content, path, where, stack)
        found = content.series()
        _require(content, found, [*states, *commands])
        _note_omissions(take, content, found)
        if content.topics and not (found or take.missing):
            raise UnsupportedError(
                f"it holds no messages that rig reads ({'; '.join(take.notes):.400})"
            )
        foreign = []
        for series in found:
            if series.first is None:
                with take.reading(series.source.topic):
                    _add_images(take, content, series, description.depth_scale_m)
            elif (own := _exported(series)) and not (states or commands):
                _add_exported(take, series, *own)
            else:
                foreign.append(series)
        add_numbers(take, foreign, Roles(states, commands), content.end_ns)
        rates_hz = [(track.spec.kind, track.spec.rate_hz) for track in take.tracks.values()]
        cameras_hz = [hz for kind in ("color", "depth") for of, hz in rates_hz if of == kind and hz]
        fastest_hz = max((hz for _, hz in rates_hz if hz), default=_STEPS_HZ)
        take.rate_hz = rate_hz or next(iter(cameras_hz), min(fastest_hz, _STEPS_HZ))
        take.content = [[messages.digest()]]  # the same whichever topics are chosen
        yield take


def _sources(words: Sequence[str]) -> list[Source]:
    parts = (word.partition(":") for word in words)
    return [Source(absolute(topic), field.strip()) for topic, _, field in parts]


def _read_parts(
    take: Take, content: BagContent, path: Path, where: Sequence[Path] | None, stack: ExitStack
) -> None:
    if path.is_dir():
        parts, absent = ros_files.parts_of(path)
    else:
        parts = list(where or [path])
        absent = ros_files.absent_between(parts)
    take.missing += [f"{name} of the recording is missing" for name in absent]
    for part in parts:
        try:
            file = ros_files.open_file(part, stack)
            for record in file.records():
                content.add(record)
        except RigError as error:
            if len(parts) == 1:
                raise
            take.missing.append(f"a part of the recording cannot be read: {error}")
            continue
        if provenance := parse_provenance(file.metadata.get("rig", {}).get("provenance", "")):
            restore_labels(take, provenance)
        if file.is_cut_off:
            take.missing.append(f"{part.name} was cut off; its whole messages are kept")
            take.interrupted = f"{part.name} was cut off"
        if file.damaged_chunks:
            take.missing.append(f"{part.name} is damaged, and the messages there are lost")


def _require(content: BagContent, found: list[Series], chosen: list[Source]) -> None:
    """What the user named must be there."""
    for source in chosen:
        if chosen.count(source) > 1:
            raise FatalError(
                f"{source} is named twice", "give each topic to --state or --command once"
            )
        if source.topic not in content.topics:
            raise OptionError(
                f"it has no topic {source.topic}", nearest(source.topic, content.topics)
            )
        if not any(series.source == source and series.first for series in found):
            why = content.refusals.get(source) or "holds no numbers"
            raise OptionError(f"{source.topic} {why}")


def _note_omissions(take: Take, content: BagContent, found: list[Series]) -> None:
    if content.unread:
        topics = ", ".join(sorted(content.unread))
        take.notes.append(f"topics of other types are left out: {topics}")
    kept = {series.source for series in found}
    for source, count in sorted(content.refused.items()):
        error = content.refusals[source]
        if source.field and content.refusals.get(Source(source.topic)):  # said of the topic itself
            continue
        if source in kept or isinstance(error, MalformedError):
            take.missing.append(f"{count} of the messages of {source} are lost: it {error.what}")
        else:
            take.leave_out(str(source), f"it {error.what}")


def _exported(series: Series) -> tuple[str, StreamSpec] | None:
    """The name and declaration that `rig export` gave the channel."""
    metadata = series.channel.metadata
    with suppress(KeyError, ValueError, RecursionError):
        spec = StreamSpec.model_validate(json.loads(metadata["rig.spec"]))
        width = len(series.first.values) if series.first else 0
        if metadata["rig.stream"].count("/") == 1 and len(spec.names) == width:
            return metadata["rig.stream"], spec
    return None


def _add_exported(take: Take, series: Series, name: str, spec: StreamSpec) -> None:
    if not series.source.field:
        values = np.array(series.samples, np.float64)
        timing = timed(take, series)._replace(rate_hz=spec.rate_hz, time_source=spec.time_source)
        keys = spec.model_dump(exclude_unset=True, exclude={"rate_hz", "time_source"})
        take.add_numbers(series.source.topic, name, timing, values, **keys)


def _add_images(take: Take, content: BagContent, series: Series, given_m: float | None) -> None:
    topic, own = series.source.topic, _exported(series)
    scale_m = (
        (own and own[1].scale_m) or content.realsense.scale_m(topic) or given_m or MILLIMETRE_M
    )
    try:
        kept, frames, shape, encoding, is_video = pictures_of(series, ImageDecoder(scale_m))
    except MalformedError as error:
        take.missing.append(f"the pictures of {topic} are lost: it {error.what}")
        return
    except MessageError as error:
        take.leave_out(topic, f"it {error.what}")
        return
    is_depth, is_float = len(shape) == 2, "FC1" in encoding
    if is_depth and not ("depth" in topic.lower() or "C1" in encoding or own):
        take.leave_out(topic, "it is 16-bit grey, and not named as depth")
        return
    if is_float and not own:
        most_m = 0xFFFF * scale_m
        take.notes.append(
            f"{topic} is rounded to {scale_m:g} m; beyond {most_m:.0f} m it has no reading"
        )
    if undecoded := len(series.samples) - len(kept):
        take.notes.append(f"{undecoded} messages of {topic} give no picture, as before a key frame")
    timing = timed(take, series).subset(kept)
    if is_video:  # video may be sent in another order than it is shown
        timing = timing._replace(t_ns=np.sort(timing.t_ns))
    if own:
        timing = timing._replace(rate_hz=own[1].rate_hz, time_source=own[1].time_source)
    camera = own[0].partition("/")[0] if own else camera_name(topic)
    track = take.add_images(topic, camera, timing, frames, shape, scale_m if is_depth else None)
    if lens := intrinsics(topic, shape, content):
        track.facts["intrinsics"] = lens
