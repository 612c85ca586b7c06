"""Exported poses against Pinocchio's, on the makers' URDFs. `.ci/peers` runs this."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rig.calibration.joint_limits import read_limits
from rig.calibration.poses import angles_deg, from_vector
from rig.calibration.urdf import read_urdf
from rig.streams import StreamSpec
from tests.exchange.test_export_actions import exported
from tests.support.exported import record

PYTHON = os.environ.get("RIG_PINOCCHIO_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="`.ci/peers` runs this")
FLANGES = {
    "so101_new_calib": "gripper_frame_link",
    "ur5e": "tool0",
    "panda": "panda_link8",
    "vx300s": "/ee_gripper_link",
}


def pinocchio(urdf, link, names, degrees):
    rows = [dict(zip(names, row, strict=True)) for row in np.radians(degrees).tolist()]
    command = [PYTHON, Path(__file__).with_name("with_pinocchio.py"), urdf, link]
    return np.array(json.loads(subprocess.check_output(command, input=json.dumps(rows), text=True)))


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("robot", FLANGES)
def test_poses_agree_with_pinocchio(shared_data, tmp_path, robot, relative):
    urdf, link = next((shared_data / "urdf").rglob(f"{robot}.urdf")), FLANGES[robot]
    names, random = sorted(read_urdf(urdf, link).joint_names), np.random.default_rng(0)
    ranges = np.degrees([read_limits(urdf)[name][:2] for name in names]).T
    joints = StreamSpec(kind="joints", names=names, unit="deg", rate_hz=30, role="state")
    specs = {"arm/state": joints, "arm/command": joints.model_copy(update={"role": "command"})}
    record(tmp_path / "data", 0, 10, specs, value=lambda *_: random.uniform(*ranges))
    _, (table,) = exported(tmp_path, urdf=str(urdf), flanges=(link,), relative=relative)

    state, goal = (
        pinocchio(urdf, link, names, table[f"extra.{key}_joints"]) for key in ("state", "action")
    )
    action = np.linalg.inv(state) @ goal if relative else goal
    for key, wanted in (("observation.state", state), ("action", action)):
        poses = from_vector(np.roll(table[key], 3, axis=1))
        apart_m, apart_deg = np.abs(poses - wanted)[:, :3, 3].max(), angles_deg(poses, wanted).max()
        print(f"{robot} {key}: {len(poses)} poses, {apart_m:.1e} m, {apart_deg:.1e} deg")
        assert (apart_m < 1e-6, apart_deg < 1e-4) == (True, True)
