"""Puts the joints of a LeRobot robot into the names, units and order that its follower takes.

A follower ignores a key without `.pos`, and takes any number for one in its own unit.
"""

import re
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from rig.catalog.row import CatalogRow
from rig.catalog.streams import StreamSummary, streams_of
from rig.exchange.export.columns import Column, Vector, in_order
from rig.streams import PER_RADIAN, device_of

# Those of the SO-100, SO-101 and Koch arms.
_MOTORS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
_ORDER = [side + motor for side in ("", "left_", "right_") for motor in _MOTORS]


class _HookInfo(Struct):
    """What `rig.lerobot_tap` says of each value. Its first release gave no scales."""

    lerobot_keys: list[str] = []
    lerobot_own_units: list[str] = []
    lerobot_scales: list[float] = []
    lerobot_offsets: list[float] = []
    limits: dict[str, tuple[float, float]] = {}


def _hook_info(stream: StreamSummary) -> _HookInfo:
    try:
        info = msgspec.convert(stream.info, _HookInfo)
    except ValueError:  # a publisher may state anything
        return _HookInfo()
    return info if len(info.lerobot_keys) in (0, len(stream.spec.names)) else _HookInfo()


def _is_follower(robot: str | None) -> bool:
    return (robot or "").endswith("_follower")


def _converted(column: Column, info: _HookInfo) -> Column:
    place = column.place
    key = info.lerobot_keys[place] if info.lerobot_keys else f"{column.joint}.pos"
    unit, scale, offset = column.unit, 1.0, 0.0
    if info.lerobot_scales:
        unit, scale = info.lerobot_own_units[place], 1 / info.lerobot_scales[place]
        offset = -info.lerobot_offsets[place] * scale
    elif unit in PER_RADIAN and key.endswith("gripper.pos"):
        low, high = info.limits.get(column.name, (0, 0))
        if high > low:  # a gripper is given as a share of its calibrated range
            unit, scale, offset = "%", 100 / (high - low), -100 * low / (high - low)
    elif unit == "rad" and key.endswith(".pos"):
        unit, scale = "deg", PER_RADIAN["deg"]
    return column._replace(name=key, unit=unit, scale=scale, offset=offset)


def _with_sides(vector: Vector, streams: Mapping[str, StreamSummary]) -> Vector:
    """Names two arms that are devices of their own as LeRobot names a pair."""
    if len({column.name for column in vector}) == len(vector):
        return vector
    sided = []
    for column in vector:
        device = device_of(streams[column.stream].spec.drives or column.stream)
        side = re.search("left|right", device.lower())
        sided.append(column._replace(name=f"{side[0] if side else device}_{column.name}"))
    return sided


def in_lerobot_terms(vector: Vector, row: CatalogRow) -> Vector:
    """Returns a vector as LeRobot would have recorded it, or as it is if it is another robot's."""
    streams = streams_of(row)
    infos = {column.stream: _hook_info(streams[column.stream]) for column in vector}
    if any(info.lerobot_keys for info in infos.values()):
        own = [
            _converted(column, info) if (info := infos[column.stream]).lerobot_keys else column
            for column in vector
        ]
    else:
        own = [_converted(column, infos[column.stream]) for column in vector]
        motors = {re.sub("^(left|right)_", "", column.joint) for column in vector}
        # Other programs use these names too, in radians and perhaps from another zero.
        judged = own if _is_follower(row.robot) else vector
        if motors != set(_MOTORS) or not {column.unit for column in judged} <= {"deg", "%"}:
            return vector
    return in_order(_with_sides(own, streams), _ORDER)


def in_percent(column: Column, row: CatalogRow) -> Column:
    """Returns a joint from -100 to 100 over its calibrated range, if the device has stated that."""
    stream = streams_of(row)[column.stream]
    low, high = _hook_info(stream).limits.get(stream.spec.names[column.place], (0, 0))
    if high <= low:
        return column
    scale = 200 / (high - low)
    return column._replace(unit="%", scale=scale, offset=-100 - low * scale)


def replay_notes(action: Vector, robot: str | None) -> Iterator[str]:
    positions = [column for column in action if column.name.endswith(".pos")]
    if _is_follower(robot) and not positions:
        yield "lerobot-replay would leave the robot still: the action lacks its names or units"
    if any(column.unit == "%" and not column.is_gripper for column in positions):
        yield "the joints are in percent, so LeRobot's follower needs --robot.use_degrees=false"
