"""Asks every installed driver what is attached to this PC."""

from collections.abc import Callable
from importlib.metadata import entry_points

from rig.driver import Driver, find_driver


def ask_drivers[T](question: Callable[[type[Driver]], list[T]]) -> tuple[list[T], list[str]]:
    """The answers, and a line for each driver that failed: one must not hide the others."""
    answers: list[T] = []
    failures = []
    for name in sorted(entry_points(group="rig.drivers").names):
        try:
            if issubclass(driver := find_driver(name), Driver):
                answers += question(driver)
        except Exception as error:
            failures.append(f"the {name} driver could not look for devices: {error}")
    return answers, failures
