"""The pages in Debian's Firefox, driven over WebDriver BiDi, which it speaks itself."""

import asyncio
import json
import os
import shutil
import subprocess

import aiohttp
import pytest

from tests.emulators.jpeg import END_MARKER, logitech_jpeg
from tests.support.exported import record
from tests.support.harness import need, number_of, numbered_frame
from tests.support.review_page import PICTURES, VIDEOS, decoded, kinds, status
from tests.support.reviewed import finding, judged
from tests.support.reviewing import PageServer

ENTER, HOME = "\ue007", "\ue011"


@pytest.fixture
def firefox(tmp_path_factory):
    """Gives the address of its WebSocket."""
    need(program := shutil.which("firefox-esr") or shutil.which("firefox"), "needs Firefox")
    profile = tmp_path_factory.mktemp("firefox")
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port=0"]
    environment = os.environ | {"HOME": str(profile)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield next(line for line in process.stderr if "ws://" in line).split()[-1] + "/session"
        finally:
            process.terminate()


class Tab:
    def __init__(self, socket):
        self._socket, self._context = socket, None

    async def _send(self, method, **params):
        await self._socket.send_json({"id": 1, "method": method, "params": params})
        answer = await self._socket.receive_json()
        assert answer["type"] == "success", answer
        return answer["result"]

    async def open(self, url):
        await self._send("session.new", capabilities={})
        self._context = (await self._send("browsingContext.create", type="tab"))["context"]
        await self._send(
            "browsingContext.navigate", context=self._context, url=url, wait="complete"
        )

    async def evaluate(self, expression):
        result = await self._send(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then(JSON.stringify)",
            target={"context": self._context},
            awaitPromise=True,
        )
        return json.loads(result["result"]["value"])

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not await self.evaluate(condition):
                await asyncio.sleep(0.05)

    async def type(self, keys):
        actions = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": actions}
        await self._send("input.performActions", context=self._context, actions=[keyboard])


def test_firefox_plays_seeks_and_labels(firefox, serve, tmp_path):
    episode = record(tmp_path, 0, 4, qa=judged(finding(start_s=2.5)))
    address = serve().address

    async def review():
        async with aiohttp.ClientSession() as session, session.ws_connect(firefox) as socket:
            tab = Tab(socket)
            await tab.open(address)
            await tab.until(f"{VIDEOS}.filter((video) => video.currentTime > 0.5).length === 2")
            await tab.type(f"{HOME}g")
            pictures = await tab.evaluate(f"({PICTURES})()")
            await tab.type(f"plift arm{ENTER}a")
            await tab.until("document.getElementById('episode').hidden")
            return decoded(pictures)

    wanted = [
        episode.streams[name].column("seq")[episode.steps.index(name)[75]]
        for name in ("top/color", "wrist/color")
    ]
    assert list(map(number_of, asyncio.run(review()))) == wanted
    assert kinds(episode) == ["phases", "outcome", "review"]
    assert status(episode).phases[0].name == "lift arm"


def test_firefox_shows_a_webcam_live_and_runs_a_take(firefox, make_rig):
    color = '{ kind = "color", format = "mjpeg", width = 160, height = 120, rate_hz = 30 }'
    rig = make_rig(f'[devices.top]\ndriver = "tap"\nstreams.color = {color}')
    feed = rig.feed(
        "top/color", 30, lambda n: logitech_jpeg(numbered_frame(n)).removesuffix(END_MARKER)
    )
    server = PageServer("live", "--config", rig.config)

    async def operate():
        async with aiohttp.ClientSession() as session, session.ws_connect(firefox) as socket:
            tab = Tab(socket)
            await tab.open(server.address)
            await tab.until("document.getElementById('word').textContent === 'READY'")
            await tab.type(" ")
            await tab.until("document.getElementById('timer').textContent >= '0:01'")
            await tab.type("f")
            await tab.until("document.getElementById('verdict').textContent.includes('failure')")
            await tab.until("document.querySelector('figure:not(.stale)') !== null")
            return await tab.evaluate("document.querySelector('canvas').toDataURL().split(',')[1]")

    try:
        (picture,) = decoded([asyncio.run(operate())])
    finally:
        server.stop()
    assert number_of(picture) in range(30, len(feed.sent))
