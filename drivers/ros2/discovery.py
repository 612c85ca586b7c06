"""Listens to a running bridge, and drafts a table for each of its topics, for `rig init`."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rig.driver import AttachedDevice, DeviceError
from rig.drivers.ros2.bridge import Bridge, Topic, connect
from rig.ros.images import IMAGE_TYPES, ImageDecoder
from rig.ros.joint_order import followed_columns, sorted_joints
from rig.ros.messages import MessageError, decode, stamp_ns
from rig.ros.numbers import Numbers, in_order, numbers_of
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
_SLIDING = re.compile(r"finger_joint\d$|_finger$")  # as Franka and Interbotix name them


@dataclass
class _Draft:
    """A stream: one topic, or one set of joints on it."""

    topic: Topic
    keys: dict[str, Any]
    """Of its table in the config."""
    times_ns: list[int] = field(default_factory=list)
    rows: list[Any] = field(default_factory=list)

    @property
    def is_command(self) -> bool:
        return is_command(self.topic.name, self.topic.type.short_name)


def discover(url: str) -> list[AttachedDevice]:
    try:
        with connect(url) as bridge:
            until_s = time.monotonic() + _ADVERTISE_S
            while time.monotonic() < until_s:
                bridge.receive(0.05)
            topics = [topic for topic in sorted(bridge.topics.values()) if _is_news(topic, bridge)]
            drafts = _listen(bridge, [topic for topic in topics if _is_readable(topic)])
    except DeviceError:
        return []
    arms = [draft for draft in drafts if draft.keys["kind"] == "joints" and not draft.is_command]
    _order_joints(drafts, arms)
    silent = [topic for topic in topics if all(draft.topic != topic for draft in drafts)]
    drafts += [_Draft(topic, keys) for topic in silent if (keys := _usual_keys(topic, arms))]
    devices = _devices(drafts, url)
    if others := [topic.name for topic in silent if not _usual_keys(topic, arms)]:
        text = f"of no kind that is recorded: {', '.join(others)}"
        devices.append(AttachedDevice("others", text, {"driver": "ros2"}, complete=False))
    return devices


def _is_news(topic: Topic, bridge: Bridge) -> bool:
    """Each camera once: asking for all its transports would make it encode every one."""
    base = base_topic(topic.name)
    is_twin = base != topic.name and base in bridge.topics
    return not (is_twin or is_chatter(topic.name) or topic.name.endswith(("_info", "/tf_static")))


def _is_readable(topic: Topic) -> bool:
    return topic.type.short_name in IMAGE_TYPES or holds_numbers(topic.type.name)


def _listen(bridge: Bridge, topics: list[Topic]) -> list[_Draft]:
    bridge.subscribe(topic.name for topic in topics)
    decoders: dict[Topic, ImageDecoder] = defaultdict(ImageDecoder)
    drafts: dict[tuple[Topic, frozenset[str]], _Draft] = {}
    until_s = time.monotonic() + _LISTEN_S
    while time.monotonic() < until_s:
        if not (delivery := bridge.receive(0.05)):
            continue
        topic, numbers = delivery.topic, None
        with suppress(MessageError, IndexError):  # an empty trajectory, or video not yet begun
            message = decode(topic.type, delivery.content)
            if topic.type.short_name in IMAGE_TYPES:
                height, width, *color = decoders[topic].decode(message)[0].pixels.shape
                keys = {"kind": "color" if color else "depth", "width": width, "height": height}
            else:
                keys = _columns(numbers := numbers_of(message)[0])
            draft = drafts.setdefault(
                (topic, frozenset(keys.get("names", ()))), _Draft(topic, keys)
            )
            draft.times_ns.append(stamp_ns(message) or delivery.received_ns)
            if numbers:
                row = in_order(numbers, draft.keys.get("names", ()))
                draft.rows.append((delivery.received_ns, row))
    for draft in drafts.values():
        # Commands come only while someone steers, so they are events.
        if (rate_hz := measured_rate_hz(list(set(draft.times_ns)))) and not draft.is_command:
            draft.keys["rate_hz"] = round(rate_hz) if rate_hz > 10 else rate_hz
    # An arm comes before its gripper.
    return sorted(
        drafts.values(), key=lambda draft: (draft.topic, -len(draft.keys.get("names", ())))
    )


def _columns(numbers: Numbers) -> dict[str, Any]:
    if numbers.kind not in ("joints", "vector"):
        return {"kind": numbers.kind}
    names = numbers.joints or numbers.fields or [f"j{n}" for n in range(len(numbers.values))]
    return {"kind": numbers.kind, "names": list(names)}


def _order_joints(drafts: list[_Draft], arms: list[_Draft]) -> None:
    """Names each array of commands after the joints that follow it, and lists joints alike."""

    def signal(draft: _Draft) -> tuple[Any, Any]:
        return np.array([row[0] for row in draft.rows]), np.array([row[1] for row in draft.rows])

    order: dict[str, int] = {}
    for draft in drafts:
        for arm in arms if draft.is_command and draft.keys.get("names", [""])[:1] == ["j0"] else ():
            if columns := followed_columns(*signal(draft), *signal(arm)):
                draft.keys = {"kind": "joints", "names": [arm.keys["names"][n] for n in columns]}
                order |= {name: place for place, name in enumerate(draft.keys["names"])}
                break
    for arm in arms:
        order = {name: len(order) + place for place, name in enumerate(arm.keys["names"])} | order
    for draft in drafts:
        if draft.keys["kind"] == "joints":
            names = draft.keys["names"] = sorted_joints(draft.keys["names"], order)
            units = ["m" if _SLIDING.search(name) else "rad" for name in names]
            draft.keys["unit"] = units if "m" in units else "rad"


def _usual_keys(topic: Topic, arms: list[_Draft]) -> dict[str, Any] | None:
    """What a topic that we did not hear needs, for the user to correct."""
    if topic.type.short_name in IMAGE_TYPES:
        return {"kind": "color", "width": 640, "height": 480, "rate_hz": 30}
    if topic.type.short_name == "TFMessage":
        return {"kind": "pose", "frame": "tool0", "parent_frame": "base_link"}
    if arms and is_command(topic.name, topic.type.short_name):
        return {key: arms[0].keys[key] for key in ("kind", "names", "unit")}
    return {"kind": "vector", "names": []} if _is_readable(topic) else None


def _devices(drafts: list[_Draft], url: str) -> list[AttachedDevice]:
    """Topics of one namespace share a device. One that needs the user's word stands alone."""
    groups: dict[tuple[bool, str, int], dict[str, _Draft]] = defaultdict(dict)
    for number, draft in enumerate(drafts):
        (device, channel), kind = stream_name(draft.topic.name), draft.keys["kind"]
        is_unsure = not draft.times_ns or kind == "vector"
        if is_unsure and device == "robot":
            device = channel
        if kind in ("color", "depth"):
            words = camera_name(draft.topic.name).split("_")
            device, channel = "_".join(dict.fromkeys(words)), kind
        elif draft.is_command or kind == "joints":
            channel = "command" if draft.is_command else "state"
        streams = groups[is_unsure, device, number * is_unsure]
        stem = re.sub(r"\W", "_", channel, flags=re.ASCII).strip("_")[:56] or "state"
        channels = [stem, *(f"{stem}_{n}" for n in range(2, len(streams) + 2))]
        streams[next(channel for channel in channels if channel not in streams)] = draft
    devices = []
    for (is_unsure, device, _), streams in sorted(groups.items()):
        tables = {
            name: {"topic": draft.topic.name, **draft.keys} for name, draft in streams.items()
        }
        topics = dict.fromkeys(draft.topic for draft in streams.values())
        text = ", ".join(f"{topic.name} ({topic.type.short_name})" for topic in topics)
        table = {"driver": "ros2", "url": url, "streams": tables}
        devices.append(AttachedDevice(device, text, table, complete=not is_unsure))
    return devices
