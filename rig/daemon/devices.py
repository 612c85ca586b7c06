"""The driver processes, and whether each stream is arriving."""

import asyncio
import time
from collections import deque
from functools import partial
from typing import Any

from rig.config import Config
from rig.daemon.component import Alert, Command, DaemonComponent
from rig.driver import Driver
from rig.errors import RigError
from rig.process.driver_process import DriverProcess
from rig.process.link import Message
from rig.process.supervisor import Child
from rig.settings import nearest
from rig.streams import DOWN_AFTER_NS, device_of

_OPENING_NS = 10 * 10**9
_COMPLAINT_STANDS_NS = 5 * 10**9
_RECORDER_LATE_NS = 10**9
_RATE_REPORTS = 11  # two seconds

# What the recorder can say of a stream: severity, text and remedy.
_COMPLAINTS: dict[str, tuple[Any, str, str]] = {
    "rejected": ("fault", "{stream} is sending {what}", "correct the publisher or the config"),
    "second_publisher": ("fault", "{stream}: {what}", "stop one of the two programs"),
    "wild_stamp": ("fault", "{stream} has {what}", "t_ns is in nanoseconds, as time.time_ns()"),
    "overload": (
        "fault",
        "the recorder is dropping {stream} because the {what} cannot keep up",
        "close other programs, or record fewer or smaller images",
    ),
    "flood": ("fault", "{stream} sends over {what}, and the rest is refused", "slow its loop down"),
    "stray": ("warning", "the rig is ignoring {what}", "correct the publisher or the config"),
}


class Devices(DaemonComponent):
    def __init__(
        self, config: Config, host: str | None = None, recorder: Child | None = None
    ) -> None:
        """Runs the drivers of `host`; by default those of the rig's own PC."""
        self._config, self._began_ns = config, time.monotonic_ns()
        self._recorder = recorder
        self.errors: dict[str, str | None] = {}
        self._reports: deque[Message] = deque(maxlen=_RATE_REPORTS)
        self._complaints: dict[tuple[str, str], tuple[int, str]] = {}
        self._opened = False
        self.children = {
            name: DriverProcess(
                config,
                name,
                self._began_ns,
                partial(self.errors.__setitem__, name),
                partial(self._on_driver_exit, name),
            )
            for name, device in config.devices.items()
            if isinstance(device, Driver) and config.host_of(name) == host
        }

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for child in self.children.values():
                group.create_task(child.run())

    def _on_driver_exit(self, device: str, how: str) -> None:
        self.errors[device] = f"its driver {how}"
        if self._recorder:  # or a quick successor would be refused as a second publisher
            streams = [name for name in self._config.streams if device_of(name) == device]
            self._recorder.tell({"do": "ended", "streams": streams, "mono_ns": time.monotonic_ns()})

    def on_report(self, report: Message) -> None:
        self._reports.append(report)
        for stream, news in report["streams"].items():
            for kind, what in news["complaints"].items():
                self._complaints[kind, stream] = report["mono_ns"], what
        if report["stray"]:
            self._complaints["stray", ""] = report["mono_ns"], report["stray"]
        opening = [
            name
            for name in self._config.streams
            if device_of(name) in self.children
            and not self.errors.get(device_of(name))
            and not self.is_up(name)
        ]
        self._opened |= not opening or report["mono_ns"] - self._began_ns > _OPENING_NS

    def on_recorder_exit(self) -> None:
        self._reports.clear()

    @property
    def starting(self) -> bool:
        """Until the recorder is up, and each driver has delivered or said why it cannot."""
        return not (self._reports and self._opened)

    def info(self, stream: str) -> dict[str, Any]:
        """What the device has said of the stream."""
        return self._reports[-1]["streams"][stream]["info"] if self._reports else {}

    def is_up(self, stream: str) -> bool:
        if not (rate_hz := self._config.streams[stream].rate_hz):
            return True
        last_ns = self._reports and self._reports[-1]["streams"][stream]["arrival_mono_ns"]
        late_ns = DOWN_AFTER_NS + 1e9 / rate_hz
        return bool(last_ns) and self._reports[-1]["mono_ns"] - last_ns < late_ns

    def alerts(self) -> list[Alert]:
        now_ns = time.monotonic_ns()
        if self.starting:
            return []
        if now_ns - self._reports[-1]["mono_ns"] > _RECORDER_LATE_NS:
            text, remedy = "the recorder is not responding", "wait for it to be restarted"
            return [Alert("recorder", "fault", text, remedy, blocks=True)]
        alerts = [alert for device in self._config.devices if (alert := self._down_alert(device))]
        for (kind, stream), (heard_ns, what) in self._complaints.items():
            if now_ns - heard_ns < _COMPLAINT_STANDS_NS:
                severity, text, remedy = _COMPLAINTS[kind]
                streams = (stream,) if stream else ()
                alerts.append(
                    Alert(kind, severity, text.format(stream=stream, what=what), remedy, streams)
                )
        return alerts

    def _down_alert(self, device: str) -> Alert | None:
        specs = self._config.streams
        down = tuple(name for name in specs if device_of(name) == device and not self.is_up(name))
        if not down:
            return None
        if device in self.children or device in self.errors:
            remedy = self.errors.get(device) or "check its cable and its power"
        else:
            remedy = f"start or check the program that publishes {device!r}"
        required = not all(specs[name].optional for name in down)
        text = f"{', '.join(down)} {'is' if len(down) == 1 else 'are'} down"
        return Alert(
            "stream_down", "fault" if required else "warning", text, remedy, down, required
        )

    def status(self) -> dict[str, Any]:
        return {
            "streams": {name: self._stream_status(name) for name in self._config.streams},
            "ignored_messages": self._reports[-1]["strays"] if self._reports else 0,
        }

    def _stream_status(self, name: str) -> dict[str, Any]:
        spec = self._config.streams[name]
        status = {"kind": spec.kind, "up": self.is_up(name), "declared_hz": spec.rate_hz}
        if not self._reports:
            return status | {"rate_hz": 0.0, "received": 0, "lost": {}}
        first, last = self._reports[0], self._reports[-1]
        news = last["streams"][name]
        count = news["received"] - first["streams"][name]["received"]
        rate_hz = count * 1e9 / max(1, last["mono_ns"] - first["mono_ns"])
        return status | {
            "rate_hz": round(rate_hz, 1),
            "received": news["received"],
            "lost": news["lost"],
        }

    def commands(self) -> dict[str, Command]:
        return {"inject": self.inject}

    async def inject(self, device: str, fault: dict[str, Any]) -> None:
        if device not in self.children:
            raise RigError(f"{device!r} has no driver here; {nearest(device, self.children)}")
        await self.children[device].inject(fault)
