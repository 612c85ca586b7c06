"""Calls a driver's method for `rig init` or `rig doctor`, under the Python that it needs."""

import os
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from rig.driver import Driver
from rig.errors import RigError
from rig.process.interpreters import class_name, driver_command, other_python
from rig.process.messages import Message, decode, encode
from rig.process.spawn import describe_exit

_TIMEOUT_S = 60


class Query(Message):
    driver: str
    method: str
    table: dict[str, Any] | None
    """None for a class method."""
    folder: Path


def query(
    driver: Driver | type[Driver],
    method: str,
    table: dict[str, Any] | None = None,
    folder: Path = Path(),
) -> Any:
    """Returns the method's result. For an instance, give what `from_table` was given."""
    if not (python := other_python(driver)):
        return getattr(driver, method)()
    try:
        done = subprocess.run(
            driver_command(driver, __name__),
            input=encode(Query(class_name(driver), method, table, folder)),
            capture_output=True,
            timeout=_TIMEOUT_S,
        )
    except OSError as error:
        raise RigError(f"{python} cannot be run ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise RigError(f"{python} gave no answer in {_TIMEOUT_S} s") from None
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RigError(f"{python} {describe_exit(done.returncode)} ({last_line})")
    return decode(done.stdout, get_type_hints(getattr(Driver, method))["return"])


def main() -> None:
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # SDKs print
        asked = decode(sys.stdin.buffer.read(), Query)
        driver = resolve_name(asked.driver)
        if asked.table is not None:
            driver = driver.from_table(asked.table, asked.folder)
        answer.write(encode(getattr(driver, asked.method)()))


if __name__ == "__main__":
    main()
