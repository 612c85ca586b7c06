"""An operator's day, through a pedal's event stream and the real daemon."""

import json
import re
from collections import Counter

import pytest

from rig import open_episode
from rig.clock.host import wall_offset_ns
from rig.errors import RigError
from tests.support.harness import wait_for
from tests.support.operating import EVENTS, Ears, FakePedal, program

DAY = """
[devices.top]
driver = "sim"
width = 64
height = 48
depth = false
rate_hz = 10

[pedals.foot]
device = "{pedal}"
keys = {{ b = "take", a = "failure", c = "discard", d = "intervention", e = "phase" }}

[tasks.pick]
instruction = "Pick up the block"
target = 2
phases = ["reach", "lift"]
coverage = {{ object = ["red", "blue"] }}
pose = {{ x_cm = [-10, 10] }}

[operator]
block_minutes = 90
break_minutes = 15
"""


@pytest.fixture
def pedal(tmp_path):
    made = FakePedal(tmp_path / "pedal")
    yield made
    made.unplug()


def restart(rig, **minutes):
    """Shorter blocks and breaks stand in for the hours that pass."""
    rig.stop(kill=True)
    text = rig.config.read_text()
    for key, value in minutes.items():
        text = re.sub(f"{key} = .*", f"{key} = {value}", text)
    rig.config.write_text(text)
    rig.start()


def begin(rig, pedal):
    wait_for(lambda: rig.status()["pedals"]["foot"]["up"], "the pedal")
    wait_for(lambda: not any(alert["blocks"] for alert in rig.status()["alerts"]), "the streams")
    pressed_ns = pedal.press()
    return wait_for(lambda: rig.status()["take"], "a take")["id"], pressed_ns


def stored(rig, take_id, **facts):
    def found():
        recent = rig.status()["recent"]
        return next((take for take in recent if take == take | facts | {"id": take_id}), None)

    return open_episode(wait_for(found, f"a saved take with {facts}")["path"])


def test_a_day(make_rig, pedal, tmp_path):
    ears = Ears(tmp_path / "bin")
    rig = make_rig(DAY.format(pedal=pedal.path), "rate_hz = 10", env=ears.env)
    assert "break in 90 minutes" in rig.cli("login", "Operator One").stdout
    scene = rig.status()["task"]["prompt"]
    ears.expect("Next: object")
    wait_for(lambda: rig.status()["block"]["minutes_in"] > 0, "the block's time to pass rounding")

    # A good take, from press to press, with a phase and an intervention.
    first, start_ns = begin(rig, pedal)
    ears.expect("started")
    pedal.press("e")
    marked_ns = pedal.press("d")
    rig.record_until(0.6)
    stop_ns = pedal.press()
    episode = stored(rig, first, outcome="success", usable=True)
    ears.expect("saved")
    attrs = episode.attrs
    assert attrs["stop_ns"] - attrs["start_ns"] == stop_ns - start_ns
    assert attrs["start_ns"] == pytest.approx(start_ns + wall_offset_ns(), abs=3e6, rel=0)
    assert [mark["value"] for mark in episode.marks] == ["reach", "intervention"]
    assert episode.marks[1]["t_ns"] - attrs["start_ns"] == marked_ns - start_ns
    assert (attrs["operator"], attrs["task"], attrs["override"]) == ("Operator One", "pick", None)
    assert (attrs["phases"], attrs["coverage"]) == (["reach", "lift"], {"object": ["red", "blue"]})
    assert attrs["prompt"]["text"] == scene and 0 < attrs["minutes_into_block"] < 3
    other = ({"red", "blue"} - {attrs["prompt"]["cell"]["object"]}).pop()
    ears.expect(f"Next: object {other}")
    scene = rig.status()["task"]["prompt"]

    # A held stop is a failure, and so is the failure pedal. Neither fills the cell.
    held, _ = begin(rig, pedal)
    rig.record_until(0.4)
    pedal.press(hold=True)
    stored(rig, held, outcome="failure")
    pedal.release()
    ears.expect("Failure. Next")
    failed, _ = begin(rig, pedal)
    pedal.press("a")
    stored(rig, failed, outcome="failure")

    # A take is discarded afterwards.
    unwanted, _ = begin(rig, pedal)
    rig.record_until(0.4)
    pedal.press()
    stored(rig, unwanted)
    pedal.press("c")
    stored(rig, unwanted, discarded=True)
    ears.expect("Discarded. Next")
    assert "bad" not in ears.heard[: ears.heard.index("saved") + 1]

    # A camera goes black: the operator hears it during the take, and again as the verdict.
    spoilt, _ = begin(rig, pedal)
    rig.ask("inject", device="top", fault={"kind": "black"})
    ears.expect("fault")
    wait_for(lambda: rig.alert("black_frames"))
    pedal.press()
    stored(rig, spoilt, verdict="fail")
    ears.expect("bad")
    assert "top color" in ears.expect("Bad take. ")
    status = rig.status()
    assert (status["task"]["usable"], status["usable_today"]) == (1, 1)
    assert status["task"]["prompt"] == scene

    # The pedal is pulled out, and comes back.
    pedal.unplug()
    ears.expect("the pedal foot is unplugged")
    pedal.plug()
    wait_for(lambda: not rig.alert("pedal"))

    # Neither a crash nor logging out escapes the break.
    restart(rig, block_minutes=0.02)
    after = rig.status()
    assert (after["operator"], after["task"]) == ("Operator One", status["task"])
    assert (
        after["block"]["on_break"] and after["block"]["minutes_in"] > status["block"]["minutes_in"]
    )
    rig.ask("logout")
    pedal.press()
    ears.expect("refused")
    ears.expect("it is time for a break")
    assert rig.ask("login", name=" operator  ONE")["block"]["on_break"]
    assert "break" in rig.cli("start", check=False).stderr

    restart(rig, block_minutes=90, break_minutes=0.01)
    wait_for(lambda: rig.status()["block"] is None, "the break to end")
    last, _ = begin(rig, pedal)
    rig.record_until(0.6)
    pedal.press()
    attrs = stored(rig, last, usable=True).attrs
    assert (attrs["minutes_into_block"], attrs["prompt"]["text"]) == (0, scene)
    ears.expect("Target reached")
    assert [row["id"] for row in rig.ls()] == [first, held, failed, unwanted, spoilt, last]
    assert Counter(ears.heard)["started"] == 6
    assert "Traceback" not in rig.log


