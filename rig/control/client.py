"""Sends a command to a running daemon: one line of JSON each way, on a Unix socket."""

import json
import socket
from pathlib import Path
from types import get_original_bases
from typing import Any, get_args

import msgspec

from rig.control.requests import Request
from rig.errors import NotRunningError, RigError
from rig.tap import find_config, socket_folder

CONTROL_SOCKET = "control"


def send[Reply](config: Path | None, request: Request[Reply], timeout_s: float = 0) -> Reply:
    """Returns the daemon's reply, or raises RigError with its reason for refusing."""
    result = ask(config, timeout_s=timeout_s or request.timeout_s, **msgspec.to_builtins(request))
    (kind,) = get_args(get_original_bases(type(request))[0])
    reply: Reply = msgspec.convert(result, kind)
    return reply


def ask(config: Path | None, command: str, timeout_s: float = 10, **arguments: Any) -> Any:
    """Sends a request by its name, and returns the reply as plain JSON."""
    path = socket_folder(config) / CONTROL_SOCKET
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout_s)
        try:
            connection.connect(str(path))
            connection.sendall(json.dumps({"command": command, **arguments}).encode() + b"\n")
            with connection.makefile("rb") as replies:
                line = replies.readline()
        except FileNotFoundError, ConnectionRefusedError:
            raise NotRunningError(
                f"no rig is running for {find_config(config)}; start it with `rig daemon`, "
                "or name another config with --config"
            ) from None
        except PermissionError:
            raise RigError(
                f"only the rig's user and the group {path.parent.group()!r} may use this rig; "
                "join that group and log in again"
            ) from None
        except TimeoutError, BlockingIOError:
            raise RigError(f"the daemon did not answer in {timeout_s:g} s; see its log") from None
        except ConnectionError:
            line = b""
    if not line.endswith(b"\n"):
        raise NotRunningError("the daemon ended before it answered; see its log and restart it")
    reply = json.loads(line)
    if "error" in reply:
        raise RigError(reply["error"])
    return reply["result"]
