import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from numcodecs import Zstd

from rig.config import ConfigError, load_config, load_device
from rig.driver import DeviceError
from rig.drivers.simulated import arm, scene
from rig.errors import RigError
from tests.support.paced import play, player

CONFIG = Path(__file__).parents[2] / "configs/sim.toml"
SMALL = {"driver": "sim", "width": 64, "height": 48}
ARM = {"driver": "sim", "part": "arm"}


def values(samples):
    return np.array([sample.value for sample in samples])


def times(samples):
    return np.array([sample.t_s for sample in samples])


def matrix(pose):
    x, y, z, w = pose[3:]
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = np.eye(3) + 2 * w * cross + 2 * cross @ cross, pose[:3]
    return frame


def test_the_shipped_config_loads_without_the_heavy_libraries():
    code = (
        "import sys, pathlib, rig.config as c, rig.drivers.simulated.replay;"
        f"c.load_config(pathlib.Path({str(CONFIG)!r}));"
        "print({'cv2', 'av', 'numpy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert {device.origin for device in load_config(CONFIG).devices.values()} == {"simulated"}


def test_every_sample_fits_its_stream_and_is_never_early_on_the_real_clock():
    config = load_config(CONFIG)
    for name, device in config.devices.items():
        with closing(device.read()) as readings:
            for reading in islice((r for r in readings if hasattr(r, "mono_ns")), 10):
                assert reading.mono_ns <= time.monotonic_ns()
                spec, value = config.streams[f"{name}/{reading.channel}"], np.array(reading.value)
                assert (value.shape, value.dtype) == (spec.shape, spec.dtype)


@pytest.mark.parametrize("seed", range(4))
def test_the_arm_moves_smoothly_and_follows_its_command(seed):
    got = play(18, **ARM, seed=seed)
    state, command = values(got["state"])[:1790], values(got["command"])[:1790]
    errors = [np.abs(state[20:] - command[20 - k : 1790 - k]).mean() for k in range(20)]
    assert np.argmin(errors) == 8
    assert 0 < got["command"][0].t_s - got["state"][0].t_s < 0.001
    assert 1 < np.abs(np.diff(command, axis=0)).max() * 100 < 5
    assert np.abs(np.diff(command, 2, axis=0)).max() * 100**2 < 25
    assert np.abs(state[:600] - state[1190:]).max() > 0.05  # no cycle is like another
    assert values(got["gripper_command"]).min() < 0.1
    assert values(got["gripper"]).min() == pytest.approx(arm.BLOCK_M / arm.OPENING_M)
    for joints, pose in zip(state[::50], values(got["pose"])[::50], strict=False):
        assert matrix(pose) == pytest.approx(arm.link_frames(joints)[-1], abs=1e-9)


def test_the_block_never_jumps_or_sinks():
    places = []
    for at_s in np.arange(0, 60, 0.01):
        joints, _, block = arm.actual(3, at_s)
        places.append(
            (arm.held_block(arm.link_frames(joints)[-1]) if block is None else block)[:3, 3]
        )
    assert np.linalg.norm(np.diff(places, axis=0), axis=1).max() < 0.01
    assert np.min(places, axis=0)[2] == pytest.approx(arm.BLOCK_M / 2, abs=2e-4)


@pytest.mark.parametrize("part", ["overhead", "wrist"])
def test_the_pictures_agree_with_the_published_pose(part):
    """Red pixels, placed by their depth and the intrinsics, lie on the block in the gripper."""
    got = play(6.1, **ARM, rate_hz=500)
    with player(driver="sim", part=part, rate_hz=5) as camera:
        frames = camera.play(6)
    intrinsics, judged = camera.facts["depth"]["intrinsics"], 0
    for color, depth in zip(frames["color"], frames["depth"], strict=True):
        row = np.abs(times(got["pose"]) - color.t_s).argmin()
        flange = matrix(got["pose"][row].value)
        v, u = np.nonzero((color.value[..., 0] > 90) & (color.value[..., 1] < 48))
        if got["gripper"][row].value[0] > 0.45 or len(u) < 100:
            continue
        z = depth.value[v, u] / 1000
        seen = [
            (u - intrinsics["cx"]) / intrinsics["fx"] * z,
            (v - intrinsics["cy"]) / intrinsics["fy"] * z,
            z,
            z * 0 + 1,
        ]
        pose = flange @ scene.FLANGE_FROM_WRIST if part == "wrist" else scene.BASE_FROM_OVERHEAD
        in_block = (np.linalg.inv(arm.held_block(flange)) @ pose @ seen)[:3]
        assert np.median(np.abs(np.abs(in_block).max(axis=0) - arm.BLOCK_M / 2)) < 0.0015
        judged += 1
    assert judged >= 8


@pytest.mark.parametrize("part", ["overhead", "wrist"])
def test_no_two_frames_are_alike_even_at_rest_and_depth_compresses(part):
    got = play(0.5, driver="sim", part=part)
    for samples in got.values():
        assert len({sample.value.tobytes() for sample in samples}) == len(samples) == 15
    assert len(Zstd(1).encode(got["depth"][0].value)) < 40_000


def test_a_restarted_device_is_in_phase_and_cameras_run_free():
    whole, restarted = play(2, **SMALL)["color"], play(0.5, **SMALL, from_s=1.234)["color"]
    for sample in restarted:
        assert sample.t_s == whole[sample.seq].t_s
        assert np.array_equal(sample.value, whole[sample.seq].value)
    assert abs(play(0.1, **SMALL, part="wrist")["color"][0].t_s - whole[0].t_s) > 0.001
    assert not np.array_equal(play(0.1, **SMALL, seed=1)["color"][0].value, whole[0].value)


def test_a_short_wait_loses_nothing_and_a_starved_device_skips():
    with player(**SMALL) as camera:
        last = camera.play(0.5)["color"][-1]
        camera.clock.sleep(0.15)
        assert camera.play(0.5)["color"][0].seq <= last.seq + 2
        camera.clock.sleep(3)
        first = camera.play(0.5)["color"][0]
    assert first.delay_ms < 34
    assert first.seq == int(first.t_s * 30)


def faulty(kind, table=ARM, **keys):
    """Three seconds, of which the second has the fault."""
    return play(3, **table, faults=[{"kind": kind, "at_s": 1, "for_s": 1, **keys}])


def test_drop_and_stall_leave_a_counted_gap_and_keep_yielding():
    for kind in ("drop", "stall"):
        got = faulty(kind, channel="state")
        assert [s.seq for s in got["state"]] == [*range(100), *range(200, 300)]
        assert len(got["pose"]) == 300
    some = [s.seq for s in faulty("drop", share=0.3)["state"]]
    assert 255 < len(some) < 285
    assert some == [s.seq for s in faulty("drop", share=0.3)["state"]]
    with player(**SMALL, rate_hz=0.5, faults=[{"kind": "stall"}]) as camera:
        assert not camera.play(5)
    assert camera.longest_silence_s < 0.5


def test_lag_ages_the_content_behind_honest_stamps():
    got = faulty("lag", ms=47)["command"]
    assert np.diff(times(got)) == pytest.approx(0.01)
    for sample in got:
        depicted_s = sample.t_s - (0.047 if 1 <= sample.t_s < 2 else 0)
        assert sample.value == pytest.approx(arm.commanded(0, depicted_s).joints)
        assert sample.delay_ms == 0


def test_shift_and_drift_move_only_the_stamps():
    clean = play(3, **ARM)["state"]
    t_s = times(clean)
    during = (t_s >= 1) & (t_s < 2)
    for got, error_s in [
        (faulty("shift", ms=-50)["state"], -0.05 * during),
        (faulty("drift", ms_per_s=20)["state"], 0.02 * (t_s - 1) * during),
    ]:
        assert np.array_equal(values(got), values(clean))
        assert times(got) == pytest.approx(t_s + error_s)
        assert [s.delay_ms for s in got] == pytest.approx(-1000 * error_s, abs=1e-3)


def test_black_and_freeze():
    for samples in faulty("black", SMALL).values():
        assert [s.seq for s in samples if not s.value.any()] == list(range(30, 60))
    got = faulty("freeze", SMALL, channel="color")
    same = [s.seq for s in got["color"] if np.array_equal(s.value, got["color"][29].value)]
    assert same == list(range(29, 60))
    assert np.diff(times(got["color"])) == pytest.approx(1 / 30)
    assert len({s.value.tobytes() for s in got["depth"]}) == 90


def test_live_faults_count_from_now_and_can_be_cleared():
    with player(**ARM, from_s=10) as rig:
        rig.device.inject({"kind": " Drop", "at_s": 0.5})
        assert len(rig.play(2)["state"]) == 50
        rig.device.inject({"kind": "clear"})
        assert len(rig.play(1)["state"]) >= 99

        rig.device.inject({"kind": "hang", "for_s": 7})
        rig.play(0.1)
        assert rig.longest_silence_s == pytest.approx(7, abs=0.1)

        rig.device.inject({"kind": "disconnect", "for_s": 1})
        for readings in (rig.readings, rig.device.read()):
            with pytest.raises(DeviceError, match="disconnected"):
                next(readings)
        rig.clock.sleep(1)
        assert next(rig.device.read()).channel


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ({"kind": "melt"}, "'drop', 'stall'"),
        ({"kind": "lag"}, "needs ms"),
        ({"kind": "lag", "ms": -5}, "use a shift"),
        ({"kind": "drop", "ms": 5}, "has no ms"),
        ({"kind": "hang", "channel": "state"}, "has no channel"),
        ({"kind": "drop", "for": 1}, "did you mean 'for_s'"),
        ({"kind": "drop", "for_s": -1}, "for_s"),
        ({"kind": "drop", "channel": "stat"}, "did you mean 'state'"),
        ({"kind": "black"}, "only a colour or depth channel"),
    ],
)
def test_a_bad_fault_is_explained_live_and_in_a_config(tmp_path, fault, text):
    with pytest.raises(DeviceError, match=text):
        load_device(ARM, tmp_path).inject(fault)
    keys = ", ".join(f"{key} = {value!r}" for key, value in fault.items())
    path = tmp_path / "rig.toml"
    path.write_text(f"{CONFIG.read_text()}faults = [{{ {keys} }}]")
    with pytest.raises(ConfigError, match=text):
        load_config(path)


def test_a_live_drop_is_counted_in_the_episode(make_rig):
    running = make_rig('[devices.arm]\ndriver = "sim"\npart = "arm"')
    with pytest.raises(RigError, match="needs ms"):
        running.ask("inject", device="arm", fault={"kind": "lag"})
    running.begin()
    running.ask("inject", device="arm", fault={"kind": "drop", "for_s": 0.3, "at_s": 0.1})
    running.record_until(1.5)
    state = running.end().streams["arm/state"]
    count = state.column("device_seq")
    assert np.diff(count).max() >= 31
    assert np.array_equal(np.diff(state.t_ns), np.diff(count) * 10_000_000)
    assert state.lost["device"] >= 30
