"""The declaration of a stream, which the recorder, the reader and the checks all go by."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from rig.settings import AnyCase, Settings

MAX_SIDE_PX = 4096
MAX_VALUES = 512
MAX_RATE_HZ = 2000
DOWN_AFTER_NS = 500_000_000
"""A stream that is this late is down."""

PER_RADIAN = {"rad": 1.0, "deg": 180 / math.pi}
PER_METRE = {"m": 1.0, "mm": 1000.0}
COMMAND_WORDS = frozenset({"command", "cmd", "action", "goal", "target", "sent"})
RATE_TOLERANCE = 0.02
"""Rates this near are one, as 29.97 fps and 30 steps a second are."""

Kind = Literal["color", "depth", "joints", "gripper", "pose", "wrench", "imu", "vector"]
PixelFormat = Literal["rgb", "bgr", "yuyv", "mjpeg", "gray"]
Role = Literal["state", "command", "requested"]
TimeSource = Literal["device", "kernel", "arrival", "publisher", "synthetic"]

_USUAL_COLUMNS = {
    "gripper": (["opening"], ""),
    "pose": (["x", "y", "z", "qx", "qy", "qz", "qw"], ["m"] * 3 + [""] * 4),
    "wrench": (["fx", "fy", "fz", "tx", "ty", "tz"], ["N"] * 3 + ["N*m"] * 3),
    "imu": (["ax", "ay", "az", "gx", "gy", "gz"], ["m/s^2"] * 3 + ["rad/s"] * 3),
}
_REQUIRED_KEYS = {
    "color": {"width", "height"},
    "depth": {"width", "height", "scale_m"},
    "joints": {"names", "unit"},
}
_OPTIONAL_KEYS = {"color": {"format"}, "depth": set()}


def _check_name(name: str) -> str:
    # Names become folders, beside the arrays `steps/t_ns` and `steps/valid`.
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII) or name in ("t_ns", "valid"):
        raise ValueError("use up to 64 letters, digits, '_' and '-', but not 't_ns' or 'valid'")
    return name


def _check_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("give the lower limit first")
    return bounds


Name = Annotated[str, AfterValidator(_check_name)]
Rate = Annotated[float, Field(gt=0, le=MAX_RATE_HZ)]
Latency = Annotated[float, Field(ge=-1000, le=1000)]
Limits = dict[str, Annotated[tuple[float, float], AfterValidator(_check_range)]]
Side = Annotated[int, Field(ge=2, le=MAX_SIDE_PX)]


class StreamSpec(Settings):
    kind: Annotated[Kind, AnyCase]
    rate_hz: Rate | None = None
    """A stream without a rate is one of events."""
    role: Annotated[Role, AnyCase] | None = None
    """Filled in from the channel's name when the config is loaded."""
    drives: str | None = None
    """The state stream that a command moves. Filled in from the names when the config is loaded."""
    optional: bool = False
    time_source: Annotated[TimeSource, AnyCase] = "publisher"
    latency_ms: Latency = 0.0
    """A constant delay that the recorder takes off each timestamp."""
    names: list[str] = Field(default=[], max_length=MAX_VALUES)
    unit: str | list[str] = ""
    width: Side = 0
    height: Side = 0
    format: Annotated[PixelFormat, AnyCase] = "rgb"
    scale_m: float | None = Field(default=None, gt=0)
    limits: Limits = {}
    """The range of each named column, in the stream's unit."""
    urdf_limits: Limits = {}
    """Filled in from the device's `urdf`."""

    @model_validator(mode="before")
    @classmethod
    def _usual_columns(cls, table: Any) -> Any:
        if isinstance(table, dict) and "names" not in table:
            usual = _USUAL_COLUMNS.get(str(table.get("kind")).lower())
            if usual:
                return {"names": usual[0], "unit": usual[1], **table}
        return table

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        required = _REQUIRED_KEYS.get(self.kind, {"names"})
        allowed = required | _OPTIONAL_KEYS.get(self.kind, {"unit"})
        of_some_kind = {"names", "unit", "width", "height", "format", "scale_m"}
        if missing := sorted(key for key in required if not getattr(self, key)):
            raise ValueError(f"a {self.kind} stream needs {' and '.join(missing)}")
        if stray := sorted(self.model_fields_set & of_some_kind - allowed):
            raise ValueError(f"a {self.kind} stream has no {' or '.join(stray)}")
        if len(set(self.names)) != len(self.names):
            raise ValueError("names must differ from each other")
        if len(self.units) != len(self.names):
            raise ValueError(f"give one unit, or one for each of the {len(self.names)} names")
        if self.format == "yuyv" and self.width % 2:
            raise ValueError("a YUYV image has an even width")
        return self

    @property
    def is_image(self) -> bool:
        return self.kind in ("color", "depth")

    @property
    def is_command(self) -> bool:
        """Whether it was sent to the robot, and so is an action to learn."""
        return self.role == "command" and not self.is_image

    def is_gripper(self, name: str) -> bool:
        """Whether the column of this name is a gripper's opening."""
        return self.kind == "gripper" or "grip" in name.lower()

    @property
    def units(self) -> list[str]:
        return [self.unit] * len(self.names) if isinstance(self.unit, str) else self.unit

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample, as it is stored."""
        if self.is_image:
            return (self.height, self.width, 3)[: 3 if self.kind == "color" else 2]
        return (len(self.names),)

    @property
    def dtype(self) -> str:
        return {"color": "uint8", "depth": "uint16"}.get(self.kind, "float64")

    def with_facts(self, info: Mapping[str, Any]) -> "StreamSpec":
        """The open device knows its depth scale and time source better than the config."""
        facts = {key: info[key] for key in ("scale_m", "time_source") if key in info}
        try:
            return StreamSpec(**self.to_json() | facts)
        except ValidationError:
            return self

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True) | {
            "time_source": self.time_source
        }


def role_from_name(channel: str) -> Role:
    words = set(re.split(r"[_-]", channel.lower()))
    if words & {"requested", "request"}:
        return "requested"
    return "command" if words & COMMAND_WORDS else "state"


def device_of(stream: str) -> str:
    return stream.partition("/")[0]
