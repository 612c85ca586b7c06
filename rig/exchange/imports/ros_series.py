"""One pass over a bag, which sorts its messages into series: one for each stream to be."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from compression import zstd
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from rig.exchange.imports.ros_files import ZSTD_MAGIC
from rig.exchange.imports.ros_realsense import RealSenseSettings
from rig.exchange.imports.ros_records import Channel, Record, decompressed
from rig.ros.images import IMAGE_TYPES
from rig.ros.messages import MalformedError, Message, MessageError, decode, stamp_ns
from rig.ros.numbers import Numbers, numbers_of
from rig.ros.topics import holds_numbers, is_chatter
from rig.ros.transforms import FrameTracker, Link, is_static, links_of

_MAX_SERIES_OF_A_TOPIC = 64
_MAX_SHAPES_OF_A_TOPIC = 4
_MAX_NS = 3 * 10**18  # the year 2065; three of them still fit 64 bits


class Source(NamedTuple):
    """A topic, or a field of it, or `PARENT:FRAME` of /tf."""

    topic: str
    field: str = ""

    def __str__(self) -> str:
        return f"{self.topic}:{self.field}" if self.field else self.topic


@dataclass(eq=False)
class Series:
    """The messages of one source about the same things, such as the same joints."""

    source: Source
    channel: Channel
    first: Numbers | None
    """Says what the columns are. None for pictures."""
    frames: tuple[str, ...] = ()
    """The parent and the child of a transform."""
    times_ns: list[tuple[int, int, int]] = field(default_factory=list)
    """Of each sample: its receipt, its stamp, and `Numbers.after_ns`."""
    samples: list[Any] = field(default_factory=list)
    """Rows of numbers; or for pictures, which would not fit in memory, functions that read them."""

    def in_order(self) -> Series:
        """By receipt: a file's chunks may overlap."""
        order = sorted(range(len(self.samples)), key=lambda index: self.times_ns[index][0])
        self.times_ns = [self.times_ns[index] for index in order]
        self.samples = [self.samples[index] for index in order]
        return self


def _content(record: Record) -> bytes | memoryview:
    content = record.read()
    if record.channel.type.encoding == "cdr" and content[:4] == ZSTD_MAGIC:
        with suppress(zstd.ZstdError):  # ros2 bag record --compression-mode message
            return decompressed(bytes(content), "zstd")
    return content


def _message(record: Record) -> Message:
    return decode(record.channel.type, _content(record))


