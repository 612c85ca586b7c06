"""Runs `lerobot-teleoperate` or `lerobot-rollout`, and publishes what its robot reads and sends.

    rig lerobot --robot.type=so101_follower ...
    rig lerobot rollout --policy.path=... --robot.type=so101_follower ...

This file stands alone beside the one that `rig tap > rig_tap.py` makes, on Python 3.10 or later and
LeRobot 0.3.2 or later. It publishes `arm/state`, `arm/requested` and `arm/command`, with the names
and units that the rig's config declares, and `<camera>/color` for each camera declared there.
"""

import logging
import math
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, NamedTuple

try:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    if TYPE_CHECKING or __package__ == "rig":
        from rig.tap import Control, ControlError, Tap, find_config
    else:
        from rig_tap import Control, ControlError, Tap, find_config
except ImportError as error:  # `rig lerobot` lends its own pyzmq, which needs Python 3.12
    if __name__ != "__main__" or error.name == "rig_tap":
        raise
    sys.exit(f"first run: {sys.executable} -m pip install pyzmq msgpack tomli")

CHANNELS = ("state", "requested", "command")
_CAMERA_POLL_S, _REMIND_S = 0.005, 0.2
_UNITS = {"deg": "deg", "rad": "rad", "%": "%", "per": "%"}  # by how they begin
_DEGREES: dict[str, tuple[float, float]] = {"deg": (0, 180), "rad": (0, math.pi)}
_CLOSED_AT_ZERO_DEG = ("openarm_follower", "rebot_b601_follower")  # and open below it

log = logging.getLogger("rig")
_reported: set[str] = set()


@contextmanager
def _harmless(what: str) -> Iterator[None]:
    """Logs an error once and swallows it, so that the robot's loop goes on."""
    try:
        yield
    except Exception as error:
        if what not in _reported:
            _reported.add(what)
            log.warning("rig: %s: %s: %s", what, type(error).__name__, error)


def _declared_taps() -> dict[str, dict[str, Any]]:
    """Returns the config's stream tables by device."""
    with _harmless("without the config, joints keep LeRobot's order and units"):
        devices = tomllib.loads(find_config().read_text(encoding="utf-8-sig"))["devices"]
        return {
            name: dict(table.get("streams", {}))
            for name, table in devices.items()
            if str(table.get("driver")).strip().lower() == "tap"
        }
    return {}


def _arms(robot: Any) -> dict[str, Any]:
    """Returns the robot's arms by the prefix of their keys."""
    sides = {f"{side}_": getattr(robot, f"{side}_arm", None) for side in ("left", "right")}
    return sides if all(sides.values()) else {"": robot}


class _Encoding(NamedTuple):
    """How LeRobot gives one joint."""

    unit: str
    ends: dict[str, tuple[float, float]]
    """The same two positions, in each unit that the joint can be converted to."""
    is_calibrated: bool = False
    """Whether those are the ends of its range."""


def _calibrated_span_deg(bus: Any, name: str) -> float | None:
    if hasattr(bus, "can_interface"):  # its calibration is a placeholder, not a range of steps
        return None
    with suppress(AttributeError, KeyError, ValueError):
        model, steps = bus.motors[name].model, bus.calibration[name]
        # The method replaced the table in LeRobot 0.7.
        is_new = hasattr(bus, "resolution")
        per_turn = bus.resolution(model) if is_new else bus.model_resolution_table[model]
        return float((steps.range_max - steps.range_min) * 360 / (per_turn - 1))
    return None


def _encoding(arm: Any, name: str) -> _Encoding | None:
    kind, bus = getattr(arm, "name", ""), getattr(arm, "bus", None)
    if kind == "yam_follower":
        if name == "gripper":
            return _Encoding("%" if arm.config.use_degrees else "", {"%": (0, 100), "": (0, 1)})
        return _Encoding("deg" if arm.config.use_degrees else "rad", _DEGREES)
    if kind in _CLOSED_AT_ZERO_DEG:
        return _Encoding("deg", _DEGREES)
    if not (mode := getattr(getattr(bus, "motors", {}).get(name), "norm_mode", None)):
        return None
    unit = "deg" if mode.name == "DEGREES" else "%"
    if not (span_deg := _calibrated_span_deg(bus, name)):
        return _Encoding(unit, _DEGREES if unit == "deg" else {"%": (0, 100)})
    # LeRobot's degrees count from the middle of the calibrated range.
    half_deg, half_rad = span_deg / 2, math.radians(span_deg / 2)
    percent = (0 if mode.name == "RANGE_0_100" else -100, 100)
    ends = {"deg": (-half_deg, half_deg), "rad": (-half_rad, half_rad), "%": percent}
    return _Encoding(unit, ends, is_calibrated=True)


