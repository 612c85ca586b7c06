"""Listens to a running bridge, and drafts a table for each of its topics, for `rig init`."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

from rig.driver import AttachedDevice
from rig.drivers.ros2.bridge import Bridge, NoBridgeError, Topic, connect
from rig.ros.images import IMAGE_TYPES, ImageDecoder
from rig.ros.messages import MessageError, decode, stamp_ns
from rig.ros.numbers import numbers_of
from rig.ros.topics import (
    base_topic,
    camera_name,
    holds_numbers,
    is_chatter,
    is_command,
    measured_rate_hz,
    stream_name,
)

_ADVERTISE_S, _LISTEN_S = 0.3, 2.0

type Table = dict[str, Any]
"""A part of the config file."""


def discover(url: str) -> list[AttachedDevice]:
    try:
        with connect(url) as bridge:
            until_s = time.monotonic() + _ADVERTISE_S
            while time.monotonic() < until_s:
                bridge.receive(0.05)
            topics = [
                topic for name, topic in sorted(bridge.topics.items()) if _listed(name, bridge)
            ]
            drafts = _listen(bridge, [topic for topic in topics if _is_readable(topic)])
    except NoBridgeError:
        return []
    devices: dict[tuple[str, str], AttachedDevice] = {}
    for topic in topics:
        for stream in drafts.get(topic.name) or [_stub(topic, drafts)]:
            _add(devices, url, topic, stream)
    return sorted(devices.values(), key=lambda device: not device.complete)


def _listed(name: str, bridge: Bridge) -> bool:
    """Each camera once: asking for all its transports would make it encode every one."""
    base = base_topic(name)
    is_twin = base != name and base in bridge.topics
    return not (is_twin or is_chatter(name) or name.endswith(("/camera_info", "/tf_static")))


def _is_readable(topic: Topic) -> bool:
    return topic.type.short_name in IMAGE_TYPES or holds_numbers(topic.type.name)


def _listen(bridge: Bridge, topics: list[Topic]) -> dict[str, list[Table]]:
    """The streams of each topic that spoke: one for each set of joints on it."""
    bridge.subscribe(topic.name for topic in topics)
    decoders: dict[str, ImageDecoder] = defaultdict(ImageDecoder)
    heard: dict[tuple[str, frozenset[str]], tuple[Table, list[int]]] = {}
    until_s = time.monotonic() + _LISTEN_S
    while time.monotonic() < until_s:
        if not (delivery := bridge.receive(0.05)):
            continue
        name = delivery.topic.name
        with suppress(MessageError, IndexError):  # an empty trajectory, or video not yet begun
            message = decode(delivery.topic.type, delivery.content)
            if delivery.topic.type.short_name in IMAGE_TYPES:
                height, width, *color = decoders[name].decode(message)[0].pixels.shape
                table = {"kind": "color" if color else "depth", "width": width, "height": height}
            else:
                table = _columns(message)
            _, times_ns = heard.setdefault((name, frozenset(table.get("names", ()))), (table, []))
            times_ns.append(stamp_ns(message) or delivery.received_ns)
    drafts = defaultdict(list)
    for name, joints in sorted(heard, key=lambda key: -len(key[1])):  # an arm before its gripper
        table, times_ns = heard[name, joints]
        rate_hz = measured_rate_hz(sorted(set(times_ns)))
        # Commands come only while someone steers, so they are events.
        if rate_hz and not is_command(name, bridge.topics[name].type.short_name):
            table["rate_hz"] = round(rate_hz) if rate_hz > 10 else rate_hz
        drafts[name].append({"topic": name, **table})
    return drafts


def _columns(message: Any) -> Table:
    numbers = numbers_of(message)[0]
    if numbers.kind not in ("joints", "vector"):
        return {"kind": numbers.kind}
    names = numbers.joints or numbers.fields or [f"j{n}" for n in range(len(numbers.values))]
    if numbers.kind == "vector":
        return {"kind": "vector", "names": list(names)}
    units = ["m" if "finger" in name else "rad" for name in names]  # ROS uses no others
    return {"kind": "joints", "names": list(names), "unit": units if "m" in units else "rad"}


def _stub(topic: Topic, drafts: dict[str, list[Table]]) -> Table:
    """The keys that a topic needs, for the user to fill in."""
    if topic.type.short_name in IMAGE_TYPES:
        keys: Table = {"kind": "color", "width": 640, "height": 480, "rate_hz": 30}
    elif topic.type.short_name == "TFMessage":
        keys = {"kind": "pose", "frame": "tool0", "parent_frame": "base_link"}
    else:
        arms = (
            table for tables in drafts.values() for table in tables if table["kind"] == "joints"
        )
        arm = next(arms, None) if is_command(topic.name, topic.type.short_name) else None
        keys = {key: arm[key] for key in ("kind", "names", "unit")} if arm else {"kind": "vector"}
    return {"topic": topic.name, **keys, "silent": True}


def _add(
    devices: dict[tuple[str, str], AttachedDevice], url: str, topic: Topic, stream: Table
) -> None:
    """Topics of one namespace share a device. Those that need the user's word stand alone."""
    is_silent, kind = stream.pop("silent", False), stream["kind"]
    name, channel = stream_name(topic.name)
    if kind in ("color", "depth"):
        name, channel = camera_name(topic.name), kind
    elif is_command(topic.name, topic.type.short_name):
        channel = "command"
    elif kind == "joints":
        channel = "state"
    complete = not is_silent and kind != "vector"
    text = f"{topic.name} ({topic.type.short_name}"
    text += f", {stream['rate_hz']:g} Hz)" if "rate_hz" in stream and not is_silent else ")"
    table = {"driver": "ros2", "url": url, "streams": {}}
    key = name, "" if complete else f"{topic.name} {stream.get('names')}"
    device = devices.get(key, AttachedDevice(name, "", table, complete=complete))
    streams, channel = device.table["streams"], re.sub(r"\W", "_", channel, flags=re.ASCII)
    stem = channel.strip("_")[:56] or "state"
    free = (f"{stem}_{n}" if n > 1 else stem for n in range(1, len(streams) + 2))
    streams[next(channel for channel in free if channel not in streams)] = stream
    devices[key] = device._replace(description=f"{device.description}, {text}".lstrip(", "))
