"""The `[remote]` table. Without it, the rig opens no network port."""

from collections.abc import Collection, Iterator
from ipaddress import IPv4Address
from pathlib import Path

from pydantic import Field, field_validator

from rig.errors import RigError
from rig.settings import ConfigPath, Settings, nearest
from rig.streams import Name


class Host(Settings):
    devices: list[Name] = Field(min_length=1)


class RemoteSettings(Settings):
    address: IPv4Address
    """The address of the rig's own PC."""
    port: int = Field(default=7471, ge=1024, le=65535)
    keys: ConfigPath = Field(default=Path("keys"), validate_default=True)
    hosts: dict[Name, Host] = Field(min_length=1)

    @field_validator("address")
    @classmethod
    def _can_be_dialled(cls, address: IPv4Address) -> IPv4Address:
        if address.is_unspecified or address.is_multicast:
            raise ValueError("give the address by which the other PCs reach the rig's PC")
        return address

    @property
    def endpoint(self) -> str:
        return f"tcp://{self.address}:{self.port}"

    def host_of(self, device: str) -> str | None:
        return next((name for name, host in self.hosts.items() if device in host.devices), None)

    def choose(self, host: str | None) -> str:
        """The host that a user named, or else the only one."""
        if host is None and len(self.hosts) == 1:
            return next(iter(self.hosts))
        if host is None or host not in self.hosts:
            raise RigError(f"say which host this PC is; {nearest(host or '', self.hosts)}")
        return host

    def problems(self, devices: Collection[str]) -> Iterator[str]:
        for name, host in self.hosts.items():
            key = f"remote.hosts.{name}.devices"
            for device in host.devices:
                if device not in devices:
                    yield f"{key}: there is no device {device!r}; {nearest(device, devices)}"
                elif (first := self.host_of(device)) != name:
                    yield f"{key}: {device!r} is already on {first}; a device is on one PC"
