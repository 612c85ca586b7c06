"""Joint limits from a URDF file. Apart from the kinematics, so that it loads without SciPy."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from rig.calibration.errors import CalibrationError

_UNITS = {"revolute": "rad", "prismatic": "m"}


class JointLimits(NamedTuple):
    lower: float
    upper: float
    unit: str


def read_limits(path: Path) -> dict[str, JointLimits]:
    """Returns the limits of the revolute and the sliding joints; a continuous one has none."""
    try:
        return {
            joint.attrib["name"]: JointLimits(
                float(limit.get("lower", 0)), float(limit.get("upper", 0)), unit
            )
            for joint in ElementTree.parse(path).getroot().findall("joint")
            if (unit := _UNITS.get(joint.get("type", "")))
            and (limit := joint.find("limit")) is not None
        }
    except (OSError, ElementTree.ParseError, KeyError, ValueError) as error:
        raise CalibrationError(f"{path} is no usable URDF: {error}") from error
