"""Loads a rig's TOML file, and reports all of its problems together."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, ValidationError

from rig.clock.ptp import ClockSettings
from rig.config.calibration import CalibrationSettings
from rig.config.metrics import MetricsSettings
from rig.config.operator import OperatorSettings, PedalSettings, SoundSettings, TaskSettings
from rig.config.remote import RemoteSettings
from rig.driver import Device, Origin, find_driver
from rig.errors import RigError
from rig.quality.limits import Profile
from rig.settings import AnyCase, ConfigPath, Settings, nearest, problems
from rig.streams import PER_RADIAN, Name, Rate, StreamSpec, role_from_name

Source = Literal["teleoperation", "policy", "simulation"]


class RigSettings(Settings):
    id: Name
    data: ConfigPath
    rate_hz: Rate = 30
    reference: str | None = None
    robot: str = ""
    source: Annotated[Source, AnyCase] | None = None
    environment: str = ""
    color: Annotated[Literal["h264", "lossless"], AnyCase] = "h264"
    reserve_gb: float | None = Field(default=None, gt=0)


class Sections(Settings):
    """The tables of the file."""

    rig: RigSettings
    devices: dict[Name, dict[str, Any]] = Field(min_length=1)
    clock: ClockSettings = Field(default_factory=ClockSettings)
    quality: Profile = Field(default_factory=Profile)
    remote: RemoteSettings | None = None
    metrics: MetricsSettings | None = None
    calibration: CalibrationSettings | None = None
    operator: OperatorSettings = Field(default_factory=OperatorSettings)
    pedals: dict[Name, PedalSettings] = Field(default_factory=dict)
    sound: SoundSettings = Field(default_factory=SoundSettings)
    tasks: dict[Name, TaskSettings] = Field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    path: Path
    text: str
    sections: Sections
    devices: dict[str, Device]
    streams: dict[str, StreamSpec]
    """By "<device>/<channel>", in the order of the file."""
    reference: str | None
    """The stream that the steps are locked to."""

    @property
    def rig(self) -> RigSettings:
        return self.sections.rig

    @property
    def origin(self) -> Origin:
        """Live only if every device is."""
        origins = {device.origin for device in self.devices.values()}
        return next((it for it in get_args(Origin)[1:] if it in origins), "live")

    def host_of(self, device: str) -> str | None:
        """None for a device on the rig's own PC."""
        return self.sections.remote.host_of(device) if self.sections.remote else None


class ConfigError(RigError):
    def __init__(self, path: Path, lines: list[str]) -> None:
        count = f"{len(lines)} problems" if len(lines) > 1 else "a problem"
        super().__init__("\n  ".join([f"{path} has {count}:", *lines]))


def load_device(table: dict[str, Any], folder: Path) -> Device:
    """From a `[devices.NAME]` table of the config in `folder`."""
    settings = {key: value for key, value in table.items() if key != "driver"}
    return _driver_of(table).model_validate(settings, context={"folder": folder})


def _driver_of(table: dict[str, Any]) -> type[Device]:
    if "driver" not in table:
        raise RigError("the key 'driver' is required")
    return find_driver(str(table["driver"]).strip().lower())


def _urdf_limits_rad(path: Path, names: set[str]) -> dict[str, tuple[float, float]]:
    from rig.calibration.errors import CalibrationError
    from rig.calibration.joint_limits import read_limits_rad

    try:
        limits = read_limits_rad(path)
    except CalibrationError as error:
        raise RigError(f"urdf: {error}") from None
    # LeRobot's names end in ".pos".
    found = {name: limits[it] for name in names if (it := name.removesuffix(".pos")) in limits}
    if not found:
        raise RigError(f"urdf: none of this device's names is a joint of it: {', '.join(limits)}")
    return found


def _streams_of(name: str, device: Device) -> dict[str, StreamSpec]:
    declared = device.streams()
    joints = {joint for spec in declared.values() for joint in spec.names}
    for limits in (device.limits, *(spec.limits for spec in declared.values())):
        if stray := min(limits.keys() - joints, default=None):
            raise RigError(f"limits: there is no joint {stray!r}; {nearest(stray, joints)}")
    urdf_rad = _urdf_limits_rad(device.urdf, joints) if device.urdf else {}
    return {
        f"{name}/{channel}": spec.model_copy(
            update={
                "role": spec.role or role_from_name(channel),
                "optional": spec.optional or device.optional,
                "latency_ms": spec.latency_ms + device.latency_ms,
                "limits": {k: v for k, v in device.limits.items() if k in spec.names} | spec.limits,
                "urdf_limits": {
                    joint: tuple(bound * PER_RADIAN[unit] for bound in urdf_rad[joint])
                    for joint, unit in zip(spec.names, spec.units, strict=True)
                    if joint in urdf_rad and unit in PER_RADIAN
                },
            }
        )
        for channel, spec in declared.items()
    }


def _reference(rig: RigSettings, streams: dict[str, StreamSpec]) -> str | None:
    paced = {name: spec for name, spec in streams.items() if spec.rate_hz}
    cameras = [name for name, spec in paced.items() if spec.is_image and not spec.optional]
    cameras.sort(key=lambda name: paced[name].kind != "color")
    chosen = rig.reference or next(iter(cameras), None)
    if chosen is None:
        return None
    if chosen not in paced:
        raise RigError(
            f"rig.reference: {chosen!r} is no stream with a rate; {nearest(chosen, paced)}"
        )
    reference_hz = paced[chosen].rate_hz or 0
    if rig.rate_hz > reference_hz * 1.01:  # 30 steps a second may follow a camera at 29.97
        raise RigError(
            f"rig.rate_hz: {rig.rate_hz:g} is faster than {chosen} at {reference_hz:g} Hz; "
            "lower it, or name a faster stream in rig.reference"
        )
    return chosen


def load_config(path: Path) -> Config:
    try:
        text = path.read_text(encoding="utf-8-sig")
        raw = tomllib.loads(text)
    except FileNotFoundError:
        raise RigError(
            f"there is no config at {path}; name one with --config, or write one with `rig init`"
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(path, ["TOML is UTF-8 text; save the file as UTF-8"]) from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(path, [f"not valid TOML: {error}"]) from None

    found: list[str] = []
    try:
        sections = Sections.model_validate(raw, context={"folder": path.parent})
        found += sections.remote.problems(sections.devices) if sections.remote else []
    except ValidationError as error:
        found += problems(error, Sections)
    devices: dict[str, Device] = {}
    streams: dict[str, StreamSpec] = {}
    tables = raw.get("devices")
    for name, table in tables.items() if isinstance(tables, dict) else ():
        if not isinstance(table, dict):
            continue
        try:
            devices[name] = load_device(table, path.parent)
            streams |= _streams_of(name, devices[name])
        except ValidationError as error:
            found += problems(error, _driver_of(table), "devices", name)
        except RigError as error:
            found.append(f"devices.{name}: {error}")
    if not found and sections.calibration:
        found += sections.calibration.problems(streams)
    if found:
        raise ConfigError(path, found)
    try:
        return Config(path, text, sections, devices, streams, _reference(sections.rig, streams))
    except RigError as error:
        raise ConfigError(path, [str(error)]) from None
