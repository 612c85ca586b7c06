"""Rollouts on a real daemon: the manual's loop, the blind comparison, and the pedal."""

import json
import re
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

from rig import open_episode
from rig.episode.labels import Span
from rig.tap import Control, ControlError
from tests.analysis.test_classify import table_top
from tests.support.harness import run_rig, wait_for
from tests.support.operating import EVENTS, Ears, FakePedal
from tests.support.reviewed import Reviewer
from tests.support.reviewing import PageServer

MANUAL = (Path(__file__).parents[2] / "docs/rollouts.md").read_text()
LOOP, BLIND = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
JOINT = '{ kind = "joints", names = ["pan"], unit = "rad" }'
WORLD = f"""
[devices.arm]
driver = "tap"
streams = {{ state = {JOINT}, command = {JOINT} }}
[devices.top]
driver = "tap"
streams.color = {{ kind = "color", width = 64, height = 48, rate_hz = 30 }}
"""
TASK = '[tasks.pick]\ninstruction = "Pick"\ncoverage = { cup = ["red", "blue"] }\npose.x = [0, 1]\n'
GOOD, BAD, HUMAN = 1.0, -1.0, 2.0


class World:
    """The block is in the bowl while the last command is positive."""

    def __init__(self):
        self.command, self.steps, self.length, self.helped = BAD, 0, 8, range(0)

    def reset(self):
        self.steps = 0

    def is_done(self):
        return self.steps == self.length

    def is_engaged(self):
        return self.steps in self.helped

    def read(self):
        return [HUMAN]

    def step(self, action):
        self.command, self.steps = action[0], self.steps + 1
        time.sleep(1 / 30)
        return action

    def outcome(self):
        return "success" if self.command > 0 else "failure"


@pytest.mark.timeout(400)
def test_from_a_blind_comparison_to_an_export(make_rig, monkeypatch, tmp_path):
    rig, world = make_rig(WORLD + TASK, "rate_hz = 30", start=False), World()
    rig.feed("top/color", 30, lambda number: table_top(world.command > 0, number))
    rig.start()
    monkeypatch.setenv("RIG_CONFIG", str(rig.config))
    policies = {"40k": lambda frame: [BAD], "80k": lambda frame: [GOOD]}
    program = {"robot": world, "leader": world, "policies": policies, "ask_outcome": world.outcome}
    exec(LOOP, program)
    user = SimpleNamespace(program)

    assert "round 1, cup" in rig.cli("compare", "40k", "80k", "--task", "pick").stdout
    exec(BLIND, program)
    assert "after 16 trials: 80k is best" in rig.cli("compare").stdout
    result = json.loads(run_rig("eval", rig.data, "--json").stdout)
    assert [(one["successes"], one["trials"]) for one in result["groups"]] == [(0, 8), (8, 8)]
    assert result["best"] == "80k" and len(result["groups"][0]["failing_scenes"]) == 2

    for name in ["40k", "80k"] * 5:
        user.rollout(policies[name])
    program["ask_outcome"] = lambda: None
    unjudged = {user.rollout(policies[name])["id"]: name for name in ["40k", "80k"] * 3}
    program["ask_outcome"], world.length, world.helped = lambda: "failure", 30, range(10, 30)
    helped = user.rollout(policies["40k"])  # its outcome is a slip
    user.arm.close()
    user.cameras.close()

    assert "contradicts the outcome of 1" in run_rig("classify", rig.data).stdout
    server = PageServer("review", rig.data, "--sample=0", "--blind=0")
    try:
        reviewer, slip = Reviewer(server.address, "ann"), rig.open(helped)
        assert reviewer.why(slip) == "contradicted"
        reviewer.say(slip, "outcome", "success")
        assert reviewer.why(slip) != "contradicted"
    finally:
        server.stop()
    episodes = json.loads(run_rig("classify", rig.data, "--json").stdout)["episodes"]
    calls = [(unjudged[one["id"]], one["predicted"]) for one in episodes if one["id"] in unjudged]
    assert {call for call in calls if call[1]} == {("40k", "failure"), ("80k", "success")}

    def actions(name, *options):
        options = "--format=lerobot-v3", "--all", *options
        run_rig("export", rig.data, "--out", tmp_path / name, *options)
        return pq.read_table(tmp_path / name / "data").to_pydict()

    successes = actions("successes", "--predicted", "success")
    assert len(set(successes["episode_index"])) == 14 + calls.count(("80k", "success"))
    corrections = np.ravel(actions("corrections", "--corrections")["action"])
    assert len(corrections) > 15 and set(corrections[1:]) == {HUMAN}


