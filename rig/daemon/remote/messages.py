"""What the gateway and the relay say to the process that runs them."""

from pathlib import Path

from msgspec import Struct

from rig.clock.state import HostClock
from rig.process.messages import Message


class LinkSetup(Message):
    endpoint: str
    keys: Path
    sockets: Path
    queues: list[int]
    """The length of each lane, in messages."""


class PeerSetup(Struct):
    devices: list[str]
    agreement: str
    runs: dict[int, int] = {}
    """What an earlier gateway called each publisher."""


class GatewaySetup(LinkSetup):
    hosts: dict[str, PeerSetup]


class PeerReport(Struct):
    connected: bool
    late: bool
    agrees: bool
    errors: dict[str, str]
    clock: HostClock | None
    complaint: str | None
    runs: dict[int, int]


class GatewayReport(Message):
    hosts: dict[str, PeerReport]
    unbound: str | None
    """Why the gateway does not listen."""
    refused: str | None
    """The address of a PC whose key is not admitted."""


class RelaySetup(LinkSetup):
    host: str
    agreement: str


class RelayReport(Message):
    connected: bool


class DeviceErrors(Message):
    errors: dict[str, str | None]
