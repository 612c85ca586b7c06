"""Where an arm is: its flange for hand-eye, and its rest pose against the baseline."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rig.calibration.errors import CalibrationError
from rig.calibration.poses import Floats, difference, floats, from_quaternion, mean_pose
from rig.calibration.urdf import read_urdf
from rig.config import Config
from rig.daemon.calibration.cameras import arm_states
from rig.daemon.calibration.records import RestResult
from rig.errors import RigError
from rig.settings import nearest
from rig.streams import PER_RADIAN, StreamSpec, device_of

_POSE_NAMES = ["x", "y", "z", "qx", "qy", "qz", "qw"]
_PER_METRE = {"m": 1.0, "mm": 1000.0}
_SHOWN = {"rad": (PER_RADIAN["deg"], "deg"), "m": (1000.0, "mm")}
# A 12-bit servo at rest flickers by a count or two, of 0.09 degrees each.
_STILL = {"deg": 0.25, "mm": 1.0}
_SAME_PLACE = {"deg": 0.1, "mm": 1.0}
_OTHER_UNIT = 0.3
_SCATTERS = 4


class Flange(NamedTuple):
    stream: str
    frames: dict[str, str]
    """What the flange and the base are, for the record."""
    pose_of: Callable[[Floats], Floats]


def _is_flange(spec: StreamSpec) -> bool:
    named = spec.kind == "pose" and set(spec.names) >= set(_POSE_NAMES)
    return named and spec.units[spec.names.index("x")] in _PER_METRE


def _pose(spec: StreamSpec, values: Floats) -> Floats:
    """Raises ValueError for a quaternion of zeros."""
    columns = [spec.names.index(name) for name in _POSE_NAMES]
    ordered = floats(values)[columns]
    return from_quaternion(ordered[:3] / _PER_METRE[spec.units[columns[0]]], ordered[3:])


def flange_of(config: Config, arm: str | None, link: str | None) -> Flange:
    """Uses the arm's pose stream; without one, or with a `link`, its joints and URDF."""
    usable = {
        name: spec
        for name, spec in arm_states(config.streams).items()
        if (_is_flange(spec) and not link)
        or (spec.kind == "joints" and config.devices[device_of(name)].urdf)
    }
    devices = set(map(device_of, usable))
    if not usable:
        raise RigError(
            "no device tells where its flange is; give the arm a `urdf`, or else a pose stream of "
            "x, y, z (m or mm) and qx, qy, qz, qw and no --flange"
        )
    if arm and arm not in devices:
        raise RigError(f"{arm!r} has no pose stream and no `urdf`; {nearest(arm, devices)}")
    if not arm and len(devices) > 1:
        raise RigError(f"name the arm with --arm: {', '.join(sorted(devices))}")
    own = [name for name in usable if arm in (None, device_of(name))]
    stream = min(own, key=lambda name: usable[name].kind != "pose")
    spec, urdf = usable[stream], config.devices[device_of(stream)].urdf
    if spec.kind == "pose" or not urdf:
        frames = {"flange": stream, "base": f"the frame of {stream}"}
        return Flange(stream, frames, lambda values: _pose(spec, values))

    try:
        chain = read_urdf(urdf, link)
    except CalibrationError as error:
        raise RigError(f"--flange: {error}") from None
    names = [name.removesuffix(".pos") for name in spec.names]  # as LeRobot names them
    per_si = PER_RADIAN | _PER_METRE
    for name, unit in zip(names, spec.units, strict=True):
        if name in chain.joint_names and unit not in per_si:
            raise RigError(f"the joint {name} is in {unit!r}; publish it in rad, deg, m or mm")
    scales = floats([per_si.get(unit, 1.0) for unit in spec.units])

    def pose_of(values: Floats) -> Floats:
        return chain.base_from_flange(dict(zip(names, values / scales, strict=True)))

    pose_of(np.zeros(len(names)))  # names that differ from the URDF's show before the capture
    return Flange(stream, {"flange": chain.flange, "base": chain.base}, pose_of)


def resting_flange(poses: Sequence[Floats]) -> Floats | None:
    """Returns the poses' mean, unless the flange moved."""
    centre = mean_pose(floats(poses))
    apart = floats([difference(pose, centre) for pose in poses])
    return centre if (apart <= (_STILL["mm"], _STILL["deg"])).all() else None


def _offsets(
    spec: StreamSpec, reference: Floats, rows: Floats
) -> tuple[list[str], list[str], Floats]:
    """Returns the names, the units, and how far each row is from the mean of `reference`."""
    if spec.kind == "pose":
        centre = mean_pose(floats([_pose(spec, row) for row in reference]))
        apart = floats([difference(_pose(spec, row), centre) for row in rows])
        return ["position", "rotation"], ["mm", "deg"], apart
    scales, units = zip(*(_SHOWN.get(unit, (1.0, unit)) for unit in spec.units), strict=True)
    return spec.names, list(units), (rows - reference.mean(axis=0)) * scales


def rest_of(spec: StreamSpec, rows: Sequence[Floats]) -> list[float] | None:
    """Returns the middle sample, unless the arm moved or its samples say nothing."""
    table = floats(rows[:: max(1, len(rows) // 20)])
    if (
        not len(table)
        or not np.isfinite(table).all()
        or (spec.kind == "pose" and not _is_flange(spec))
    ):
        return None
    try:
        _, units, offsets = _offsets(spec, table, table)
    except ValueError:
        return None
    still = (np.abs(offsets) <= [_STILL.get(unit, _OTHER_UNIT) for unit in units]).all()
    return list(map(float, table[len(table) // 2])) if still else None


def compare_rest(
    spec: StreamSpec, placements: list[list[float]], now: list[float] | None
) -> RestResult:
    """Judges an arm's pose by how well it came back to that pose during the baseline."""
    if not placements:
        return RestResult(None, "it was not at rest during the baseline")
    if now is None:
        return RestResult(False, "it is not at rest")
    names, units, offsets = _offsets(spec, floats(placements), floats([*placements, now]))
    scatter = np.sqrt((offsets[:-1] ** 2).sum(axis=0) / max(1, len(placements) - 1))
    allowed = np.maximum(
        _SCATTERS * scatter, [_SAME_PLACE.get(unit, _OTHER_UNIT) for unit in units]
    )
    shares = np.abs(offsets[-1]) / allowed
    shown = [0, 1] if spec.kind == "pose" else [int(shares.argmax())]
    figures = ", ".join(f"{names[i]} {offsets[-1, i]:+.2f} {units[i]}" for i in shown)
    in_place = bool(shares.max() <= 1)
    text = f"{'at' if in_place else 'away from'} its rest pose ({figures})"
    return RestResult(in_place, text, dict(zip(names, offsets[-1].tolist(), strict=True)), units)
