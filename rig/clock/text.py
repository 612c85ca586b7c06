"""The clocks of the status and of an episode, in words."""

from typing import Any

import msgspec

from rig.episode.metadata import ClockState, HostClock


def offset_text(host: HostClock | dict[str, Any]) -> str:
    host = msgspec.convert(host, HostClock)
    return f"{host.offset_ns / 1e6:+.3f} ± {host.uncertainty_ns / 1e6:.3f} ms"


def clock_text(clock: ClockState | dict[str, Any]) -> str:
    clock = msgspec.convert(clock, ClockState)
    if clock.role == "grandmaster":
        return "ptp (grandmaster)"
    offset = "" if clock.offset_ns is None else f" ({clock.offset_ns / 1e6:+.3f} ms)"
    return f"{clock.state}{offset}"
