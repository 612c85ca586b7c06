"""While a program says that a policy drives the robot, every take is a rollout of it."""

import math
import time

from rig.catalog.row import plain_text
from rig.config import Config
from rig.control.requests import PolicyIsRunning
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.takes import Takes

_LAPSES_S = 1


class RunningPolicy(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._checkpoint, self._heard_s = "", -math.inf

    @staticmethod
    def depends_on(config: Config) -> object:
        return None

    @command
    async def hear(self, request: PolicyIsRunning) -> None:
        self._checkpoint, self._heard_s = request.checkpoint, time.monotonic()
        if take := self.rig[Takes].running:
            self.prepare(take)

    def prepare(self, take: OpenTake) -> None:
        if time.monotonic() - self._heard_s < _LAPSES_S:
            metadata = take.metadata
            metadata.source = "policy"
            if self._checkpoint and "checkpoint" not in map(plain_text, metadata.tags):
                metadata.tags = metadata.tags | {"checkpoint": self._checkpoint}
