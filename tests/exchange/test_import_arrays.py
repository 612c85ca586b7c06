"""The formats in HDF5 and Zarr, and the options that say what a source does not."""

import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import zarr

from rig.errors import RigError
from tests.support.foreign import (
    ROWS,
    checked,
    faults,
    imported,
    joints,
    shown,
    write_aloha,
    write_droid,
    write_lerobot,
    write_robomimic,
    write_umi,
)
from tests.support.harness import number_of, run_rig


def test_robomimic(tmp_path):
    summary, (episode, other) = imported(write_robomimic(tmp_path / "a.hdf5"), tmp_path / "data")
    assert [one["source"] for one in summary["episodes"]] == ["demo_2", "demo_10"]
    assert shown(episode, "top/color") == list(range(200, 200 + ROWS))
    assert np.array_equal(episode.streams["robot/state"][:], joints(200))
    assert np.array_equal(episode.streams["robot/command"][:], joints() / ROWS)
    assert np.unique(episode.streams["top/depth"][:]).tolist() == [750]
    metadata = episode.metadata
    assert (metadata.rate_hz, metadata.task, metadata.robot, metadata.source) == (
        10,
        "Lift",
        "Panda",
        "simulation",
    )
    assert (metadata.tags, other.metadata.tags) == ({"mask_train": "yes"}, {})


def test_liberos_depth_is_not_taken_for_metres(tmp_path):
    summary, (episode, _) = imported(write_robomimic(tmp_path / "a.hdf5", True), tmp_path / "data")
    assert (episode.instruction, "top/depth" in episode.streams) == ("open the drawer", False)
    assert np.array_equal(episode.streams["robot/state"][:], joints(200))
    assert "upside down" in str(summary["episodes"][0]["notes"])


def test_droid_keeps_its_rows_together(tmp_path):
    write_droid(tmp_path / "lab/failure/Mon")
    _, (episode,) = imported(tmp_path / "lab", tmp_path / "data")
    assert list(map(number_of, episode.streams["wrist/color"])) == list(range(100, 100 + ROWS - 1))
    for row, step in enumerate(list(episode.steps)[: ROWS - 1]):
        assert number_of(step["ext1/color"]) == row
        assert np.allclose([step["robot/state"], step["robot/command"] - 0.01], row / 100)
    commands = {n: s.spec.drives for n, s in episode.streams.items() if s.spec.is_command}
    assert commands == {"robot/command": "robot/state", "robot/gripper_command": "robot/gripper"}
    times = episode.streams["robot/timestamps"]
    assert dict(zip(times.spec.names, times[3], strict=True))["cameras/2_estimated_capture"] == -45
    metadata = episode.metadata
    assert (metadata.start_ns, episode.outcome) == (1_700_000_000 * 10**9, "failure")
    assert (metadata.task, metadata.operator, metadata.robot) == ("fold the towel", "op", "panda")
    assert faults(episode) == {"the video of camera 3 is missing": "review"}


def test_umis_jpeg_xl_frames_and_poses(tmp_path):
    _, (_, episode) = imported(write_umi(tmp_path / "set.zarr.zip"), tmp_path / "data")
    assert shown(episode, "camera0/color") == list(range(4, ROWS))
    assert np.allclose(
        episode.streams["robot0/pose"][0], [0.05, 0.1, 0.15, 0, 0, np.sin(0.25), np.cos(0.25)]
    )
    assert (episode.metadata.rate_hz, faults(episode)) == (59.94, {})


def test_without_its_codec_or_a_chunk_the_rest_of_a_buffer_is_imported(tmp_path, monkeypatch):
    buffer = write_umi(tmp_path / "set.zarr.zip").with_suffix("")
    (buffer / "data/camera0_rgb/1.0.0.0").unlink()
    (buffer / "data/camera0_rgb/2.0.0.0").write_bytes(b"no picture")
    episode = imported(buffer, tmp_path / "data")[1][0]
    assert list(map(number_of, episode.streams["camera0/color"])) == [0, 3]
    assert [text[-6:] for text in faults(episode)] == ["1 to 2"]
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    episode = imported(buffer, tmp_path / "blind")[1][1]
    assert ("teleop-rig[umi]" in str(faults(episode)), len(episode.streams)) == (True, 4)


