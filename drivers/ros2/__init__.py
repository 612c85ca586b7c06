"""ROS 2 topics, read from a foxglove_bridge. Needs no ROS here, and only subscribes."""

import os
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from rig.driver import AttachedDevice, Diagnosis, Driver, Origin, Readings
from rig.drivers.ros2.settings import TopicStream
from rig.streams import Name, StreamSpec

if TYPE_CHECKING:  # the rest is slow to import, and every command loads the config
    from rig.drivers.ros2.subscribers import Subscriber

_USUAL_PORT = 8765


class Ros2(Driver):
    url: str = f"ws://127.0.0.1:{_USUAL_PORT}"
    use_sim_time: bool = False
    declared: dict[Name, TopicStream] = Field(alias="streams", min_length=1)

    @field_validator("url")
    @classmethod
    def _is_a_websocket(cls, url: str) -> str:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.port == 0:
            raise ValueError(f'give the address of foxglove_bridge as "ws://HOST:{_USUAL_PORT}"')
        return url.strip()

    @property
    def origin(self) -> Origin:
        return "simulated" if self.use_sim_time else "live"

    def streams(self) -> dict[str, StreamSpec]:
        return {channel: stream.spec() for channel, stream in self.declared.items()}

    @cached_property
    def _subscribers(self) -> list[Subscriber]:
        from rig.drivers.ros2.subscribers import Subscriber

        return [
            Subscriber(channel, stream, stream.latency_ms + self.latency_ms)
            for channel, stream in self.declared.items()
        ]

    def read(self) -> Readings:
        from rig.drivers.ros2.bridge import connect
        from rig.drivers.ros2.subscribers import readings

        with connect(self.url) as bridge:
            yield from readings(bridge, self._subscribers, self.use_sim_time)

    @classmethod
    def discover(cls) -> list[AttachedDevice]:
        """Looks on this PC alone. $RIG_ROS2_PORT is the port; if it is empty, nowhere."""
        from rig.drivers.ros2.discovery import discover

        port = os.environ.get("RIG_ROS2_PORT", _USUAL_PORT)
        return discover(f"ws://127.0.0.1:{int(port)}") if port else []

    def diagnose(self) -> list[Diagnosis]:
        from rig.drivers.ros2.diagnosis import diagnose

        return diagnose(self.url, self._subscribers, self.use_sim_time)
