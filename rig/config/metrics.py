"""The config's `[metrics]` table. Without it the daemon opens no port."""

from ipaddress import IPv4Address

from pydantic import Field, IPvAnyAddress

from rig.settings import Settings


class MetricsSettings(Settings):
    address: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: int = Field(default=9470, ge=1, le=65535)