def test_a_comparison_is_blind_and_outlasts_mishaps(make_rig, tmp_path):
    ears = Ears(tmp_path / "bin")
    rig = make_rig(EVENTS + TASK, env=ears.env)
    control = Control(rig.config)
    for arguments, reason in [(["--next"], "no comparison"), (["a", "A "], "different names")]:
        assert reason in rig.cli("compare", *arguments, check=False).stderr
    rig.cli("compare", "old", "new", "third", "--rounds", 2)
    ears.expect("Next: round 1, cup")
    assert "is running" in rig.cli("compare", "a", "b", check=False).stderr
    with pytest.raises(ControlError, match="has not asked"):
        control.start()

    first = control.next_policy()
    with pytest.raises(ControlError, match="of the task 'pick'"):
        control.start(task="pour")
    control.start(tags={"Policy": "mine", "seed": 1})
    assert control.next_policy() == first
    control.discard()
    assert control.next_policy() == first and control.status()["recent"][0]["tags"] == {}
    control.start()
    rig.stop()
    rig.start()
    assert rig.cli("compare", "--next").stdout == f"{first}\n"
    while control.next_policy():
        control.start()
        control.stop()
    assert rig.cli("compare", "--next", check=False).returncode == 1
    ears.expect("over after 6 trials: no policy is clearly best")

    discarded, interrupted, *trials = (open_episode(row["path"]).metadata for row in rig.ls())
    assert discarded.tags == interrupted.tags | {"seed": "1"} and interrupted.interrupted
    for own in (trials[:3], trials[3:]):
        assert {one.tags["policy"] for one in own} == {"old", "new", "third"}
        assert own[0].prompt == own[1].prompt == own[2].prompt and own[0].source == "policy"
    assert trials[0].prompt.cell != trials[3].prompt.cell
    assert rig.take(0).metadata.tags == {}


def test_the_pedal_is_pressed_twice_or_held(make_rig, tmp_path):
    pedal = FakePedal(tmp_path / "pedal")
    keys = f'[pedals.foot]\ndevice = "{pedal.path}"\nhold_s = 0.3\nkeys.b = "intervention"\n'
    rig = make_rig(EVENTS + keys)
    wait_for(lambda: rig.status()["pedals"]["foot"]["up"])
    rig.begin(source="policy")
    rig.record_until(0.1)

    def until(intervening):
        wait_for(lambda: rig.status()["take"]["intervening"] == intervening)

    from_ns, to_ns, held_ns = pedal.press(), pedal.press(), pedal.press(hold=True)
    wait_for(lambda: time.monotonic_ns() > held_ns + 0.4e9)
    until(True)
    pedal.release()
    until(False)
    last_ns = pedal.press()
    until(True)
    episode = rig.end()
    tapped, held, unended = episode.standing.corrections
    offset_ns = tapped.start_ns - from_ns
    assert (tapped.stop_ns, held.start_ns) == (to_ns + offset_ns, held_ns + offset_ns)
    assert held.stop_ns - held.start_ns >= 0.4e9
    assert unended == Span(last_ns + offset_ns, episode.metadata.stop_ns)
    pedal.unplug()
