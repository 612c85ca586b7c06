"""What holds for a folder and for a bucket alike."""

import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.catalog.folder import find_episodes
from rig.catalog.sync_history import read_syncs
from rig.daemon.calibration import records
from rig.episode.labels import add_label, new_label, read_labels
from rig.episode.names import is_episode
from rig.errors import DamagedError, NoStorageError
from rig.storage import checksummed
from rig.storage.location import locate, replace_file
from rig.sync import to_bucket
from rig.sync.merge import Counts
from tests.support.syncing import (
    SHARD,
    copy_of,
    doomed_syncs,
    files_of,
    flip,
    overwrite,
    reseal,
    small_episode,
    sync,
)


@pytest.fixture(params=["folder", "bucket"])
def dest(request, tmp_path):
    if request.param == "folder":
        return tmp_path / "nas"
    return locate(request.getfixturevalue("bucket").url + "/lab 1")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def judged(episode, verdict, judged_ns, cause="other"):
    qa = {
        "verdict": verdict,
        "judged_ns": judged_ns,
        "findings": [{"check": "structure", "cause": cause, "severity": "note"}],
    }
    replace_file(episode / "qa.json", checksummed.dumps(qa))


def moved(result):
    return {key: count for key in Counts.__struct_fields__ if (count := getattr(result, key))}


def verdicts(*episodes):
    return [
        checksummed.loads((episode / "qa.json").read_bytes(), dict)["verdict"]
        for episode in episodes
    ]


def test_labels_merge_both_ways_and_the_later_verdict_counts(data, dest):
    here = small_episode(data)
    there = copy_of(here, dest)
    judged(here, "pass", 1)
    assert [result.state for result in sync(data, dest)] == ["copied"]
    assert [(result.state, moved(result)) for result in sync(data, dest)] == [("present", {})]

    add_label(here, new_label("mark", "at the rig", "op-1"))
    add_label(there, new_label("review", "reject", "reviewer-a"))
    judged(there, "review", 2)
    [result] = sync(data, dest)
    assert moved(result) == {"labels_sent": 1, "labels_fetched": 1, "verdicts_fetched": 1}
    assert {label.value for label in read_labels(here)} == {"success", "at the rig", "reject"}
    judged(here, "fail", 3)
    sync(data, dest)
    assert verdicts(here, there) == ["fail", "fail"] and files_of(here) == files_of(there)

    first, second, _ = sorted(file.name for file in (here / "labels").iterdir())
    whole = files_of(here)
    flip(here / "labels" / first), flip(there / "labels" / second), flip(there / "qa.json")
    assert not sync(data, dest)[0].error and files_of(here) == whole

    overwrite(there / "labels" / "torn.json", b'{"id": ')
    [result] = sync(data, dest, free=True)
    assert "torn.json is damaged" in result.error and files_of(here) == whole


def test_a_damaged_copy_is_mended_before_anything_is_freed(data, dest):
    here = small_episode(data)
    there = copy_of(here, dest)
    judged(here, "pass", 1)
    sync(data, dest)

    overwrite(there / "data.zarr/steps/zarr.json", None), overwrite(there / SHARD, b"short")
    assert sync(data, dest)[0].files_mended == 2
    flip(there / "manifest.json")
    assert sync(data, dest)[0].files_mended == 1
    # As `rig check --save` at the destination leaves it.
    flip(there / SHARD), judged(there, "fail", 2, "damaged")
    assert sync(data, dest)[0].files_mended == 1
    assert verdicts(here, there) == ["pass", "pass"]

    whole = files_of(here)
    flip(there / SHARD)
    [result] = sync(data, dest, free=True)
    assert result.freed and result.files_mended == 1
    assert not here.exists() and files_of(there) == whole


def test_local_damage_is_named_and_never_spreads(data, dest):
    bad, good = small_episode(data), small_episode(data, first=1)
    shard = (bad / SHARD).read_bytes()
    flip(bad / SHARD)
    failed, copied = sync(data, dest)
    assert f"{bad / SHARD} does not match" in failed.error and copied.state == "copied"
    assert find_episodes(dest) == [copy_of(good, dest)]
    assert read_syncs(data)[str(dest)].failed == 1

    shutil.rmtree(bad)
    shard = (good / SHARD).read_bytes()
    flip(good / SHARD)
    assert "is intact" in sync(data, dest, verify=True)[0].error
    assert (copy_of(good, dest) / SHARD).read_bytes() == shard
    overwrite(copy_of(good, dest) / SHARD, shard[:-1])  # each now has a part that the other lacks
    assert sync(data, dest, free=True)[0].error and good.exists()
    assert (copy_of(good, dest) / SHARD).read_bytes() == shard[:-1]


def test_other_content_under_one_id_is_neither_overwritten_nor_freed(data, dest, tmp_path):
    here = small_episode(data)
    twin = shutil.copytree(data, tmp_path / "twin") / here.relative_to(data)
    reseal(twin, SHARD, b"another take")
    add_label(twin, new_label("discarded", True, None))
    sync(data, dest)
    [result] = sync(tmp_path / "twin", dest, free=True)
    assert "other content under the same id" in result.error and twin.exists()
    assert files_of(copy_of(here, dest)) == files_of(here)


