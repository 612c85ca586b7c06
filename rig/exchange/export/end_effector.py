"""`--urdf`: puts the pose of an arm's flange in the place of its joints."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from rig.calibration.errors import CalibrationError
from rig.calibration.joint_limits import read_limits
from rig.calibration.poses import Floats
from rig.calibration.urdf import Kinematics, read_urdf
from rig.catalog.streams import Specs
from rig.errors import RigError
from rig.exchange.export.columns import Column, Reader, Vector, streams_in
from rig.exchange.export.layout import JOINTS_OF, Layout
from rig.exchange.export.options import Options
from rig.exchange.export.rotations import FORMS, POSITION
from rig.storage.location import local
from rig.streams import PER_METRE, PER_RADIAN

# Real SO-101 arms pass their URDF's limits by some 20 degrees.
_MARGINS = {"rad": np.radians(45), "m": 0.1}


@dataclass(frozen=True)
class _FlangePose:
    chain: Kinematics = field(repr=False)  # the layout's convention has the digest of its file
    joints: tuple[Column, ...]
    """In the chain's order, in radians and metres."""
    ranges: tuple[tuple[float, float], ...]
    rotation: str

    def table(self, read: Reader, read_state: Reader) -> Floats:
        positions = dict(zip(self.chain.joint_names, read(self.joints).T, strict=True))
        for (joint, values), (low, high) in zip(positions.items(), self.ranges, strict=True):
            if len(beyond := values[(values < low) | (values > high)]):
                raise RigError(
                    f"{joint} reaches {beyond[0]:.2f} (in rad or m), far beyond its limits in the "
                    "URDF, so the poses would be wrong; the joints need the URDF's zeros, "
                    "directions and units"
                )
        poses = self.chain.base_from_flange(positions)
        turns = FORMS[self.rotation].encode(Rotation.from_matrix(poses[:, :3, :3]))
        return np.column_stack([poses[:, :3, 3], turns])


def _arms(vector: Vector, joints: list[str]) -> Iterator[tuple[str, Vector]]:
    """Yields each set of columns that has all the joints, with its prefix, such as `left_`."""
    for stream in streams_in(vector):
        own = {column.joint: column for column in vector if column.stream == stream}
        for prefix in [name.removesuffix(joints[0]) for name in own if name.endswith(joints[0])]:
            if all(prefix + joint in own for joint in joints):
                yield prefix, [own[prefix + joint] for joint in joints]


class EndEffectors:
    def __init__(self, options: Options) -> None:
        path, self._rotation = local(options.urdf or "", "--urdf"), options.rotation or "rotvec"
        try:
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            self._chains = [read_urdf(path, link) for link in options.flanges or [None]]
            self._limits = read_limits(path)
        except OSError as error:
            raise RigError(f"--urdf: {path} cannot be read ({error.strerror})") from None
        except CalibrationError as error:
            raise RigError(f"--urdf and --flange: {error}") from None
        if fixed := [chain.flange for chain in self._chains if not chain.joint_names]:
            raise RigError(f"no joint moves {fixed[0]}; give --flange a link at the arm's end")
        self._convention = (
            f"the pose of {' and '.join(chain.flange for chain in self._chains)} in the frame of "
            f"{self._chains[0].base}: x, y, z in metres and {FORMS[self._rotation].text}, by the "
            f"URDF whose SHA-256 is {digest}"
        )

    def _pose(
        self, chain: Kinematics, arm: Vector, specs: Specs, assumed: str | None
    ) -> _FlangePose:
        joints, ranges = [], []
        for name, column in zip(chain.joint_names, arm, strict=True):
            # As recorded: a format may have turned a joint into a share of its range.
            unit, limits = specs[column.stream].units[column.place], self._limits.get(name)
            unit = (assumed or unit) if unit == "unknown" else unit
            per_si = PER_METRE if limits and limits.unit == "m" else PER_RADIAN
            if unit not in per_si:
                raise RigError(
                    f"has {column.name} in {unit or 'no unit'}, and a pose needs "
                    f"{' or '.join(per_si)}; `--rename unknown=deg` (or rad) states an unknown unit"
                )
            joints.append(Column(name, "", column.stream, column.place, 1 / per_si[unit]))
            low, high = (limits.lower, limits.upper) if limits else (-np.inf, np.inf)
            margin = _MARGINS[next(iter(per_si))]
            ranges.append((low - margin, high + margin))
        return _FlangePose(chain, tuple(joints), tuple(ranges), self._rotation)

    def _vector(self, key: str, vector: Vector, specs: Specs, assumed: str | None) -> Vector:
        form, replaced = FORMS[self._rotation], dict[str, Vector]()
        units = ["m"] * 3 + [form.unit] * len(form.names)
        for chain in self._chains:
            if not (arms := list(_arms(vector, chain.joint_names))):
                raise RigError(
                    f"has {', '.join(column.name for column in vector)} in its {key}, and the URDF "
                    f"needs {', '.join(chain.joint_names)}; map them with --rename OLD=NEW"
                )
            for prefix, arm in arms:
                pose = self._pose(chain, arm, specs, assumed)
                frame = prefix + ("ee" if len(self._chains) == 1 else chain.flange)
                replaced = {column.name: [] for column in arm} | replaced
                replaced[arm[-1].name] += [
                    Column(f"{frame}.{name}", units[place], arm[0].stream, place, formula=pose)
                    for place, name in enumerate((*POSITION, *form.names))
                ]
                if len(self._chains) == 1:  # as LeRobot's kinematics name it
                    for gripper in (c for c in vector if c.name == f"{prefix}gripper.pos"):
                        replaced.setdefault(
                            gripper.name, [gripper._replace(name=f"{frame}.gripper_pos")]
                        )
        return [new for column in vector for new in replaced.get(column.name, [column])]

    def layout(self, own: Layout, assumed: str | None) -> Layout:
        """Returns it with poses for the state and the action, and their joints as extras."""
        poses = {key: self._vector(key, own.vectors[key], own.specs, assumed) for key in JOINTS_OF}
        joints = {extra: own.vectors[key] for key, extra in JOINTS_OF.items()}
        conventions = dict.fromkeys(poses, self._convention)
        return replace(own, vectors=own.vectors | poses | joints, conventions=conventions)