class BagContent:
    def __init__(self, chosen: Iterable[Source], hash_message: Callable[[Any], None]) -> None:
        self.topics: dict[str, str] = {}
        """The type of each topic that has messages."""
        self.end_ns = 0
        self.camera_infos: dict[str, Message] = {}
        self.realsense = RealSenseSettings()
        self.refusals: dict[Source, MessageError] = {}
        self.refused: Counter[Source] = Counter()
        self.unread: set[str] = set()
        self._series: dict[Source, dict[Any, Series]] = defaultdict(dict)
        self._overfull: set[Source] = set()
        self._chosen, self._hash_message = list(dict.fromkeys(chosen)), hash_message
        self._trackers = {
            source: FrameTracker(*source.field.split(":", 1))
            for source in self._chosen
            if ":" in source.field
        }

    def series(self) -> list[Series]:
        kept = sorted(self._series.keys() - self._overfull)
        return [series.in_order() for source in kept for series in self._series[source].values()]

    def add(self, record: Record) -> None:
        topic, message_type = record.channel.topic, record.channel.type
        if topic not in self.topics:
            self._hash_message(repr(tuple(message_type)).encode())
        self.topics[topic] = message_type.name
        self._hash_message(f"{topic} {record.received_ns}".encode(errors="replace"))
        self._hash_message(record.read())
        message = None
        for source, take in self._takers(record):
            try:
                if not 0 <= record.received_ns < _MAX_NS:
                    raise MalformedError("has a time that is decades away")
                self.end_ns = max(self.end_ns, record.received_ns)
                message = message or _message(record)
                take(source, record, message)
            except MessageError as error:
                self.refusals.setdefault(source, error)
                self.refused[source] += 1

    def _takers(self, record: Record) -> list[tuple[Source, Callable[..., None]]]:
        """What is made of a message, by its topic and type."""
        topic, message_type = record.channel.topic, record.channel.type
        whole, name = Source(topic), message_type.short_name
        if self.realsense.owns(topic) and name != "CameraInfo":
            return [(whole, self._realsense_setting)] if self.realsense.wants(topic) else []
        if name in IMAGE_TYPES:
            return [(whole, self._picture)]
        if name == "CameraInfo":
            return [] if topic in self.camera_infos else [(whole, self._camera_info)]
        if name.lower() == "tfmessage":
            tree = topic.removesuffix("_static")
            followed = [(source, self._frame) for source in self._trackers if source.topic == tree]
            if is_static(topic) and not followed:
                self.unread.add(topic)
            return followed or ([] if is_static(topic) else [(whole, self._links)])
        sources = [source for source in self._chosen if source.topic == topic]
        if name == "JointState":
            sources += [whole, Source(topic, "velocity"), Source(topic, "effort")]
        elif not sources and not is_chatter(topic):
            if holds_numbers(message_type.name):
                sources = [whole]
            else:
                self.unread.add(topic)
        return [(source, self._numbers) for source in dict.fromkeys(sources)]

    def _realsense_setting(self, source: Source, _: Record, message: Message) -> None:
        self.realsense.note(source.topic, message)

    def _camera_info(self, source: Source, _: Record, message: Message) -> None:
        self.camera_infos[source.topic] = message

    def _picture(self, source: Source, record: Record, message: Message) -> None:
        self.realsense.note_picture(source.topic, message, _content(record))
        series = self._series[source].setdefault(None, Series(source, record.channel, None))
        self._append(series, record, stamp_ns(message), partial(_message, record))

    def _links(self, source: Source, record: Record, message: Message) -> None:
        for link in links_of(message):
            self._link(source, record, link)

    def _frame(self, source: Source, record: Record, message: Message) -> None:
        try:
            link = self._trackers[source].update(record.channel.topic, message)
        except MessageError as error:  # until each link has been heard
            self.refusals[source] = error
            return
        if link:
            self._link(source, record, link)

    def _link(self, source: Source, record: Record, link: Link) -> None:
        frames = link.parent, link.child
        series = self._series_of(source, record, frames, Numbers(link.pose, "pose"), frames)
        self._append(series, record, link.stamp_ns, link.pose)

    def _numbers(self, source: Source, record: Record, message: Message) -> None:
        child = getattr(message, "child_frame_id", None)
        parent = getattr(getattr(message, "header", None), "frame_id", "")
        frames = (str(parent), str(child)) if child is not None else ()
        for numbers in numbers_of(message, source.field):
            if not len(numbers.values):
                continue
            # Publishers list joints in any order, and several may share a topic.
            named = numbers.joints or numbers.fields
            about = frozenset(named), len(numbers.values), numbers.kind, frames
            series = self._series_of(source, record, about, numbers, frames)
            values = numbers.values
            if series.first and named != (first := series.first.joints or series.first.fields):
                values = values[[named.index(name) for name in first]]
            self._append(series, record, stamp_ns(message), values, numbers.after_ns)

    def _series_of(
        self, source: Source, record: Record, about: Any, numbers: Numbers, frames: tuple[str, ...]
    ) -> Series:
        known = self._series[source]
        if about not in known:
            is_named = numbers.joints or frames
            if len(known) >= (_MAX_SERIES_OF_A_TOPIC if is_named else _MAX_SHAPES_OF_A_TOPIC):
                self._overfull.add(source)
                what = "frames or sets of joints" if is_named else "lengths of message"
                raise MessageError(f"has over {len(known)} different {what}")
            known[about] = Series(source, record.channel, numbers, frames)
        return known[about]

    @staticmethod
    def _append(series: Series, record: Record, stamp: int, sample: Any, after_ns: int = 0) -> None:
        if max(abs(stamp), after_ns) >= _MAX_NS:
            stamp = after_ns = 0
        series.times_ns.append((record.received_ns, stamp, after_ns))
        series.samples.append(sample)
