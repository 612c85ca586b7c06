"""The state of the rig's clocks, as the status shows it and each episode stores it."""

from typing import Literal

from msgspec import Struct


class ClockState(Struct, frozen=True, omit_defaults=True):
    state: Literal["ptp", "ntp", "host"]
    offset_ns: int | None
    role: Literal["client", "grandmaster"] | None = None
    grandmaster: str | None = None
    timestamping: Literal["software", "hardware"] | None = None
    unlocked: str | None = None
    """Why PTP was not locked at the start."""
    lock_lost: str | None = None
    """Why PTP lost its lock during the take."""


class HostClock(Struct, frozen=True):
    """The clock of a second PC, against the rig's."""

    devices: list[str]
    offset_ns: int
    uncertainty_ns: int

    @property
    def certain_offset_ns(self) -> int:
        """How far it is from ours at the least; negative if the two may agree."""
        return abs(self.offset_ns) - self.uncertainty_ns


def offset_text(host: HostClock) -> str:
    return f"{host.offset_ns / 1e6:+.3f} ± {host.uncertainty_ns / 1e6:.3f} ms"


def clock_text(clock: ClockState) -> str:
    if clock.role == "grandmaster":
        return "ptp (grandmaster)"
    offset = "" if clock.offset_ns is None else f" ({clock.offset_ns / 1e6:+.3f} ms)"
    return f"{clock.state}{offset}"
