"""Forward kinematics from a URDF file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from rig.calibration.errors import CalibrationError
from rig.calibration.poses import Floats, floats, from_vector, pose


@dataclass(frozen=True, eq=False)
class _Joint:
    parent_from_joint: Floats
    motion: Floats  # rotation vector and translation for one radian or metre
    source: str | None = None  # whose position drives it: its own, or the joint that it mimics
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Kinematics:
    base: str
    flange: str
    joints: list[_Joint]

    @property
    def joint_names(self) -> list[str]:
        """The joints whose positions are needed, from the base outwards."""
        return list(dict.fromkeys(joint.source for joint in self.joints if joint.source))

    def base_from_flange(self, positions: Mapping[str, float | Floats]) -> Floats:
        """Positions are in radians or metres, by the URDF's names, zeros and directions.

        Arrays of positions give a stack of poses.
        """
        known = [name for name, position in positions.items() if np.isfinite(position).all()]
        if missing := [name for name in self.joint_names if name not in known]:
            raise CalibrationError(
                f"there is no position for the URDF's joints {', '.join(missing)}; given were "
                f"{', '.join(positions)}. Name the arm's joints as the URDF does"
            )
        result = np.eye(4)
        for joint in self.joints:
            amount = joint.multiplier * positions[joint.source] if joint.source else 0.0
            moved = from_vector(np.multiply.outer(amount + joint.offset, joint.motion))
            result = result @ joint.parent_from_joint @ moved
        return result


def read_urdf(path: Path, flange: str | None, base: str | None = None) -> Kinematics:
    """Reads the chain from the link `base` (by default the root) to the link `flange`."""
    try:
        robot = ElementTree.parse(path).getroot()
        if any("xacro" in element.tag for element in robot.iter()):
            raise ValueError("it holds xacro macros; expand them with `xacro` first")
        links = [link.attrib["name"] for link in robot.findall("link")]
        if flange is None:
            raise CalibrationError(f"name the flange's link in {path}: one of {', '.join(links)}")
        for name in (flange, base or flange):
            if name not in links:
                raise CalibrationError(
                    f"{path} has no link {name!r}; choose from {', '.join(links)}"
                )
        by_child = {_link(joint, "child"): joint for joint in robot.findall("joint")}
        joints, link = [], flange
        while link != base and link in by_child:
            element = by_child.pop(link)  # so that a loop ends
            joints.append(_joint(element))
            link = _link(element, "parent")
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise CalibrationError(f"{path} is no usable URDF: {error}") from error
    if base not in (None, link):
        raise CalibrationError(f"in {path}, {flange} does not hang from {base}; name its ancestor")
    return Kinematics(link, flange, joints[::-1])


def _attributes(joint: ElementTree.Element, tag: str) -> dict[str, str]:
    element = joint.find(tag)
    return {} if element is None else element.attrib


def _link(joint: ElementTree.Element, role: str) -> str:
    return _attributes(joint, role)["link"]


def _joint(element: ElementTree.Element) -> _Joint:
    name, kind = element.attrib["name"], element.attrib["type"]

    def triple(tag: str, key: str, default: str = "0 0 0") -> Floats:
        values = floats(_attributes(element, tag).get(key, default).split())
        if values.shape != (3,) or not np.isfinite(values).all():
            raise ValueError(f"{tag} {key} of the joint {name} needs three numbers")
        return values

    # Roll, pitch and yaw turn about the parent's fixed axes.
    turn = Rotation.from_euler("xyz", triple("origin", "rpy")).as_matrix()
    origin = pose(turn, triple("origin", "xyz"))
    if kind == "fixed":
        return _Joint(origin, np.zeros(6))
    axis = triple("axis", "xyz", "1 0 0")
    if kind not in ("revolute", "continuous", "prismatic") or not axis.any():
        raise ValueError(f"the {kind} joint {name} has no single axis; choose a base beyond it")
    motion = np.roll(np.append(axis / np.linalg.norm(axis), np.zeros(3)), 3 * (kind == "prismatic"))
    mimic = _attributes(element, "mimic")
    gearing = float(mimic.get("multiplier", 1)), float(mimic.get("offset", 0))
    return _Joint(origin, motion, mimic.get("joint", name), *gearing)
