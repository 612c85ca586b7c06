"""The state of this machine's clock: for the status, for each episode, and as a gate on takes."""

import asyncio
import os
from typing import Any

from rig.clock.host import kernel_state
from rig.clock.ptp import ClockSettings, Lock, Unlocked, query
from rig.daemon.component import Alert, DaemonComponent, OpenTake

_ASK_EVERY_S = 1.0


class Clock(DaemonComponent):
    def __init__(self, settings: ClockSettings) -> None:
        self._settings = settings
        self._ptp: Lock | Unlocked | None = None  # None on a PC without PTP
        if settings.expects_ptp:
            self._ptp = Unlocked("ptp4l has not been asked yet", "wait a moment")
        self._take: OpenTake | None = None
        self._lost: Unlocked | None = None

    async def run(self) -> None:
        while True:
            if self._ptp or os.access(self._settings.ptp4l_socket, os.W_OK):
                self._ptp = await asyncio.to_thread(query, self._settings)
                if self._take and self._take.attrs["clock"]["state"] == "ptp":
                    self._follow(self._take, self._ptp)
            await asyncio.sleep(_ASK_EVERY_S)

    def _follow(self, take: OpenTake, now: Lock | Unlocked) -> None:
        """An episode keeps the worst that its clock was."""
        worst = take.ending.setdefault("clock", dict(take.attrs["clock"]))
        if isinstance(now, Lock) and now.grandmaster != worst["grandmaster"]:
            # A client that loses its grandmaster may elect itself, and look well again.
            cause = f"the grandmaster changed to {now.grandmaster}"
            now = Unlocked(cause, "check the former one and its cable")
        if abs(now.offset_ns or 0) > abs(worst["offset_ns"] or 0):
            worst["offset_ns"] = now.offset_ns
        if isinstance(now, Unlocked) and not self._lost:
            self._lost = now
            worst |= {"state": "host", "lock_lost": now.cause}

    def _state(self) -> dict[str, Any]:
        if isinstance(self._ptp, Lock):
            return {"state": "ptp", **self._ptp._asdict()}
        if self._ptp:  # for hours after a lock, the kernel would still claim to be synchronised
            return {"state": "host", "offset_ns": self._ptp.offset_ns, "unlocked": self._ptp.cause}
        return kernel_state()

    def alerts(self) -> list[Alert]:
        required = self._settings.require is not None
        if self._lost:
            what, why = "PTP lost its lock during this take", self._lost
        elif isinstance(self._ptp, Unlocked) and self._settings.expects_ptp:
            what, why = "PTP is not locked", self._ptp
        else:
            return []
        text = f"{what}, because {why.cause}"
        return [Alert("clock", "fault" if required else "warning", text, why.remedy, (), required)]

    def prepare(self, take: OpenTake) -> None:
        take.attrs["clock"] = self._state()

    def started(self, take: OpenTake) -> None:
        self._take = take

    def stopped(self, take: OpenTake) -> None:
        self._take = self._lost = None

    def status(self) -> dict[str, Any]:
        return {"clock": self._state()}
