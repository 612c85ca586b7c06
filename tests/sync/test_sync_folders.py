"""The command, folders that are not what they seem, and freeing."""

import json
import math
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

from rig.calibration.results import CameraResult
from rig.catalog.episode import Episode
from rig.catalog.folder import find_episodes
from rig.catalog.sync_history import read_syncs
from rig.cli import rig as command
from rig.daemon.calibration import records
from rig.daemon.calibration.state import carried_on
from rig.daemon.operator.tally import Tally, entry_of
from rig.episode.hold import held
from rig.episode.labels import add_label, new_label, read_labels
from rig.errors import FatalError, RigError
from rig.sync import free, to_folder
from rig.sync.mirror import Mirror
from rig.sync.rate_limiter import RateLimiter
from rig.sync.source import SourceEpisode
from tests.support import standard, stored
from tests.support.disks import LoopDisk
from tests.support.harness import run_rig, wait_for
from tests.support.syncing import (
    SHARD,
    copy_of,
    doomed_syncs,
    files_of,
    flip,
    flipped,
    overwrite,
    small_episode,
    sync,
)

DAY_NS = 86_400 * 10**9


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def nas(tmp_path):
    return tmp_path / "nas"


@pytest.fixture
def episode(data):
    return small_episode(data)


@pytest.fixture
def disk(tmp_path):
    with LoopDisk(tmp_path, 16) as disk:
        assert disk.path.is_mount()
        yield disk


def test_the_command_copies_what_is_sealed_and_deletes_only_when_asked(data, nas, episode):
    bad = small_episode(data, first=1)
    flip(bad / SHARD)
    journal = stored.write_take(data, 4, first=2)
    before = files_of(data)
    assert "2 to free" in run_rig("sync", data, nas, "--free", "--dry-run").stdout
    assert files_of(data) == before and not nas.exists()
    done = run_rig("sync", data, nas, check=False)
    assert done.returncode == 3 and f"{bad / SHARD} does not match" in done.stderr
    assert "1 copied" in done.stdout and files_of(data).items() > before.items()
    done = run_rig("sync", data, nas, "--free", "--json", check=False)
    assert [(result["state"], result["freed"]) for result in json.loads(done.stdout)] == [
        ("present", True),
        ("failed", False),
    ]
    assert find_episodes(data) == [bad] and journal.exists()
    assert Episode(copy_of(episode, nas)).store.damage() == []


def test_only_what_a_selection_matches_is_copied_and_freed(data, nas, episode):
    failure, torn = small_episode(data, first=1), small_episode(data, first=2)
    add_label(failure, new_label("outcome", "failure", None))
    overwrite(torn / "labels/torn.json", b"{")
    done = run_rig("sync", data, nas, "--outcome", "failure", "--free", check=False)
    assert done.returncode == 3 and "torn.json" in done.stderr, "it may have been a failure too"
    assert find_episodes(nas) == [copy_of(failure, nas)] and find_episodes(data) == [episode, torn]
    overwrite(torn / "labels/torn.json", None)
    run_rig("sync", data, nas, "--id", episode.name[-8:])
    assert find_episodes(nas) == [copy_of(episode, nas), copy_of(failure, nas)]
    assert not read_syncs(data)[str(nas)].succeeded_ns


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "DEST is empty"),
        (["nas:/robots"], "ssh or rclone"),
        (["ftp://nas/robots"], "does not open ftp"),
        (["nas", "--keep-days", "3"], "add --free"),
        (["nas", "--free", "--keep-days", "nan"], "not a number"),
        (["typo/nas"], "there is no folder"),
        (["file"], "is a file"),
    ],
)
def test_bad_arguments_are_refused(data, episode, monkeypatch, arguments, cause):
    monkeypatch.chdir(data.parent), monkeypatch.setattr(os, "nice", int)
    data.with_name("file").touch()
    done = CliRunner().invoke(command, ["sync", str(data), *arguments])
    assert done.exit_code and cause in f"{done.output} {done.exception}"
    assert sorted(path.name for path in data.parent.iterdir()) == ["data", "file"]


def test_a_folder_is_never_taken_for_its_own_copy(data, nas, episode, tmp_path):
    whole = files_of(episode)
    (tmp_path / "link").symlink_to(data)
    (tmp_path / "half").mkdir(), (tmp_path / "half/episodes").symlink_to(data / "episodes")
    for dest in (data, data / "backup", data / "open/..", tmp_path / "link/in", tmp_path / "half"):
        with pytest.raises(RigError, match="give a folder elsewhere"):
            sync(data, dest, free=True)
    with pytest.raises(RigError, match="already a part"):
        sync(episode.parent, data, free=True)

    (copy := copy_of(episode, nas)).parent.mkdir(parents=True)
    copy.symlink_to(episode)
    assert "is no copy" in sync(data, nas, free=True)[0].error
    copy.unlink()
    shutil.copytree(episode, copy, copy_function=os.symlink)
    assert "is no copy" in sync(data, nas, free=True)[0].error
    assert files_of(episode) == whole


