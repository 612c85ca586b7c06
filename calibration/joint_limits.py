"""Joint limits from a URDF file. Apart from the kinematics, so that it loads without SciPy."""

from pathlib import Path
from xml.etree import ElementTree

from rig.calibration.errors import CalibrationError


def read_limits_rad(path: Path) -> dict[str, tuple[float, float]]:
    """Of the revolute joints; a continuous one has none."""
    try:
        joints = ElementTree.parse(path).getroot().findall("joint[@type='revolute']")
        return {
            joint.attrib["name"]: (float(limit.get("lower", 0)), float(limit.get("upper", 0)))
            for joint in joints
            if (limit := joint.find("limit")) is not None
        }
    except (OSError, ElementTree.ParseError, KeyError, ValueError) as error:
        raise CalibrationError(f"{path} is no usable URDF: {error}") from error
