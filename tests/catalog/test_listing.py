"""The catalog says what the files say, whatever happened to them or to it."""

import json
import os
import random
import shutil
import subprocess
import sys
import time

import pytest
from msgspec.structs import replace

import rig
from rig.catalog import listing as module
from rig.catalog.listing import list_episodes
from rig.catalog.scan import scan
from rig.daemon.operator.tally import Tally
from rig.episode.labels import add_label, new_label
from rig.errors import DamagedError
from rig.storage import checksummed
from tests.support import stored
from tests.support.collection import DAY_NS, MONDAY_NS, write_collection, write_episode
from tests.support.harness import run_rig, wait_for


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "rig"


@pytest.fixture
def data(tmp_path):
    for day in range(3):
        labels = [new_label("outcome", "success", None)]
        write_episode(tmp_path / "data", MONDAY_NS + day * DAY_NS, labels=labels)
    return tmp_path / "data"


@pytest.fixture
def reads(monkeypatch):
    """The episodes that were opened."""
    opened, read = [], module.read_row
    monkeypatch.setattr(module, "read_row", lambda path: opened.append(path) or read(path))
    return opened


def warm(folder):
    wait_for(lambda: None not in scan(folder).versions.values(), "the files to settle")
    return list_episodes(folder)


def first(data):
    return min(data.glob("episodes/*/*"))


def rewrite(path, old, new):
    """In place, and as `rsync -t` leaves it: with the same size and time."""
    before = path.stat()
    path.chmod(0o644)
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def label_of(episode):
    return next(episode.glob("labels/*"))


