"""Keeps one child process running: restarts it with back-off, and kills it when it falls silent."""

import asyncio
import contextlib
import itertools
import logging
import os
import socket
import sys
import time
from collections.abc import Callable, Sequence

import msgpack

from rig.errors import RigError
from rig.process.link import Message

log = logging.getLogger(__name__)
HUNG_AFTER_S, STARTING_S = 5, 30
_FIRST_WAIT_S, _LONGEST_WAIT_S, _HEALTHY_AFTER_S = 0.1, 5.0, 10.0


class Child:
    def __init__(
        self,
        name: str,
        module: str,
        setup: Message,
        on_message: Callable[[Message], None],
        on_exit: Callable[[str], None],
        inherit: Sequence[int] = (),
    ) -> None:
        self.name, self._module, self._setup, self._inherit = name, module, setup, inherit
        self._on_message, self._on_exit = on_message, on_exit
        self.restarts = 0
        self._process: asyncio.subprocess.Process | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._replies: dict[int, asyncio.Future[Message]] = {}
        self._requests = itertools.count()
        self._patience_s = 0
        self._stopping = False

    def status(self) -> dict[str, int | None]:
        return {"pid": self._process.pid if self._process else None, "restarts": self.restarts}

    async def run(self) -> None:
        wait_s = _FIRST_WAIT_S
        while not self._stopping:
            began_s = time.monotonic()
            try:
                how = await self._run_once()
            except OSError as error:  # out of memory, processes or descriptors
                how = f"could not be started ({error.strerror})"
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_result({"refused": f"{self.name} {how}; it is being restarted"})
            self._on_exit(how)
            if self._stopping:
                return
            if time.monotonic() - began_s > _HEALTHY_AFTER_S:
                wait_s = _FIRST_WAIT_S
            log.error("%s %s; restarting it in %.1f s", self.name, how, wait_s)
            await asyncio.sleep(wait_s)
            wait_s, self.restarts = min(2 * wait_s, _LONGEST_WAIT_S), self.restarts + 1

    async def _run_once(self) -> str:
        ours, theirs = socket.socketpair()
        with theirs:
            process = self._process = await asyncio.create_subprocess_exec(
                # -P: a `drivers` folder in the working directory must not shadow ours.
                *(sys.executable, "-P", "-m", self._module),
                *(str(theirs.fileno()), str(os.getpid()), self.name),
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *self._inherit),
            )
        reader, self._writer = await asyncio.open_connection(sock=ours)
        self.tell(self._setup)
        watchdog = asyncio.create_task(self._kill_when_silent())
        try:
            await self._listen(reader)
            code = await process.wait()
            if watchdog.done():
                return "hung and was killed"
            return f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
        finally:
            watchdog.cancel()
            self._kill()
            self._writer.close()
            self._process = self._writer = None

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        unpacker = msgpack.Unpacker()
        with contextlib.suppress(ConnectionError):
            while chunk := await reader.read(1 << 18):
                self._patience_s = HUNG_AFTER_S
                unpacker.feed(chunk)
                for message in unpacker:
                    if "reply_to" not in message:
                        self._pass_on(message)
                    elif (reply := self._replies.get(message["reply_to"])) and not reply.done():
                        reply.set_result(message)

    def _pass_on(self, message: Message) -> None:
        try:
            self._on_message(message)
        except Exception:  # a fault of the daemon must not cost the child its life
            log.exception("a message of %s was mishandled", self.name)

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
            self._writer.write(msgpack.packb(message))

    async def ask(self, message: Message) -> None:
        """Returns once the child has done it. One that never answers is killed, which raises."""
        if not self._writer or self._stopping:
            raise RigError(f"{self.name} is not running; try again in a moment")
        request = next(self._requests)
        self._replies[request] = asyncio.get_running_loop().create_future()
        self.tell(message | {"request": request})
        try:
            if refusal := (await self._replies[request]).get("refused"):
                raise RigError(refusal)
        finally:
            del self._replies[request]

    async def stop(self, grace_s: float) -> None:
        self._stopping = True
        if (process := self._process) and self._writer:
            with contextlib.suppress(OSError):  # TimeoutError is one
                self._writer.write_eof()
                await asyncio.wait_for(process.wait(), grace_s)
        self._kill()
