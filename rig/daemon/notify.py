"""Tells systemd that the rig is ready and alive, by the protocol of sd_notify(3)."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable
from functools import cache

from rig.daemon.component import DaemonComponent
from rig.errors import printable

_EVERY_S = 0.25
_MAX_STATUS_CHARS = 300  # systemd ignores a message of over 4096 bytes, and its WATCHDOG=1 with it


@cache
def take_notify_socket() -> str:
    """Removes systemd's address from the environment. Call it before any child is started."""
    address = os.environ.pop("NOTIFY_SOCKET", "")
    return "\0" + address[1:] if address.startswith("@") else address


async def notify_systemd(describe: Callable[[], tuple[str, list[str]]]) -> None:
    """`describe` gives the state, and the texts of the alerts.

    This runs on the main loop and on no thread, so a loop that hangs starves the watchdog. A device
    that is down does not: a restart would not mend it, and would cut the take.
    """
    if not (address := take_notify_socket()):
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.setblocking(False)
        while True:
            state, alerts = describe()
            text = printable("; ".join([state, *alerts]))[:_MAX_STATUS_CHARS]
            lines = ["WATCHDOG=1", f"STATUS={text}"]
            if state != "starting":
                lines.append("STOPPING=1" if state == "stopping" else "READY=1")
            with contextlib.suppress(OSError):  # a busy manager gets the next one
                manager.sendto("\n".join(lines).encode(), address)
            await asyncio.sleep(_EVERY_S)


class Notifier(DaemonComponent):
    async def run(self) -> None:
        await notify_systemd(self._describe)

    def _describe(self) -> tuple[str, list[str]]:
        status = self.rig.status()
        return status.state, [alert.text for alert in status.alerts if alert.check != status.state]
