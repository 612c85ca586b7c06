"""Runs `lerobot-teleoperate` unchanged, and publishes what its robot reads and sends.

    python -m rig.lerobot_tap --robot.type=so101_follower ...

This file stands alone beside the one that `rig tap > rig_tap.py` makes, on Python 3.11 or later.
It publishes `arm/state`, `arm/requested` and `arm/command`, with the names and units that the
rig's config declares, and `<camera>/color` for each of LeRobot's cameras that is declared there.
"""

import logging
import math
import threading
import time
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING or __package__ == "rig":
    from rig.tap import Tap, find_config
else:
    from rig_tap import Tap, find_config

CHANNELS = ("state", "requested", "command")
_CAMERA_POLL_S = 0.005
_UNITS = {"deg": "deg", "rad": "rad", "%": "%", "per": "%"}  # by how they begin

log = logging.getLogger("rig")
_reported: set[str] = set()


@contextmanager
def _harmless(what: str) -> Iterator[None]:
    """Whatever goes wrong with recording, the robot's loop goes on."""
    try:
        yield
    except Exception as error:
        if what not in _reported:
            _reported.add(what)
            log.warning("rig: %s: %s: %s", what, type(error).__name__, error)


def _declared_taps() -> dict[str, dict[str, Any]]:
    """The stream tables by device. Read once, so a change of the config needs a restart."""
    with _harmless("without the config, joints keep LeRobot's order and units"):
        devices = tomllib.loads(find_config().read_text(encoding="utf-8-sig"))["devices"]
        return {
            name: dict(table.get("streams", {}))
            for name, table in devices.items()
            if str(table.get("driver")).strip().lower() == "tap"
        }
    return {}


def _arms(robot: Any) -> dict[str, Any]:
    """By the prefix of their keys."""
    sides = {f"{side}_": getattr(robot, f"{side}_arm", None) for side in ("left", "right")}
    return sides if all(sides.values()) else {"": robot}


class _Column(NamedTuple):
    key: str
    unit: str
    scale: float = 1.0
    offset: float = 0.0
    limits: list[float] | None = None
    """The calibrated range, in `unit`."""


def _column(robot: Any, key: str, wanted: str) -> _Column:
    """LeRobot's value `key` in the unit `wanted`, or as it is if either unit is unknown."""
    for prefix, arm in _arms(robot).items():
        name, bus = key.removeprefix(prefix).removesuffix(".pos"), getattr(arm, "bus", None)
        if key == f"{prefix}{name}.pos" and name in getattr(bus, "motors", ()):
            return _motor_column(bus, name, key, wanted)
    return _Column(key, wanted)


def _motor_column(bus: Any, name: str, key: str, wanted: str) -> _Column:
    motor = bus.motors[name]
    own = "deg" if motor.norm_mode.name == "DEGREES" else "%"
    unit = _UNITS.get(wanted.strip().lower()[:3], own)
    if name not in bus.calibration and unit == own:
        return _Column(key, own)

    # LeRobot's degrees count from the middle of the calibrated range.
    ticks = bus.calibration[name]
    span = (ticks.range_max - ticks.range_min) * 360 / (bus.resolution(motor.model) - 1)

    def to_degrees(unit: str) -> tuple[float, float]:
        if unit != "%":
            return (1 if unit == "deg" else 180 / math.pi), 0
        from_zero = motor.norm_mode.name == "RANGE_0_100"
        return (span / 100, -span / 2) if from_zero else (span / 200, 0)

    (scale, offset), (unit_scale, unit_offset) = to_degrees(own), to_degrees(unit)
    limits = [(end - unit_offset) / unit_scale for end in (-span / 2, span / 2)]
    return _Column(key, unit, scale / unit_scale, (offset - unit_offset) / unit_scale, limits)


def _columns(robot: Any, channel: str, declared: Mapping[str, Any]) -> list[_Column]:
    features = robot.observation_features if channel == "state" else robot.action_features
    keys = [key for key, kind in features.items() if kind is float]
    known = {key.removesuffix(".pos"): key for key in keys} | {key: key for key in keys}
    names = declared.get("names", keys)
    if all(name in known for name in names):
        keys = [known[name] for name in names]
    elif len(names) != len(keys) or any(
        known.get(name, key) != key for name, key in zip(names, keys, strict=True)
    ):
        joints = ", ".join(key.removesuffix(".pos") for key in keys)
        raise ValueError(f"give the stream LeRobot's names: {joints}")
    unit = declared.get("unit", "")
    units = [unit] * len(keys) if isinstance(unit, str) else unit
    return [_column(robot, key, unit) for key, unit in zip(keys, units, strict=True)]


