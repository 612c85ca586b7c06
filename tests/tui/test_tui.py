"""The operator's screen, driven by Textual's pilot against a real daemon."""

import asyncio
import json
import os
import pty
import subprocess
import sys
import threading
import time

import pytest

from rig.cli.demo import FAULTS
from rig.control.headline import headline
from rig.control.status import Alert, Status, TakeStatus
from rig.tui.app import RigApp
from rig.tui.banner import banner
from tests.support.harness import numbered_frame, run_rig, wait_for

CAMERA = """
[sound]
enabled = false
[devices.top]
driver = "tap"
streams.color = { kind = "color", width = 160, height = 120, rate_hz = 30 }
"""
ARM = '[sound]\nenabled = false\n[devices.arm]\ndriver = "sim"\npart = "arm"\n'
TASKS = """
[tasks.pick]
instruction = "Lift the [bold red]cup[/] \\u001b[2J [/nonsense]"
target = 5
phases = ["reach"]
coverage = { side = ["[@click=app.quit]left"] }
[tasks.pour]
instruction = "Pour {it}"
"""


class Operator:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips())

    async def until(self, condition):
        deadline_s = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline_s, self.text
            await asyncio.sleep(0.05)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def sees_banner(self, word):
        left = banner(word, "", *self.app.size)[2].text[:30]
        await self.until(lambda: headline(self.app.status)[0] == word and left in self.text)

    async def presses(self, key, *texts):
        await self.pilot.press(key)
        await self.sees(*texts)

    async def answers(self, key, question, answer):
        await self.presses(key, question)
        await self.pilot.press(*answer, "enter")

    async def records(self):
        await self.until(lambda: not any(alert.blocks for alert in self.app.status.alerts))
        await self.presses("space", "space stop")
        await self.until(lambda: self.app.status.take.elapsed_s > 1)


def operate(rig, script, size=(80, 24), faults=()):
    async def run():
        async with RigApp(rig.config, faults).run_test(size=size) as pilot:
            await script(Operator(pilot))

    asyncio.run(run())


def test_the_keys_do_all_that_the_pedals_do_and_text_stays_text(make_rig):
    rig = make_rig(ARM + TASKS)

    async def script(at):
        await at.sees("not logged in", "calibration not set up", "disk", "arm/state", " ms")
        await at.answers("l", "Your name", "[b]Al")
        await at.sees("[b]Al", "break in 90 min")
        await at.answers("t", "pour", "")
        await at.sees("[bold red]cup[/] \\x1b[2J [/nonsense]", "0 of 5 usable")
        await at.sees("Next scene: side [@click=app.quit]left")
        await at.records()
        await at.presses("i", "Intervening")
        await at.presses("p", "Phase: reach")
        await at.presses("l", "Stop the take first")
        await at.presses("F", "outcome failure", "✗", "space start")
        await at.presses("d", "discarded")
        await at.presses("u", "Restored", "d discard")
        await at.presses("f", "now a success")
        await at.presses("question_mark", "undo the latest discard")
        await at.presses("escape", "RECENT TAKES")
        await at.records()
        await at.pilot.press("q")

    operate(rig, script)
    assert rig.status()["state"] == "recording"
    (take,) = rig.status()["recent"]
    assert (take["outcome"], take["discarded"], take["operator"]) == ("success", False, "[b]Al")
    assert (take["task"], sorted(take["marks"])) == ("pick", ["intervention", "reach"])


def test_it_follows_a_rig_that_comes_fails_and_goes(make_rig):
    rig = make_rig(CAMERA, start=False)

    def red_cells(at):
        styles = (
            cell.style for strip in at.strips() for cell in strip if cell.text.startswith("▀")
        )
        return sum(style.color.triplet == (216, 24, 24) for style in styles)

    async def script(at):
        await at.sees("no rig is running")
        await at.sees_banner("OFF")
        await asyncio.to_thread(rig.start)
        await at.sees("top/color is down → start or check the program", "no picture")
        await at.sees_banner("FAULT")
        await at.presses("space", "cannot start a take")
        feed = rig.feed("top/color", 30, numbered_frame)
        await at.until(lambda: red_cells(at) > 12)
        for size, rows in (((20, 6), 3), ((200, 60), 15), ((80, 24), 6)):
            await at.pilot.resize_terminal(*size)
            await at.until(lambda rows=rows: at.app.query_one("#banner").size.height == rows)
        await at.records()
        feed.paused = True
        await at.sees("is down", "no picture")
        await at.presses("space", "verdict fail", "✗")
        await asyncio.to_thread(rig.stop)
        await at.sees_banner("OFF")
        assert "RECENT" not in at.text

    operate(rig, script)


