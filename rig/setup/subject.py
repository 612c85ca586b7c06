"""What `rig doctor` examines: a config on one of its PCs, and the daemon if that is running."""

from typing import Any

from rig.config import Config
from rig.control.client import send
from rig.control.requests import GetStatus
from rig.control.status import Status
from rig.driver import Driver
from rig.errors import NotRunningError, RigError
from rig.process.query import query


class Subject:
    def __init__(self, config: Config, host: str | None) -> None:
        """`host` is None on the rig's own PC."""
        if host and not config.sections.remote:
            raise RigError(f"{config.path} names no other PC; leave out --host")
        if host and config.sections.remote:
            config.sections.remote.choose(host)
        self.config, self.host = config, host
        self.drivers = {
            name: device
            for name, device in config.devices.items()
            if isinstance(device, Driver) and config.host_of(name) == host
        }
        self.status: Status | None = None
        self.refusal: str | None = None
        try:
            self.status = None if host else send(config.path, GetStatus())
        except NotRunningError:
            pass
        except RigError as error:
            self.refusal = str(error)

    def ask_driver(self, device: str, method: str) -> Any:
        table, folder = self.config.sections.devices[device], self.config.path.parent
        return query(self.drivers[device], method, table, folder)
