import numpy as np
import pytest

from rig.calibration.errors import CalibrationError
from rig.calibration.poses import from_vector
from rig.calibration.urdf import read_urdf

ARM = """<robot name="r"><link name="a"/><link name="b"/><link name="c"/><link name="d"/>
<joint name="turn" type="continuous"><parent link="a"/><child link="b"/>
  <origin xyz="0 0 1"/><axis xyz="0 0 2"/></joint>
<joint name="slide" type="prismatic"><parent link="b"/><child link="c"/></joint>
<joint name="twin" type="prismatic"><parent link="c"/><child link="d"/><axis xyz="0 0 1"/>
  <mimic joint="slide" multiplier="-2" offset="0.1"/></joint></robot>"""


def test_joints_turn_slide_and_mimic(tmp_path):
    (path := tmp_path / "arm.urdf").write_text(ARM)
    arm = read_urdf(path, "d")
    assert (arm.base, arm.joint_names) == ("a", ["turn", "slide"])
    flange = arm.base_from_flange({"turn": np.pi / 2, "slide": 0.3})
    assert flange == pytest.approx(from_vector([0, 0, np.pi / 2, 0, 0.3, 0.5]))
    with pytest.raises(CalibrationError, match="joints slide"):
        arm.base_from_flange({"turn": 0})


@pytest.mark.parametrize(
    ("text", "links", "cause"),
    [
        (ARM, ["tool"], "choose from a, b, c, d"),
        (ARM, ["b", "d"], "does not hang from"),
        (ARM[:-9], ["d"], "no usable URDF"),
        (ARM.replace("0 0 1", "0 1"), ["d"], "three numbers"),
        (ARM.replace("continuous", "floating"), ["d"], "no single axis"),
    ],
)
def test_bad_input_is_explained(tmp_path, text, links, cause):
    (path := tmp_path / "arm.urdf").write_text(text)
    with pytest.raises(CalibrationError, match=cause):
        read_urdf(path, *links)


def test_a_ur5e_agrees_with_its_denavit_hartenberg_table(shared_data):
    arm = read_urdf(next(shared_data.rglob("ur5e.urdf")), "tool0", "base_link")
    angles = np.random.default_rng(0).uniform(-3, 3, 6)
    d = 0.1625, 0, 0, 0.1333, 0.0997, 0.0996
    a = 0, -0.425, -0.3922, 0, 0, 0
    alpha = np.pi / 2 * np.array([1, 0, 0, 1, -1, 0])
    expected = from_vector([0, 0, np.pi, 0, 0, 0])  # the controller's base faces the other way
    for i, angle in enumerate(angles):
        expected = expected @ from_vector([0, 0, angle, 0, 0, d[i]])
        expected = expected @ from_vector([alpha[i], 0, 0, a[i], 0, 0])
    flange = arm.base_from_flange(dict(zip(arm.joint_names, angles, strict=True)))
    assert flange == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("file", "flange", "joints", "at_zero_m"),
    [
        ("panda.urdf", "panda_link8", 7, (0.088, 0, 0.926)),
        ("so101_new_calib.urdf", "gripper_frame_link", 5, (0.391, 0, 0.226)),
    ],
)
def test_real_arms_at_zero(shared_data, file, flange, joints, at_zero_m):
    arm = read_urdf(next(shared_data.rglob(file)), flange)
    assert len(arm.joint_names) == joints
    at = arm.base_from_flange(dict.fromkeys(arm.joint_names, 0.0))
    assert at[:3, 3] == pytest.approx(at_zero_m, abs=0.001)
