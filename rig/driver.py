"""What a device driver is: one class, named by an entry point in the group `rig.drivers`."""

from abc import abstractmethod
from collections.abc import Generator
from importlib.metadata import entry_points
from typing import Any, Literal, NamedTuple

from pydantic import Field

from rig.errors import RigError
from rig.settings import ConfigPath, Settings, nearest
from rig.streams import Latency, Limits, Name, StreamSpec


class DeviceError(RigError):
    """The device is absent or at fault. The runner reports the text and tries again."""


class DeviceRetiredError(DeviceError):
    """Trying again could do harm, so the device is left alone until the daemon restarts."""


class Reading(NamedTuple):
    channel: str
    value: Any
    """An array in the stream's format, numbers, or JPEG bytes. Copied before the next `yield`."""
    mono_ns: int
    """The best estimate of the moment of capture, on `time.monotonic_ns()`."""
    device_ns: int | None = None
    """The device's raw clock."""
    device_seq: int | None = None
    """The device's own count of samples. A jump in it is counted as loss in the device."""


class Facts(NamedTuple):
    """What an open device says of a stream, as JSON values; stored with each episode.

    `scale_m` and `time_source` replace the declared ones.
    """

    channel: str
    info: dict[str, Any]


class AttachedDevice(NamedTuple):
    """An attached device, for `rig init`."""

    name: str
    """A suggestion for NAME in `[devices.NAME]`."""
    description: str
    table: dict[str, Any]
    """The whole table, with its `driver` key."""


class Diagnosis(NamedTuple):
    """One line of `rig doctor`."""

    level: Literal["ok", "warning", "problem"]
    text: str
    fix: str = ""


class UsbLoad(NamedTuple):
    """What a device asks of its USB bus. `rig doctor` adds up the devices of each bus."""

    bus: int
    link_mbps: float
    bytes_per_s: int
    bus_bytes_per_s: int
    """What the whole bus carries in practice."""


Origin = Literal["live", "simulated", "replayed"]
Readings = Generator[Reading | Facts | None, None, None]


class Device(Settings):
    """The fields of a subclass are the keys of its `[devices.NAME]` table."""

    optional: bool = False
    latency_ms: Latency = 0.0
    urdf: ConfigPath | None = None
    limits: Limits = {}

    @property
    def origin(self) -> Origin:
        """Anything but "live" is stamped on each episode, so that it cannot pass for real."""
        return "live"

    @abstractmethod
    def streams(self) -> dict[str, StreamSpec]:
        """The streams by channel name. Runs when the config loads, so it opens no device."""


class Driver(Device):
    """A device that the daemon reads in a process of its own."""

    @abstractmethod
    def read(self) -> Readings:
        """Opens the device, yields what it measures, and releases it in `with` or `finally`.

        Yield at least twice a second, None when there is nothing: a driver that stays silent is
        killed as hung. After an exception or a return, this is called again.
        """

    @classmethod
    def discover(cls) -> list[AttachedDevice]:
        """The attached devices of this kind. Opens no serial port and starts no stream."""
        return []

    @classmethod
    def diagnose_attached(cls) -> list[Diagnosis]:
        """Like `diagnose`, for attached hardware that a config reaches only through the tap."""
        return []

    def diagnose(self) -> list[Diagnosis]:
        """Checks this device's set-up. Opens no serial port, and works beside a running rig."""
        return []

    def usb_load(self) -> UsbLoad | None:
        """None unless the device is attached by USB. Works beside a running rig."""
        return None

    def joined(self, epoch_mono_ns: int) -> None:
        """Called once before `read`, with a moment that all devices of this daemon share."""

    def inject(self, fault: dict[str, Any]) -> None:
        """Starts a fault. Called between two yields of `read`."""
        raise DeviceError("only simulated and replayed devices take faults")


class TapDevice(Device):
    """A device that the user's own program publishes. It has no process here."""

    declared: dict[Name, StreamSpec] = Field(alias="streams", min_length=1)

    def streams(self) -> dict[str, StreamSpec]:
        return self.declared


def find_driver(name: str) -> type[Device]:
    if name == "tap":
        return TapDevice
    installed = entry_points(group="rig.drivers")
    if name not in installed.names:
        raise RigError(f"no driver is called {name!r}; {nearest(name, [*installed.names, 'tap'])}")
    try:
        driver: type[Driver] = installed[name].load()
    except ImportError as error:
        raise RigError(f"the {name} driver does not load ({error}); reinstall it") from error
    return driver
