import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr

from rig.catalog.folder import find_episodes
from rig.errors import RigError
from tests.support.foreign import (
    ROWS,
    checked,
    frame,
    imported,
    joints,
    shown,
    write_aloha,
    write_buffer,
    write_lerobot,
    write_video,
)
from tests.support.harness import number_of, run_rig
from tests.support.stored import write_episode

VIDEO = "videos/observation.images.top/episode_000001.mp4"


@pytest.mark.parametrize(
    "options",
    [
        {"version": "v2.0"},
        {"version": "v2.1", "in_table": True, "keys": ("state", "actions", "top")},
        {"version": "v3.0"},
    ],
)
def test_each_lerobot_row_becomes_a_step(tmp_path, options):
    _, episodes = imported(write_lerobot(tmp_path / "set", **options), tmp_path / "data")
    for first, episode in zip((0, 100), episodes, strict=True):
        assert shown(episode, "top/color") == list(range(first, first + ROWS))
        assert np.array_equal([it["robot/command"] for it in episode.steps], joints(first) + 1)
        state = episode.streams["robot/state"]
        assert (state.spec.names, state.spec.unit) == (["pan", "lift"], "unknown")
        assert state.spec.time_source == "synthetic"
        assert np.array_equal(state.column("arrival_ns"), state.t_ns)
        assert (episode.outcome, episode.attrs["start_ns"], episode.instruction) == (
            None,
            0,
            "stack",
        )
        assert "dropped_frames" in {it.check for it in episode.qa.unknown}


def test_every_documented_root_attribute_is_given(tmp_path):
    _, (episode,) = imported(write_aloha(tmp_path / "a.hdf5"), tmp_path / "data")
    page = (Path(__file__).parents[2] / "docs/episode-format.md").read_text()
    rows = re.findall(
        r"^\| (`.*?) \| (?!only)", page.split("## Provenance")[1].split("##")[0], re.M
    )
    documented = set(re.findall(r"`(\w+)`", " ".join(rows)))
    assert len(documented) > 15
    assert documented <= episode.attrs.keys()
    assert episode.attrs["origin"] == "imported"


def test_the_same_content_adds_nothing_and_other_pixels_do(tmp_path):
    source, data = write_lerobot(tmp_path / "set"), tmp_path / "data"
    assert imported(source, data)[0]["imported"] == 2
    moved = shutil.copytree(source, tmp_path / "elsewhere", copy_function=shutil.copy)
    assert imported(moved, data)[0]["present"] == len(find_episodes(data)) == 2
    write_video(moved / VIDEO, range(500, 500 + ROWS), 10)
    assert [it["status"] for it in imported(moved, data)[0]["episodes"]] == ["present", "imported"]


def test_what_is_missing_is_named_and_needs_review(tmp_path):
    source = write_lerobot(tmp_path / "set", episodes=4)
    (source / VIDEO).unlink()
    write_video(source / VIDEO.replace("1.mp4", "2.mp4"), range(200, 209), 10)
    (source / "data/0/episode_000003.parquet").unlink()
    summary, (_, blind, short) = imported(source, tmp_path / "data")
    assert summary["missing"][0].endswith("1 of the 4 episodes that it lists are missing: 3")
    assert list(blind.streams) == ["robot/state", "robot/command"]
    assert len(blind.steps) == ROWS
    assert short.steps.valid.tolist() == [True] * 9 + [False] * 3
    for result in json.loads(run_rig("check", tmp_path / "data", "--json").stdout)[1:]:
        assert result["verdict"] != "pass"
        assert any("observation.images.top" in it["text"] for it in result["findings"])


def test_rows_cut_from_a_table_leave_the_others_with_their_frames(tmp_path):
    table = write_lerobot(tmp_path / "set", episodes=1) / "data/0/episode_000000.parquet"
    kept = [0, 1, 2, 3, *range(6, ROWS)]
    pq.write_table(pq.read_table(table).take(kept), table)
    summary, (episode,) = imported(tmp_path / "set", tmp_path / "data")
    assert "its timestamps skip 2 of 12 rows" in summary["episodes"][0]["missing"]
    assert list(map(number_of, episode.streams["top/color"])) == kept
    assert episode.steps.valid.nonzero()[0].tolist() == kept
    assert episode.streams["top/color"].spec.time_source == "synthetic"


def test_a_corrupt_episode_is_named_and_the_rest_go_on(tmp_path):
    source, scratch = write_lerobot(tmp_path / "set", episodes=3), tmp_path / "tmp"
    (source / "data/0/episode_000001.parquet").write_bytes(b"PAR1 and no more")
    done = run_rig("import", source, "--data", tmp_path / "data", "--jobs", 2, check=False)
    assert done.returncode == 3
    assert re.search("episode_000001 was not imported.*is cut off", done.stderr)
    stored = json.loads(run_rig("check", tmp_path / "data", "--json", "--jobs", 2).stdout)

    scratch.mkdir()
    before = {path: path.stat().st_mtime_ns for path in source.rglob("*")}
    done = run_rig("check", source, "--json", env=os.environ | {"TMPDIR": str(scratch)})
    first, broken, last = json.loads(done.stdout)
    assert (broken["id"], broken["verdict"]) == ("episode_000001", "fail")
    for direct, own in zip((first, last), stored, strict=True):
        assert all(direct[key] == own[key] for key in ("verdict", "findings", "unknown", "score"))
    assert before == {path: path.stat().st_mtime_ns for path in source.rglob("*")}
    assert not any(scratch.iterdir())