class _Row:
    """Worked out inside `Tap.publish`, which passes any error on to the rig's operator."""

    def __init__(self, columns: Callable[[], list[_Column]], values: Mapping[str, Any]) -> None:
        self._columns, self._values = columns, values

    def tolist(self) -> list[float]:
        return [float(self._values[c.key]) * c.scale + c.offset for c in self._columns()]


class _Joints:
    def __init__(self, robot: Any, tap: Tap, channel: str, declared: Mapping[str, Any]) -> None:
        self._robot, self._tap, self._channel, self._declared = robot, tap, channel, declared
        self._known: list[_Column] = []

    def _columns(self) -> list[_Column]:
        if not self._known:  # not before the first sample: connecting may calibrate the arm
            self._known = _columns(self._robot, self._channel, self._declared)
            keys, units = [c.key for c in self._known], [c.unit for c in self._known]
            names = self._declared.get("names", keys)
            limits = {n: c.limits for n, c in zip(names, self._known, strict=True) if c.limits}
            self._tap.describe(self._channel, lerobot_keys=keys, lerobot_units=units, limits=limits)
        return self._known

    def publish(self, values: Mapping[str, Any], mono_ns: int) -> None:
        with _harmless(f"{self._channel} is not published"):
            self._tap.publish(self._channel, _Row(self._columns, values), mono_ns=mono_ns)


def _publish_frames(camera: Any, tap: Tap) -> None:
    """Apart from the arm's loop, and each frame once, with the time when LeRobot got it."""
    published_s = None
    while True:
        time.sleep(_CAMERA_POLL_S)
        with _harmless(f"{camera} is not published"):
            with camera.frame_lock:
                stamp_s = camera.latest_timestamp
                frame = getattr(camera, "latest_color_frame", getattr(camera, "latest_frame", None))
            if frame is not None and stamp_s != published_s:
                published_s = stamp_s
                mono_ns = time.monotonic_ns() - round((time.perf_counter() - stamp_s) * 1e9)
                rgb = frame[..., ::-1] if getattr(camera, "color_mode", "rgb") == "bgr" else frame
                tap.publish("color", rgb, mono_ns=mono_ns)


def attach(robot: Any, device: str = "arm") -> Any:
    """Makes a LeRobot robot publish as `device` from now on, and returns it. Never raises."""
    with _harmless("the robot is not published"):
        declared, tap = _declared_taps(), Tap(device)
        if declared and device not in declared:
            log.warning('rig: %s has no [devices.%s] with driver = "tap"', find_config(), device)
        streams = declared.get(device) or {channel: {} for channel in CHANNELS}
        joints = {c: _Joints(robot, tap, c, streams[c]) for c in CHANNELS if c in streams}
        observe, send = robot.get_observation, robot.send_action

        def publish(channel: str, values: Any, mono_ns: int) -> None:
            if channel in joints:
                joints[channel].publish(values, mono_ns)

        def get_observation(*args: Any, **kwargs: Any) -> Any:
            asked_ns = time.monotonic_ns()  # the joints are read first, and then the cameras
            observation = observe(*args, **kwargs)
            publish("state", observation, asked_ns)
            return observation

        def send_action(action: Any, *args: Any, **kwargs: Any) -> Any:
            publish("requested", action, time.monotonic_ns())  # first: a robot may clip in place
            sent = send(action, *args, **kwargs)
            publish("command", sent, time.monotonic_ns())
            return sent

        robot.get_observation, robot.send_action = get_observation, send_action
        for prefix, arm in _arms(robot).items():
            for key, camera in getattr(arm, "cameras", {}).items():
                name = key if key in robot.observation_features else prefix + key
                if "color" in declared.get(name, ()):
                    work = (camera, Tap(name))
                    threading.Thread(target=_publish_frames, args=work, daemon=True).start()
    return robot


def main() -> None:
    try:
        script: Any = import_module("lerobot.scripts.lerobot_teleoperate")
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}; run this with the Python that has LeRobot") from None
    make_robot = script.make_robot_from_config
    script.make_robot_from_config = lambda config: attach(make_robot(config))
    script.main()


if __name__ == "__main__":
    main()