def test_a_break_is_shown_and_can_be_overridden(make_rig):
    rig = make_rig(ARM + "[operator]\nblock_minutes = 0.02\n")
    rig.ask("login", name="Al")

    async def script(at):
        await at.sees_banner("BREAK")
        await at.presses("space", "it is time for a break, which ends")
        await at.answers("o", "Why must", "demo")
        await at.until(lambda: ": demo\n" in rig.log)

    operate(rig, script)


def test_a_held_key_acts_once_and_a_fault_key_reaches_the_monitor(make_rig):
    rig = make_rig(f'{ARM}[devices.wrist]\ndriver = "sim"\nwidth = 160\nheight = 120\n')

    async def script(at):
        await at.sees("space start", "1 cover")
        deadline_s = time.monotonic() + 30
        while not at.app.status.take or at.app.status.take.elapsed_s < 1:
            at.app.action_key("space")  # the pilot's presses can be slower than a key repeats
            assert time.monotonic() < deadline_s
            await asyncio.sleep(0.03)
        assert not at.app.status.recent
        await at.pilot.press("1")
        await at.until(
            lambda: any("black" in alert.check + alert.text for alert in at.app.status.alerts)
        )
        await at.sees_banner("FAULT")

    operate(rig, script, faults={"cover": FAULTS["cover"]})


@pytest.mark.parametrize(
    ("alert", "elapsed_s", "shown"),
    [
        (None, 61.9, ("REC", "1:01")),
        (Alert("", "fault", "top is black", ""), 2, ("FAULT", "0:02")),
        (Alert("", "fault", "top was black", "", of_last_take=True), None, ("REDO", "")),
        (Alert("", "warning", "the disk holds under an hour more", ""), None, ("READY", "")),
    ],
)
def test_the_headline(alert, elapsed_s, shown):
    alerts, take = [alert] if alert else [], elapsed_s and TakeStatus("", None, elapsed_s)
    status = Status(rig="", state="ready", alerts=alerts, data="", processes=None, take=take)
    assert headline(status) == shown
    assert [strip.cell_length for strip in banner(*shown, 80, 24)] == [80] * 6


def test_the_morning_check_finds_a_bump_and_can_be_overridden(make_rig):
    camera = '[devices.overhead]\ndriver = "sim"\nboard = true\ndepth = false\n'
    rig = make_rig(camera + "[calibration]\nbetween_takes = false")
    rig.ask("calibration_baseline")

    async def script(at):
        await at.sees("calibration ok, 0 h old", "c check")
        await at.presses("1", "Injected")
        await at.presses("c", "CALIBRATION CHECK", "noise floor", "result: fail")
        await at.presses("escape", "calibration failed", "o override")
        await at.answers("o", "Why record", "demo")
        await at.sees("space start", "demo)")

    operate(rig, script, faults={"bump": FAULTS["bump"]})


def test_without_a_terminal_it_says_so():
    assert "ssh -t" in run_rig("tui", check=False).stderr


def test_the_demo_opens_the_screen_in_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    shown = bytearray()

    def read():
        try:
            while True:
                shown.extend(os.read(ours, 1 << 16))
        except OSError:  # the terminal was closed
            os.close(ours)

    command = [sys.executable, "-P", "-m", "rig", "demo", "--data", tmp_path]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as demo:
        os.close(theirs)
        (reader := threading.Thread(target=read)).start()
        try:
            wait_for(lambda: b"Next scene" in shown and b"unplug" in shown, timeout_s=60)
            os.write(ours, b" ")
            wait_for(lambda: b"intervention" in shown)
            os.write(ours, b"q")
            assert demo.wait(60) == 0
        finally:
            demo.kill()
    reader.join()
    (take,) = json.loads(run_rig("ls", tmp_path, "--json").stdout)
    assert (
        b"calibration check: pass" in shown
        and take["interrupted"]
        and take["task"] == "pick"
        and b"Traceback" not in shown
    )
