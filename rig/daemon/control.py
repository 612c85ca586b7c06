"""The daemon's end of `rig.control.client`."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError, validate_call

from rig.daemon.component import Command
from rig.errors import RigError
from rig.settings import nearest

log = logging.getLogger(__name__)
_CLIENT_TIMEOUT_S = 5
_MAX_REQUEST_BYTES = 64 << 10
_MAX_SILENT_CLIENTS = 256  # of the 1024 descriptors that a process usually has


async def serve(path: Path, commands: Mapping[str, Command]) -> asyncio.Server:
    checked = {name: validate_call(command) for name, command in commands.items()}
    silent: list[asyncio.StreamReader] = []

    async def request(reader: asyncio.StreamReader) -> bytes:
        silent.append(reader)
        if len(silent) > _MAX_SILENT_CLIENTS:
            silent[-1 - _MAX_SILENT_CLIENTS].set_exception(TimeoutError())
        try:
            return await asyncio.wait_for(reader.readline(), _CLIENT_TIMEOUT_S)
        finally:
            silent.remove(reader)

    async def answer(reader: asyncio.StreamReader) -> dict[str, Any]:
        try:
            arguments = dict(json.loads(await request(reader)))
        except (ValueError, TypeError, RecursionError):
            return {"error": f"a command is one line of JSON, under {_MAX_REQUEST_BYTES} bytes"}
        if "mono_ns" in arguments:  # a wrong one would stretch a take over days
            return {"error": "mono_ns: only a pedal gives the moment of a command"}
        name = str(arguments.pop("command", ""))[:100]
        if name not in checked:
            return {"error": f"this rig has no command {name!r}; {nearest(name, checked)}"}
        try:
            return {"result": await checked[name](**arguments)}
        except ValidationError as error:
            return {"error": "; ".join(f"{it['loc'][0]}: {it['msg']}" for it in error.errors())}
        except (RigError, OSError) as error:
            return {"error": str(error)}
        except Exception as error:
            log.exception("the command %s failed", name)
            return {"error": f"{name} failed ({error!r}); the daemon's log has the details"}

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError, TimeoutError, asyncio.CancelledError):
            writer.write(json.dumps(await answer(reader)).encode() + b"\n")
            writer.close()
            await asyncio.wait_for(writer.wait_closed(), _CLIENT_TIMEOUT_S)
        writer.transport.abort()

    server = await asyncio.start_unix_server(converse, path, limit=_MAX_REQUEST_BYTES)
    path.chmod(0o660)
    return server