def test_a_break_cuts_no_take_and_ends_by_itself(make_rig, tmp_path):
    ears = Ears(tmp_path / "bin")
    limits = "[operator]\nblock_minutes = 0.02\nbreak_minutes = 0.07\n"
    rig = make_rig(EVENTS + limits, env=ears.env)
    with pytest.raises(RigError, match="nothing to override"):
        rig.ask("override", reason="early")
    rig.begin()
    wait_for(lambda: rig.alert("break"))
    assert rig.status()["take"] and not rig.status()["block"]["on_break"]
    assert not rig.end().interrupted
    with pytest.raises(RigError, match="time for a break"):
        rig.ask("start")
    with pytest.raises(RigError, match="reason"):
        rig.ask("override", reason="  ")
    rig.ask("override", reason="the glue is setting")
    rig.ask("start")
    wait_for(lambda: rig.alert("break"))
    assert rig.end().attrs["override"] == "the glue is setting"
    ears.expect("Time for a break")
    assert rig.take(0, source="policy").attrs["minutes_into_block"] is None
    ears.expect("The break is over")
    assert rig.take(0).attrs["override"] is None


def test_tasks_free_text_and_a_forgotten_take_with_a_player_that_hangs(make_rig, tmp_path):
    player = program(tmp_path / "bin", "stuck", "sleep 600")
    rig = make_rig(
        f"""{EVENTS}
        [sound]
        player = ["{player}"]
        speech = false
        [tasks.pour]
        instruction = "Pour"
        coverage.cup = [1, 2]
        [tasks.wipe]
        instruction = "Wipe the table"
        max_take_minutes = 0.005
        """
    )
    assert (rig.status()["task"], rig.status()["tasks"]) == (None, ["pour", "wipe"])
    assert rig.take(0).attrs["task"] is None
    assert "did you mean 'pour'" in rig.cli("task", "poor", check=False).stderr
    assert "scene: cup " in rig.cli("task", "POUR").stdout
    free = rig.take(0, task="Juggle").attrs
    assert (free["instruction"], free["prompt"], free["coverage"]) == ("Juggle", None, {})
    rig.take(0, source="policy")
    poured = rig.take(0)
    assert rig.status()["task"]["usable"] == 1
    assert rig.ask("outcome", value="failure")["id"] == poured.id
    assert rig.status()["task"]["usable"] == 0

    episode = stored(rig, rig.begin(task="wipe the table"), verdict="review", outcome=None)
    assert episode.attrs["forgotten"] and episode.duration_s >= 0.29
    assert [finding.cause for finding in episode.findings] == ["forgotten"]
    assert rig.status()["task"]["id"] == "wipe"

    assert "hangs" in wait_for(lambda: rig.status()["sound"]["problem"])
    lines = json.loads(rig.cli("doctor", "--json", check=False).stdout)
    said = [(line["level"], "hangs" in line["text"]) for line in lines if line["check"] == "sound"]
    assert said == [("warning", True)] * 2


BROKEN_JUDGE = """
import os, sys
if "daemon" in sys.orig_argv:
    from rig.daemon.monitor import Monitor
    judge = Monitor.judge

    async def unless_broken(self, episode):
        if episode.instruction == "breaks":
            raise ZeroDivisionError("division by zero")
        await judge(self, episode)

    Monitor.judge = unless_broken
"""


def test_an_error_while_judging_is_heard_shown_and_returned(make_rig, tmp_path):
    ears = Ears(tmp_path / "bin")
    (tmp_path / "bin/sitecustomize.py").write_text(BROKEN_JUDGE)
    rig = make_rig(EVENTS, env=ears.env | {"PYTHONPATH": str(tmp_path / "bin")})
    for _ in range(2):  # the second is as much news as the first
        rig.begin(task="breaks")
        stop = rig.cli("stop", "--json", check=False)
        assert stop.returncode == 1 and "division by zero" in stop.stderr
        saved = json.loads(stop.stdout)
        assert (saved["usable"], saved["verdict"]) == (False, None)
        assert "could not be checked" in saved["error"]
        assert saved["id"] in rig.alert("unjudged")["text"]
        ears.expect("Unchecked take")
    assert "saved" not in ears.heard and rig.status()["usable_today"] == 0
    assert not any(row["usable"] for row in rig.ls())
    assert rig.take(0).verdict and not rig.alert("unjudged")


def test_what_awaits_review_counts_for_the_operator(make_rig):
    rig = make_rig(EVENTS + '[tasks.pick]\ninstruction = "Pick"\nmax_take_minutes = 0.001\n')
    episode = stored(rig, rig.begin(), verdict="review", usable=False)
    status = rig.status()
    assert (status["task"]["usable"], status["usable_today"], episode.usable) == (1, 1, False)
