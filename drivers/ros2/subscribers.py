"""Turns the messages of a bridge into the readings of each declared stream."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.driver import Facts, Reading, Readings
from rig.drivers.ros2.bridge import Bridge, Delivery
from rig.drivers.ros2.drops import DropCounter
from rig.drivers.ros2.settings import TopicStream
from rig.episode.layout import WILD_STAMP_NS
from rig.ros.images import IMAGE_TYPES, MILLIMETRE_M, ImageDecoder, intrinsics_of
from rig.ros.messages import Message, MessageError, decode, stamp_ns, type_of
from rig.ros.numbers import Numbers, in_order, numbers_of
from rig.ros.topics import camera_info_topics
from rig.ros.transforms import FrameTracker
from rig.settings import nearest

QUIET_S = 1.0
"""After this long, a topic that has not appeared is missing, and one that says nothing silent."""
_CHECK_NODE = "check the node that publishes it"
_TICK_S = 0.05
_PREEMPTION_NS = 100_000_000  # for a trajectory's successor to reach us
_LONGEST_STALL_NS = 60 * 10**9  # a node that was on our clock is late, not on another
_YEAR_2000_NS = 946_684_800 * 10**9  # a simulation counts from 0
_CLOCKS = {
    "simulated": (
        "in simulated time",
        "if it is a simulation, give the device use_sim_time = true",
    ),
    "other": ("in simulated time or by another clock", "synchronise the PC that publishes it"),
}


class _OthersMessageError(MessageError):
    """The message is of another publisher on the topic, so that nothing was lost."""


class Fault(NamedTuple):
    warning: str
    remedy: str


class _Sample(NamedTuple):
    stamp_ns: int
    value: NDArray[Any]
    after_ns: int = 0


class Subscriber:
    """One stream. It outlasts a connection, so that what was missed meanwhile is counted."""

    def __init__(self, channel: str, stream: TopicStream, latency_ms: float) -> None:
        self.channel, self.stream = channel, stream
        self.topics = [stream.topic]
        if stream.is_image:
            self.topics += [stream.camera_info or camera_info_topics(stream.topic)[0]]
        elif stream.frame:
            self.topics += [f"{stream.topic}_static"]
        self._images = ImageDecoder(stream.scale_m or MILLIMETRE_M)
        self._frames = FrameTracker(stream.parent_frame, stream.frame)
        self._drops = DropCounter(stream.rate_hz)
        self._latency_ns = round(latency_ms * 1e6)
        self._planned: deque[Reading] = deque()
        """The later points of a trajectory."""
        self._last: _Sample | None = None
        self._heard_s = -np.inf
        self._refusal: Fault | None = None
        self._foreign_stamp_ns: int | None = None
        """The last stamp, if it is of another clock than ours."""
        self._info: dict[str, Any] = {"topic": stream.topic}

    def on_message(self, delivery: Delivery) -> Iterator[Reading]:
        topic, content, received_ns, received_mono_ns = delivery
        try:
            samples = self._samples(topic.name, decode(topic.type, content))
        except MessageError as error:
            self._refusal = Fault(f"{topic.name} {error.what}", error.remedy or _CHECK_NODE)
            if topic.name == self.stream.topic and not isinstance(error, _OthersMessageError):
                self._drops.skip()
            return
        for sample in samples:
            if self._is_repeat(sample):
                continue
            reading = self._timed(sample, received_ns)
            if sample.after_ns:
                self._planned.append(reading)
                continue
            yield from self._due_points(reading.t_ns or 0)
            self._planned.clear()
            self._last, self._heard_s, self._refusal = sample, time.monotonic(), None
            reading = reading._replace(sent_mono_ns=received_mono_ns)
            yield from self._drops.add(reading, sample.stamp_ns or received_ns)

    def on_tick(self) -> Iterator[Reading]:
        yield from self._due_points(time.time_ns() - _PREEMPTION_NS)
        yield from self._drops.overdue()

    def _due_points(self, until_ns: int) -> Iterator[Reading]:
        while self._planned and (t_ns := self._planned[0].t_ns or 0) < until_ns:
            point = self._planned.popleft()
            yield from self._drops.add(point, point.device_ns or t_ns)

    def _samples(self, topic: str, message: Message) -> list[_Sample]:
        stream = self.stream
        if stream.frame:
            link = self._frames.update(topic, message)
            return [_Sample(link.stamp_ns, link.pose)] if link else []
        if topic != stream.topic:
            self._info["intrinsics"] = intrinsics_of(message, stream.topic)
            return []
        if stream.is_image != (type_of(message) in IMAGE_TYPES):
            raise MessageError(f"is a {type_of(message)}, not {stream.kind}", "correct its kind")
        if stream.is_image:
            return [_Sample(*picture) for picture in self._images.decode(message)]
        if len(stream.field) > 1:
            parts = [numbers for path in stream.field for numbers in numbers_of(message, path)[:1]]
            points = [Numbers(np.concatenate([[], *(part.values for part in parts)]))]
        else:
            points = numbers_of(message, *stream.field)
        return [_Sample(stamp_ns(message), self._values(point), point.after_ns) for point in points]

    def _values(self, numbers: Numbers) -> NDArray[np.float64]:
        names = self.stream.joints or self.stream.names
        if names == ["opening"] and len(numbers.joints) == 1:  # a gripper's usual name
            names = list(numbers.joints)
        if (values := in_order(numbers, names)) is None:
            absent = next(name for name in names if name not in numbers.joints)
            raise _OthersMessageError(f"has no joint {absent!r}", nearest(absent, numbers.joints))
        if self.stream.field and np.isnan(values).all():
            raise MessageError(f"leaves {self.stream.field[0]} empty", "choose another field")
        return values * self.stream.scale

    def _is_repeat(self, sample: _Sample) -> bool:
        """Some nodes, such as Piper's, publish their last measurement again at a fixed rate."""
        if not self._last or sample.after_ns or not 0 != sample.stamp_ns == self._last.stamp_ns:
            return False
        return np.array_equal(sample.value, self._last.value)

    def _timed(self, sample: _Sample, received_ns: int) -> Reading:
        stamp_ns = sample.stamp_ns
        was_ours = self._last is not None and self._foreign_stamp_ns is None
        oldest_ns = _LONGEST_STALL_NS if was_ours else WILD_STAMP_NS
        is_ours = -WILD_STAMP_NS < received_ns - stamp_ns < oldest_ns
        self._foreign_stamp_ns = stamp_ns if stamp_ns and not is_ours else None
        self._info["time_source"] = self.stream.time_source if is_ours else "arrival"
        # The recorder takes no latency off a time that it is given.
        t_ns = (stamp_ns if is_ours else received_ns) + sample.after_ns - self._latency_ns
        device_ns = stamp_ns + sample.after_ns if stamp_ns else None
        return Reading(self.channel, sample.value, time.monotonic_ns(), device_ns, t_ns=t_ns)

    def info(self, bridge: Bridge) -> dict[str, Any]:
        """The stream's facts."""
        topic = bridge.topics.get(self.stream.topic)
        return self._info | {"type": topic and topic.type.name, "clock": self._clock(bridge)}

    def _clock(self, bridge: Bridge) -> Literal["simulated", "other"] | None:
        if self._foreign_stamp_ns is None:
            return None
        is_simulated = bridge.is_simulated or self._foreign_stamp_ns < _YEAR_2000_NS
        return "simulated" if is_simulated else "other"

    def fault(self, bridge: Bridge) -> Fault | None:
        """Why the stream has no samples."""
        topic, rate_hz = self.stream.topic, self.stream.rate_hz
        if topic not in bridge.topics:
            advice = nearest(topic, bridge.topics) if bridge.topics else "start the robot's nodes"
            return Fault(f"{topic} is missing from the bridge's topics", advice[:300])
        if not rate_hz:
            return None if self._last else self._refusal
        if time.monotonic() - self._heard_s < QUIET_S + 2 / rate_hz:
            return None
        return self._refusal or Fault(f"{topic} is silent", _CHECK_NODE)

    def clock_fault(self, bridge: Bridge, use_sim_time: bool) -> Fault | None:
        if use_sim_time or not (clock := self._clock(bridge)):
            return None
        how, remedy = _CLOCKS[clock]
        return Fault(f"{self.stream.topic} is stamped {how}, and so is timed by arrival", remedy)


def readings(bridge: Bridge, subscribers: Sequence[Subscriber], use_sim_time: bool) -> Readings:
    """What a bridge delivers, until it goes."""
    by_topic = defaultdict(list)
    for subscriber in subscribers:
        for topic in subscriber.topics:
            by_topic[topic].append(subscriber)
    bridge.subscribe(by_topic)
    told: dict[str, dict[str, Any]] = {}
    connected_s = ticked_s = time.monotonic()
    while True:
        if delivery := bridge.receive(_TICK_S):
            for subscriber in by_topic[delivery.topic.name]:
                yield from subscriber.on_message(delivery)
        if (now_s := time.monotonic()) - ticked_s < _TICK_S:
            continue
        ticked_s = now_s
        for subscriber in subscribers:
            yield from subscriber.on_tick()
            fault = subscriber.fault(bridge) if now_s - connected_s > QUIET_S else None
            fault = fault or subscriber.clock_fault(bridge, use_sim_time)
            info = subscriber.info(bridge) | (
                fault._asdict() if fault else dict.fromkeys(Fault._fields)
            )
            if info != told.get(subscriber.channel):
                told[subscriber.channel] = info
                yield Facts(subscriber.channel, info)
        yield None
