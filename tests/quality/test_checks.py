"""The rules, on seeded takes with a real rig's jitter."""

import copy
import json

import numpy as np
import pytest

from rig.episode.qa import Baselines
from rig.quality.rules import pictures
from rig.quality.verdict import judge
from tests.support import limit_faults
from tests.support.harness import run_rig
from tests.support.limit_faults import AT_S, FAULTS
from tests.support.simulated_take import play, simulate
from tests.support.stored import write_episode

WHOLE_TAKE = {"episode_length", "action", "measured_lag"}


@pytest.fixture(scope="module")
def clean():
    return simulate(seed=3, seconds=6)


@pytest.fixture
def take(clean):
    return copy.deepcopy(clean)


def found(take, data):
    _, qa, _ = play(take, data)
    return [(one.check, one.cause, one.severity, list(one.streams)) for one in qa.findings]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault.name} {fault.above}")
def test_each_fault_is_caught_above_its_limit_and_not_below_live_and_stored(fault):
    assert limit_faults.trial(fault, fault.below, seed=0) == (False, False)
    assert limit_faults.trial(fault, fault.above, seed=0) == (True, fault.check not in WHOLE_TAKE)


@pytest.mark.parametrize("seed", range(len(limit_faults.RATES_HZ)))
def test_a_clean_take_with_grasps_has_no_finding_at_any_rate(seed):
    _, qa, live = limit_faults.clean_trial(seed)
    assert (qa.verdict, qa.findings, live) == ("pass", [], {})
    assert qa.measures["servo_ms"]["arm/command"] == pytest.approx(80, abs=3)
    assert 0.5 < qa.score.value < 1


@pytest.mark.parametrize("lag_ms", [-71, 0, 17, 50])
def test_the_measured_lag_is_within_5_ms_of_the_truth(tmp_path, lag_ms):
    _, qa, _ = play(simulate(seed=7, lag_s=lag_ms / 1e3), tmp_path)
    truth = {"overhead/color": 0, "wrist/color": lag_ms}
    assert qa.measures["lag_ms"] == pytest.approx(truth, abs=5)


@pytest.mark.parametrize("stream", ["overhead/color", "wrist/color"])
@pytest.mark.parametrize("from_s", [-1, AT_S])
def test_a_slow_camera_is_not_said_to_lose_frames(take, tmp_path, stream, from_s):
    samples = take.streams[stream]
    kept = (samples.t_s < from_s) | (np.arange(len(samples.t_s)) % 2 == 0)
    samples.t_s, samples.sent_s = samples.t_s[kept], samples.sent_s[kept]
    samples.values, samples.kept = samples.values[kept], samples.kept[kept]
    assert found(take, tmp_path) == [("dropped_frames", "slow", "review", [stream])]


def test_every_other_frame_lost_is_not_slowness(take, tmp_path):
    take.streams["wrist/color"].kept[::2] = False
    assert found(take, tmp_path) == [("dropped_frames", "lost_device", "fail", ["wrist/color"])]


def test_one_lost_frame_is_reported_and_passes(take, tmp_path):
    take.streams["wrist/color"].kept[100] = False
    _, qa, _ = play(take, tmp_path)
    assert qa.verdict == "pass"
    assert [one.text for one in qa.findings] == [
        "wrist/color lost 1 frame (0.6%) in the device or on USB"
    ]


def test_a_stall_before_the_take_is_no_fault_of_it(take, tmp_path):
    for samples in take.streams.values():
        samples.kept[samples.during(-0.42, 0.42)] = False
    assert found(take, tmp_path) == []


def test_echoes_are_muted(take, tmp_path):
    wrist, overhead = take.streams["wrist/color"], take.streams["overhead/color"]
    wrist.values[wrist.during(1, 2)] = 0  # so also frozen
    overhead.t_s[overhead.t_s > 2] += 0.05  # so also a gap, and a lag
    take.streams["arm/state"].kept[take.streams["arm/state"].during(4, 1)] = False  # so also skew
    assert sorted(one[:2] for one in found(take, tmp_path)) == [
        ("black_frames", "black"),
        ("desync", "delay"),
        ("dropped_frames", "gap"),
    ]


@pytest.mark.parametrize(
    ("shift_s", "from_s", "fails"), [(0.09, -9, True), (0.05, 3, True), (-0.05, -9, False)]
)
def test_a_new_rig_fails_only_the_desync_that_it_can_be_sure_of(
    take, tmp_path, shift_s, from_s, fails
):
    take.metadata.baselines = Baselines()
    wrist = take.streams["wrist/color"]
    wrist.t_s[wrist.t_s > from_s] += shift_s
    _, qa, _ = play(take, tmp_path)
    assert (qa.verdict == "fail") == fails
    assert "desync" in [one.check for one in (qa.findings if fails else qa.unknown)]


