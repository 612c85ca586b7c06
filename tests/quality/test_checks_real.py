"""Each finding on the real recordings, which were looked into one by one."""

import json

import pytest

import rig
from rig.episode.metadata import ImportSource
from rig.exchange.imports.sources import reader, survey
from rig.exchange.imports.write import metadata_of, write
from rig.quality.lag import camera_lag
from rig.quality.trace import stored_trace
from rig.quality.verdict import judge
from tests.support.harness import run_rig


def imported(source, which, data):
    found = survey(source).episodes[which]
    with reader(found.format).read(found.path, found.where, None) as take:
        return rig.open_episode(
            write(take, metadata_of(take, ImportSource("")), data, keep_pixels=False)
        )


def causes(qa):
    return sorted({(one.check, one.cause, one.severity) for one in qa.findings})


@pytest.fixture(scope="module")
def so101(shared_data, tmp_path_factory):
    return imported(shared_data / "lerobot/so101_fengnian_v21", 2, tmp_path_factory.mktemp("data"))


def test_the_so101_cameras_are_late_and_its_servos_are_only_reported(so101):
    qa = judge(so101, verify=False)
    assert causes(qa) == [("measured_lag", "camera", "review")]
    assert qa.measures["lag_ms"]["laptop/color"] == pytest.approx(48, abs=10)
    assert qa.measures["servo_ms"]["robot/command"] == pytest.approx(85, abs=10)


@pytest.mark.parametrize("camera", ["laptop/color", "phone/color"])
def test_a_shift_of_real_footage_is_recovered(so101, camera):
    frames, state = (
        stored_trace(so101.streams[name], so101.attrs["start_ns"])
        for name in (camera, "robot/state")
    )
    motion = frames.rows["motion"].astype(float)
    own_ms = camera_lag((frames.t_s, motion), [state.series]).lag.lag_ms
    for shift_ms in (-100, -47, -10, 13, 33.3, 50, 117):
        lag = camera_lag((frames.t_s + shift_ms / 1e3, motion), [state.series]).lag
        assert lag.lag_ms - own_ms == pytest.approx(shift_ms, abs=10)


@pytest.mark.parametrize(
    ("name", "which", "expected"),
    [
        ("g1_v21", 1, []),
        ("nextis_v30_a", 0, [("gripper", "inverted", "review"), ("tracking", "sign", "review")]),
        ("so101_SIM_nimicurtis_v30", 0, [("frozen", "joints", "review")]),
        ("cr5_v21", 2, [("dropped_frames", "gap", "fail")]),
        (
            "cr5_v21",
            1,
            [("dropped_frames", "lost_publisher", severity) for severity in ("fail", "review")],
        ),
    ],
)
def test_findings(shared_data, tmp_path, name, which, expected):
    qa = judge(imported(shared_data / "lerobot" / name, which, tmp_path), verify=False)
    assert causes(qa) == expected
    assert ("lag_ms" in qa.measures) == (name == "nextis_v30_a")


def test_the_kuka_bag_lacks_commands_and_its_transform_repeats_stamps(shared_data):
    (qa,) = json.loads(run_rig("check", shared_data / "rosbag/kuka_lbr_db3", "--json").stdout)
    assert {one["cause"] for one in qa["findings"] if one["severity"] != "note"} == {
        "missing",
        "time",
        "idle",
    }


@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("joint_stuck_after_one_tick", "fail", "did not move joint_4.pos"),
        ("arms_swapped", "fail", "arms swapped against robot/command: joint_0.pos follows joint_7"),
        ("takes_joined", "review", "jumps at 2.0, 4.0 and 6.0 s"),
        ("frames_interleaved", "review", "alternates between two pictures"),
        ("v3_video_offset", "review", "episodes 0 and 1 overlap by 15 frames"),
        ("bag_ur_order", "review", "another order"),
    ],
)
def test_bad_data_after_public_reports(shared_data, name, verdict, words):
    source = shared_data.parent / "inputs" / name
    *_, qa = json.loads(run_rig("check", source, "--json", "--jobs", 1).stdout)
    (finding,) = qa["findings"]
    assert qa["verdict"] == verdict and words in finding["text"]
