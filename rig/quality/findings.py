"""What a rule can say, and the small sums that many rules share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.streams import device_of

Severity = Literal["note", "review", "fail"]
SEVERITIES: tuple[Severity, ...] = ("note", "review", "fail")


@dataclass(frozen=True)
class Finding:
    check: str
    cause: str
    """Which of the check's faults this is."""
    severity: Severity
    streams: tuple[str, ...]
    span_s: tuple[float, float]
    value: float
    limit: float
    unit: str
    what: str
    """The rest of a sentence that begins with the streams' name."""
    remedy: str
    against: tuple[str, ...] = ()
    """Streams that it was compared with, and that are not at fault."""
    standing: bool = False
    """The rig is known to be so, and a standing alert says it."""

    @property
    def text(self) -> str:
        if not self.streams:
            return self.what
        devices = sorted(set(map(device_of, self.streams)))
        return f"{', '.join(self.streams if len(self.streams) == 1 else devices)} {self.what}"

    def to_json(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "cause": self.cause,
            "severity": self.severity,
            "streams": [*self.streams, *self.against],
            "start_s": round(float(self.span_s[0]), 3),
            "end_s": round(float(self.span_s[1]), 3),
            "value": round(float(self.value), 3),
            "limit": round(float(self.limit), 3),
            "unit": self.unit,
            "text": self.text,
            "remedy": self.remedy,
            "standing": self.standing,
        }


class Unknown(NamedTuple):
    """A check could not judge. It is shown, and leaves the verdict alone."""

    check: str
    streams: tuple[str, ...]
    reason: str


class Measure(NamedTuple):
    """A figure worth keeping, whether or not it is over a limit."""

    name: str
    stream: str
    value: float


RuleResults = Iterator[Finding | Unknown | Measure]


def runs(mask: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first and the last index of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2] - 1


def longest_run(mask: NDArray[np.bool_], at: NDArray[Any]) -> tuple[int, int] | None:
    """The first and last index of the run that spans the most of `at`."""
    if not mask.any():
        return None
    firsts, lasts = runs(mask)
    best = (at[lasts] - at[firsts]).argmax()
    return int(firsts[best]), int(lasts[best])
