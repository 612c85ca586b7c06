"""Typed messages between `Child` and `DaemonLink`. This module is the child too."""

import asyncio
import os
import select
from pathlib import Path

import numpy as np
import pytest

from rig.errors import RigError
from rig.process.link import DaemonLink
from rig.process.messages import Message, Request
from rig.process.supervisor import Child


class Setup(Message):
    folder: Path


class Hello(Message):
    value: float


class Repeat(Request[list[Setup]]):
    times: int


class Crash(Request[None]):
    pass


def test_replies_are_decoded_and_refusals_and_deaths_raise():
    async def converse():
        heard, setup = asyncio.Queue(), Setup(Path("/a/b"))
        child = Child("echo", __name__, setup, heard.put_nowait, heard.put_nowait, sends=Hello)
        running = asyncio.create_task(child.run())
        assert await heard.get() == Hello(2.5)
        assert await child.ask(Repeat(30_000)) == [setup] * 30_000  # more than one read takes
        with pytest.raises(RigError, match=r"^not so often$"):
            await child.ask(Repeat(-1))
        with pytest.raises(RigError, match="echo ended with status 3; it is being restarted"):
            await child.ask(Crash())
        assert [await heard.get(), await heard.get()] == ["ended with status 3", Hello(2.5)]
        await child.stop(10)
        await running
        assert (heard.get_nowait(), child.restarts) == ("ended with status 0", 1)

    asyncio.run(converse())


if __name__ == "__main__":
    link = DaemonLink()
    given = link.setup(Setup)
    link.send(Hello(np.float64(2.5)))
    while not link.closed:
        select.select([link.socket], [], [])
        for request in link.receive(Repeat | Crash):
            if isinstance(request, Crash):
                os._exit(3)
            elif request.times < 0:
                link.refuse(request, "not so often")
            else:
                link.reply(request, [given] * request.times)
