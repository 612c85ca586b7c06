"""Loads a rig's TOML file, and reports all of its problems together."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, ValidationError

from rig.calibration.errors import CalibrationError
from rig.calibration.joint_limits import JointLimits, read_limits
from rig.clock.ptp import ClockSettings
from rig.config.calibration import CalibrationSettings
from rig.config.metrics import MetricsSettings
from rig.config.operator import OperatorSettings, PedalSettings, SoundSettings, TaskSettings
from rig.config.remote import RemoteSettings
from rig.driver import Device, Origin, find_driver
from rig.episode.metadata import Source
from rig.episode.pairing import driven_states, paired
from rig.errors import RigError
from rig.quality.limits import Profile
from rig.settings import AnyCase, ConfigPath, Settings, nearest, problems
from rig.streams import (
    PER_METRE,
    PER_RADIAN,
    RATE_TOLERANCE,
    Name,
    Rate,
    StreamSpec,
    role_from_name,
)

_SCALES = {"rad": PER_RADIAN, "m": PER_METRE}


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
    """The streams by "<device>/<channel>", in the order of the file."""
    reference: str | None
    """The stream that the steps are locked to."""

    @property
    def rig(self) -> RigSettings:
        return self.sections.rig

    @property
    def origin(self) -> Origin:
        """The rig is live only if every device is."""
        origins = {device.origin for device in self.devices.values()}
        return next((origin for origin in get_args(Origin)[1:] if origin in origins), "live")

    def host_of(self, device: str) -> str | None:
        """Returns the second PC of a device, or None for one on the rig's own PC."""
        return self.sections.remote.host_of(device) if self.sections.remote else None


class ConfigError(RigError):
    def __init__(self, path: Path, lines: list[str]) -> None:
        count = f"{len(lines)} problems" if len(lines) > 1 else "a problem"
        super().__init__("\n  ".join([f"{path} has {count}:", *lines]))
        self.problems = lines


def load_device(table: dict[str, Any], folder: Path) -> Device:
    """Makes a device from a `[devices.NAME]` table of the config in `folder`."""
    return _driver_of(table).from_table(table, folder)


def _driver_of(table: dict[str, Any]) -> type[Device]:
    if "driver" not in table:
        raise RigError("the key 'driver' is required")
    return find_driver(str(table["driver"]).strip().lower())


def _urdf_limits(path: Path, names: set[str]) -> dict[str, JointLimits]:
    try:
        limits = read_limits(path)
    except CalibrationError as error:
        raise RigError(f"urdf: {error}") from None
    # LeRobot's names end in ".pos".
    found = {
        name: limits[joint] for name in names if (joint := name.removesuffix(".pos")) in limits
    }
    if not found:
        raise RigError(f"urdf: none of this device's names is a joint of it: {', '.join(limits)}")
    return found


def _streams_of(name: str, device: Device) -> dict[str, StreamSpec]:
    declared = device.streams()
    joints = {joint for spec in declared.values() for joint in spec.names}
    for limits in (device.limits, *(spec.limits for spec in declared.values())):
        if stray := min(limits.keys() - joints, default=None):
            raise RigError(f"limits: there is no joint {stray!r}; {nearest(stray, joints)}")
    urdf = _urdf_limits(device.urdf, joints) if device.urdf else {}
    return {
        f"{name}/{channel}": spec.model_copy(
            update={
                "role": spec.role or role_from_name(channel),
                "optional": spec.optional or device.optional,
                "latency_ms": spec.latency_ms + device.latency_ms,
                "limits": {k: v for k, v in device.limits.items() if k in spec.names} | spec.limits,
                "urdf_limits": {
                    joint: (urdf[joint].lower * scale, urdf[joint].upper * scale)
                    for joint, unit in zip(spec.names, spec.units, strict=True)
                    if joint in urdf and (scale := _SCALES[urdf[joint].unit].get(unit))
                },
            }
        )
        for channel, spec in declared.items()
    }


def _pairing_problems(streams: dict[str, StreamSpec]) -> Iterator[str]:
    states = [name for name, spec in streams.items() if spec.role == "state" and not spec.is_image]
    driven = driven_states(streams)
    for name, spec in streams.items():
        device, _, channel = name.partition("/")
        key = f"devices.{device}: {channel}"
        if spec.drives and name not in driven:
            yield f'{key} is no command, so it `drives` nothing; give it role = "command"'
        elif spec.drives and spec.drives not in states:
            hint = nearest(spec.drives, states)
            yield f"{key} `drives` {spec.drives!r}, which is no state; {hint}"
        elif len(choices := driven.get(name, [])) > 1:
            yield (
                f"{key} may drive {' or '.join(choices)}; say which with the key `drives`, as in "
                f'drives = "{choices[0]}"'
            )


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
    if rig.rate_hz > reference_hz * (1 + RATE_TOLERANCE):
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
    found = found or list(_pairing_problems(streams))
    if not found and sections.calibration:
        found += sections.calibration.problems(streams)
    if found:
        raise ConfigError(path, found)
    try:
        return Config(
            path, text, sections, devices, paired(streams), _reference(sections.rig, streams)
        )
    except RigError as error:
        raise ConfigError(path, [str(error)]) from None
