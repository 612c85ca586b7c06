"""Asks every installed driver what is attached to this PC."""

from importlib.metadata import entry_points
from typing import Any, Literal

from rig.driver import Driver, find_driver
from rig.process.query import query


def ask_drivers(method: Literal["discover", "diagnose_attached"]) -> tuple[list[Any], list[str]]:
    """Returns the answers, and a line for each driver that failed: one must not hide the others."""
    answers = []
    failures = []
    for name in sorted(entry_points(group="rig.drivers").names):
        try:
            if issubclass(driver := find_driver(name), Driver):
                answers += query(driver, method)
        except Exception as error:
            failures.append(f"the {name} driver could not look for devices: {error}")
    return answers, failures
