"""Timed takes, tags, and takes that a program runs."""

import asyncio
import fcntl
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from rig.config.operator import PedalSettings
from rig.daemon.operator import pedal_inputs
from rig.errors import RigError
from rig.tap import Control, ControlError, NoRigError
from tests.support.harness import run_rig, wait_for
from tests.support.operating import EVENTS, Ears, FakePedal

CAMERA = '[devices.top]\ndriver = "sim"\nwidth = 64\nheight = 48\ndepth = false\nrate_hz = 10\n'


@contextmanager
def recording(rig, *arguments, **options):
    command = [*rig.command("record"), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def series(rig, **facts):
    """Waits until the series is as described, and returns the running take."""

    def found():
        status = rig.status()
        now = status["series"] and status["series"] | {"recording": bool(status["take"])}
        return now and now == now | facts and status

    return wait_for(found, f"a series with {facts}")["take"]


def test_timed_takes_are_counted_down_exact_and_tagged(make_rig, tmp_path):
    ears = Ears(tmp_path / "bin")
    rig = make_rig(EVENTS, env=ears.env)
    options = "--takes", 2, "--seconds", 0.5, "--reset", 2.2, "--task", "Stack"
    printed = rig.cli("record", *options, "--tag", "lab = b=2", "--tag", "day=1").stdout
    assert "take 2 of 2: recording" in printed and printed.endswith("2 of 2 takes are done\n")
    first, second = rig.ls()
    for row in (first, second):
        assert (row["duration_s"], row["outcome"], row["task"]) == (0.5, "success", "Stack")
        assert row["tags"] == {"lab": "b=2", "day": "1"}
    assert second["start_ns"] - first["start_ns"] >= 2.7e9
    for words in ("2", "1", "started", "saved", "1", "started", "All takes are done"):
        ears.expect(words)
    assert rig.status()["series"] is None and rig.take(0).attrs["tags"] == {}
    assert "shorter than 1800 s" in rig.cli("record", "--seconds", 1800, check=False).stderr
    assert "KEY=VALUE" in rig.cli("start", "--tag", "80k", check=False).stderr


def test_keys_and_a_gamepad_end_and_repeat_takes(make_rig, tmp_path):
    pad, (keyboard, terminal) = FakePedal(tmp_path / "pad"), pty.openpty()
    keys = 'keys = { btn_south = "take", btn_east = "failure" }\nhold_s = 0.3'
    rig = make_rig(f'{EVENTS}[pedals.pad]\ndevice = "{pad.path}"\n{keys}')
    wait_for(lambda: rig.status()["pedals"]["pad"]["up"])
    options = "--takes", 2, "--seconds", 600, "--reset", 600, "--tag", "a=b", "--json"
    with recording(rig, *options, stdin=terminal) as process:
        # Takes started and done, whether one is running, and what is pressed then.
        for started, done, running, press in [
            (0, 0, False, b" "),
            (1, 0, True, b"r"),
            (1, 0, False, "btn_south"),
            (2, 0, True, "btn_east"),
            (2, 0, False, b"\x1b[C"),
            (3, 0, True, "btn_south"),
            (3, 1, False, b"\x1b[D"),
            (3, 0, False, b"\n"),
            (4, 0, True, b" "),
            (4, 1, False, "btn_south"),
            (5, 1, True, "btn_south"),
        ]:
            series(rig, started=started, done=done, recording=running)
            os.write(keyboard, press) if isinstance(press, bytes) else pad.press(press)
        takes = json.loads(process.communicate(timeout=30)[0])
    assert process.returncode == 0 and all(take["tags"] == {"a": "b"} for take in takes)
    assert [(take["outcome"], take["discarded"]) for take in takes] == [
        (None, True),
        ("failure", False),
        ("success", True),
        ("success", False),
        ("success", False),
    ]
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    pad.unplug()


@pytest.mark.parametrize(
    ("keys", "grabbed"), [({"btn_south": "take"}, False), ({"b": "take"}, True)]
)
def test_a_gamepad_is_left_to_other_programs_too(monkeypatch, keys, grabbed):
    calls = []
    monkeypatch.setattr(fcntl, "ioctl", lambda descriptor, request, _: calls.append(request))
    pedal = PedalSettings.model_construct(device="/dev/null", keys=keys)
    with pytest.raises(OSError):  # it has no events to wait for
        asyncio.run(pedal_inputs.listen(pedal, lambda: None, lambda *_: None))
    assert (pedal_inputs.EVIOCGRAB in calls) == grabbed


def test_a_bad_take_is_repeated_but_not_for_ever(make_rig):
    rig = make_rig(CAMERA, "rate_hz = 10")
    rig.ask("inject", device="top", fault={"kind": "black"})
    done = rig.cli("record", "--takes", 1, "--seconds", 0.7, "--reset", 0, check=False)
    assert done.returncode == 1 and "5 takes in a row were bad" in done.stderr
    assert [row["verdict"] for row in rig.ls()] == ["fail"] * 5


def test_a_break_holds_the_next_take(make_rig):
    rig = make_rig(f"{EVENTS}[operator]\nblock_minutes = 0.005\nbreak_minutes = 0.03\n")
    printed = rig.cli("record", "--takes", 2, "--seconds", 0.4, "--reset", 0).stdout
    first, second = rig.ls()
    assert "time for a break" in printed and second["start_ns"] - first["start_ns"] > 2.1e9


def test_a_late_press_skips_no_reset_and_the_config_may_change_in_it(make_rig):
    rig = make_rig(EVENTS)
    with recording(rig, "--takes", 2, "--seconds", 0.5, "--reset", 600) as process:
        series(rig, started=0)
        rig.ask("start")
        series(rig, started=1, recording=False)
        with pytest.raises(RigError, match="already ended"):
            rig.ask("start")
        rig.config.write_text(rig.config.read_text() + 'streams.more = { kind = "gripper" }')
        wait_for(lambda: "arm/more" in rig.status()["streams"] and "is in force" in rig.log)
        series(rig, done=1, waiting_for=None)
        wait_for(lambda: rig.cli("start", check=False).returncode == 0)
        assert process.wait(30) == 0
    assert "arm/more" in rig.open(rig.ls()[1]).streams


def test_the_series_ends_with_its_command(make_rig):
    rig = make_rig(EVENTS)
    with recording(rig, "--seconds", 600, "--reset", 0) as process:
        series(rig, recording=True)
        assert "already recording" in rig.cli("record", check=False).stderr
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
    assert [(row["interrupted"], row["usable"]) for row in rig.ls()] == [(True, False)]
    with recording(rig, "--takes", 999, "--seconds", 0.5, "--source", "policy", "--reset", 1):
        series(rig, recording=True)
    wait_for(lambda: not rig.status()["series"], "the series of a killed command to end")
    last = rig.status()["recent"][-1]
    assert (last["source"], last["outcome"], last["duration_s"]) == ("policy", None, 0.5)


ROLLOUT = """
import json
from rig_tap import Control
control = Control()
control.start(task="pick", source="policy", tags={"checkpoint": "80k", "seed": 3})
assert control.status()["state"] == "recording"
for active in (False, True, True, False, True):
    control.intervention(active)
print(json.dumps(control.stop(outcome="failure")))
"""


def test_the_printed_client_runs_takes(make_rig, tmp_path):
    executable = os.environ.get("RIG_TAP_PYTHON", sys.executable)  # to try an older Python
    (tmp_path / "rig_tap.py").write_text(run_rig("tap").stdout)
    rig = make_rig(EVENTS)
    options = {"cwd": tmp_path, "env": os.environ | {"RIG_CONFIG": str(rig.config)}, "timeout": 60}
    result = json.loads(subprocess.check_output([executable, "-c", ROLLOUT], **options))
    assert result["verdict"] and (result["source"], result["outcome"]) == ("policy", "failure")
    assert result["tags"] == {"checkpoint": "80k", "seed": "3"}
    assert result["marks"] == ["intervention", "intervention_end"] * 2

    control = Control(rig.config)
    assert control.discard()["id"] == result["id"] and rig.ls()[0]["discarded"]
    for refused, reason in [
        (control.stop, "no take is recording"),
        (lambda: control.intervention(True), "no take is recording"),
        (lambda: control.start(source="robot"), "'robot'.*source"),
        (lambda: control.start(tags={"a=b": 1}), "without `=`"),
    ]:
        with pytest.raises(ControlError, match=reason):
            refused()
    rig.stop()
    with pytest.raises(NoRigError, match="rig daemon"):
        control.status()
