"""The daemon's end of `rig.daemon.calibration.worker`, which is started when it is first needed."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec

from rig.calibration.results import Limits
from rig.daemon.calibration.cameras import settings_of
from rig.daemon.calibration.messages import Heartbeat, RigState, Setup
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.component import EXIT_GRACE_S, DaemonComponent, RunningRig
from rig.daemon.devices import Devices
from rig.episode.stream_metadata import StoredSpec
from rig.errors import RigError
from rig.process.messages import Request
from rig.process.supervisor import STARTING_S, Child


class WorkerClient(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        config = self.config
        epipolar = {"epipolar_px": config.sections.quality.epipolar_px}
        self.limits = msgspec.convert(dict(settings_of(config)) | epipolar, Limits)
        self._wanted, self._ready = asyncio.Event(), asyncio.Event()
        streams = {name: StoredSpec.of(spec) for name, spec in config.streams.items()}
        self.child = Child(
            "calibration",
            "rig.daemon.calibration.worker",
            Setup(config.path, streams, self.limits),
            on_message=lambda _: self._ready.set(),
            on_exit=lambda _: self._ready.clear(),
            sends=Heartbeat,
        )

    async def run(self) -> None:
        await self._wanted.wait()
        await self.child.run()

    async def close(self) -> None:
        await self.child.stop(EXIT_GRACE_S)

    async def ask[Result](
        self, job: Callable[[RigState], Request[Result]], cameras: Iterable[str]
    ) -> Result:
        self._wanted.set()
        try:
            await asyncio.wait_for(self._ready.wait(), STARTING_S)
        except TimeoutError:
            raise RigError("the check's process does not start; see the daemon's log") from None
        infos = {name: self.rig[Devices].info(name) for name in self.config.streams}
        store = self.rig[CalibrationStore]
        rig = RigState([store.cameras[name] for name in cameras], store.record, infos)
        return await self.child.ask(job(rig))
