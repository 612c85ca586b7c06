"""The columns of an export's vectors: where each comes from, and what it is called."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rig.streams import StreamSpec, device_of

DELTA = ".delta"
type Reader = Callable[[Sequence[Column]], NDArray[np.float64]]
"""Gives some columns' values in all rows."""


class Formula(Hashable, Protocol):
    def table(self, read: Reader, read_state: Reader) -> NDArray[np.float64]:
        """The two readers differ where the action is the next row's state."""


class Column(NamedTuple):
    """Value number `place` of a stream's samples or of a formula, times `scale`, plus `offset`."""

    name: str
    unit: str
    stream: str
    place: int
    scale: float = 1.0
    offset: float = 0.0
    formula: Formula | None = None

    @property
    def joint(self) -> str:
        """Its name without the ending that LeRobot gives to positions."""
        return self.name.removesuffix(".pos")

    @property
    def is_gripper(self) -> bool:
        return "grip" in self.name.lower()


Vector = list[Column]


def columns_of(stream: str, spec: StreamSpec) -> Vector:
    named = zip(spec.names, spec.units, strict=True)
    return [Column(name, unit, stream, place) for place, (name, unit) in enumerate(named)]


def streams_in(vector: Sequence[Column]) -> list[str]:
    return list(dict.fromkeys(column.stream for column in vector))


def in_order(vector: Vector, names: Sequence[str]) -> Vector:
    """Sorts the columns as `names` are, unless it has a name that they lack."""
    joints = [name.removesuffix(".pos") for name in names]
    if not {column.joint for column in vector} <= set(joints):
        return vector
    return sorted(vector, key=lambda column: joints.index(column.joint))


def matched(vector: Vector, names: Sequence[str]) -> Vector | None:
    """Returns a column for each of `names`, under that name, or None if one has none."""

    def plain(name: str) -> str:
        return name.removesuffix(".pos").removesuffix(DELTA).replace(".", "_")

    by_name = {plain(column.name): column for column in vector}
    if len(by_name) < len(vector) or not by_name.keys() >= set(map(plain, names)):
        return None
    return [by_name[plain(name)]._replace(name=name) for name in names]


def told_apart(vector: Vector) -> Vector:
    """Gives the names the shortest prefix that makes them distinct: none, device or stream."""
    for template in ("{name}", "{device}.{name}", "{stream}.{name}"):
        names = [
            template.format(name=column.name, device=device_of(column.stream), stream=column.stream)
            for column in vector
        ]
        if len(set(names)) == len(names):
            break
    return [column._replace(name=name) for column, name in zip(vector, names, strict=True)]
