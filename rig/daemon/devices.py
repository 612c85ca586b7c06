"""Whether each stream is arriving, and what the recorder and its driver say of it."""

import math
import time
from collections import deque
from typing import Any, Literal

from rig.clock.state import HostClock
from rig.config import Config
from rig.control.cameras import CameraControls
from rig.control.requests import Inject
from rig.control.status import Alert, Status, StreamStatus
from rig.daemon.camera_lock import adjust_and_lock
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.drivers import Drivers
from rig.daemon.recorder import RecorderProcess, process_status
from rig.daemon.takes import Takes
from rig.driver import CameraControl
from rig.errors import RigError
from rig.recorder.messages import Complaint, DriverEnded, Report
from rig.streams import DOWN_AFTER_NS, device_of

_OPENING_NS = 10 * 10**9
_COMPLAINT_STANDS_NS = 5 * 10**9
_RECORDER_LATE_NS = 10**9
_RATE_REPORTS = 11  # two seconds
_STARTING = Alert("starting", "warning", "the rig is starting", "wait a moment", blocks=True)

# What the recorder can say of a stream: severity, text and remedy.
_COMPLAINTS: dict[Complaint, tuple[Literal["warning", "fault"], str, str]] = {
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
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self.drivers = Drivers(self.config, None, self._on_driver_exit)
        self.host_clocks: dict[str, HostClock] = {}
        """Those of the other PCs that are connected."""
        self._reports: deque[Report] = deque(maxlen=_RATE_REPORTS)
        self._complaints: dict[tuple[Complaint, str], tuple[int, str]] = {}
        self._opened, self._opening_since_ns = False, math.inf
        self._were_up: list[str] = []
        self._adjusting = 0

    @staticmethod
    def depends_on(config: Config) -> object:
        return None

    async def run(self) -> None:
        await self.drivers.start(self.config)
        self._opening_since_ns = time.monotonic_ns()

    async def reconfigure(self) -> None:
        self._opened, self._opening_since_ns, self.host_clocks = False, math.inf, {}
        self._reports.clear()
        await self.run()

    async def close(self) -> None:
        await self.drivers.stop()

    def _streams_of(self, device: str) -> list[str]:
        return [name for name in self.config.streams if device_of(name) == device]

    def _on_driver_exit(self, device: str) -> None:
        """Tells the recorder, which would refuse a quick successor as a second publisher."""
        ended = DriverEnded(self._streams_of(device), time.monotonic_ns())
        self.rig[RecorderProcess].child.tell(ended)

    def on_report(self, report: Report) -> None:
        self._reports.append(report)
        for stream, news in report.streams.items():
            for kind, what in news.complaints.items():
                self._complaints[kind, stream] = report.mono_ns, what
        if report.stray:
            self._complaints["stray", ""] = report.mono_ns, report.stray
        self._opened = self._opened or self._has_opened(report)
        if self._opened:
            self._were_up = list(filter(self.is_up, report.streams))

    def _has_opened(self, report: Report) -> bool:
        """Waits for the drivers' streams, and for those that were up under the config before."""
        awaited = (
            stream
            for name, stream in report.streams.items()
            if (device_of(name) in self.drivers.processes or name in self._were_up)
            and self.config.streams[name].rate_hz
            and not self.drivers.errors.get(device_of(name))
        )
        since_ns = self._opening_since_ns
        return report.mono_ns > since_ns + _OPENING_NS or (
            report.mono_ns > since_ns
            and all((stream.arrival_mono_ns or 0) > since_ns for stream in awaited)
        )

    def on_recorder_exit(self, how: str) -> None:
        self._reports.clear()

    @property
    def starting(self) -> bool:
        """True until the recorder is up, and each driver has delivered or said why it cannot."""
        return not (self._reports and self._opened)

    def info(self, stream: str) -> dict[str, Any]:
        """Returns what the device has said of the stream."""
        return self._reports[-1].streams[stream].info if self._reports else {}

    def is_up(self, stream: str) -> bool:
        if not (rate_hz := self.config.streams[stream].rate_hz):
            return True
        if not self._reports or not (last_ns := self._reports[-1].streams[stream].arrival_mono_ns):
            return False
        return self._reports[-1].mono_ns - last_ns < DOWN_AFTER_NS + 1e9 / rate_hz

    def alerts(self) -> list[Alert]:
        now_ns = time.monotonic_ns()
        if self.starting:
            return [_STARTING]
        if now_ns - self._reports[-1].mono_ns > _RECORDER_LATE_NS:
            text, remedy = "the recorder is not responding", "wait for it to be restarted"
            return [Alert("recorder", "fault", text, remedy, blocks=True)]
        alerts = list(filter(None, map(self._down_alert, self.config.devices)))
        for (kind, stream), (heard_ns, what) in self._complaints.items():
            if now_ns - heard_ns < _COMPLAINT_STANDS_NS:
                severity, text, remedy = _COMPLAINTS[kind]
                streams = (stream,) if stream else ()
                alerts.append(
                    Alert(kind, severity, text.format(stream=stream, what=what), remedy, streams)
                )
        for stream in filter(self.is_up, self.config.streams):
            if warning := self._warning(stream):
                cause, remedy = warning
                alerts.append(Alert("device", "warning", f"{stream}: {cause}", remedy, (stream,)))
        return alerts

    def _warning(self, stream: str) -> tuple[str, str] | None:
        """Returns the cause and the remedy, if the stream's `info` says that something is wrong."""
        info = self.info(stream)
        if not isinstance(cause := info.get("warning"), str):
            return None
        return cause, str(info.get("remedy") or "check the device")

    def _down_alert(self, device: str) -> Alert | None:
        if not (down := tuple(name for name in self._streams_of(device) if not self.is_up(name))):
            return None
        if device in self.drivers.processes or device in self.drivers.errors:
            warning = "; ".join(self._warning(down[0]) or ())
            remedy = self.drivers.errors.get(device) or warning or "check its cable and its power"
        else:
            remedy = f"start or check the program that publishes {device!r}"
        required = not all(self.config.streams[name].optional for name in down)
        text = f"{', '.join(down)} {'is' if len(down) == 1 else 'are'} down"
        return Alert(
            "stream_down", "fault" if required else "warning", text, remedy, down, required
        )

    def fill_status(self, status: Status) -> None:
        if self.starting:
            status.state = "starting"
        status.streams = {name: self._stream_status(name) for name in self.config.streams}
        status.ignored_messages = self._reports[-1].strays if self._reports else 0
        status.hosts = self.host_clocks
        for name, process in self.drivers.processes.items():
            status.processes.drivers[name] = process_status(process)

    def _stream_status(self, name: str) -> StreamStatus:
        spec = self.config.streams[name]
        status = StreamStatus(spec.kind, self.is_up(name), spec.rate_hz)
        if self._reports:
            first, last = self._reports[0], self._reports[-1]
            status.received = last.streams[name].received
            status.lost = last.streams[name].lost._asdict()
            count = status.received - first.streams[name].received
            status.rate_hz = round(count * 1e9 / max(1, last.mono_ns - first.mono_ns), 1)
        return status

    @command
    async def inject(self, request: Inject) -> None:
        await self.drivers[request.device].inject(request.fault)

    @command
    async def controls(self, request: CameraControls) -> dict[str, CameraControl]:
        driver, changing = self.drivers[request.device], bool(request.changes)
        if changing and self.rig[Takes].running:
            raise RigError("a take is recording", "adjust the camera between takes")
        self._adjusting += changing
        try:
            stream = f"{request.device}/color"
            if "lock" in request.changes.values() and (spec := self.config.streams.get(stream)):
                path = self.config.path
                return await adjust_and_lock(driver.adjust, request.changes, path, stream, spec)
            return await driver.adjust(request.changes)
        finally:
            self._adjusting -= changing

    def prepare(self, take: OpenTake) -> None:
        if self._adjusting:
            raise RigError("a camera is being adjusted", "start again in a moment")