CHANGES = {
    "a label": lambda path: add_label(path, new_label("discarded", True, None)),
    "a label removed": lambda path: label_of(path).unlink(),
    "a label edited": lambda path: rewrite(label_of(path), b"success", b"failure"),
    "a verdict": lambda path: (path / "qa.json").write_bytes(
        checksummed.dumps({"verdict": "fail"})
    ),
    "a verdict edited": lambda path: rewrite(path / "qa.json", b"pass", b"fail"),
    "a verdict removed": lambda path: (path / "qa.json").unlink(),
    "the attributes edited": lambda path: rewrite(path / "data.zarr/zarr.json", b"op-1", b"op-2"),
    "the manifest lost": lambda path: (path / "manifest.json").unlink(),
    "removed": shutil.rmtree,
    "moved": lambda path: path.rename(path.parents[2] / "aside"),
    "copied": lambda path: shutil.copytree(path, path.parents[2] / "backup" / path.name),
    "added": lambda path: write_episode(path.parents[2]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_shows_at_once_and_costs_only_that_episode(data, cache, reads, change):
    before = warm(data)
    CHANGES[change](first(data))
    reads.clear()
    after = list_episodes(data)
    assert after != before and len(reads) <= 1
    assert warm(data) == after if not after.damaged else len(after.episodes) == 2
    shutil.rmtree(cache)
    assert list_episodes(data) == after


def test_a_file_changed_within_a_tick_of_the_clock_is_not_trusted(data, monkeypatch):
    changed_ns = max(file.stat().st_ctime_ns for file in first(data).rglob("*"))
    monkeypatch.setattr(time, "time_ns", lambda: changed_ns + 10**6)
    assert scan(data).versions[str(first(data))] is None


def test_a_warm_listing_opens_no_episode_and_writes_nothing_beside_them(data, reads):
    files = {file: file.stat().st_ctime_ns for file in (data, *data.rglob("*"))}
    cold = warm(data)
    assert list_episodes(data) == cold and len(reads) == 3
    assert files == {file: file.stat().st_ctime_ns for file in (data, *data.rglob("*"))}
    for command in (["ls"], ["report"]):
        imports = run_rig(*command, data, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "rig.catalog.listing" in imports and "numpy" not in imports


def test_a_damaged_or_unwritable_cache_changes_nothing(data, cache, reads):
    truth, chance = warm(data), random.Random(0)
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    for at in chance.sample([at for at, byte in enumerate(whole) if byte], 150):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        assert list_episodes(data) == truth
    for content in (whole[:5000], b"", b"not a database" * 99):
        path.write_bytes(content)
        assert list_episodes(data) == truth
        reads.clear()
        assert list_episodes(data) == truth and not reads
    shutil.rmtree(cache)
    cache.touch()
    assert list_episodes(data) == truth


def test_the_caches_of_folders_unlisted_for_a_month_are_removed(data, cache):
    warm(first(data))
    (old,) = cache.iterdir()
    os.utime(old, (0, time.time() - 40 * 86400))
    warm(data)
    warm(data / "episodes")
    assert len(list(cache.iterdir())) == 2 and not old.exists()


def test_many_list_at_once(tmp_path):
    write_collection(tmp_path / "data", 300)
    command = [sys.executable, "-P", "-m", "rig", "ls", "--json", tmp_path / "data"]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    (listed,) = {process.communicate()[0] for process in running}
    assert len(json.loads(listed)) == 300 and not any(process.returncode for process in running)
    assert run_rig("ls", "--json", tmp_path / "data").stdout == listed.decode()


def test_links_odd_names_and_unfinished_episodes(data):
    (data / "circle").symlink_to(data)
    (data / "alias").symlink_to(first(data))
    (data / "broken").symlink_to("broken")
    write_episode(data / ".importing")
    unsealed = write_episode(data / "open")
    unsealed.with_name(f"{unsealed.name}.journal").touch()
    odd = write_episode(data / os.fsdecode(b"caf\xe9"), MONDAY_NS - 1, task="\ud83d")
    expected = [str(odd), *map(str, sorted(data.glob("episodes/*/*")))]
    assert [row.path for row in warm(data).episodes] == expected
    assert [row["path"] for row in json.loads(run_rig("ls", data, "--json").stdout)] == expected
    assert "4 of 4 episodes" in run_rig("report", data, "--html", data / "page.html").stdout


@pytest.mark.parametrize(
    "odd",
    [
        {"operator": ["op-1"]},
        {"format_version": 99},
        {"stop_ns": None},
        {"coverage": {"object": 3}},
        {"setup": {"arm/state": {"spec": {}}}},
        {"labels": [{"id": "1", "kind": "trim", "value": 5, "by": None, "written_ns": 0}]},
    ],
)
def test_an_episode_that_breaks_the_format_is_named_and_hides_no_other(data, odd):
    path = write_episode(data, **odd)
    listing = list_episodes(data)
    assert len(listing.episodes) == 3 and [damaged.path for damaged in listing.damaged] == [
        str(path)
    ]
    assert str(path) in listing.damaged[0].reason


def test_a_dataset_leaves_out_what_is_damaged_and_counts_copies_once(tmp_path):
    data = tmp_path / "data"
    whole, *spoilt = (stored.write_episode(data, first=20 * n) for n in range(4))
    shutil.copytree(whole.path, data / "copy")
    assert len(rig.Dataset(data)) == 48
    names = ("manifest.json", "data.zarr/steps/valid/c.0", "data.zarr/streams/arm/state/data/c.0.0")
    for episode, name in zip(spoilt, names, strict=True):
        (episode.path / name).chmod(0o644)
        os.truncate(episode.path / name, 7)
    with pytest.warns(UserWarning, match="left out") as warned:
        dataset = rig.Dataset(data)
    assert [item["arm/state"][0] for item in dataset] == list(range(12))
    assert [episode.path for episode in dataset.damaged] == [
        str(episode.path) for episode in spoilt
    ]
    assert all(
        episode.id in str(said.message) for episode, said in zip(spoilt, warned, strict=True)
    )
    with pytest.raises(DamagedError, match="nothing to read"):
        rig.Dataset(spoilt[0].path)


def test_a_trim_changes_later_datasets_and_no_earlier_one(tmp_path):
    episode = stored.write_episode(tmp_path)
    read, unread = (
        rig.Dataset(tmp_path),
        rig.Dataset(episode.path.parent / ".." / ".." / "episodes"),
    )
    whole = [item["arm/state"][0] for item in read]
    start_ns, stop_ns = episode.steps.t_ns[[4, 8]].tolist()
    add_label(episode.path, new_label("trim", {"start_ns": start_ns, "stop_ns": stop_ns}, None))
    assert [item["arm/state"][0] for item in rig.Dataset(tmp_path)] == whole[4:9]
    assert [item["arm/state"][0] for item in unread] == whole


def test_the_tally_outlives_damage_to_its_file_and_to_an_episode(data, caplog):
    tally = Tally(data)
    tally.append(tally.unseen(0))
    assert Tally(data).unseen(0) == [] and len(Tally(data).entries) == 3
    path = data / "tally.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"pick"', b'"pack"', 1))
    assert [take.task for take in Tally(data).entries.values()] == ["pick", "pick"]
    assert [(take.id, take.task) for take in Tally(data).unseen(0)] == [(first(data).name, "pick")]
    last = max(data.glob("episodes/*/*"))
    (last / "manifest.json").unlink()
    assert Tally(data).unseen(MONDAY_NS + DAY_NS) == [] and str(last) in caplog.text


def test_the_tally_takes_another_writer_s_last_word_on_a_removed_episode(data):
    Tally(data).append(Tally(data).unseen(0))
    running, gone = Tally(data), first(data)
    Tally(data).append([replace(running.entries[gone.name], usable=False)])
    shutil.rmtree(gone)
    assert [(take.id, take.usable) for take in running.unseen(0)] == [(gone.name, False)]


def test_a_bucket_is_never_stale_either(data, bucket, reads):
    url, episode = bucket.upload(data), first(data)
    assert list_episodes(url) == list_episodes(url) and len(reads) == 3
    add_label(episode, new_label("outcome", "failure", None))
    bucket.upload(data)
    assert [row.status.usable for row in list_episodes(url).episodes] == [False, True, True]
    rewrite(episode / "qa.json", b"pass", b"fail")
    bucket.upload(data)
    listing = list_episodes(url)
    assert (len(listing.episodes), len(reads)) == (2, 5)
    assert [damaged.path for damaged in listing.damaged] == [f"{url}/{episode.relative_to(data)}"]
