"""What a device driver is: one class, named by an entry point in the group `rig.drivers`."""

from abc import abstractmethod
from collections.abc import Generator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import msgspec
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
    t_ns: int | None = None
    """The moment of capture since the Unix epoch, if the source gives it so. Replaces `mono_ns`."""
    sent_mono_ns: int | None = None
    """When a relay on this PC got the sample, so that its queue is not taken for a late clock."""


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
    complete: bool = True
    """False where the user must fill something in. The table is then drafted as a comment."""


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


Setting = int | Literal["auto", "off"]
Adjustment = int | Literal["auto", "off", "lock"]
"""A setting, or "lock" to keep the value that the automatic mode has found."""


class CameraControl(msgspec.Struct, frozen=True):
    """One control of an open camera, in the camera's own unit."""

    setting: Setting
    """What a config says to get the present state."""
    value: int | None
    """The value in force. Under "auto" it is None if the camera does not report it."""
    unit: str = ""
    range: tuple[int, int, int] | None = None
    """Its minimum, maximum and step."""
    choices: tuple[Setting, ...] = ()
    """The settings that it takes beside those of `range`."""
    unit_us: int | None = None
    """The unit of an exposure, as a number."""


class Sdk(NamedTuple):
    """A vendor's library that `rig install-sdk` can give an environment of its own."""

    package: str
    python: str
    """The latest version of Python that it is built for on every processor."""


Origin = Literal["live", "simulated", "replayed"]
Readings = Generator[Reading | Facts | None]


class Device(Settings):
    """The fields of a subclass are the keys of its `[devices.NAME]` table."""

    optional: bool = False
    latency_ms: Latency = 0.0
    urdf: ConfigPath | None = None
    limits: Limits = {}

    @classmethod
    def from_table(cls, table: dict[str, Any], folder: Path) -> Self:
        """Makes the device from its table in a config that lies in `folder`."""
        settings = {key: value for key, value in table.items() if key != "driver"}
        return cls.model_validate(settings, context={"folder": folder})

    @property
    def origin(self) -> Origin:
        """Anything but "live" is noted in each episode, so that it cannot pass for real."""
        return "live"

    @abstractmethod
    def streams(self) -> dict[str, StreamSpec]:
        """The streams by channel name. Runs when the config loads, so it opens no device."""


class Driver(Device):
    """A device that the daemon reads in a process of its own."""

    sdk: ClassVar[Sdk | None] = None
    opening_limit_s: ClassVar[int | None] = None
    """How long `read` may go without yielding before its first `Reading`, if longer than usual."""
    python: ConfigPath | None = None
    """The interpreter of that process. Default: the SDK's if it is installed, else the daemon's."""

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

    def adjust(self, changes: Mapping[str, Adjustment]) -> dict[str, CameraControl]:
        """Changes controls, and reads all back. Called between two yields of `read`."""
        if changes:
            raise DeviceError("this device has no camera controls")
        return {}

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
