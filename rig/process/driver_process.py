"""The daemon's end of a driver's process."""

from collections.abc import Callable
from typing import Any

from rig.config import Config
from rig.process.runner import DriverHealth, DriverSetup, InjectFault
from rig.process.supervisor import Child


class DriverProcess(Child):
    def __init__(
        self,
        config: Config,
        device: str,
        epoch_mono_ns: int,
        on_error: Callable[[str | None], None],
        on_exit: Callable[[str], None],
    ) -> None:
        """`on_error` is given the driver's present error, or None, at least twice a second."""
        setup = DriverSetup(device, config.sections.devices[device], config.path, epoch_mono_ns)
        super().__init__(
            device,
            "rig.process.runner",
            setup,
            lambda health: on_error(health.error),
            on_exit,
            sends=DriverHealth,
        )

    async def inject(self, fault: dict[str, Any]) -> None:
        await self.ask(InjectFault(fault))
