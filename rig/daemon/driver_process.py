"""The daemon's end of a driver's process."""

from collections.abc import Callable
from typing import Any, cast

from rig.config import Config
from rig.driver import Adjustment, CameraControl, Driver
from rig.process import runner
from rig.process.interpreters import class_name, driver_command
from rig.process.runner import AdjustControls, DriverHealth, DriverSetup, InjectFault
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
        driver = self._driver = cast(Driver, config.devices[device])
        table = config.sections.devices[device]
        setup = DriverSetup(device, table, config.path, epoch_mono_ns, class_name(driver))
        super().__init__(
            device,
            runner.__name__,
            setup,
            lambda health: on_error(health.error),
            on_exit,
            sends=DriverHealth,
        )

    def _command(self) -> list[str]:
        return driver_command(self._driver, self._module)

    async def inject(self, fault: dict[str, Any]) -> None:
        await self.ask(InjectFault(fault))

    async def adjust(self, changes: dict[str, Adjustment]) -> dict[str, CameraControl]:
        return await self.ask(AdjustControls(changes))
