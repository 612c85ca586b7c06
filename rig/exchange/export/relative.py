"""`--relative`: gives each action as the change from the state of its row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rig.calibration.poses import Floats
from rig.errors import RigError
from rig.exchange.export.columns import DELTA, Column, Reader, Vector
from rig.exchange.export.layout import Layout
from rig.exchange.export.rotations import FORMS, POSITION
from rig.exchange.export.units import converted
from rig.streams import device_of

_CONVENTION = (
    "relative to the state of the same row: a joint is action - state, a pose is "
    "inverse(state) @ action, so in the frame of the flange, and a gripper stays absolute"
)


@dataclass(frozen=True)
class _Change:
    action: tuple[Column, ...]
    state: tuple[Column, ...]
    """In the action's units."""
    rotation: str | None = None
    """The form, if the columns are a pose."""

    def table(self, read: Reader, read_state: Reader) -> Floats:
        action, state = read(self.action), read_state(self.state)
        if not self.rotation:
            return action - state
        form = FORMS[self.rotation]
        try:
            back, goal = form.decode(state[:, 3:]).inv(), form.decode(action[:, 3:])
        except ValueError:
            raise RigError("it has a pose without a rotation; trim or discard it") from None
        return np.column_stack([back.apply(action[:, :3] - state[:, :3]), form.encode(back * goal)])


def _bare(column: Column) -> str:
    """Returns a name without the prefix that tells two devices apart."""
    name = column.joint.removesuffix(DELTA).removeprefix(f"{column.stream}.")
    return name.removeprefix(f"{device_of(column.stream)}.")


def _state_of(column: Column, layout: Layout) -> Column:
    driven = column.stream if layout.next_state else layout.drives.get(column.stream)
    found = [
        state
        for state in layout.vectors["state"]
        if _bare(state) == _bare(column) and driven in (None, state.stream)
    ]
    if len(found) != 1:
        raise RigError(
            f"has the action {column.name}, and no one state of that name for it to be relative "
            "to; map the names with --rename OLD=NEW, or choose --state and --action"
        )
    if (state := converted(found[0], column.unit)).unit != column.unit:
        raise RigError(
            f"has the action {column.name} in {column.unit} and its state in {state.unit}, so the "
            "one cannot be relative to the other"
        )
    return state


def _poses(action: Vector) -> Iterator[tuple[Vector, str]]:
    by_name = {column.name: column for column in action}
    for prefix in [name.removesuffix("x") for name in by_name if name.endswith("x")]:
        for rotation, form in FORMS.items():
            names = [prefix + name for name in (*POSITION, *form.names)]
            if by_name.keys() >= set(names):
                yield [by_name[name] for name in names], rotation


def with_relative_action(layout: Layout) -> Layout:
    """Raises RigError with the rest of a sentence about the episode."""
    action, changed = layout.vectors["action"], dict[str, Column]()

    def change(columns: Vector, rotation: str | None = None) -> None:
        states = tuple(_state_of(column, layout) for column in columns)
        formula = _Change(tuple(columns), states, rotation)
        for place, old in enumerate(columns):
            # Without `.pos`, lest LeRobot's follower take a change for a position.
            name = old.joint.removesuffix(DELTA) + DELTA
            changed[old.name] = Column(name, old.unit, old.stream, place, formula=formula)

    for columns, rotation in _poses(action):
        if rotation == "rotvec" and columns[-1].unit == "deg":
            columns[3:] = [converted(column, "rad") for column in columns[3:]]
        change(columns, rotation)
    for column in action:
        kind = layout.specs[column.stream].kind
        if column.name in changed or column.is_gripper or kind == "gripper":
            continue
        if kind == "pose":  # rx, ry and rz may be a rotation vector or Euler angles
            raise RigError(
                f"has a pose whose rotation is of no known form, in {column.stream}; with "
                "--rename, call a quaternion qx, qy, qz, qw and a rotation vector wx, wy, wz"
            )
        change([column])
    vector = [changed.get(column.name, column) for column in action]
    convention = "; ".join(filter(None, [layout.conventions.get("action"), _CONVENTION]))
    return replace(
        layout,
        vectors=layout.vectors | {"action": vector},
        conventions=layout.conventions | {"action": convention},
    )