class _Column(NamedTuple):
    """One published value: LeRobot's value `key`, times `scale`, plus `offset`."""

    key: str
    own_unit: str
    unit: str
    scale: float = 1.0
    offset: float = 0.0
    limits: tuple[float, float] | None = None
    """The calibrated range, in `unit`."""
    opens_downward: bool = False


def _column(robot: Any, key: str, wanted: str) -> _Column:
    """Converts LeRobot's value `key` to the unit `wanted`, if both units are known."""
    for prefix, arm in _arms(robot).items():
        name = key.removeprefix(prefix).removesuffix(".pos")
        if key == f"{prefix}{name}.pos" and (encoding := _encoding(arm, name)):
            break
    else:
        return _Column(key, wanted, wanted)
    unit = _UNITS.get(wanted.strip().lower()[:3], encoding.unit)
    if unit not in encoding.ends:
        log.warning("rig: %s cannot be given in %s; declare it as %r", key, unit, encoding.unit)
        unit = encoding.unit
    (own_low, own_high), (low, high) = encoding.ends[encoding.unit], encoding.ends[unit]
    scale = (high - low) / (own_high - own_low)
    return _Column(
        key,
        encoding.unit,
        unit,
        scale,
        offset=low - own_low * scale,
        limits=(low, high) if encoding.is_calibrated else None,
        opens_downward=name == "gripper" and getattr(arm, "name", "") in _CLOSED_AT_ZERO_DEG,
    )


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
    """A sample that is worked out inside `Tap.publish`, which shows any error to the operator."""

    def __init__(self, columns: Callable[[], list[_Column]], values: Mapping[str, Any]) -> None:
        self._columns, self._values = columns, values

    def tolist(self) -> list[float]:
        return [float(self._values[col.key]) * col.scale + col.offset for col in self._columns()]


class _Joints:
    def __init__(self, robot: Any, tap: Tap, channel: str, declared: Mapping[str, Any]) -> None:
        self._robot, self._tap, self._channel, self._declared = robot, tap, channel, declared
        self._known: list[_Column] = []

    def _columns(self) -> list[_Column]:
        if not self._known:  # not before the first sample: connecting may calibrate the arm
            self._known = _columns(self._robot, self._channel, self._declared)
            self._describe(self._known)
        return self._known

    def _describe(self, columns: list[_Column]) -> None:
        keys = [column.key for column in columns]
        named = dict(zip(self._declared.get("names", keys), columns, strict=True))
        self._tap.describe(
            self._channel,
            lerobot_robot=getattr(self._robot, "name", ""),
            lerobot_keys=keys,
            lerobot_units=[column.unit for column in columns],
            lerobot_own_units=[column.own_unit for column in columns],
            lerobot_scales=[column.scale for column in columns],
            lerobot_offsets=[column.offset for column in columns],
            limits={name: column.limits for name, column in named.items() if column.limits},
            opens_downward=[name for name, column in named.items() if column.opens_downward],
        )

    def publish(self, values: Mapping[str, Any], mono_ns: int) -> None:
        with _harmless(f"{self._channel} is not published"):
            self._tap.publish(self._channel, _Row(self._columns, values), mono_ns=mono_ns)


def _cameras(robot: Any) -> dict[str, Any]:
    """Returns the cameras by their keys in an observation."""
    of_arms = {
        key if key in robot.observation_features else prefix + key: camera
        for prefix, arm in _arms(robot).items()
        for key, camera in getattr(arm, "cameras", {}).items()
    }
    return of_arms or getattr(robot, "cameras", {})


