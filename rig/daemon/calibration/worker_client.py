"""The daemon's end of `rig.daemon.calibration.worker`, which is started when it is first needed."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from rig.config import Config
from rig.daemon.calibration.cameras import Camera, settings_of
from rig.daemon.calibration.records import Entry
from rig.daemon.component import DaemonComponent
from rig.errors import RigError
from rig.process.link import Message
from rig.process.supervisor import STARTING_S, Child


class WorkerClient(DaemonComponent):
    def __init__(self, config: Config, info: Callable[[str], Entry]) -> None:
        self._config, self._info = config, info
        self.limits = settings_of(config).model_dump(
            include={"warn_mm", "fail_mm", "warn_deg", "fail_deg"}
        ) | {"epipolar_px": config.sections.quality.epipolar_px}
        self._wanted, self._ready = asyncio.Event(), asyncio.Event()
        self._result: Entry = {}
        streams = {name: spec.to_json() for name, spec in config.streams.items()}
        setup = {"config": str(config.path), "streams": streams}
        self.child = Child(
            "calibration",
            "rig.daemon.calibration.worker",
            setup,
            self._hear,
            lambda _: self._ready.clear(),
        )

    def _hear(self, message: Message) -> None:
        self._ready.set()
        self._result = message.get("result", self._result)

    async def run(self) -> None:
        await self._wanted.wait()
        await self.child.run()

    async def ask(
        self, job: str, cameras: Iterable[Camera], record: Entry, **arguments: Any
    ) -> Entry:
        """A method of `Examination`. One at a time."""
        self._wanted.set()
        try:
            await asyncio.wait_for(self._ready.wait(), STARTING_S)
        except TimeoutError:
            raise RigError("the check's process does not start; see the daemon's log") from None
        infos = {name: self._info(name) for name in self._config.streams}
        rig = {"cameras": list(cameras), "record": record, "infos": infos, "limits": self.limits}
        await self.child.ask({"job": job, "rig": rig, "arguments": arguments})
        return self._result
