"""Libraries that are installed only on request."""

import importlib
from types import ModuleType

from rig.errors import FatalError


def import_extra(module: str, purpose: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise FatalError(
            f"{purpose} needs {error.name}; `pip install 'teleop-rig[{extra}]'` adds it"
        ) from None
