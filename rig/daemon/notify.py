"""Tells systemd that the rig is ready and alive, by the protocol of sd_notify(3)."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Sequence

from rig.daemon.component import Alert, DaemonComponent
from rig.errors import printable

_EVERY_S = 0.25
_MAX_STATUS_CHARS = 300  # systemd ignores a message of over 4096 bytes, and its WATCHDOG=1 with it


class Notifier(DaemonComponent):
    """Runs on the main loop and on no thread, so a loop that hangs starves the watchdog.

    A device that is down does not: a restart would not mend it, and would cut the take.
    """

    def __init__(self, state: Callable[[], str], alerts: Callable[[], Sequence[Alert]]) -> None:
        self._state, self._alerts = state, alerts
        self._address = os.environ.pop("NOTIFY_SOCKET", "")  # not for the children

    async def run(self) -> None:
        if not self._address:
            return
        address = "\0" + self._address[1:] if self._address[0] == "@" else self._address
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            while True:
                with contextlib.suppress(OSError):  # a busy manager gets the next one
                    manager.sendto(self._message(), address)
                await asyncio.sleep(_EVERY_S)

    def _message(self) -> bytes:
        state = self._state()
        text = "; ".join([state, *(alert.text for alert in self._alerts() if alert.check != state)])
        lines = ["WATCHDOG=1", f"STATUS={printable(text)[:_MAX_STATUS_CHARS]}"]
        if state != "starting":
            lines.append("STOPPING=1" if state == "stopping" else "READY=1")
        return "\n".join(lines).encode()