def test_rows_without_a_chunk_are_not_zeros(tmp_path):
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=np.array([ROWS - 1]))
    root.create_array("data/action", data=joints(1), chunks=(4, 2))
    root.create_array("data/stage", data=np.arange(ROWS) // 8, chunks=(4,))  # its zeros have none
    (tmp_path / "a.zarr/data/action/1.0").unlink()
    with h5py.File(write_aloha(tmp_path / "b.hdf5"), "a") as file:
        del file["action"]
        action = file.create_dataset("action", (ROWS, 2), "f8", chunks=(4, 2))
        action[:4], action[8:] = joints(1)[:4], joints(1)[8:]
    summary, episodes = imported(tmp_path, tmp_path / "data")
    for episode in episodes:
        assert np.isnan(episode.streams["robot/command"][:][:, 0]).nonzero()[0].tolist() == [
            4,
            5,
            6,
            7,
        ]
        assert [text[:43] for text in faults(episode)] == [
            "action has no stored chunk for rows 4 to 7;"
        ]
    assert "its last 1 rows are of no episode" in summary["missing"][0]


def test_a_zip_file_may_hold_the_buffers_own_folder(tmp_path):
    write_umi(tmp_path / "set.zarr.zip")
    assert len(checked(shutil.make_archive(tmp_path / "b.zarr", "zip", tmp_path, "set.zarr"))) == 2


def test_an_instruction_may_be_a_dataset(tmp_path):
    with h5py.File(write_aloha(tmp_path / "a.hdf5"), "a") as file:
        file["language_instruction"] = "close the box"
    assert imported(tmp_path / "a.hdf5", tmp_path / "data")[1][0].instruction == "close the box"


def test_an_unknown_layout_is_not_failed_and_options_make_it_readable(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["puppet/position"], file["master/position"] = joints(), joints() + 1
    done = run_rig("check", path, check=False)
    assert (done.returncode, "fail" in done.stdout, "master/position" in done.stderr) == (
        3,
        False,
        True,
    )
    roles = {"state": ("puppet/position",), "command": ("master/position",)}
    command = imported(path, tmp_path / "data", **roles)[1][0].streams["robot/command"]
    assert (command.spec.drives, command[0].tolist()) == ("robot/state", [1, 1])


@pytest.mark.parametrize(("size", "words"), [(9000, "is cut off after 9000 of"), (0, "is empty")])
def test_a_damaged_file_fails_with_its_cause(tmp_path, size, words):
    path = write_aloha(tmp_path / "a.hdf5")
    path.write_bytes(path.read_bytes()[:size])
    ((finding,),) = (result["findings"] for result in checked(path))
    assert (words in finding["text"], finding["severity"], "disk" in finding["remedy"]) == (
        True,
        "fail",
        False,
    )


def test_options_give_names_units_and_labels(tmp_path):
    source, data = write_aloha(tmp_path / "a.hdf5"), tmp_path / "data"
    said = [
        "--names",
        "pan, gripper",
        "--unit",
        "gripper=%",
        "--unit",
        "Degrees",
        "--task",
        "stack",
    ]
    said += ["--operator", "op", "--source", "policy", "--tag", "lot=7"]
    run_rig("import", source, "--data", data, *said)
    summary, (episode,) = imported(source, data)
    assert summary["present"] == 1
    for name in ("robot/state", "robot/command"):
        spec = episode.streams[name].spec
        assert (spec.names, spec.units) == (["pan", "gripper"], ["deg", "%"])
    assert episode.streams["robot/qvel"].spec.unit == "unknown"
    metadata = episode.metadata
    assert (metadata.task, metadata.instruction, metadata.operator) == ("stack", "stack", "op")
    assert (metadata.source, metadata.tags) == ("policy", {"lot": "7"})
    assert "with other options" in imported(source, data, unit=("rad",))[0]["episodes"][0]["reason"]
    run_rig("label", data, "--all", "--discard", "--yes")
    assert imported(source, data, unit=("rad",))[0]["imported"] == 1


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ({"names": ("a,b,c",)}, "has 2 columns, and --names gives 3"),
        ({"names": ("lift,pan",)}, "each other's names"),
        ({"unit": ("lfit=deg",)}, "did you mean 'lift'"),
        ({"state": ("observation.stat",)}, "did you mean 'observation.state'"),
    ],
)
def test_an_option_that_does_not_fit_is_no_fault_of_the_data(tmp_path, said, words):
    (result,) = checked(write_lerobot(tmp_path, episodes=1), **said)
    assert (result["verdict"], words in result["unchecked"]) == ("review", True)


def test_files_of_other_formats_are_named(tmp_path):
    (tmp_path / "set-train.tfrecord-00000-of-00001").touch()
    with pytest.raises(RigError, match="It holds RLDS files"):
        checked(tmp_path)


def test_mutated_metadata_is_read_or_refused_within_caps_on_memory_and_time():
    command = [sys.executable, "-m", "tests.support.import_fuzz", "150"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stderr[-3000:]
    assert min(json.loads(done.stdout).values()) > 10