def test_two_folders_that_free_into_each_other_keep_a_copy(data, nas, episode, monkeypatch):
    remove = free.remove

    def after_the_other(mirror, notes):
        shutil.rmtree(mirror.target)
        return remove(mirror, notes)

    monkeypatch.setattr(free, "remove", after_the_other)
    assert "vanished" in sync(data, nas, free=True)[0].error
    assert Episode(episode).store.damage() == []


def test_a_manifest_cannot_name_a_file_outside_its_episode(data, nas, episode):
    manifest = json.loads((episode / "manifest.json").read_bytes())
    manifest["files"]["../../x"] = {"bytes": 0, "crc32": 0}
    overwrite(episode / "manifest.json", json.dumps(manifest).encode())
    assert "names '../../x'" in sync(data, nas)[0].error and files_of(nas) == {}


def test_a_copy_by_hand_that_was_cut_off_is_completed(data, nas, episode):
    copy = shutil.copytree(episode, copy_of(episode, nas))
    for name in ("manifest.json", "data.zarr/zarr.json"):
        overwrite(copy / name, None)
    assert not sync(data, nas)[0].error and files_of(copy) == files_of(episode)


def test_a_nas_that_is_not_mounted_gets_nothing(data, episode, tmp_path, monkeypatch):
    with LoopDisk(tmp_path, 16) as disk:
        sync(data, point := disk.path)
    with pytest.raises(RigError, match="not on the disk that it was on"):
        sync(data, point, free=True)
    monkeypatch.setattr(to_folder, "FSTAB", fstab := tmp_path / "fstab")
    fstab.write_text(f"# shares\nnas:/robots {point} nfs nofail 0 0\nUUID=1 / ext4 rw 0 1\n")
    with pytest.raises(RigError, match="is not mounted"):
        sync(data, point / "first time", free=True)
    assert episode.exists() and not any(point.iterdir())
    with disk:
        assert sync(data, point / "first time", free=True)[0].freed


def test_verifying_reads_the_disk_rather_than_the_cache(data, episode, disk):
    sync(data, disk.path)
    shard = (copy_of(episode, disk.path) / SHARD).read_bytes()
    with disk.image.open("r+b") as image:
        image.seek(image.read().index(shard))
        image.write(flipped(shard))
    assert (copy_of(episode, disk.path) / SHARD).read_bytes() == shard  # so says the cache
    assert sync(data, disk.path, verify=True)[0].files_mended == 1


def test_what_was_freed_outlasts_a_power_cut_at_the_destination(data, episode, disk):
    by_hand = small_episode(data, first=1)
    shutil.copytree(by_hand, copy_of(by_hand, disk.path))
    expected = {copy_of(source, disk.path): files_of(source) for source in (episode, by_hand)}
    assert all(result.freed for result in sync(data, disk.path, free=True))
    disk.cut_power(), disk.power_on()
    assert {copy: files_of(copy) for copy in expected} == expected


def test_a_full_destination_ends_the_sync_and_the_next_completes_it(data, episode, disk):
    disk.fill(leaving_bytes=60_000)
    with pytest.raises(FatalError, match="no room left"):
        sync(data, disk.path, free=True)
    assert episode.exists() and find_episodes(disk.path) == []
    (disk.path / "filler").unlink()
    assert sync(data, disk.path, free=True)[0].freed


def test_a_label_written_while_freeing_is_kept_or_refused(data, nas, episode, monkeypatch):
    verify = Mirror.verify

    def then_label(mirror):
        notes = verify(mirror)
        add_label(episode, new_label("mark", "late", None))
        return notes

    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "verify", then_label)
        assert "labelled just now" in sync(data, nas, free=True)[0].kept
    with ThreadPoolExecutor() as pool:
        with held(episode):  # as by a writer who is half-way
            freeing = pool.submit(sync, data, nas, free=True)
            waiter = rf"-> FLOCK .* {os.getpid()} \S+:{episode.stat().st_ino} "
            wait_for(lambda: re.search(waiter, Path("/proc/locks").read_text()), "it to wait")
            assert episode.exists() and not freeing.done()
        assert freeing.result()[0].freed and not any(episode.parent.iterdir())
    assert read_labels(copy_of(episode, nas))[-1].value == "late"
    with pytest.raises(RigError, match="no longer there"):
        add_label(episode, new_label("mark", "too late", None))
    assert not episode.exists()


