"""What `rig doctor` says of a bridge and of the topics that a config names."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from rig.driver import DeviceError, Diagnosis, Reading
from rig.drivers.ros2.bridge import Bridge, connect
from rig.drivers.ros2.subscribers import QUIET_S, Subscriber, readings
from rig.episode.layout import WILD_STAMP_NS
from rig.ros.topics import measured_rate_hz

_LISTEN_S = 2 * QUIET_S
_CLOCK_WARNING_NS = 10_000_000
_CAN_COMMAND = {"clientPublish", "services", "parameters"}


def diagnose(url: str, subscribers: Sequence[Subscriber], use_sim_time: bool) -> list[Diagnosis]:
    heard: dict[str, list[Reading]] = defaultdict(list)
    try:
        with connect(url) as bridge:
            until_s = time.monotonic() + _LISTEN_S
            for item in readings(bridge, subscribers, use_sim_time):
                if isinstance(item, Reading):
                    heard[item.channel].append(item._replace(value=item.value.shape))
                if time.monotonic() > until_s:
                    break
            lines = [Diagnosis("ok", f"the bridge at {url} answers"), *_of_bridge(bridge)]
            for subscriber in subscribers:
                lines.append(_of_stream(subscriber, bridge, heard[subscriber.channel]))
                if fault := subscriber.clock_fault(bridge, use_sim_time):
                    lines.append(Diagnosis("warning", *fault))
            return lines
    except DeviceError as error:
        return [Diagnosis("problem", error.what, error.remedy)]


def _of_bridge(bridge: Bridge) -> Iterator[Diagnosis]:
    if allowed := sorted(_CAN_COMMAND.intersection(bridge.capabilities)):
        text = f"the bridge lets any client command the robot ({', '.join(allowed)})"
        yield Diagnosis("warning", text, "launch it as docs/ros2.md shows")
    if _CLOCK_WARNING_NS < abs(offset_ns := bridge.clock_offset_ns or 0) < WILD_STAMP_NS:
        text = f"the bridge's clock is {offset_ns / 1e6:+.0f} ms from this PC's"
        yield Diagnosis("warning", text, "synchronise the two PCs, as docs/time.md shows")


def _of_stream(subscriber: Subscriber, bridge: Bridge, heard: list[Reading]) -> Diagnosis:
    """The `value` of each reading is only its shape."""
    stream = subscriber.stream
    level: Literal["warning", "problem"] = "warning" if stream.optional else "problem"
    if fault := subscriber.fault(bridge):
        return Diagnosis(level, *fault)
    if not heard:
        text = f"{stream.topic} is silent"
        return Diagnosis("warning", text, "move the robot, and look again if it sends events")
    if (shape := heard[-1].value) != stream.shape:
        keys = "kind, width and height" if stream.is_image else "names or field"
        text = f"{stream.topic} sends {_shape_text(shape)}, not {_shape_text(stream.shape)}"
        return Diagnosis(level, text, f"correct the stream's {keys}")
    rate_hz = measured_rate_hz([reading.t_ns or 0 for reading in heard])
    text = f"{stream.topic} arrives" + (f" at {rate_hz:g} Hz" if rate_hz else "")
    if rate_hz and stream.rate_hz and abs(rate_hz / stream.rate_hz - 1) > 0.1:
        return Diagnosis("warning", f"{text}, not {stream.rate_hz:g}", "correct its rate_hz")
    return Diagnosis("ok", text)


def _shape_text(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"{shape[0]} numbers"
    return f"{shape[1]}x{shape[0]} {'colour' if len(shape) == 3 else 'depth'}"
