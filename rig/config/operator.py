"""The `[operator]`, `[pedals.NAME]`, `[sound]` and `[tasks.ID]` tables."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from rig.config.key_codes import key_code
from rig.settings import AnyCase, ConfigPath, Settings

MAX_CELLS = 10_000
Action = Annotated[Literal["take", "failure", "discard", "intervention", "phase"], AnyCase]
Line = Annotated[Literal["cts", "dsr", "cd", "ri"], AnyCase]
Words = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    Field(coerce_numbers_to_str=True),
]


class OperatorSettings(Settings):
    block_minutes: float = Field(default=90, gt=0)
    break_minutes: float = Field(default=15, gt=0)
    max_take_minutes: float = Field(default=30, gt=0)


class PedalSettings(Settings):
    device: ConfigPath | None = None
    keys: dict[str, Action] = Field(default_factory=dict)
    """Without any, every key of the device means `take`."""
    port: str | None = None
    lines: dict[Line, Action] = Field(default={"cts": "take"}, min_length=1)
    normally_closed: bool = False
    debounce_ms: float = Field(default=50, ge=0, le=500)
    hold_s: float = Field(default=1, gt=0)

    @field_validator("keys")
    @classmethod
    def _known_keys(cls, keys: dict[str, Action]) -> dict[str, Action]:
        if len(set(map(key_code, keys))) < len(keys):
            raise ValueError("one key is named twice")
        return keys

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.device) == bool(self.port):
            raise ValueError("give either `device` (a USB pedal) or `port` (a serial one)")
        foreign = {"lines", "normally_closed"} if self.device else {"keys"}
        if stray := min(foreign & self.model_fields_set, default=None):
            raise ValueError(
                f"`{stray}` is for a pedal with a `{'port' if self.device else 'device'}`"
            )
        return self


class SoundSettings(Settings):
    enabled: bool = True
    speech: bool = True
    player: Annotated[list[str], Field(min_length=1)] | None = None
    """A command, to which the path of a WAV file is added."""


class TaskSettings(Settings):
    instruction: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)
    ]
    target: int | None = Field(default=None, gt=0)
    phases: list[Words] = Field(default_factory=list)
    coverage: dict[Words, Annotated[list[Words], Field(min_length=1)]] = Field(default_factory=dict)
    pose: dict[Words, tuple[float, float]] = Field(default_factory=dict)
    recovery_share: float = Field(default=0, ge=0, le=1)
    max_take_minutes: float | None = Field(default=None, gt=0)

    @field_validator("coverage")
    @classmethod
    def _countable(cls, coverage: dict[str, list[str]]) -> dict[str, list[str]]:
        for factor, values in coverage.items():
            if len({value.casefold() for value in values}) < len(values):
                raise ValueError(f"{factor} lists a value twice")
        if (cells := math.prod(map(len, coverage.values()))) > MAX_CELLS:
            raise ValueError(f"{cells} cells are over the limit of {MAX_CELLS}; split the task")
        return coverage

    @field_validator("pose")
    @classmethod
    def _ordered(cls, pose: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        for name, (low, high) in pose.items():
            if low >= high:
                raise ValueError(f"{name} must be [lowest, highest], not [{low:g}, {high:g}]")
        return pose
