"""The daemon's end of the control socket."""

import asyncio
import contextlib
import inspect
import json
import logging
from pathlib import Path
from typing import Any

import msgspec

from rig.control.requests import Request
from rig.daemon.component import DaemonComponent, RunningRig
from rig.daemon.reload import Reloader
from rig.errors import RigError
from rig.settings import nearest

log = logging.getLogger(__name__)
_CLIENT_TIMEOUT_S = 5
_MAX_REQUEST_BYTES = 64 << 10
_MAX_SILENT_CLIENTS = 256  # of the 1024 descriptors that a process usually has


class _Envelope(msgspec.Struct):
    command: str = ""


class ControlServer:
    def __init__(self, rig: RunningRig) -> None:
        self._rig = rig
        self._silent: list[asyncio.StreamReader] = []
        self._handlers: dict[str, tuple[type[Request[Any]], type[DaemonComponent], str]] = {}
        for owner in map(type, rig):
            for name, method in inspect.getmembers(
                owner, lambda member: hasattr(member, "is_command")
            ):
                kind = method.__annotations__["request"]
                self._handlers[kind.__struct_config__.tag] = kind, owner, name

    async def listen(self, path: Path) -> asyncio.Server:
        server = await asyncio.start_unix_server(self._converse, path, limit=_MAX_REQUEST_BYTES)
        path.chmod(0o660)
        return server

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError, TimeoutError, asyncio.CancelledError):
            writer.write(json.dumps(await self._answer(reader)).encode() + b"\n")
            writer.close()
            await asyncio.wait_for(writer.wait_closed(), _CLIENT_TIMEOUT_S)
        writer.transport.abort()

    async def _read_line(self, reader: asyncio.StreamReader) -> bytes:
        self._silent.append(reader)
        if len(self._silent) > _MAX_SILENT_CLIENTS:
            self._silent[-1 - _MAX_SILENT_CLIENTS].set_exception(TimeoutError())
        try:
            return await asyncio.wait_for(reader.readline(), _CLIENT_TIMEOUT_S)
        finally:
            self._silent.remove(reader)

    async def _answer(self, reader: asyncio.StreamReader) -> dict[str, object]:
        try:
            line = await self._read_line(reader)
            name = msgspec.json.decode(line, type=_Envelope).command[:100]
        except ValueError, RecursionError:
            limit = f"under {_MAX_REQUEST_BYTES} bytes"
            return {"error": f"a command is one line of JSON, in UTF-8 and {limit}"}
        try:
            return {"result": msgspec.to_builtins(await self._obey(name, line))}
        except (RigError, OSError) as error:
            return {"error": str(error)}
        except Exception as error:
            log.exception("the command %s failed", name)
            return {"error": f"{name} failed ({error!r}); the daemon's log has the details"}

    async def _obey(self, name: str, line: bytes) -> object:
        if name not in self._handlers:
            raise RigError(f"this rig has no command {name!r}; {nearest(name, self._handlers)}")
        kind, owner, method = self._handlers[name]
        try:
            request = msgspec.json.decode(line, type=kind)
        except (ValueError, RecursionError) as error:
            raise RigError(f"{name}: {error}") from None
        gate = self._rig[Reloader].current_config if kind.holds_config else contextlib.nullcontext
        async with gate():
            return await getattr(self._rig[owner], method)(request)
