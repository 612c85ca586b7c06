"""Running a driver under another Python, for an SDK that has no build for the daemon's.

That Python's environment holds only libraries. It borrows the code of `rig` and of the driver from
this installation, so an upgrade cannot leave the two apart.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from rig.driver import Driver, Sdk
from rig.errors import RigError
from rig.process.spawn import borrowing_command, module_command

LIBRARIES = ("msgpack", "msgspec", "numpy", "pydantic", "pyzmq")
"""What a driver's process imports, apart from its SDK."""


def sdk_python(sdk: Sdk) -> Path:
    """Returns a place inside this installation, where a service's user finds it too."""
    return Path(sys.prefix, "sdks", sdk.package, "bin", "python")


def other_python(driver: Driver | type[Driver]) -> Path | None:
    """Returns the Python that the driver runs under, or None if it is this one."""
    if isinstance(driver, Driver) and driver.python:
        return driver.python
    return python if driver.sdk and (python := sdk_python(driver.sdk)).exists() else None


def class_name(driver: Driver | type[Driver]) -> str:
    kind = driver if isinstance(driver, type) else type(driver)
    return f"{kind.__module__}:{kind.__qualname__}"


def driver_command(driver: Driver | type[Driver], module: str) -> list[str]:
    """Returns the command that runs `module` under the driver's Python."""
    if not (python := other_python(driver)):
        return module_command(module)
    return borrowing_command(python, module, [driver.__module__.partition(".")[0]])


def install_sdk(sdk: Sdk, base_python: str | None) -> Path:
    """Makes the SDK's environment anew with uv, which fetches the Python if it must."""
    if not shutil.which("uv"):
        raise RigError("this needs the program uv; `pip install uv` adds it")
    python = sdk_python(sdk)
    for command in (
        ["uv", "venv", "--clear", "--python", base_python or sdk.python, str(python.parents[1])],
        ["uv", "pip", "install", "--python", str(python), sdk.package, *LIBRARIES],
    ):
        if subprocess.run(command, cwd="/").returncode:  # away from any project's own settings
            raise RigError(f"`{shlex.join(command)}` failed")
    return python
