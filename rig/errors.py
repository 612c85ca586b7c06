"""Errors that a user can act on. Their text names the cause and the remedy."""

import importlib
from types import ModuleType


class RigError(Exception):
    """The command line prints these without a traceback."""

    def __init__(self, what: str, remedy: str = "") -> None:
        super().__init__(f"{what}; {remedy}" if remedy else what)
        self.what, self.remedy = what, remedy


class DamagedError(RigError):
    """A stored file is missing, or is not what was sealed."""


class FatalError(RigError):
    """The next episode would meet this fault too, so it ends a job."""


class StorageError(RigError):
    """Remote storage did not serve a request. That says nothing of the file's health."""


class NoStorageError(StorageError, FatalError):
    """Remote storage is out of reach, or the credentials or the bucket are wrong."""


class NotRunningError(RigError):
    """No daemon answers for this config."""


def printable(text: object) -> str:
    """Returns users' and devices' text unable to steer a terminal or forge a line of a log."""
    if (plain := str(text)).isprintable():
        return plain
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in plain)


def import_extra(module: str, purpose: str, extra: str) -> ModuleType:
    """Imports a module whose libraries are installed only on request."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise FatalError(
            f"{purpose} needs {error.name}; `pip install 'teleop-rig[{extra}]'` adds it"
        ) from None
