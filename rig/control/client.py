"""Sends requests to a running daemon, through the stand-alone client."""

from pathlib import Path
from types import get_original_bases
from typing import Any, get_args

import msgspec

from rig.control.requests import Request
from rig.errors import NotRunningError, RigError


def send[Reply](config: Path | None, request: Request[Reply], timeout_s: float = 0) -> Reply:
    """Returns the daemon's reply, or raises RigError with its reason for refusing."""
    result = ask(config, timeout_s=timeout_s or request.timeout_s, **msgspec.to_builtins(request))
    (kind,) = get_args(get_original_bases(type(request))[0])
    reply: Reply = msgspec.convert(result, kind)
    return reply


def ask(config: Path | None, command: str, timeout_s: float = 10, **arguments: Any) -> Any:
    """Sends a request by its name, and returns the reply as plain JSON."""
    from rig.tap import Control, ControlError, NoRigError  # other commands need not load ZeroMQ

    try:
        return Control(config).ask(command, timeout_s, **arguments)
    except ControlError as error:
        raise (NotRunningError if isinstance(error, NoRigError) else RigError)(str(error)) from None
