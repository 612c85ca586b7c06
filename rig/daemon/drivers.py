"""The driver processes of one PC."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from rig.config import Config
from rig.daemon.component import EXIT_GRACE_S
from rig.driver import Driver
from rig.errors import RigError
from rig.process.driver_process import DriverProcess
from rig.settings import nearest


class Drivers:
    def __init__(self, config: Config, host: str | None, on_exit: Callable[[str], None]) -> None:
        """`host` is None on the rig's own PC. `on_exit` is given the device whose driver ended."""
        self._on_exit, self.began_ns = on_exit, time.monotonic_ns()
        self.errors: dict[str, str | None] = {}
        """By device, why it is down."""
        self.processes = {
            name: DriverProcess(
                config,
                name,
                self.began_ns,
                partial(self.errors.__setitem__, name),
                partial(self._ended, name),
            )
            for name, device in config.devices.items()
            if isinstance(device, Driver) and config.host_of(name) == host
        }

    def __getitem__(self, device: str) -> DriverProcess:
        if device not in self.processes:
            raise RigError(f"{device!r} has no driver here; {nearest(device, self.processes)}")
        return self.processes[device]

    def _ended(self, device: str, how: str) -> None:
        self.errors[device] = f"its driver {how}"
        self._on_exit(device)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for process in self.processes.values():
                group.create_task(process.run())

    async def stop(self) -> None:
        await asyncio.gather(*(process.stop(EXIT_GRACE_S) for process in self.processes.values()))
