"""A seeded part of each fault campaign. docs/testing.md says what they hold the rig to."""

import os
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.faults import bad_disks, crashes, damage, fuzz, neighbours
from tests.support import standard
from tests.support.harness import wait_for


def run(campaign):
    with closing(campaign):
        measured = [trial() for _, trial in campaign]
    assert measured
    return measured


def test_kill_9(tmp_path):
    cases = [("recording", "recorder"), ("sealing", "daemon"), ("judging", "all")]
    run(crashes.kills(tmp_path, 1, 4, [*cases, ("recovering", "recorder")]))


def test_power_cuts_with_a_camera_too_slow_to_fill_a_group_in_a_second(tmp_path):
    run(crashes.power_cuts(tmp_path, 1, 3, ["recording", "saved", "labelling"], camera_hz=5))


def test_without_syncs_a_power_cut_is_seen_to_lose_takes(tmp_path):
    with pytest.raises(AssertionError, match="saved takes are gone"):
        run(crashes.power_cuts(tmp_path, 1, 1, ["saved"], syncs=False))


def test_the_order_of_syncs_is_seen_to_need_each_of_them():
    take, day = Path("/open/a"), Path("/episodes/day")
    journal, shard = take.with_suffix(".journal"), take / "shard"
    calls = [("write", journal), ("sync", journal), ("create", shard), ("sync", take)]
    calls += [("write", shard), ("sync", shard), ("write", journal), ("rename", take, day / "a")]
    calls += [("sync", day), ("unlink", journal)]
    crashes.assert_synced_in_order(calls)
    for left_out in (call for call in calls if call[0] == "sync"):
        with pytest.raises(AssertionError, match="before a sync"):
            crashes.assert_synced_in_order([call for call in calls if call != left_out])


def test_a_killed_driver_returns_and_disturbs_no_other_stream(make_rig):
    camera = 'driver = "sim"\nwidth = 160\nheight = 120\ndepth = false\n'
    rig = make_rig(f"{standard.devices()}\n[devices.side]\n{camera}")
    feeds = standard.feed_all(rig)
    rig.begin()
    rig.record_until(0.3)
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


def test_failing_calls_on_the_disk(tmp_path):
    assert any(result and result["struck"] for result in run(bad_disks.io_errors(tmp_path, 1, 3)))


def test_a_disk_without_room_or_inodes(tmp_path):
    run(bad_disks.full_disk(tmp_path, 1, 3))


def test_a_frozen_disk(tmp_path):
    measured = run(bad_disks.frozen_disk(tmp_path, 1, 1, long_s=6, noise_hz=120))
    assert measured[-1]["counted_as_lost"]


def test_damaged_files(tmp_path):
    run(damage.damage(tmp_path, 1, 6))


def test_a_step_of_the_wall_clock(tmp_path):
    run(neighbours.clock_steps(tmp_path, 1, 1))


def test_bad_neighbours(tmp_path):
    cases = [
        "a flooding publisher",
        "clients that never read",
        "a start while the recorder is stopped",
    ]
    run(neighbours.neighbours(tmp_path, 1, 1, cases))


def test_fuzzing(tmp_path):
    run(fuzz.fuzz(tmp_path, 1, 25))