def test_a_kill_at_each_step_of_freeing_is_finished_by_the_next_sync(data, nas):
    steps = [(r"rename.*\.leaving", 1), (r"rename.*\.freed", 1), (r"os\.remove.*c\.0", 5)]
    with doomed_syncs() as run:
        for first, step in enumerate(steps):
            whole = files_of(episode := small_episode(data, first))
            assert run(*step, data, nas, "--free")
            assert [files_of(path) for path in find_episodes(data)] in ([], [whole])
            sync(data, nas, free=True)
            assert files_of(data / "episodes") == {} and files_of(copy_of(episode, nas)) == whole


def test_freeing_spares_what_is_not_copied_or_not_its_own(data, nas, episode, tmp_path):
    (episode / "notes.txt").write_text("the cup was chipped")
    linked = small_episode(tmp_path / "elsewhere", first=1)
    (episode.parent / linked.name).symlink_to(linked)
    (small_episode(data, first=2) / "labels/.DS_Store").touch()
    first, second, third = sync(data, nas, free=True)
    assert "notes.txt" in first.kept and "linked" in second.kept and third.freed
    assert episode.exists() and linked.exists()


def test_keep_days(data, nas, monkeypatch):
    monkeypatch.setattr(stored, "START_NS", time.time_ns() - 3 * DAY_NS)
    small_episode(data), small_episode(data, first=2 * 86_400)
    assert [result.freed for result in sync(data, nas, free=True, keep_days=2)] == [True, False]


def test_an_episode_waits_a_week_for_the_check_that_may_flag_it(data, episode):
    source, now_ns, last = (
        SourceEpisode(episode, RateLimiter([], math.inf, math.inf)),
        time.time_ns(),
        records.Check(),
    )

    def is_kept_after(verdict, check_days, take_days):
        nonlocal last
        cameras = {"top/color": CameraResult(verdict)}
        check = records.Check(cameras, rig="a", t_ns=now_ns - check_days * DAY_NS)
        last = records.write(data, carried_on(last, check, {}))
        take_ns = now_ns - take_days * DAY_NS
        source.metadata.rig = "a"
        source.metadata.start_ns = source.metadata.stop_ns = take_ns
        return bool(free.RigNeeds(data).reason(source))

    assert not is_kept_after("pass", check_days=10, take_days=8)
    assert is_kept_after("pass", check_days=3, take_days=2)
    assert is_kept_after("inconclusive", check_days=1, take_days=2)
    assert not is_kept_after("pass", check_days=0, take_days=2)


def test_the_tally_keeps_a_freed_episode_as_it_was_last_labelled(data, nas, episode):
    other = small_episode(data, first=1)
    Tally(data).append([entry_of(Episode(episode))])
    sync(data, nas)
    add_label(copy_of(episode, nas), new_label("review", "reject", "reviewer-a"))
    assert all(result.freed for result in sync(data, nas, free=True))
    usable = {name: take.usable for name, take in Tally(data).entries.items()}
    assert usable == {episode.name: False, other.name: True}


def test_a_sync_pauses_for_a_take_but_not_for_a_dead_recorder(data, nas, episode):
    journal = stored.write_take(data, 4, first=1)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(sync, data, nas, take_bytes_per_s=0)
        wait_for(nas.exists)
        for _ in range(5):
            journal.touch(), time.sleep(0.05)
        paused = files_of(nas) == {} and not waiting.done()
        os.utime(journal, (0, 0))
        assert paused and waiting.result()[0].state == "copied"


def test_the_limit_is_one_for_all_threads():
    pace, began_s = RateLimiter([], 10e6, 10e6), time.monotonic()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(pace.spend, [10_000] * 100 + [1e6]))
    assert time.monotonic() - began_s >= 0.2


def test_recording_during_a_sync_drops_no_frame(make_rig, nas):
    rig = make_rig(standard.devices())
    feeds = standard.feed_all(rig)
    earlier = rig.take(1)
    for first in range(3):
        small_episode(rig.data, first)
    rig.begin()
    rig.record_until(0.2)
    results = json.loads(run_rig("sync", rig.data, nas, "--free", "--json").stdout)
    take = rig.end()
    assert [result["state"] for result in results] == ["copied"] * 4
    for name, numbers in standard.assert_as_published(take, feeds).items():
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        assert not any(take.streams[name].lost.values())
    assert rig.ask("discard", id=earlier.id)["discarded"]  # its operator can still relabel it

    rig.stop()
    assert all(result.freed for result in sync(rig.data, nas, free=True))
    assert Episode(copy_of(earlier.path, nas)).discarded
    assert (
        rig.start().status()["usable_today"] >= take.usable
        and (rig.data / "baselines.json").exists()
    )