@pytest.mark.parametrize(
    ("cause", "severity", "spoil"),
    [
        ("degrees", "fail", np.degrees),
        ("wrap", "review", lambda joints: (joints + 2 * np.pi) % (2 * np.pi)),
        ("not_a_number", "fail", lambda joints: np.where(joints == joints.max(), np.nan, joints)),
    ],
)
def test_misread_joints_are_named_as_such(take, tmp_path, cause, severity, spoil):
    for name in ("arm/state", "arm/command"):
        take.streams[name].values = spoil(take.streams[name].values)
    limits = [one for one in found(take, tmp_path) if one[0] == "joint_limits"]
    assert limits == [("joint_limits", cause, severity, ["arm/state", "arm/command"])]


def test_one_dead_joint_and_a_gripper_that_never_closes(take, tmp_path):
    take.streams["arm/state"].values[:, 0] = 0.1
    opening = take.streams["arm/gripper"].values
    opening[:] = opening.max()
    assert [one[:2] for one in found(take, tmp_path)] == [
        ("frozen", "joints"),
        ("gripper", "stuck"),
    ]


def test_a_missing_stream_and_a_missing_action(take, tmp_path):
    take.streams["wrist/color"].kept[:] = False
    del take.streams["arm/command"], take.streams["arm/gripper_command"]
    assert [one[:3] for one in found(take, tmp_path)] == [
        ("structure", "missing", "fail"),
        ("action", "missing", "review"),
    ]


def test_a_change_in_the_servos_delay_is_flagged(take, tmp_path):
    take.metadata.baselines.servo_ms["arm/command"] = 40
    assert [one[:2] for one in found(take, tmp_path)] == [("measured_lag", "servo")]


def test_the_score_ranks_a_shaky_take_lower(clean, take, tmp_path):
    state = take.streams["arm/state"]
    state.values += 0.02 * np.sin(20 * state.t_s)[:, None]
    steady, shaky = (play(one, tmp_path).qa.score for one in (clean, take))
    assert shaky.parts["jerk"] < steady.parts["jerk"] - 0.05


def test_a_broken_check_is_unknown_and_the_others_still_judge(tmp_path, monkeypatch):
    episode = write_episode(tmp_path)
    monkeypatch.setattr(pictures, "_BLACK_BELOW", None)
    qa = judge(episode)
    assert any(one.check == "black_frames" and "broke" in one.reason for one in qa.unknown)
    assert {one.cause for one in qa.findings} == {"missing", "short", "broken"}


@pytest.mark.parametrize(
    "pattern",
    [
        "top/color/data/c.*",
        "arm/state/t_ns/c.*",
        "data.zarr/zarr.json",
        "manifest.json",
        "labels/*",
    ],
)
def test_rig_check_fails_a_damaged_episode_and_goes_on(tmp_path, pattern):
    damaged, whole = write_episode(tmp_path), write_episode(tmp_path, verdict=None)
    path = min(damaged.path.rglob(pattern))
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:-2] + b"XX")
    results = {qa["id"]: qa for qa in json.loads(run_rig("check", tmp_path, "--json").stdout)}
    assert (results[damaged.id]["verdict"], results[whole.id]["verdict"]) == ("fail", "review")
    assert results[damaged.id]["findings"][0]["check"] == "structure"
    assert not (whole.path / "qa.json").exists()


@pytest.mark.parametrize("from_s", [-0.2, 2, 5.3])
@pytest.mark.parametrize("ragged", [False, True])
def test_a_driver_that_is_starved_of_cpu_keeps_its_timestamps(take, tmp_path, from_s, ragged):
    samples = take.streams["wrist/color"]
    late_s = 0.08 + ragged * np.random.default_rng(0).uniform(0, 0.06, len(samples.t_s))
    samples.sent_s = np.maximum.accumulate(samples.sent_s + late_s * samples.during(from_s, 0.9))
    _, qa, live = play(take, tmp_path)
    assert qa.findings == [] and (from_s < 0 or ("desync", "fail") not in live)


def test_a_slow_delivery_does_not_hide_the_drift_that_follows_it(take, tmp_path):
    samples = take.streams["wrist/color"]
    samples.sent_s = np.maximum.accumulate(samples.sent_s + 0.2 * samples.during(4.5, 0.04))
    samples.t_s = samples.t_s - 0.08 * (samples.t_s - 4.5).clip(min=0)
    assert ("desync", "delay") in [one[:2] for one in found(take, tmp_path)]