def test_no_path_leads_outside_a_dataset(tmp_path):
    source = write_lerobot(tmp_path / "all/set")
    (source / VIDEO).rename(tmp_path / "private.mp4")
    (source / VIDEO).symlink_to(tmp_path / "private.mp4")
    with h5py.File(write_aloha(tmp_path / "all/linked.hdf5"), "a") as file:
        file["extra"] = h5py.ExternalLink(str(write_aloha(tmp_path / "private.hdf5")), "action")
    write_buffer(tmp_path / "all/pusht")
    (tmp_path / "all/pusht/replay_buffer.zarr/data/more").symlink_to(tmp_path / "private.mp4")
    summary, _ = imported(tmp_path / "all", tmp_path / "data")
    reasons = [it["reason"] for it in summary["episodes"] if it["status"] == "failed"]
    assert (summary["imported"], ["leads outside" in it for it in reasons]) == (1, [True] * 3)


def test_a_killed_import_is_not_listed_or_recovered_and_is_swept_up(tmp_path, make_rig):
    source, data = write_aloha(tmp_path / "episode_0.hdf5"), tmp_path / "rig0/data"
    daemon = make_rig(
        '[devices.arm]\ndriver = "tap"\nstreams.state = { kind = "gripper" }', start=False
    )
    # The last moment: sealed, but not yet judged.
    script = (
        "import os; from rig.exchange.imports import episode; from rig.cli import main\n"
        "episode.judge = lambda *_: os.kill(os.getpid(), 9); main()"
    )
    killed = subprocess.run([sys.executable, "-c", script, "import", source, "--data", data])
    assert killed.returncode == -9
    assert len(list(data.rglob("manifest.json"))) == 1
    daemon.start()
    assert find_episodes(data) == []
    assert imported(source, data)[0]["imported"] == len(list(data.rglob("manifest.json"))) == 1


@pytest.mark.parametrize("jpeg", [False, True])
def test_aloha(tmp_path, jpeg):
    for number in (10, 2):
        path = write_aloha(tmp_path / f"set/episode_{number}.hdf5", 100 * number, jpeg)
    depth = np.random.default_rng(0).integers(0, 65536, (ROWS, 6, 8), np.uint16)
    with h5py.File(path, "a") as file:
        file["observations/depth/top"] = file["observations/depth/unscaled"] = depth
        file["observations/depth/top"].attrs["scale_m"] = 1e-4
    summary, (episode, _) = imported(tmp_path / "set", tmp_path / "data")
    assert [it["id"] for it in checked(tmp_path / "set")] == ["episode_2.hdf5", "episode_10.hdf5"]
    assert shown(episode, "top/color") == list(range(200, 200 + ROWS))
    assert np.array_equal([it["robot/state"] for it in episode.steps], joints(200))
    assert np.array_equal(episode.streams["top/depth"][:], depth)
    assert re.search("50 Hz is assumed.*unscaled is left out", str(summary["episodes"][0]["notes"]))
    assert imported(path, tmp_path / "slow", rate_hz=25)[1][0].duration_s == pytest.approx(
        ROWS / 25
    )


def test_diffusion_policy_rows_meet_their_frames(tmp_path):
    write_buffer(tmp_path / "set")
    _, (_, episode) = imported(tmp_path / "set", tmp_path / "data")
    assert shown(episode, "camera_0/color") == list(range(100, 100 + 3 * ROWS, 3))
    assert np.array_equal([it["robot/state"] for it in episode.steps], joints(100))
    assert episode.id.startswith("20231114-221420-ep000001-")
    assert episode.streams["robot/state"].spec.time_source == "synthetic"


def test_a_zipped_buffer_with_its_pictures_inside(tmp_path):
    root = zarr.open_group(tmp_path / "pusht", mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=np.array([3, ROWS]))
    root.create_array("data/img", data=np.float32([frame(i) for i in range(ROWS)]))
    source = Path(shutil.make_archive(tmp_path / "pusht.zarr", "zip", tmp_path / "pusht"))
    assert shown(imported(source, tmp_path / "data")[1][1], "img/color") == list(range(3, ROWS))


def test_a_pickled_array_is_never_loaded(tmp_path):
    write_buffer(tmp_path)
    array = tmp_path / "replay_buffer.zarr/data/robot_joint"
    metadata = json.loads((array / ".zarray").read_text()) | {"compressor": {"id": "pickle"}}
    (array / ".zarray").write_text(json.dumps(metadata))
    (array / "0.0").write_bytes(pickle.dumps(np.r_[joints(), joints()]))  # readable, if unpickled
    assert ["stored with pickle" in str(result["findings"]) for result in checked(tmp_path)] == [
        True
    ] * 2


def test_a_huge_shape_is_named_and_nothing_is_allocated(tmp_path):
    path = write_lerobot(tmp_path, episodes=1) / "meta/info.json"
    info = json.loads(path.read_text())
    info["features"]["action"]["shape"] = [10**9]
    path.write_text(json.dumps(info))
    assert "[1000000000]" in str(checked(tmp_path)[0]["findings"])


def test_a_playlist_is_no_video(tmp_path):
    source = write_lerobot(tmp_path)
    (source / VIDEO).write_text("ffconcat version 1.0\nfile episode_000000.mp4\n")
    assert "cannot be read as a video" in checked(source)[1]["findings"][0]["text"]


def test_a_source_that_is_none_is_refused_and_nothing_is_made(tmp_path):
    write_episode(tmp_path / "own")
    with pytest.raises(RigError, match="LeRobot datasets"):
        imported(tmp_path / "own", tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    source = write_aloha(tmp_path / "a.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "rig.exchange.imports.hdf5", raising=False)
    with pytest.raises(RigError, match=r"needs h5py.*teleop-rig\[hdf5\]"):
        checked(source)
