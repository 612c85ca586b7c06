import asyncio
import errno
import fcntl
import os
import shutil
import struct
import subprocess
import time
from pathlib import Path

import pytest
import serial

from rig.config import load_config
from rig.config.key_codes import CODES
from rig.config.operator import PedalSettings
from rig.daemon.operator import pedal_inputs
from rig.daemon.operator.pedal_inputs import listen, trouble
from rig.daemon.operator.switch import Switch
from rig.setup import pedal as learning
from rig.setup.doctor import examine
from rig.setup.draft import draft, pedal_tables
from tests.support.harness import need
from tests.support.operating import FakePedal

MS = 10**6


def test_the_constants_are_the_kernels():
    need(shutil.which("cc") and Path("/usr/include/linux/input.h").exists(), "needs C headers")
    names = ("EV_SYN", "EV_KEY", "SYN_DROPPED", "EVIOCGRAB", "EVIOCSCLOCKID")
    facts = {name: getattr(pedal_inputs, name) for name in names}
    facts |= {("" if "_" in name else "KEY_") + name.upper(): code for name, code in CODES.items()}
    facts["sizeof(struct input_event)"] = pedal_inputs.EVENT.size
    source = "#include <linux/input.h>\n"
    source += "".join(f'_Static_assert({name} == {it}, "");\n' for name, it in facts.items())
    subprocess.run(["cc", "-fsyntax-only", "-xc", "-"], input=source.encode(), check=True)


@pytest.mark.parametrize(
    ("edges_ms", "presses"),
    [
        ([0, 200], [(0, False)]),
        ([0, 2, 4, 7, 9, 200, 203, 205], [(0, False)]),
        ([0, 100, 200, 300], [(0, False), (200, False)]),
        ([0], [(0, True)]),
        ([0, 990], [(0, False)]),
        ([0, 1010], [(0, True)]),
        ([0, 990, 1005, 1500], [(0, True)]),
        ([0, 100, 900, 1100], [(0, False), (900, False)]),
        ([0, 1200, 1400, 1500], [(0, True), (1400, False)]),
        ([0, None], [(0, False)]),
    ],
)
def test_presses_and_holds_go_by_the_events_own_times(edges_ms, presses):
    """The edges alternate, beginning with down. None is an unplugging."""

    async def run():
        seen, zero_ns = [], time.monotonic_ns() - 5000 * MS
        switch = Switch(50, 1, lambda at_ns, held: seen.append(((at_ns - zero_ns) // MS, held)))
        for number, at_ms in enumerate(edges_ms):
            switch.edge(number % 2 == 0, 0 if at_ms is None else zero_ns + at_ms * MS)
        return [(at_ms, await held) for at_ms, held in seen]

    assert asyncio.run(run()) == presses


def edges_from(settings, *acts):
    """Does each act, and collects the edge that follows it."""

    async def run():
        opened, edges, seen = asyncio.Event(), asyncio.Queue(), []
        task = asyncio.create_task(listen(settings, opened.set, lambda *it: edges.put_nowait(it)))
        await opened.wait()
        for act in acts:
            act()
            seen.append(await edges.get())
        task.cancel()
        return seen

    return asyncio.run(run())


def test_auto_repeat_and_other_keys_are_ignored(tmp_path):
    pedal, now_ns = FakePedal(tmp_path / "pedal"), time.monotonic_ns() // MS * MS

    def act():
        pedal.send("x", (1, now_ns))
        pedal.send("b", (2, now_ns), (2, now_ns), (0, now_ns))

    settings = PedalSettings(device=pedal.path, keys={"KEY_B": "Discard"})
    assert edges_from(settings, act) == [("discard", False, now_ns)]
    pedal.unplug()


def test_a_device_is_grabbed_and_put_on_the_monotonic_clock(monkeypatch):
    ours, theirs = os.openpty()
    settings, calls = PedalSettings(device=Path(os.ttyname(theirs))), []
    with pytest.raises(OSError) as refusal:
        asyncio.run(listen(settings, None, None))
    assert trouble(settings, refusal.value)[0] == "is no pedal"
    monkeypatch.setattr(fcntl, "ioctl", lambda _, *request: calls.append(request))
    edges_from(settings)
    assert calls == [(0x400445A0, struct.pack("i", time.CLOCK_MONOTONIC)), (0x40044590, 1)]
    assert "another program" in trouble(settings, OSError(errno.EBUSY, ""))[0]
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("normally_closed", [False, True])
def test_a_serial_pedal(monkeypatch, normally_closed):
    port = serial.serial_for_url("loop://")  # its RTS is wired to its CTS
    port.rts = normally_closed
    monkeypatch.setattr(serial, "serial_for_url", lambda *_, **__: port)

    def flip():
        port.rts = not port.rts

    edges = edges_from(PedalSettings(port="loop://", normally_closed=normally_closed), flip, flip)
    assert [edge[:2] for edge in edges] == [("take", True), ("take", False)]


def test_an_absent_serial_pedal_is_unplugged(tmp_path):
    settings = PedalSettings(port=str(tmp_path / "absent"))
    with pytest.raises(OSError) as refusal:
        asyncio.run(listen(settings, None, None))
    assert trouble(settings, refusal.value)[0] == "is unplugged"


def test_init_learns_pedals_but_never_the_keyboard(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "INPUTS", tmp_path)
    (tmp_path / "by-id").mkdir()
    foot, keyboard = (
        FakePedal(tmp_path / f"by-id/usb-{kind}-event-kbd") for kind in ("foot", "keys")
    )
    terminal, typing = os.pipe()

    def answer(question):
        if "starts" in question:
            foot.press("b")
        elif "failure" in question:
            foot.press("code200")
        elif "discards" in question:
            keyboard.press("n")
        elif "intervention" in question:
            keyboard.press("enter")
            os.write(typing, b"bn\n")

    config = tmp_path / "rig.toml"
    config.write_text(
        draft([], tmp_path, "data") + pedal_tables(learning.learn_pedals(terminal, answer))
    )
    (learnt,) = load_config(config).sections.pedals.values()
    assert (learnt.device, learnt.keys) == (foot.path, {"b": "take", "code200": "failure"})

    def doctor():
        return [line[:2] for check, line in examine(config, None) if check == "pedal"]

    assert doctor() == [("ok", "the pedal foot is there, for failure, take")]
    foot.unplug()
    assert doctor() == [("problem", "the pedal foot is unplugged")]
    keyboard.unplug()
    os.close(terminal)
    os.close(typing)
