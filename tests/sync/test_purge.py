"""`rig purge`, alone and beside a sync and a running rig."""

import json
import shutil

import pytest

from rig.catalog.listing import list_episodes
from rig.episode.labels import add_label, new_label
from rig.errors import RigError
from rig.storage.location import locate
from rig.sync.job import Job, Options
from rig.sync.purge import Purge
from tests.support.harness import run_rig, wait_for
from tests.support.syncing import small_episode


def discard(path, value=True):
    add_label(path, new_label("discarded", value, None))


def discarded_by_id(folder):
    return {row.id: row.status.discarded for row in list_episodes(folder).episodes}


def sync(data, destination, **options):
    return [result.state for result in Job(data, locate(destination), Options(**options)).run()]


@pytest.fixture
def data(tmp_path):
    (tmp_path / "nas").mkdir()
    return tmp_path / "data"


def test_it_lists_asks_and_deletes_only_the_discarded_of_the_selection(data):
    good, junk, other = (small_episode(data, first) for first in (0, 20, 40))
    copy = shutil.copytree(junk, data / "backup" / junk.name)
    discard(copy)
    discard(other)
    for options in ([], ["--yes", "--id", "deadbeef"]):
        assert run_rig("purge", data, *options, input="n\n", check=False).returncode == 1
    assert "no discarded" in run_rig("purge", data, "--yes", "--id", good.name).stdout
    assert len(discarded_by_id(data)) == 3
    assert junk.name in run_rig("purge", data, "--id", junk.name[-8:], input="y\n").stdout
    assert sorted(junk.parent.iterdir()) == [good, other] and not any(copy.parent.iterdir())


def test_what_was_restored_meanwhile_or_is_not_ours_stays(data, tmp_path):
    restored, annotated = small_episode(data), small_episode(data, 20)
    linked = small_episode(tmp_path / "elsewhere", 40)
    (data / "link").symlink_to(linked)
    (annotated / "notes.txt").touch()
    for path in (restored, annotated, linked):
        discard(path)
    rows = list_episodes(data).episodes
    discard(restored, False)
    for row, reason in zip(rows, ("restored", "notes.txt", "only linked"), strict=True):
        with pytest.raises(RigError, match=reason):
            Purge(data).delete(row)
    assert len(discarded_by_id(data)) == 3 and not (data / "purged").exists()


def test_a_sync_does_not_bring_back_what_was_purged_at_its_destination(data, tmp_path):
    episode, nas = small_episode(data), tmp_path / "nas"
    sync(data, nas)
    run_rig("label", nas, "--discard", "--yes")
    run_rig("purge", nas, "--yes")
    assert sync(data, nas, dry_run=True) == ["purged"] and not discarded_by_id(data)[episode.name]
    assert sync(data, nas, free=True) == ["purged"]
    assert (discarded_by_id(data), discarded_by_id(nas)) == ({episode.name: True}, {})
    discard(episode, False)
    assert sync(data, nas) == ["copied"] and discarded_by_id(nas) == {episode.name: False}


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_a_copy_that_was_sent_before_the_discard_is_discarded_too(data, tmp_path, request, kind):
    far = tmp_path / "nas" if kind == "folder" else request.getfixturevalue("bucket").url
    episode = small_episode(data)
    sync(data, far)
    discard(episode)
    run_rig("purge", data, "--yes")
    assert sync(data, far) == [] and discarded_by_id(far) == {episode.name: True}
    if kind == "folder":
        assert sync(far, data) == ["purged"] and discarded_by_id(data) == {}


def test_a_running_rig_goes_on_without_its_last_take(make_rig):
    rig = make_rig('[devices.arm]\ndriver = "sim"\npart = "arm"\n')
    first = rig.take(0.6)
    rig.cli("discard")
    rig.begin()
    assert json.loads(run_rig("purge", rig.data, "--yes", "--json").stdout)["deleted"] == [first.id]
    rig.record_until(0.6)
    second = rig.end()
    assert "no episode" in rig.cli("restore", first.id, check=False).stderr
    assert discarded_by_id(rig.data) == {second.id: False}
    wait_for(lambda: not [alert for alert in rig.status()["alerts"] if alert["blocks"]])
