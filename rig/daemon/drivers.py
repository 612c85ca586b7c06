"""The driver processes of one PC."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from rig.config import Config
from rig.daemon.component import EXIT_GRACE_S
from rig.daemon.driver_process import DriverProcess
from rig.driver import Driver
from rig.errors import RigError
from rig.settings import nearest


class Drivers:
    def __init__(self, config: Config, host: str | None, on_exit: Callable[[str], None]) -> None:
        """`host` is None on the rig's own PC. `on_exit` is given the device whose driver ended."""
        self._config, self._host, self._on_exit = config, host, on_exit
        self._epoch_ns = time.monotonic_ns()
        self.errors: dict[str, str | None] = {}
        """By device, why it is down."""
        self.processes: dict[str, DriverProcess] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def _tables(self, config: Config) -> dict[str, object]:
        return {
            name: config.sections.devices[name]
            for name, device in config.devices.items()
            if isinstance(device, Driver) and config.host_of(name) == self._host
        }

    async def start(self, config: Config) -> None:
        """Runs the drivers of this config. One whose table has not changed goes on as it is."""
        old, new = self._tables(self._config), self._tables(config)
        await asyncio.gather(
            *(self._stop(name) for name in list(self.processes) if old[name] != new.get(name))
        )
        self._config = config
        self.errors = {name: self.errors.get(name) for name in self.processes}
        for name in new:
            if name not in self.processes:
                on_error, on_exit = partial(self._set_error, name), partial(self._ended, name)
                self.processes[name] = DriverProcess(
                    config, name, self._epoch_ns, on_error, on_exit
                )
                self._tasks[name] = asyncio.create_task(self.processes[name].run())

    def __getitem__(self, device: str) -> DriverProcess:
        if device not in self.processes:
            raise RigError(f"{device!r} has no driver here; {nearest(device, self.processes)}")
        return self.processes[device]

    def _ended(self, device: str, how: str) -> None:
        self.errors[device] = f"its driver {how}"
        self._on_exit(device)

    def _set_error(self, device: str, error: str | None) -> None:
        self.errors[device] = error

    async def _stop(self, device: str) -> None:
        await self.processes[device].stop(EXIT_GRACE_S)
        self._tasks[device].cancel()
        await asyncio.gather(self._tasks.pop(device), return_exceptions=True)
        del self.processes[device]
        self._on_exit(device)

    async def stop(self) -> None:
        await asyncio.gather(*map(self._stop, list(self.processes)))
