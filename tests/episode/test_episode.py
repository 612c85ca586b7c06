"""The stored format: sealing at any point, damage, and readers in other processes."""

import multiprocessing
import random
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import zarr

import rig
from rig.catalog.folder import find_episodes
from rig.episode.seal import seal
from rig.errors import DamagedError, RigError
from rig.storage import durable
from tests.support.harness import number_of, run_rig
from tests.support.stored import SPECS, values, write_episode, write_take

GOLDEN = Path(__file__).parents[1] / "golden"


def read_everything(path):
    episode = rig.open_episode(path)
    numbers = [number_of(frame) for frame in episode.streams["top/color"]]
    for number, step in zip(numbers, episode.steps, strict=True):
        for name in ("top/depth", "arm/state"):
            np.testing.assert_array_equal(step[name], values(number)[name])
    return numbers


def test_a_journal_cut_at_any_point_seals_to_a_prefix(tmp_path):
    journal = write_take(tmp_path / "whole", frames=13)
    assert find_episodes(tmp_path) == []
    content, counts = journal.read_bytes(), set()
    for cut in [*random.Random(0).sample(range(1000, len(content)), 25), len(content)]:
        copy = shutil.copytree(tmp_path / "whole", tmp_path / str(cut)) / "open" / journal.name
        copy.write_bytes(content[:cut] + bytes(cut % 3 * 100 * (cut < len(content))))
        path = seal(copy)
        numbers = read_everything(path)
        assert numbers == list(range(len(numbers)))
        episode = rig.open_episode(path)
        assert episode.interrupted == (cut < len(content)) and not episode.store.damage()
        for name in SPECS:
            array = zarr.open_array(path / "data.zarr/streams" / name / "data", mode="r")
            np.testing.assert_array_equal(array[:], episode.streams[name][:])
        counts.add(len(numbers))
    assert counts == {0, 4, 8, 12, 13}


@pytest.mark.parametrize("failing", [(durable, "sync_all"), (Path, "rename"), (Path, "unlink")])
def test_sealing_can_be_cut_off_and_run_again(tmp_path, monkeypatch, failing):
    journal = write_take(tmp_path, frames=7)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(*failing, lambda *_, **__: 1 / 0)
        seal(journal)
    path = seal(journal)
    assert read_everything(path) == list(range(7)) and not rig.open_episode(path).store.damage()
    assert zarr.open_array(path / "data.zarr/streams/arm/state/data", mode="r")[6, 0] == 6
    assert len(rig.open_episode(path).labels) == 1


def test_damage_before_recovery_is_not_given_a_fresh_checksum(tmp_path):
    journal = write_take(tmp_path, frames=7)
    (shard,) = tmp_path.rglob("arm/state/data/c.*")
    shard.write_bytes(b"\x01" + shard.read_bytes()[1:])
    episode = rig.open_episode(seal(journal))
    assert len(episode.store.damage()) == 1 and episode.streams["arm/state"][1][0] == 1
    with pytest.raises(DamagedError):
        episode.streams["arm/state"][0]


@pytest.mark.parametrize("harm", ["flip", "truncate", "remove"])
def test_damage_to_any_sealed_file_is_reported_and_never_read_as_data(tmp_path, harm):
    episode, raised = write_episode(tmp_path), 0
    files = [path for path in (episode.path / "data.zarr").rglob("*") if path.is_file()]
    for path in files:
        assert not path.stat().st_mode & 0o222
        content = path.read_bytes()
        path.unlink()
        if harm != "remove":
            flipped = content[:9] + bytes([content[9] ^ 4]) + content[10:]
            path.write_bytes(flipped if harm == "flip" else content[:9])
        assert len(episode.store.damage()) == 1
        try:
            assert read_everything(episode.path) == list(range(12))
        except DamagedError as error:
            assert str(path) in str(error)
            raised += 1
        path.unlink(missing_ok=True)
        path.write_bytes(content)
    assert raised >= 20


def test_ls_names_a_damaged_episode_and_lists_the_rest(tmp_path):
    damaged, whole = write_episode(tmp_path), write_episode(tmp_path, first=20)
    (label,) = (damaged.path / "labels").iterdir()
    label.chmod(0o644)
    label.write_text(label.read_text().replace("success", "failure"))
    listing = run_rig("ls", tmp_path, check=False)
    assert listing.returncode == 1 and str(label) in listing.stderr and whole.id in listing.stdout


def test_indexing(tmp_path):
    stream = write_episode(tmp_path).streams["top/color"]
    order = random.Random(0).choices(range(-12, 12), k=60)
    assert [number_of(stream[i]) for i in order] == [i % 12 for i in order]
    assert list(map(number_of, stream[9:2:-3])) == [9, 6, 3]
    assert stream[5:5].shape == (0, 32, 64, 3)
    with pytest.raises(IndexError):
        stream[12]
    with pytest.raises(RigError, match="not an episode"):
        rig.open_episode(tmp_path)


def _numbers(dataset, items):
    return [(number_of(dataset[i]["top/color"]), dataset[i]["arm/state"][0]) for i in items]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataset_in_worker_processes(tmp_path, method):
    for first, outcome in ((0, "success"), (100, "failure"), (200, "success")):
        write_episode(tmp_path, first=first, outcome=outcome)
    dataset, expected = rig.Dataset(tmp_path), [*range(12), *range(200, 212)]
    assert _numbers(dataset, range(len(dataset))) == [(n, n) for n in expected]
    orders = [random.Random(seed).sample(range(24), 24) for seed in range(4)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.starmap(_numbers, [(dataset, order) for order in orders])
    assert results == [[(expected[i], expected[i]) for i in order] for order in orders]
    assert len(rig.Dataset(tmp_path, usable_only=False)) == 36


def unpacked(name, folder):
    shutil.unpack_archive(GOLDEN / f"{name}.tar.gz", folder, filter="data")
    (path,) = find_episodes(folder)
    return path


def test_a_recorded_and_reviewed_episode_of_format_1_keeps_its_meaning(tmp_path):
    episode = rig.open_episode(unpacked("format-1-reviewed", tmp_path))
    assert not episode.store.damage() and len(episode.streams) == 7 and len(episode.steps) == 7
    for name, crc in {"top/depth": 445985877, "arm/state": 1264375222}.items():
        stream = episode.streams[name]
        assert zlib.crc32(stream[:].tobytes() + stream.t_ns.tobytes()) == crc
    colour = episode.streams["top/color"][:].mean((0, 1, 2))
    assert colour == pytest.approx([155, 147, 115], abs=1)
    said, start_ns = episode.standing, episode.attrs["start_ns"]
    assert (episode.verdict, said.outcome, said.review) == ("pass", "success", "accept")
    assert (said.grade, said.instruction) == (0.5, "Lift the block")
    assert said.kept_ns == (start_ns + 10**8, start_ns + 6 * 10**8)
    assert [phase.name for phase in said.phases] == ["reach"] and len(said.recoveries) == 1
    assert said.usable and [mark["value"] for mark in episode.marks] == ["intervention"]


def test_the_stored_episode_of_format_1_opens_whole(tmp_path):
    path = unpacked("format-1", tmp_path)
    assert read_everything(path) == list(range(12))
    episode = rig.open_episode(path)
    assert (episode.attrs["format_version"], episode.outcome) == (1, "success")
    assert not episode.store.damage()
