"""Keeps one child process running: restarts it with back-off, and kills it when it falls silent."""

import asyncio
import contextlib
import itertools
import logging
import socket
import time
from collections.abc import Callable, Sequence
from types import get_original_bases
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from rig.errors import RigError
from rig.process.messages import HangLimit, Message, Reply, Request, decode, frame, take_frames
from rig.process.spawn import describe_exit, module_command, parent_arguments

if TYPE_CHECKING:
    from typing_extensions import TypeForm

log = logging.getLogger(__name__)
HUNG_AFTER_S, STARTING_S = 5, 30
_FIRST_WAIT_S, _LONGEST_WAIT_S, _HEALTHY_AFTER_S = 0.1, 5.0, 10.0


class Child:
    """A module that runs as a child of the daemon, and talks through a `DaemonLink`."""

    def __init__[Sent](
        self,
        name: str,
        module: str,
        setup: Message,
        on_message: Callable[[Sent], None],
        on_exit: Callable[[str], None],
        inherit: Sequence[int] = (),
        *,
        sends: TypeForm[Sent],
    ) -> None:
        """`sends` is the union of the child's messages; `inherit` lists descriptors to pass on."""
        self.name, self._module, self._setup, self._inherit = name, module, setup, inherit
        self._sends = Reply | HangLimit | sends
        self._on_message: Callable[[Any], None] = on_message
        self._on_exit = on_exit
        self.restarts = 0
        self._process: asyncio.subprocess.Process | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._replies: dict[int, asyncio.Future[msgspec.Raw]] = {}
        self._requests = itertools.count()
        self._patience_s, self._hang_limit_s = 0, HUNG_AFTER_S
        self._stopping = False

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def run(self) -> None:
        wait_s = _FIRST_WAIT_S
        while not self._stopping:
            began_s = time.monotonic()
            try:
                how = await self._run_once()
            except OSError as error:  # out of memory, processes or descriptors
                how = f"could not be started ({error.filename or self.name}: {error.strerror})"
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_exception(RigError(f"{self.name} {how}; it is being restarted"))
            self._on_exit(how)
            if self._stopping:
                return
            if time.monotonic() - began_s > _HEALTHY_AFTER_S:
                wait_s = _FIRST_WAIT_S
            log.error("%s %s; restarting it in %.1f s", self.name, how, wait_s)
            await asyncio.sleep(wait_s)
            wait_s, self.restarts = min(2 * wait_s, _LONGEST_WAIT_S), self.restarts + 1

    def _command(self) -> list[str]:
        return module_command(self._module)

    async def _run_once(self) -> str:
        ours, theirs = socket.socketpair()
        with theirs:
            process = self._process = await asyncio.create_subprocess_exec(
                *self._command(),
                *parent_arguments(theirs.fileno()),
                self.name,  # for `ps`
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *self._inherit),
            )
        reader, self._writer = await asyncio.open_connection(sock=ours)
        self._writer.write(frame(self._setup))
        watchdog = asyncio.create_task(self._kill_when_silent())
        try:
            await self._listen(reader)
            status = await process.wait()
            return "hung and was killed" if watchdog.done() else describe_exit(status)
        finally:
            watchdog.cancel()
            self._kill()
            self._writer.close()
            self._process = self._writer = None

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        received, self._hang_limit_s = bytearray(), HUNG_AFTER_S
        with contextlib.suppress(ConnectionError):
            while chunk := await reader.read(1 << 18):
                received += chunk
                for body in take_frames(received):
                    try:
                        self._dispatch(decode(body, self._sends))
                    except Exception:  # a fault of the daemon must not cost the child its life
                        log.exception("a message of %s was mishandled", self.name)
                self._patience_s = self._hang_limit_s

    def _dispatch(self, message: Message) -> None:
        if isinstance(message, HangLimit):
            self._hang_limit_s = message.seconds or HUNG_AFTER_S
        elif not isinstance(message, Reply):
            self._on_message(message)
        elif (reply := self._replies.get(message.request_id)) and not reply.done():
            if message.refusal is None:
                reply.set_result(message.result)
            else:
                reply.set_exception(RigError(message.refusal))

    async def _kill_when_silent(self) -> None:
        # Counted in ticks, so that a pause of the daemon itself is not held against the child.
        self._patience_s = STARTING_S
        while self._patience_s > 0 or self._stopping:
            await asyncio.sleep(1)
            self._patience_s -= 1
        self._kill()

    def _kill(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()

    def tell(self, message: Message) -> None:
        if self._writer and not self._stopping:
            self._writer.write(frame(message))

    async def ask[Result](self, request: Request[Result]) -> Result:
        """Returns the child's reply. Raises RigError if it refuses, ends, or is killed as hung."""
        if not self._writer or self._stopping:
            raise RigError(f"{self.name} is not running; try again in a moment")
        request_id = next(self._requests)
        self._replies[request_id] = asyncio.get_running_loop().create_future()
        try:
            self.tell(msgspec.structs.replace(request, request_id=request_id))
            (kind,) = get_args(get_original_bases(type(request))[0])
            result: Result = decode(await self._replies[request_id], kind)
            return result
        finally:
            del self._replies[request_id]

    async def stop(self, grace_s: float) -> None:
        self._stopping = True
        if (process := self._process) and self._writer:
            with contextlib.suppress(OSError):  # TimeoutError is one
                self._writer.write_eof()
                await asyncio.wait_for(process.wait(), grace_s)
        self._kill()
