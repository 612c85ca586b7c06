"""What the config and the calibration in force say of each camera. No NumPy."""

import re
from collections.abc import Callable, Iterable, Mapping

import msgspec

from rig.calibration.results import Mount
from rig.config import Config
from rig.config.calibration import CalibrationSettings
from rig.episode.calibration import (
    CalibrationRecord,
    CameraCalibration,
    MeasuredLatency,
    RestPose,
    StreamMode,
)
from rig.errors import RigError
from rig.settings import nearest
from rig.streams import StreamSpec, device_of


class CheckedCamera(msgspec.Struct):
    stream: str
    mount: Mount
    board: str
    own_target: bool
    arm: str | None
    depth: str | None
    """The stream that is checked against the board's plane."""
    aligned: bool
    replayed: bool
    """A codec may repeat a still scene exactly."""

    @property
    def depends_on_arm(self) -> bool:
        """Whether its view of the board depends on where the arm is put."""
        return self.mount == "wrist" and not self.own_target


def settings_of(config: Config) -> CalibrationSettings:
    return config.sections.calibration or CalibrationSettings()


def colour_streams(config: Config) -> list[str]:
    return [name for name, spec in config.streams.items() if spec.kind == "color"]


def colour_stream(config: Config, name: str | None) -> str:
    """Returns the stream that a user means by a device's name, or by none."""
    every = colour_streams(config)
    fits = [stream for stream in every if name in (None, stream, device_of(stream))]
    if len(fits) == 1:
        return fits[0]
    if not every:
        raise RigError("this rig has no colour camera; add one to its config")
    if fits:
        raise RigError(f"name one camera with --camera: {', '.join(fits)}")
    hint = nearest(name or "", set(map(device_of, every)))
    raise RigError(f"there is no camera {name!r}; {hint}")


def depth_beside(config: Config, colour: str) -> list[str]:
    """Returns the depth streams of a device that has no other colour stream."""
    own = {n: spec for n, spec in config.streams.items() if device_of(n) == device_of(colour)}
    alone = sum(spec.kind == "color" for spec in own.values()) == 1
    return [name for name, spec in own.items() if spec.kind == "depth" and alone]


def arm_states(specs: Mapping[str, StreamSpec]) -> dict[str, StreamSpec]:
    return {
        name: spec
        for name, spec in specs.items()
        if spec.kind in ("joints", "pose") and spec.role == "state"
    }


def camera_of(config: Config, record: CalibrationRecord, stream: str) -> CheckedCamera:
    settings = settings_of(config)
    own, hand_eye = settings.of(stream), record.camera(stream).hand_eye
    by_name: Mount = "wrist" if re.search("wrist|hand|gripper", stream, re.IGNORECASE) else "fixed"
    mount = own.mount or (hand_eye.mount if hand_eye else by_name)
    # A tag on the gripper is nearer than a depth camera can see.
    no_depth = own.depth == "unchecked" or (mount == "wrist" and own.target)
    return CheckedCamera(
        stream,
        mount,
        board=own.target or settings.board,
        own_target=bool(own.target),
        arm=own.arm or (hand_eye.arm if hand_eye else None),
        depth=None if no_depth else next(iter(depth_beside(config, stream)), None),
        aligned=own.depth == "aligned",
        replayed=config.devices[device_of(stream)].origin == "replayed",
    )


def checked_cameras(config: Config, record: CalibrationRecord) -> dict[str, CheckedCamera]:
    names = (name for name in colour_streams(config) if settings_of(config).of(name).check)
    return {name: camera_of(config, record, name) for name in names}


def mode_of(spec: StreamSpec) -> StreamMode:
    return msgspec.convert(spec, StreamMode, from_attributes=True)


def uncalibrated(config: Config, stream: str) -> CameraCalibration:
    spec, device = config.streams[stream], config.devices[device_of(stream)]
    return CameraCalibration([spec.width, spec.height], getattr(device, "rotation", 0))


def in_force(record: CalibrationRecord, config: Config) -> CalibrationRecord:
    """Returns a record without what was measured on streams that have since changed or gone."""
    specs = config.streams

    def is_same_image(stream: str, camera: CameraCalibration) -> bool:
        now = uncalibrated(config, stream)
        return (camera.size, camera.rotation) == (now.size, now.rotation)

    def is_same_timing(stream: str, latency: MeasuredLatency) -> bool:
        is_realsense = type(config.devices[device_of(stream)]).__module__ == "rig.drivers.realsense"
        return latency.mode == mode_of(specs[stream]) and (latency.version > 1 or not is_realsense)

    def is_same_arm(stream: str, rest: RestPose) -> bool:
        return (rest.names, rest.units) == (specs[stream].names, specs[stream].units)

    def kept[Part](parts: dict[str, Part], holds: Callable[[str, Part], bool]) -> dict[str, Part]:
        return {name: part for name, part in parts.items() if name in specs and holds(name, part)}

    cameras = kept(record.cameras, is_same_image)
    return msgspec.structs.replace(
        record,
        cameras=cameras,
        stereo=[pair for pair in record.stereo if cameras.keys() >= set(pair.streams)],
        latency=kept(record.latency, is_same_timing),
        rest=kept(record.rest, is_same_arm),
    )


def pair_name(streams: Iterable[str]) -> str:
    """Returns the key of a stereo pair in a check."""
    return " + ".join(streams)
