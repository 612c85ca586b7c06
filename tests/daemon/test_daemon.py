"""The daemon and its commands, as a user meets them."""

import json
import os
import signal

from tests.support import standard
from tests.support.harness import run_rig, wait_for

BUTTON = '[devices.box]\ndriver = "tap"\nstreams.button = { kind = "vector", names = ["on"] }'


def test_takes_and_labels_by_command_line(make_rig):
    rig = make_rig(BUTTON)
    assert "no take is recording" in rig.cli("stop", check=False).stderr
    rig.cli("start", "--task", "wipe \x1b[2J the table")
    assert "already recording" in rig.cli("start", check=False).stderr
    assert json.loads(rig.cli("status", "--json").stdout)["state"] == "recording"
    rig.cli("mark", "slip")
    first = json.loads(rig.cli("stop", "--outcome", "failure", "--json").stdout)
    assert (first["outcome"], first["marks"], first["usable"]) == ("failure", ["slip"], False)

    second = rig.take(0.1)
    rig.cli("discard")
    third = rig.begin()
    rig.cli("discard")
    assert [(row["id"], row["discarded"]) for row in rig.ls()] == [
        (first["id"], False),
        (second.id, True),
        (third, True),
    ]
    assert "no episode '../x'" in rig.cli("restore", "../x", check=False).stderr
    rig.stop()
    rig.cli("restore", second.id)
    assert [row["discarded"] for row in rig.ls()] == [False, False, True]
    table = run_rig("ls", rig.data).stdout
    assert "\x1b" not in table and "wipe \\x1b[2J the table" in table
    assert "rig daemon" in rig.cli("status", check=False).stderr


def test_a_second_daemon_is_refused_but_another_rig_is_not(make_rig):
    rig, other = make_rig(BUTTON), make_rig(BUTTON)
    rival = make_rig(BUTTON, data=rig.data, start=False)
    for config in (rig, rival):
        refusal = config.cli("daemon", check=False)
        assert refusal.returncode == 1 and "already running" in refusal.stderr
    assert rig.take(0.1).path.is_relative_to(rig.data) and other.ls() == []


def test_hung_children_are_killed_and_restarted(make_rig):
    rig = make_rig('[devices.arm]\ndriver = "sim"\npart = "arm"')
    hung = rig.pid("arm"), rig.pid("recorder")
    rig.ask("inject", device="arm", fault={"kind": "hang"})
    os.kill(hung[1], signal.SIGSTOP)
    assert wait_for(lambda: rig.alert("recorder"))["blocks"]
    wait_for(lambda: rig.pid("arm") != hung[0] and rig.pid("recorder") != hung[1])
    assert len(rig.take(0.3).streams["arm/state"]) > 20
    assert "arm hung and was killed" in rig.log and "recorder hung and was killed" in rig.log
    os.kill(rig.pid("arm"), signal.SIGSTOP)
    rig.stop(kill=True)  # fails if even the stopped driver outlives it


def test_stopping_the_daemon_seals_the_open_take(make_rig):
    rig = make_rig(standard.devices())
    feeds = standard.feed_all(rig)
    rig.begin()
    rig.record_until(0.5)
    rig.stop()
    (listed,) = rig.ls()
    episode = rig.open(listed)
    assert episode.attrs["interrupted"] == "the daemon was stopped" and episode.duration_s > 0.49
    standard.assert_as_published(episode, feeds)


def test_a_take_is_refused_while_a_required_stream_is_down(make_rig):
    extra = 'streams.skin = { kind = "vector", names = ["p"], rate_hz = 10, optional = true }'
    rig = make_rig(standard.devices() + extra)
    feeds = standard.feed_all(rig)
    assert rig.take(0.2).steps.valid.all()
    feeds["top/depth"].paused = True
    wait_for(lambda: "top/depth is down" in rig.log)
    refusal = rig.cli("start", check=False)
    assert refusal.returncode == 1 and "top/depth is down" in refusal.stderr


def test_the_demo_records_labelled_episodes(tmp_path):
    (tmp_path / "drivers").mkdir()
    (tmp_path / "drivers/__init__.py").write_text("raise SystemExit('shadowed')")
    run_rig("demo", "--headless", "--data", "out", "--takes", 2, "--seconds", 0.5, cwd=tmp_path)
    listed = json.loads(run_rig("ls", tmp_path / "out", "--json").stdout)
    assert [(row["origin"], row["outcome"]) for row in listed] == [("simulated", "success")] * 2
