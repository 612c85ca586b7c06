"""The process around a driver: publishes its readings, reopens it, and shows that it is alive."""

import contextlib
import time
import traceback
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rig.driver import Adjustment, CameraControl, DeviceError, DeviceRetiredError, Driver, Facts
from rig.process.link import DaemonLink
from rig.process.messages import HangLimit, Message, Request
from rig.tap import Tap

_REOPEN_AFTER_S = 0.25
_LISTEN_EVERY_S = 0.05
_REPORT_EVERY_S = 0.5


class DriverSetup(Message):
    device: str
    table: dict[str, Any]
    config: Path
    epoch_mono_ns: int
    driver: str
    """Its class, as "module:name"."""


class DriverHealth(Message):
    error: str | None


class InjectFault(Request[None]):
    fault: dict[str, Any]


class AdjustControls(Request[dict[str, CameraControl]]):
    changes: dict[str, Adjustment]


class Runner:
    def __init__(self, driver: Driver, tap: Tap, link: DaemonLink) -> None:
        self._driver, self._tap, self._link = driver, tap, link
        self._error: str | None = None
        self._hang_limit_s: int | None = None
        self._listened_s = self._reported_s = 0.0

    def run(self) -> None:
        retired = False
        while not self._link.closed:
            try:
                if not retired:
                    self._publish_readings()
            except (DeviceError, OSError) as error:
                retired = isinstance(error, DeviceRetiredError)
                self._set_error(str(error))
            except Exception as error:
                if (text := f"{type(error).__name__}: {error}") != self._error:
                    traceback.print_exc()
                self._set_error(text)
            self._serve_daemon()
            if not self._link.closed:
                time.sleep(_REOPEN_AFTER_S)

    def _publish_readings(self) -> None:
        self._set_hang_limit(self._driver.opening_limit_s)
        with contextlib.closing(self._driver.read()) as readings:
            for item in readings:
                if isinstance(item, Facts):
                    self._tap.describe(item.channel, **item.info)
                elif item is not None:
                    self._tap.publish(
                        item.channel,
                        item.value,
                        item.t_ns,
                        mono_ns=item.mono_ns,
                        device_ns=item.device_ns,
                        device_seq=item.device_seq,
                        sent_mono_ns=item.sent_mono_ns,
                    )
                    self._set_error(None)
                    self._set_hang_limit(None)
                self._serve_daemon()
                if self._link.closed:
                    return

    def _set_error(self, error: str | None) -> None:
        if error != self._error:
            self._error = error
            self._link.send(DriverHealth(error))

    def _set_hang_limit(self, seconds: int | None) -> None:
        if seconds != self._hang_limit_s:
            self._hang_limit_s = seconds
            self._link.send(HangLimit(seconds))
            self._link.flush()  # an SDK may hold the GIL, which the sending thread needs

    def _serve_daemon(self) -> None:
        """Answers and reports from the reading thread, so that a driver that hangs falls silent."""
        now_s = time.monotonic()
        if now_s - self._listened_s < _LISTEN_EVERY_S:
            return
        self._listened_s = now_s
        for request in self._link.receive(InjectFault | AdjustControls):
            try:
                if isinstance(request, InjectFault):
                    self._driver.inject(request.fault)
                    self._link.reply(request, None)
                else:
                    self._link.reply(request, self._driver.adjust(request.changes))
            except DeviceError as error:
                self._link.refuse(request, str(error))
        if now_s - self._reported_s >= _REPORT_EVERY_S:
            self._reported_s = now_s
            self._link.report(DriverHealth(self._error))


def main() -> None:
    link = DaemonLink()
    setup = link.setup(DriverSetup)
    driver = resolve_name(setup.driver).from_table(setup.table, setup.config.parent)
    driver.joined(setup.epoch_mono_ns)
    with Tap(setup.device, setup.config) as tap:
        Runner(driver, tap, link).run()


if __name__ == "__main__":
    main()