def test_rigs_share_a_destination_and_two_syncs_share_a_rig(data, dest, tmp_path):
    shared = small_episode(data)
    other = shutil.copytree(data, tmp_path / "other")
    own = small_episode(other, first=1)
    add_label(other / shared.relative_to(data), new_label("mark", "only there", None))
    expected = {shared: files_of(other / shared.relative_to(data)), own: files_of(own)}
    with ThreadPoolExecutor() as pool:
        runs = list(
            pool.map(
                lambda content: sync(content, dest, free=content == other), [data, other, other]
            )
        )
    assert [result.error for run in runs for result in run if result.error] == []
    assert find_episodes(other) == []
    assert {episode: files_of(copy_of(episode, dest)) for episode in expected} == expected


def test_kills_at_random_moments_lose_nothing(data, dest):
    episodes = [small_episode(data, first=number) for number in range(2)]
    expected = {episode: files_of(episode) for episode in episodes}
    is_bucket, seed = not hasattr(dest, "stat"), random.randrange(10**6)
    chance, kills = random.Random(seed), 0
    print("seed", seed)

    def assert_each_is_whole_somewhere():
        for episode, files in expected.items():
            if published := is_episode(copy := copy_of(episode, dest)):
                assert files_of(copy).items() >= files.items()
            assert files_of(episode) == files if episode.exists() else published

    opens = sum(map(len, expected.values()))
    with doomed_syncs() as run:
        for _ in range(3 if is_bucket else 10):
            nth = chance.randint(1, opens * (2 if is_bucket else 3))
            kills += run(r"open .*/(data|nas)/episodes", nth, data, dest, "--free")
            assert_each_is_whole_somewhere()
        assert kills and not run("never", 1, data, dest, "--free")
    assert_each_is_whole_somewhere()
    assert files_of(data / "episodes") == {}
    for draft in () if is_bucket else dest.glob("episodes/.importing/*.draft"):
        os.utime(draft, (0, 0))
    sync(data, dest)
    assert len(files_of(dest)) == opens  # no draft or claim is left


def test_calibrations_go_along_and_stay(data, dest):
    small_episode(data)
    check = records.Check(verdict="pass", rig="a")
    records.write(data, check)
    sync(data, dest, free=True)
    newer = records.write(data, check)
    records.picture_path(data, newer).write_bytes(b"a picture")
    sync(data, dest)
    sent = files_of(dest / "calibration")
    assert len(sent) == 3 and sent == files_of(data / "calibration")
    flip(dest / "calibration" / min(sent))
    with pytest.raises(DamagedError, match="differs from its copy"):
        sync(data, dest, verify=True)


def test_an_upload_resumes_and_an_idle_sync_costs_one_request_an_episode(data, bucket):
    here = small_episode(data)
    there, whole = copy_of(here, bucket.url), files_of(here)
    sync(data, bucket.url)
    assert [key for method, key, _ in bucket.requests() if method == "PUT"][-1].endswith(
        "/manifest.json"
    )
    overwrite(there / "manifest.json", None), flip(there / SHARD)
    [result] = sync(data, bucket.url)
    assert result.bytes_sent == len(whole[SHARD]) and files_of(there) == whole
    before = len(bucket.requests())
    sync(data, bucket.url)
    assert bucket.requests()[before:] == [("GET", "", None)] * 2  # the first finds the bucket


def test_a_large_file_goes_in_parts_and_only_if_it_is_intact(data, bucket):
    here = small_episode(data)
    reseal(here, SHARD, content := random.randbytes(to_bucket.PART_BYTES + 1000))
    assert sync(data, bucket.url, verify=True)[0].verified
    there = copy_of(here, bucket.url)
    assert (there / SHARD).read_bytes() == content
    overwrite(there / SHARD, b"short"), flip(here / SHARD)
    assert "does not match" in sync(data, bucket.url)[0].error
    assert (there / SHARD).read_bytes() == b"short"
    assert not bucket.fs.list_multipart_uploads(bucket.name)


def test_the_server_refuses_bytes_that_change_on_the_way(data, bucket, monkeypatch):
    here, body = small_episode(data), to_bucket._body
    shard = (here / SHARD).read_bytes()
    monkeypatch.setattr(
        to_bucket,
        "_body",
        lambda content: body(content) | ({"Body": content[::-1]} if content == shard else {}),
    )
    assert "BadDigest" in sync(data, bucket.url, free=True)[0].error
    assert here.exists() and find_episodes(bucket.url) == []


def test_an_upload_of_other_content_that_is_under_way_is_not_mixed_with(data, bucket):
    there = copy_of(small_episode(data), bucket.url)
    (there / ".upload-0123456789abcdef").write_bytes(b"")
    assert "other content" in sync(data, bucket.url)[0].error and len(files_of(there)) == 1


def test_a_wrong_bucket_or_key_ends_the_sync_at_once(data, bucket, monkeypatch):
    small_episode(data)
    with pytest.raises(NoStorageError, match="no such bucket"):
        sync(data, bucket.url + "-typo")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(NoStorageError, match="credentials are refused"):
        sync(data, bucket.url)
