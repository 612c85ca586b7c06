"""Makes the streams of a bag's numbers, and decides which is the state and which the command."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rig.episode.pairing import is_leader
from rig.exchange.imports.ros_series import Series, Source
from rig.exchange.imports.ros_times import in_force, timed
from rig.exchange.imports.take import Take
from rig.ros.joint_order import followed_columns, sorted_joints
from rig.ros.numbers import Numbers
from rig.ros.topics import is_command, stream_name
from rig.streams import Role

_STEADY_GAP_PERIODS = 2.5
_OF_ROBOTS = ("JointState", "PoseStamped", "TransformStamped", "WrenchStamped", "Imu")


class Roles(NamedTuple):
    """What the user said. The nth command drives the nth state."""

    states: Sequence[Source]
    commands: Sequence[Source]


class _Table:
    """A series of numbers on its way to being a stream."""

    def __init__(self, take: Take, series: Series, first: Numbers, roles: Roles, end_ns: int):
        self.source, self.frames = series.source, series.frames
        self.type_name = series.channel.type.short_name
        self.joints, self.fields, self.kind = list(first.joints), list(first.fields), first.kind
        named_in = next((sources for sources in roles if self.source in sources), None)
        self.place = named_in.index(self.source) if named_in else None
        """Among the states, or the commands, that the user named."""
        if named_in or roles.commands:
            is_sent = self.source in roles.commands
        else:
            is_sent = is_command(self.source.topic, self.type_name)
        self.role: Role = "command" if is_sent else "state"
        if self.source in roles.states and self.kind == "vector" and not self.fields:
            self.kind = "joints"
        elif roles.states and not (named_in or is_sent) and self.kind == "joints":
            self.kind = "vector"  # or it would pass for a part of the robot
        is_array = self.type_name.startswith("Float")
        self.is_aside = not (named_in or is_sent or is_array or self.type_name in _OF_ROBOTS)
        """It is not known to be of the robot, and so may come and go."""
        timing = timed(take, series, self.is_aside)
        kept = in_force(series, timing, end_ns)
        # Commands come only while someone steers, so they are events.
        self.timing = (timing._replace(rate_hz=None) if is_sent else timing).subset(kept)
        self.values = np.array(series.samples, np.float64)[kept]
        self.drives: _Table | None = None

    @property
    def width(self) -> int:
        return int(self.values.shape[1])


def add_numbers(take: Take, found: list[Series], roles: Roles, end_ns: int) -> None:
    tables = [
        _Table(take, series, series.first, roles, end_ns)
        for series in found
        # A JointState's field that is never filled in is no stream.
        if series.first and not (series.first.joints and np.isnan(series.samples).all())
    ]
    arms = [table for table in tables if table.role == "state" and table.kind == "joints"]
    order: dict[str, int] = {}
    for command in tables:
        if command.role == "command" and command.kind in ("joints", "vector"):
            own = [arm for arm in arms if arm.place == command.place is not None]
            for joint in _pair(take, command, own or arms, is_certain=bool(own or roles.states)):
                order.setdefault(joint, len(order))
    names = _stream_names(tables)
    start_ns = min((int(table.timing.t_ns.min()) for table in tables), default=0)
    for table in tables:
        gaps_ns = np.diff(table.timing.t_ns, prepend=start_ns, append=end_ns)
        if (
            table.is_aside
            and gaps_ns.max() * (table.timing.rate_hz or 0) > _STEADY_GAP_PERIODS * 1e9
        ):
            table.timing = table.timing._replace(rate_hz=None)
        _add(take, table, names, order)


def _pair(take: Take, command: _Table, arms: list[_Table], is_certain: bool) -> list[str]:
    """Finds what the command drives. Returns the order of joints that an unnamed one dictates."""

    def likeness(arm: _Table) -> tuple[int, bool, int]:
        words = {*command.source.topic.split("/")} & {*arm.source.topic.split("/")}
        return len({*command.joints} & {*arm.joints}), not is_leader(arm.source.topic), len(words)

    arms, order = sorted(arms, key=likeness, reverse=True), []
    if not (command.joints or command.fields):
        order = _name_columns(take, command, arms)
    elif arms and likeness(arms[0])[0] and (is_certain or command.kind == "vector"):
        command.drives = arms[0]  # joints of like names are otherwise paired as in any episode
    if command.drives and command.place is not None:
        command.kind = "joints"
    return order


def _name_columns(take: Take, command: _Table, arms: list[_Table]) -> list[str]:
    """Names an array of commands after the joints that follow it."""
    unnamed = f"{command.source} does not name its joints"
    for arm in arms:
        columns = followed_columns(command.timing.t_ns, command.values, arm.timing.t_ns, arm.values)
        if columns and arm.joints:
            command.joints, command.drives = [arm.joints[column] for column in columns], arm
            text = f"{unnamed}; by their values they are {', '.join(command.joints)}"
            if columns == sorted(columns):
                take.notes.append(text)
            else:
                take.inconsistent(
                    f"{text}, in another order than {arm.source} lists them",
                    "the import pairs them by these names; compare the controller's list",
                )
            return command.joints
    alike = next((arm for arm in arms if arm.width == command.width), None)
    if alike and not alike.joints:  # then both have the controller's order
        command.drives = alike
    elif command.width > 1 and any(arm.width >= command.width for arm in arms):
        take.notes.append(f"{unnamed}, and no joints clearly follow it, so their order is unknown")
    return alike.joints if alike else []  # the order of its messages is then the best guess


def _stream_names(tables: list[_Table]) -> dict[_Table, str]:
    siblings = Counter(table.source for table in tables)
    is_one_arm = len({table.place for table in tables} - {None}) < 2
    names = {}
    for table in tables:
        device, channel = stream_name(table.source.topic)
        is_link = table.type_name.lower() == "tfmessage"
        if table.place is not None:
            device, channel = "robot" if is_one_arm else f"robot_{table.place + 1}", table.role
        elif is_link:
            device, channel = table.source.topic, table.frames[1]
        if siblings[table.source] > 1 and not is_link:
            about = sorted_joints(table.joints, {}) or table.frames[1:] or [f"{table.width}_values"]
            channel += f"_{about[0]}"
        if table.source.field and table.place is None:
            channel += f"_{table.source.field}"
        names[table] = "/".join(part.replace("/", "_") for part in (device, channel))
    return names


def _add(take: Take, table: _Table, names: dict[_Table, str], order: dict[str, int]) -> None:
    spec: dict[str, Any] = {"kind": table.kind, "role": table.role, "optional": table.is_aside}
    values = table.values
    if table.joints:
        spec["names"] = sorted_joints(table.joints, order)
        values = values[:, [table.joints.index(joint) for joint in spec["names"]]]
    elif table.fields:
        spec["names"] = table.fields
    if table.drives:
        spec["drives"] = names[table.drives]
    track = take.add_numbers(str(table.source), names[table], table.timing, values, **spec)
    if track and table.frames:
        track.facts |= zip(("parent_frame", "frame"), table.frames, strict=True)
