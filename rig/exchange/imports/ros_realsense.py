"""What the RealSense SDK's own recorder adds to a bag: each setting is a topic."""

import re
import struct
from contextlib import suppress
from typing import Any

from rig.ros.messages import Message, converts

_SETTING = re.compile(r"/device_\d+/(info|sensor_\d+/.*(?<!/data))")
_DEPTH_UNITS = re.compile(r"(.*)/option/Depth.Units/value")


class RealSenseSettings:
    def __init__(self) -> None:
        self._scales_m: dict[str, float] = {}
        """By the topic of a sensor, or of its pictures."""
        self.intrinsics: dict[str, dict[str, Any]] = {}
        """By topic, where the SDK wrote them as text, as it does in a .db3."""

    @staticmethod
    def owns(topic: str) -> bool:
        return bool(_SETTING.fullmatch(topic))

    @staticmethod
    def wants(topic: str) -> bool:
        return bool(_DEPTH_UNITS.fullmatch(topic)) or topic.endswith("/camera_info")

    @converts
    def note(self, topic: str, message: Message) -> None:
        if units := _DEPTH_UNITS.fullmatch(topic):
            self._scales_m[units[1]] = float(message.data)
            return
        facts = dict(pair.split("=") for pair in message.data.split(";") if pair)
        keys = {"fx": "fx", "fy": "fy", "cx": "ppx", "cy": "ppy"}
        self.intrinsics[topic] = {
            **{side: int(facts[side]) for side in ("width", "height")},
            **{ours: float(facts[theirs]) for ours, theirs in keys.items()},
            "model": facts["model"].lower().replace(" ", "_"),
            "coeffs": [float(term) for term in facts["coeffs"].split(",")],
        }

    def note_picture(self, topic: str, message: Message, content: bytes | memoryview) -> None:
        """In a ROS 1 bag the SDK puts each picture's depth unit after its pixels."""
        if topic.startswith("/device_") and topic not in self._scales_m:
            with suppress(struct.error, AttributeError, TypeError):
                size = len(message.data)
                length, scale_m = struct.unpack(f"<I{size}xf", content[-size - 8 :])
                self._scales_m[topic] = scale_m if length == size else 0

    def scale_m(self, topic: str) -> float | None:
        sensor = "/".join(topic.split("/")[:3])
        for key in (topic, sensor):
            if 0 < (scale_m := self._scales_m.get(key, 0)) < 1:
                return float(f"{scale_m:.6g}")  # it was a float32
        return None
