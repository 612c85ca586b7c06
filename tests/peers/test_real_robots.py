"""From a running rig, through an export, into the real LeRobot. `.ci/peers` runs this."""

import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from rig.drivers.feetech import SO_JOINTS
from rig.exchange.video import Video
from tests.emulators.servos import FeetechBus
from tests.peers.test_trainers import CURRENT, pytestmark, read_back, run_peer  # noqa: F401
from tests.support.harness import run_rig, wait_for

MOTORS = {
    name: {"id": n, "drive_mode": 0, "homing_offset": -n, "range_min": 1048, "range_max": 3048}
    for n, name in enumerate(SO_JOINTS, 1)
}
GOALS = [2600, 1500, 2300, 1800, 2900, 2548]


def positions(bus):
    return [int.from_bytes(bus.registers[n][56:58], "little") for n in range(1, 7)]


def arm_options(role, kind, bus, folder):
    bus.calibrate(MOTORS)
    (folder / "arm.json").write_text(json.dumps(MOTORS))
    keys = f"type=so101_{kind} port={bus.port} id=arm calibration_dir={folder}"
    return [f"--{role}.{key}" for key in keys.split()]


def export_all(data, out):
    """A busy machine makes gaps, and then the verdict says nothing about the export."""
    run_rig("export", data, "--format", "lerobot-v3", "--out", out, "--all")


@pytest.mark.parametrize("unit", [["deg"] * 5 + ["%"], ["rad"] * 6])
def test_lerobot_replay_takes_the_arm_where_it_was_led(make_rig, tmp_path, unit):
    joints = f'{{ kind = "joints", names = {SO_JOINTS}, unit = {unit}, rate_hz = 25 }}'
    streams = f"streams = {{ state = {joints}, command = {joints} }}"
    rig = make_rig(f'[devices.arm]\ndriver = "tap"\n{streams}', "rate_hz = 25")
    root = str(Path(__file__).parents[2])
    env = os.environ | {"RIG_CONFIG": str(rig.config), "HF_HUB_OFFLINE": "1", "PYTHONPATH": root}
    with FeetechBus(tmp_path / "f") as follower, FeetechBus(tmp_path / "l") as leader:
        command = [CURRENT, "-m", "rig.lerobot_tap", "--fps=25"]
        command += arm_options("robot", "follower", follower, tmp_path)
        command += arm_options("teleop", "leader", leader, tmp_path)
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        with subprocess.Popen(command, env=env, cwd=tmp_path, **quiet) as program:
            try:
                leader.put(1, 56, 2148)
                wait_for(lambda: positions(follower)[0] > 2100, "LeRobot to start", 200)
                rig.begin()
                for servo, count in enumerate(GOALS, 1):
                    leader.put(servo, 56, count)
                wait_for(lambda: positions(follower) == pytest.approx(GOALS, abs=1), "the goals")
                rig.record_until(rig.status()["take"]["elapsed_s"] + 1)
                rig.end()
            finally:
                program.kill()
    export_all(rig.data, tmp_path / "out")

    with FeetechBus(tmp_path / "replayed") as follower:
        dataset = "--dataset.repo_id=local/export", f"--dataset.root={tmp_path}/out"
        options = *arm_options("robot", "follower", follower, tmp_path), "--play_sounds=false"
        script = "lerobot.scripts.lerobot_replay"
        run_peer("lerobot-v3", tmp_path, "-m", script, *dataset, "--dataset.episode=0", *options)
        assert positions(follower) == pytest.approx(GOALS, abs=2)


def test_real_so101_footage_comes_through_the_daemon_into_lerobot(make_rig, shared_data, tmp_path):
    source = shared_data / "lerobot/so101_fengnian_v21"
    keys = f'driver = "replay"\nsource = "{source}"\nepisode = 1\n'
    devices = {"laptop": ["laptop"], "phone": ["phone"], "arm": ["state", "command"]}
    rig = make_rig("".join(f"[devices.{d}]\n{keys}channels = {c}\n" for d, c in devices.items()))
    episode = rig.take(3, task="pick the block")
    rig.stop()
    export_all(rig.data, tmp_path / "out")
    ((laptop, phone, state, action, _, stream_t_ns, repeated, tasks),) = read_back(
        "lerobot-v3", tmp_path
    )

    table = pq.read_table(source / "data/chunk-000/episode_000001.parquet").to_pydict()
    camera = episode.streams["laptop/laptop"]
    rows = camera.column("device_seq")[np.searchsorted(camera.t_ns, stream_t_ns[:, 0])]
    rows, whole = rows % len(table["action"]), ~repeated
    assert (set(tasks), whole.sum() > 60) == ({"pick the block"}, True)
    assert (state == np.float32(table["observation.state"])[rows])[whole].all()
    assert (action == np.float32(table["action"])[rows])[whole].all()
    for name, frames in (("laptop", laptop), ("phone", phone)):
        video = Video(source / f"videos/chunk-000/observation.images.{name}/episode_000001.mp4")
        errors = [np.mean((frames[k] - video[rows[k]]) ** 2) for k in np.flatnonzero(whole)]
        video.close()
        assert 10 * math.log10(255**2 / max(errors)) > 38
