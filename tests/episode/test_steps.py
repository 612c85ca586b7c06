import numpy as np
import pytest

from rig.episode.steps import build_steps
from rig.streams import StreamSpec

START_NS = 1_800_000_000 * 10**9
CAMERA = StreamSpec(kind="color", width=4, height=4, rate_hz=30, role="state")


def joints(role, rate_hz):
    return StreamSpec(kind="joints", names=["j"], unit="rad", rate_hz=rate_hz, role=role)


def steps_of(seconds, rate_hz=30, duration_s=10, specs=None):
    times = {name: START_NS + np.rint(np.array(s) * 1e9).astype(int) for name, s in seconds.items()}
    specs = dict.fromkeys(times, CAMERA) | (specs or {})
    reference = "cam/a" if "cam/a" in times else None
    return build_steps(times, specs, reference, rate_hz, START_NS, START_NS + duration_s * 10**9)


def camera_s(rate_hz=30, until_s=10, phase_s=0.01):
    return np.arange(-0.5 + phase_s, until_s, 1 / rate_hz)


@pytest.mark.parametrize("rate_hz", [5, 10, 15, 30])
@pytest.mark.parametrize("true_hz", [29.97, 30, 30.2])
def test_steps_take_every_nth_frame_despite_drift_and_jitter(rate_hz, true_hz):
    frames_s = camera_s(true_hz, 100)
    frames_s += np.random.default_rng(0).uniform(0, 0.004, len(frames_s))
    frames_s[100] += 0.025  # late, not lost
    steps = steps_of({"cam/a": frames_s}, rate_hz, 100)
    assert steps.valid.all() and steps.indices["cam/a"][0] == np.searchsorted(frames_s, 0)
    assert set(np.diff(steps.indices["cam/a"])) == {30 // rate_hz}
    assert abs(len(steps.t_ns) - 100 * rate_hz * true_hz / 30) <= 1.5


def test_a_rate_that_does_not_divide_the_cameras_keeps_its_average():
    steps = steps_of({"cam/a": camera_s()}, 20)
    assert len(steps.t_ns) == 200 and set(np.diff(steps.indices["cam/a"])) == {1, 2}


@pytest.mark.parametrize("gap", [range(60, 63), range(45), range(10, 45), range(255, 315)])
def test_a_gap_gives_invalid_steps_and_no_repeated_frame(gap):
    steps = steps_of({"cam/a": np.delete(camera_s(), gap)})
    assert abs(len(steps.t_ns) - 300) <= 1
    assert np.flatnonzero(~steps.valid).tolist() == [
        n - 15 for n in gap if 0 <= n - 15 < len(steps.t_ns)
    ]
    assert np.all(np.diff(steps.indices["cam/a"][steps.valid]) == 1)
    np.testing.assert_allclose(np.diff(steps.t_ns), 1e9 / 30, rtol=1e-3)


def test_a_camera_at_half_its_rate_serves_every_other_step():
    steps = steps_of({"cam/a": camera_s(15)})
    assert abs(len(steps.t_ns) - 300) <= 2 and abs(steps.valid.sum() - 150) <= 1
    assert np.all(np.diff(steps.t_ns) > 0)
    assert np.all(np.diff(steps.indices["cam/a"][steps.valid]) == 1)


def test_another_camera_gives_its_nearest_frame_or_none():
    steps = steps_of({"cam/a": camera_s(), "cam/b": np.delete(camera_s(phase_s=0.012), [45])})
    assert np.flatnonzero(~steps.valid).tolist() == [30]
    assert steps.indices["cam/b"][29:32].tolist() == [44, -1, 45]


def test_a_camera_half_a_period_off_neither_repeats_nor_skips_frames():
    frames_s = camera_s(phase_s=0.01 - 1 / 60)
    frames_s += np.random.default_rng(0).uniform(-0.0015, 0.0015, len(frames_s))
    steps = steps_of({"cam/a": camera_s(), "cam/b": frames_s})
    assert steps.valid.all() and set(np.diff(steps.indices["cam/b"][:-1])) == {1}


def test_a_command_answers_its_state_or_stays_in_force():
    state_s = np.arange(10) / 10
    command_s = [-3, 0.18, 0.2, 0.21, 0.55]
    specs = {"arm/state": joints("state", 10), "arm/command": joints("command", None)}
    steps = steps_of({"arm/state": state_s, "arm/command": command_s}, 10, 1, specs)
    assert steps.indices["arm/command"].tolist() == [0, 1, 2, 3, 3, 4, 4, 4, 4, 4]


@pytest.mark.parametrize("frames_s", [[], [-1e9, 1e9], [5.0] * 20, [3, 2, 1], [-0.2]])
def test_senseless_stamps_still_give_ordered_steps(frames_s):
    steps = steps_of({"cam/a": frames_s})
    assert 290 < len(steps.t_ns) < 330 and np.all(np.diff(steps.t_ns) >= 0)
    assert steps.valid.sum() <= len(frames_s)
