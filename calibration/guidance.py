"""Tells a guided capture whether a view is new, and what is still missing."""

from collections.abc import Sequence

import numpy as np

from rig.calibration.board_detection import by_id, numbered_like
from rig.calibration.camera import Intrinsics
from rig.calibration.chain import swing
from rig.calibration.detect import View
from rig.calibration.intrinsics import tilt_range_deg
from rig.calibration.poses import Floats, difference, floats, rms_length

WANTED_VIEWS = 15
WANTED_SWING_DEG = 12.0
WANTED_TILT_DEG = 40.0
NEW_MM, NEW_DEG = 40.0, 8.0
NEW_SHARE_OF_WIDTH = 0.04
STILL_PX = 0.5
HAND_HELD_PX = 1.5
_REGIONS = {(0, 0): "top left", (2, 0): "top right", (0, 2): "bottom left", (2, 2): "bottom right"}


def shift_px(first: View, second: View) -> float:
    """Returns the RMS motion of the corners that both views show, or infinity without any."""
    apart = by_id(numbered_like(first, second)) - by_id(second)
    apart = apart[np.isfinite(apart[:, 0])]
    return rms_length(apart) if len(apart) else np.inf


def is_still(recent: Sequence[View], within_px: float = STILL_PX) -> bool:
    """Tells whether the board rested in these views. Half a second of them is enough."""
    return len(recent) > 1 and all(shift_px(view, recent[-1]) < within_px for view in recent)


def is_new_view(view: View, taken: Sequence[View]) -> bool:
    """Tells whether the board looks different from every view so far."""
    return all(shift_px(view, other) > NEW_SHARE_OF_WIDTH * view.size[0] for other in taken)


def is_new_pose(base_from_flange: Floats, taken: Sequence[Floats]) -> bool:
    """Tells whether the flange is away from every pose so far."""
    apart = (difference(base_from_flange, other) for other in taken)
    return all(mm > NEW_MM or degrees > NEW_DEG for mm, degrees in apart)


def missing_for_intrinsics(views: Sequence[View], corners: bool = True) -> list[str]:
    """Returns what to do next, most useful first, or nothing when the capture is complete."""
    if not views:
        return ["show the board to the camera"]
    width, height = views[0].size
    pixels = np.concatenate([view.pixels for view in views])
    reached = set(map(tuple, (3 * pixels // (width, height)).astype(int).tolist()))
    advice = [
        f"bring the board into the {name} of the image"
        for region, name in _REGIONS.items()
        if corners and region not in reached
    ]
    # Typical intrinsics judge tilt and relative distance well enough.
    rough = Intrinsics(width, height, 0.9 * width, 0.9 * width, width / 2, height / 2)
    located = floats([rough.locate(view) for view in views])
    if tilt_range_deg(located) < WANTED_TILT_DEG:
        advice.append("tilt the board by about 30 degrees, each time another way")
    else:
        sideways_deg, upwards_deg = np.degrees(np.ptp(np.arcsin(located[:, :2, 2]), axis=0))
        advice += ["tilt the board to the left and right"] * int(sideways_deg < WANTED_TILT_DEG / 2)
        advice += ["tilt the board up and down"] * int(upwards_deg < WANTED_TILT_DEG / 2)
    return advice + missing_views(len(views))


def missing_for_hand_eye(base_from_flange: Sequence[Floats]) -> list[str]:
    """Does the same for the arm's motion. Add `missing_for_intrinsics` if those are unknown."""
    if not base_from_flange:
        return ["move the arm until the camera sees the board, and hold still"]
    poses, advice = floats(base_from_flange), []
    swings_deg, axis = swing(poses)
    if swings_deg[-1] < WANTED_SWING_DEG:
        first, second = (name for i, name in enumerate("xyz") if i != np.abs(axis).argmax())
        advice.append(f"turn the flange further about its {first} and {second} axes, both ways")
    if np.linalg.norm(np.ptp(poses[:, :3, 3], axis=0)) < 0.1:
        advice.append("move the flange to places 10 cm or more apart")
    return advice + missing_views(len(poses))


def missing_views(count: int) -> list[str]:
    return [f"take more views: {count} of {WANTED_VIEWS}"] * (count < WANTED_VIEWS)
