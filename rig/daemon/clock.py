"""The state of this machine's clock: for the status, for each episode, and as a gate on takes."""

import asyncio
import os

from msgspec.structs import replace

from rig.clock.host import kernel_clock
from rig.clock.ptp import Lock, Unlocked, query
from rig.clock.state import ClockState
from rig.config import Config
from rig.control.status import Alert, Status
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig

_ASK_EVERY_S = 1.0


class Clock(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._settings = self.config.sections.clock
        self._ptp: Lock | Unlocked | None = None  # None on a PC without PTP
        if self._settings.expects_ptp:
            self._ptp = Unlocked("ptp4l has not been asked yet", "wait a moment")
        self._take: OpenTake | None = None
        self._lost: Unlocked | None = None

    @staticmethod
    def depends_on(config: Config) -> object:
        return config.sections.clock

    async def run(self) -> None:
        while True:
            if self._ptp or os.access(self._settings.ptp4l_socket, os.W_OK):
                self._ptp = await asyncio.to_thread(query, self._settings)
                if self._take and (clock := self._take.metadata.clock) and clock.role:
                    self._take.metadata.clock = self._worst(clock, self._ptp)
            await asyncio.sleep(_ASK_EVERY_S)

    def _worst(self, worst: ClockState, now: Lock | Unlocked) -> ClockState:
        """Returns the worst that the clock has been during a take that began locked."""
        if isinstance(now, Lock) and now.grandmaster != worst.grandmaster:
            # A client that loses its grandmaster may elect itself, and look well again.
            cause = f"the grandmaster changed to {now.grandmaster}"
            now = Unlocked(cause, "check the former one and its cable")
        if abs(now.offset_ns or 0) > abs(worst.offset_ns or 0):
            worst = replace(worst, offset_ns=now.offset_ns)
        if isinstance(now, Unlocked) and not self._lost:
            self._lost = now
            worst = replace(worst, state="host", lock_lost=now.cause)
        return worst

    def _state(self) -> ClockState:
        if isinstance(self._ptp, Lock):
            return ClockState("ptp", **self._ptp._asdict())
        if self._ptp:  # for hours after a lock, the kernel would still claim to be synchronised
            return ClockState("host", self._ptp.offset_ns, unlocked=self._ptp.cause)
        return kernel_clock()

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
        take.metadata.clock = self._state()

    def started(self, take: OpenTake) -> None:
        self._take = take

    def stopped(self, take: OpenTake) -> None:
        self._take = self._lost = None

    def fill_status(self, status: Status) -> None:
        status.clock = self._state()