def _publish_frames(camera: Any, tap: Tap) -> None:
    """Publishes each frame once, with the time when LeRobot got it."""
    published = None
    while True:
        time.sleep(_CAMERA_POLL_S)
        with _harmless(f"{camera} is not published"):
            with camera.frame_lock:
                # Before LeRobot 0.4.4 there is none, and the frame is at most one poll old.
                timestamp_s = getattr(camera, "latest_timestamp", time.perf_counter())
                frame = getattr(camera, "latest_color_frame", getattr(camera, "latest_frame", None))
            if frame is not None and frame is not published:
                published = frame
                mono_ns = time.monotonic_ns() - round((time.perf_counter() - timestamp_s) * 1e9)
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
        for name, camera in _cameras(robot).items():
            if "color" in declared.get(name, ()):
                work = (camera, Tap(name))
                threading.Thread(target=_publish_frames, args=work, daemon=True).start()
    return robot


def _observe_after_sending(robot: Any) -> None:
    send = robot.send_action

    def send_action(action: Any) -> Any:
        sent = send(action)
        with _harmless("the robot cannot be read"):
            robot.get_observation()
        return sent

    robot.send_action = send_action


def _tell_rig(checkpoint: str, handovers: "queue.SimpleQueue[tuple[bool, int]]") -> None:
    """Keeps saying who drives the robot, since a take or the rig may start at any moment."""
    control, active, mono_ns = Control(), False, 0
    while True:
        try:
            (active, mono_ns), is_news = handovers.get(timeout=_REMIND_S), True
        except queue.Empty:
            is_news = False
        with _harmless("takes are not marked as rollouts"), suppress(ControlError):
            control.ask("policy_is_running", checkpoint=checkpoint[-200:])
            if active or is_news:
                control.ask("intervention", active=active, mono_ns=mono_ns)


def _hook_rollout(script: Any) -> None:
    context: Any = sys.modules[script.build_rollout_context.__module__]
    strategy = sys.modules["lerobot.rollout.strategies.dagger"].DAggerStrategy
    build, make_robot = script.build_rollout_context, context.make_robot_from_config
    apply = strategy._apply_transition
    handovers: queue.SimpleQueue[tuple[bool, int]] = queue.SimpleQueue()

    def build_rollout_context(config: Any, *args: Any, **kwargs: Any) -> Any:
        checkpoint = str(getattr(config.policy, "pretrained_path", ""))
        threading.Thread(target=_tell_rig, args=(checkpoint, handovers), daemon=True).start()
        return build(config, *args, **kwargs)

    def apply_transition(self: Any, old: Any, new: Any, *args: Any, **kwargs: Any) -> None:
        if old.value == "correcting":
            handovers.put((False, time.monotonic_ns()))
        apply(self, old, new, *args, **kwargs)
        if new.value == "correcting":  # only now: the glide to the leader's pose is no person's
            handovers.put((True, time.monotonic_ns()))

    script.build_rollout_context = build_rollout_context
    context.make_robot_from_config = lambda config: attach(make_robot(config))
    strategy._apply_transition = apply_transition


def _hook_teleoperation(script: Any) -> None:
    make_robot, loop = script.make_robot_from_config, script.teleop_loop

    def observing_loop(teleop: Any, robot: Any, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("display_data"):
            _observe_after_sending(robot)
        return loop(teleop, robot, *args, **kwargs)

    script.make_robot_from_config = lambda config: attach(make_robot(config))
    if script.__name__ == "lerobot.teleoperate":  # before 0.4 it reads the robot only to show it
        script.teleop_loop = observing_loop


def main() -> None:
    is_rollout = sys.argv[1:2] == ["rollout"]
    name = f"lerobot-{sys.argv.pop(1)}" if is_rollout else "lerobot-teleoperate"
    if not (scripts := entry_points(group="console_scripts", name=name)):
        raise SystemExit(
            "this LeRobot has no lerobot-rollout; upgrade it"
            if is_rollout and entry_points(group="console_scripts", name="lerobot-teleoperate")
            else "LeRobot is not installed; run this with the Python that has LeRobot"
        )
    run = next(iter(scripts)).load()
    (_hook_rollout if is_rollout else _hook_teleoperation)(sys.modules[run.__module__])
    run()


if __name__ == "__main__":
    main()
