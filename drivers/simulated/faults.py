"""The faults that a simulated or replayed device can be told to have."""

import random
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rig.settings import AnyCase, Settings, nearest
from rig.streams import StreamSpec

Kind = Literal[
    "drop",
    "stall",
    "lag",
    "shift",
    "drift",
    "black",
    "freeze",
    "disconnect",
    "hang",
    "bump",
    "clear",
]
Seconds = Annotated[float, Field(ge=0, le=1e7)]

_AMOUNT_KEY = {"lag": "ms", "shift": "ms", "drift": "ms_per_s"}
_OTHER_KEYS = {
    "drop": {"at_s", "for_s", "channel", "share", "seed"},
    "disconnect": {"at_s", "for_s"},
    "hang": {"at_s", "for_s"},
    "bump": {"at_s", "for_s", "mm", "deg"},
    "clear": set(),
}


class Fault(Settings):
    kind: Annotated[Kind, AnyCase]
    at_s: Seconds = 0
    for_s: Annotated[Seconds, Field(gt=0)] | None = None
    """The fault lasts for good if this is None."""
    channel: str | None = None
    """The fault hits every channel that it can apply to if this is None."""
    ms: float = Field(default=0, ge=-60_000, le=60_000)
    ms_per_s: float = Field(default=0, ge=-1000, le=1000)
    mm: float = Field(default=0, ge=-50, le=50)
    deg: float = Field(default=0, ge=-20, le=20)
    share: float = Field(default=1, gt=0, le=1)
    seed: int = 0

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        amount = _AMOUNT_KEY.get(self.kind)
        allowed = _OTHER_KEYS.get(self.kind, {"at_s", "for_s", "channel"}) | {"kind", amount}
        if stray := sorted(k for k in self.model_fields_set - allowed if getattr(self, k)):
            raise ValueError(f"a {self.kind} fault has no {' or '.join(stray)}")
        if amount and not getattr(self, amount):
            raise ValueError(f"a {self.kind} fault needs {amount}")
        if self.kind == "bump" and not (self.mm or self.deg):
            raise ValueError("a bump fault needs mm or deg")
        if self.kind == "lag" and self.ms < 0:
            raise ValueError("a lag is positive; use a shift to move timestamps either way")
        return self

    def objection(self, specs: Mapping[str, StreamSpec]) -> str | None:
        """Says why a device with these channels cannot have this fault, if it cannot."""
        if self.channel is not None and self.channel not in specs:
            return f"there is no channel {self.channel!r}; {nearest(self.channel, specs)}"
        if self.kind == "black" and not any(s.is_image for c, s in specs.items() if self.hits(c)):
            return "only a colour or depth channel can go black; try a freeze"
        return None

    def hits(self, channel: str | None) -> bool:
        return self.channel in (None, channel)

    def covers(self, at_ns: int) -> bool:
        since_ns = at_ns - round(self.at_s * 1e9)
        return since_ns >= 0 and (self.for_s is None or since_ns < round(self.for_s * 1e9))

    def loses(self, index: int) -> bool:
        if self.kind == "drop":
            return random.Random(f"{self.seed}/{index}").random() < self.share
        return self.kind == "stall"

    def timestamp_error_ns(self, at_ns: int) -> int:
        if self.kind == "drift":
            return round(self.ms_per_s * 1e6 * (at_ns / 1e9 - self.at_s))
        return round(self.ms * 1e6) if self.kind == "shift" else 0

    @property
    def lag_ns(self) -> int:
        return round(self.ms * 1e6) if self.kind == "lag" else 0
