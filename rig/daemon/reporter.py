"""Answers `rig status`, and logs each alert when it begins and ends."""

import asyncio
import logging

from rig.control.requests import GetStatus
from rig.control.status import Alert, Status
from rig.daemon.component import DaemonComponent, command
from rig.daemon.devices import Devices

log = logging.getLogger(__name__)
_WATCH_EVERY_S = 0.2
_Key = tuple[str, str, tuple[str, ...]]


class StatusReporter(DaemonComponent):
    @command
    async def get_status(self, request: GetStatus) -> Status:
        return self.rig.status()

    async def run(self) -> None:
        logged: dict[_Key, Alert] = {}
        was_starting = True
        while True:
            starting = self.rig[Devices].starting
            if was_starting and not starting:
                log.info("%s is ready", self.config.rig.id)
            alerts: dict[_Key, Alert] = {
                (alert.check, alert.severity, alert.streams): alert
                for alert in self.rig.alerts()
                if alert.check not in ("starting", "stopping")
            }
            for key, alert in alerts.items():
                if key not in logged:
                    level = logging.ERROR if alert.severity == "fault" else logging.WARNING
                    log.log(level, "%s: %s", alert.check, alert)
            for key in logged.keys() - alerts.keys():
                log.info("over: %s", logged[key].text)
            logged, was_starting = alerts, starting
            await asyncio.sleep(_WATCH_EVERY_S)
