"""The clock entries of the status and of an episode, in words."""

from typing import Any


def offset_text(entry: dict[str, Any]) -> str:
    bound = f" ± {entry['uncertainty_ns'] / 1e6:.3f}" if "uncertainty_ns" in entry else ""
    return f"{entry['offset_ns'] / 1e6:+.3f}{bound} ms"


def clock_text(clock: dict[str, Any]) -> str:
    if clock.get("role") == "grandmaster":
        return "ptp (grandmaster)"
    offset = "" if clock["offset_ns"] is None else f" ({offset_text(clock)})"
    return f"{clock['state']}{offset}"
