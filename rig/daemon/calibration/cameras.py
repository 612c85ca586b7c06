"""What the config and the calibration in force say of each camera. No NumPy."""

import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from rig.config import Config
from rig.config.calibration import CalibrationSettings
from rig.daemon.calibration.records import Entry
from rig.errors import RigError
from rig.settings import nearest
from rig.streams import StreamSpec, device_of

EMPTY: Entry = {"id": None, "cameras": {}, "stereo": [], "latency": {}, "rest": {}}


class Camera(NamedTuple):
    stream: str
    mount: Literal["fixed", "wrist"]
    board: str
    own_target: bool
    arm: str | None
    depth: str | None
    """The stream that is checked against the board's plane."""
    aligned: bool
    replayed: bool
    """A codec may repeat a still scene exactly."""

    @property
    def rides_to_the_board(self) -> bool:
        """Its view of the board depends on where the arm is put."""
        return self.mount == "wrist" and not self.own_target


def settings_of(config: Config) -> CalibrationSettings:
    return config.sections.calibration or CalibrationSettings()


def colour_streams(config: Config) -> list[str]:
    return [name for name, spec in config.streams.items() if spec.kind == "color"]


def colour_stream(config: Config, name: str | None) -> str:
    """The stream that a user means by a device's name, or by none."""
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
    """The depth streams of a device that has no other colour stream."""
    own = {n: spec for n, spec in config.streams.items() if device_of(n) == device_of(colour)}
    alone = sum(spec.kind == "color" for spec in own.values()) == 1
    return [name for name, spec in own.items() if spec.kind == "depth" and alone]


def arm_states(streams: Iterable[tuple[str, StreamSpec]]) -> dict[str, StreamSpec]:
    return {n: it for n, it in streams if it.kind in ("joints", "pose") and it.role == "state"}


def camera_of(config: Config, record: Entry, stream: str) -> Camera:
    settings = settings_of(config)
    own = settings.of(stream)
    named_wrist = re.search(r"wrist|hand|gripper", stream, re.IGNORECASE)
    measured = record["cameras"].get(stream, {}).get("hand_eye", {})
    mount = own.mount or measured.get("mount") or ("wrist" if named_wrist else "fixed")
    # A tag on the gripper is nearer than a depth camera can see.
    no_depth = own.depth == "unchecked" or (mount == "wrist" and own.target)
    depth = None if no_depth else next(iter(depth_beside(config, stream)), None)
    board, arm = own.target or settings.board, own.arm or measured.get("arm")
    aligned, replayed = (
        own.depth == "aligned",
        config.devices[device_of(stream)].origin == "replayed",
    )
    return Camera(stream, mount, board, bool(own.target), arm, depth, aligned, replayed)


def checked_cameras(config: Config, record: Entry) -> dict[str, Camera]:
    names = (name for name in colour_streams(config) if settings_of(config).of(name).check)
    return {name: camera_of(config, record, name) for name in names}


def mode_of(spec: StreamSpec) -> dict[str, Any]:
    """What a measured latency holds for."""
    return spec.model_dump(include={"width", "height", "format", "rate_hz", "latency_ms"})


def in_force(record: Entry, config: Config) -> Entry:
    """Without what was measured on streams that the config has since changed or removed."""
    specs = config.streams
    cameras = {
        name: camera
        for name, camera in record["cameras"].items()
        if name in specs and camera["size"] == [specs[name].width, specs[name].height]
    }
    return record | {
        "cameras": cameras,
        "stereo": [pair for pair in record["stereo"] if cameras.keys() >= set(pair["streams"])],
        "latency": {
            name: latency
            for name, latency in record["latency"].items()
            if name in specs and latency["mode"] == mode_of(specs[name])
        },
        "rest": {
            name: rest
            for name, rest in record["rest"].items()
            if name in specs
            and (rest["names"], rest["units"]) == (specs[name].names, specs[name].units)
        },
    }


def pair_name(streams: Iterable[str]) -> str:
    return " + ".join(streams)
