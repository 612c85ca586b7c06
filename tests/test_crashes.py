"""A crash or a power cut loses no saved take, and at most a second of the open one."""

import os
import random
import signal
import time

import numpy as np
import pytest

from rig.errors import RigError
from tests import standard
from tests.disks import LoopDisk
from tests.harness import wait_for


@pytest.fixture
def disk(tmp_path):
    made = LoopDisk(tmp_path, size_mb=200)
    yield made
    made.freeze(False)
    made.unmount()


def contents(episode):
    return {path: path.read_bytes() for path in episode.path.rglob("*") if path.is_file()}


def crash_in_second_take(rig, camera_hz, seed, crash, stall=False):
    feeds = standard.feed_all(rig, camera_hz)
    saved = rig.take(0.5)
    before = contents(saved)
    cut_id = rig.begin()
    if stall:  # its last group of frames stays unfinished
        rig.record_until(0.45)
        feeds["top/color"].paused = True
    rig.record_until(random.Random(seed).uniform(1.6, 2.4))
    crash_ns = time.time_ns()
    crash()

    wait_for(lambda: len(rig.status()["recent"]) == 2, "the take to be recovered")
    listed = rig.ls()
    assert [(it["id"], it["interrupted"]) for it in listed] == [(saved.id, False), (cut_id, True)]
    assert contents(saved) == before
    cut = rig.open(listed[1])
    assert not cut.usable and cut.outcome is None and not cut.store.damage()
    for name, numbers in standard.assert_as_published(cut, feeds).items():
        sent = list(feeds[name].sent.items())
        promised = {n for n, t_ns in sent if cut.attrs["start_ns"] <= t_ns <= crash_ns - 1e9}
        assert promised and promised <= set(numbers), name
    assert cut.steps.valid.any() and not any((rig.data / "open").iterdir())
    feeds["top/color"].paused = False
    assert not rig.take(0.3).interrupted


@pytest.mark.parametrize(
    ("victim", "camera_hz", "stall"),
    [("recorder", 30, False), ("recorder", 5, True), ("daemon", 30, True), ("daemon", 5, False)],
)
def test_kill_9(make_rig, victim, camera_hz, stall):
    rig = make_rig(standard.devices(camera_hz), "rate_hz = 5")

    def crash():
        if victim == "recorder":
            os.kill(rig.pid("recorder"), signal.SIGKILL)
        else:
            rig.stop(kill=True)
            rig.start()

    crash_in_second_take(rig, camera_hz, f"{victim}{camera_hz}", crash, stall)


@pytest.mark.parametrize(("camera_hz", "stall"), [(30, False), (5, True)])
def test_power_cut(disk, make_rig, camera_hz, stall):
    rig = make_rig(standard.devices(camera_hz), "rate_hz = 5", data=disk.path / "data")

    def crash():
        disk.cut_power()
        rig.stop(kill=True)
        disk.unmount()
        disk.mount()
        rig.start()

    crash_in_second_take(rig, camera_hz, camera_hz, crash, stall)


def test_a_take_and_its_labels_survive_a_power_cut_the_moment_they_are_saved(disk, make_rig):
    rig = make_rig(standard.devices(), data=disk.path / "data")
    feeds = standard.feed_all(rig)
    rig.take(0.3)
    rig.ask("discard")
    saved = rig.take(0.3)
    disk.cut_power()
    rig.stop(kill=True)
    disk.unmount()
    disk.mount()
    listed = rig.ls()
    assert [(it["outcome"], it["discarded"]) for it in listed] == [
        ("success", True),
        ("success", False),
    ]
    assert not saved.store.damage()
    standard.assert_as_published(saved, feeds)


def test_a_killed_driver_returns_and_disturbs_no_other_stream(make_rig):
    camera = 'driver = "sim"\nwidth = 160\nheight = 120\ndepth = false\n'
    rig = make_rig(f"{standard.devices()}\n[devices.side]\n{camera}")
    feeds = standard.feed_all(rig)
    rig.begin()
    rig.record_until(random.Random(1).uniform(0.3, 0.8))
    os.kill(rig.pid("side"), signal.SIGKILL)
    wait_for(lambda: rig.status()["processes"]["drivers"]["side"]["restarts"] == 1)
    received = rig.status()["streams"]["side/color"]["received"]
    wait_for(lambda: rig.status()["streams"]["side/color"]["received"] > received + 15)
    episode = rig.end()
    assert (
        not episode.interrupted and not episode.steps.valid.all() and episode.steps.valid[-5:].any()
    )
    for numbers in standard.assert_as_published(episode, feeds).values():
        assert np.all(np.diff(numbers) == 1)


def test_the_reserve_stops_a_take_and_refuses_the_next(disk, make_rig):
    rig = make_rig(standard.devices(), data=disk.path / "data")
    feeds = standard.feed_all(rig)
    disk.fill(leaving_bytes=17_500_000)
    rig.begin()
    (listed,) = wait_for(lambda: rig.status()["recent"], "the take to be stopped")
    episode = rig.open(listed)
    assert "reserve" in episode.attrs["interrupted"] and episode.steps.valid.any()
    standard.assert_as_published(episode, feeds)
    assert "reserve" in rig.cli("start", check=False).stderr
    (disk.path / "filler").unlink()
    assert not rig.take(0.2).interrupted


def test_a_disk_that_fills_at_once_keeps_what_was_written(disk, make_rig):
    rig = make_rig(standard.devices(), data=disk.path / "data")
    feeds = standard.feed_all(rig)
    rig.begin()
    rig.record_until(1.5)
    with (disk.path / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError):
        while True:
            filler.write(bytes(1 << 20))
    assert "No space left" in wait_for(lambda: rig.alert("take_lost"))["text"]
    with pytest.raises(RigError, match="no take is recording"):
        rig.ask("stop")
    rig.stop()
    (disk.path / "filler").unlink()
    (listed,) = wait_for(lambda: rig.start().ls())
    episode = rig.open(listed)
    assert episode.interrupted and episode.duration_s > 0.5 and not episode.store.damage()
    standard.assert_as_published(episode, feeds)


def test_a_frozen_disk_loses_no_frame(disk, make_rig):
    rig = make_rig(standard.devices(), data=disk.path / "data")
    feeds = standard.feed_all(rig)
    disk.freeze(True)
    try:
        rig.begin()
        rig.record_until(2)
    finally:
        disk.freeze(False)
    episode = rig.end()
    standard.assert_as_published(episode, feeds)
    assert episode.steps.valid.all() and len(episode.steps) >= 58
