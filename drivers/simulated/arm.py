"""The simulated arm: its kinematics, and what it does with the block at each moment.

The base frame has z up from the table and x ahead. With all joints at zero the arm points
straight up. The flange's z points along the fingers, which open along its y.
"""

import math
import random
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SHOULDER_M, UPPER_ARM_M, FOREARM_M, WRIST_M = 0.10, 0.20, 0.18, 0.05
GRASP_M = 0.075
"""The distance from the flange to the centre of a held block."""
BLOCK_M = 0.032
OPENING_M = 0.072
SERVO_DELAY_S = 0.08
CYCLE_S = 6.0
ENCODER_STEP_RAD = math.tau / 2**16

# The waypoints between which the block is held. At both the arm rests and the block is down.
_GRASPED, _LOWERED = 4, 8
# The usual seconds from each waypoint to the next.
_PACE = (0.25, 0.9, 0.55, 0.35, 0.45, 0.7, 0.7, 0.55, 0.35, 0.45, 0.75)


class ArmState(NamedTuple):
    joints: Floats
    opening: float
    block: Floats | None
    """The block's pose on the table, or None while it is held."""


def rigid(yaw: float = 0, pitch: float = 0, at: tuple[float, float, float] = (0, 0, 0)) -> Floats:
    """Returns the frame at `at`, turned about z and then about its own y."""
    cz, sz, cy, sy = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
    return np.array(
        [
            [cz * cy, -sz, cz * sy, at[0]],
            [sz * cy, cz, sz * sy, at[1]],
            [-sy, 0, cy, at[2]],
            [0, 0, 0, 1],
        ]
    )


def link_frames(joints: Floats) -> list[Floats]:
    """Returns the poses of the turret, upper arm, forearm, wrist and flange in the base frame."""
    pan, lift, elbow, flex, roll = joints.tolist()
    steps = [
        rigid(yaw=pan),
        rigid(pitch=lift, at=(0, 0, SHOULDER_M)),
        rigid(pitch=elbow, at=(0, 0, UPPER_ARM_M)),
        rigid(pitch=flex, at=(0, 0, FOREARM_M)),
        rigid(yaw=roll, at=(0, 0, WRIST_M)),
    ]
    return list(accumulate(steps, np.matmul))


def flange_pose(joints: Floats) -> list[float]:
    """Returns the flange's x, y, z, qx, qy, qz and qw."""
    pan, lift, elbow, flex, roll = joints.tolist()
    tilt = (lift + elbow + flex) / 2  # the rotation is Rz(pan) Ry(2 tilt) Rz(roll)
    return [
        *link_frames(joints)[-1][:3, 3].tolist(),
        math.sin(tilt) * math.sin((roll - pan) / 2),
        math.sin(tilt) * math.cos((roll - pan) / 2),
        math.cos(tilt) * math.sin((roll + pan) / 2),
        math.cos(tilt) * math.cos((roll + pan) / 2),
    ]


def _reach(pan: float, out_m: float, up_m: float, roll: float, lean: float = 0) -> list[float]:
    """Returns the joints that put the grasp point there, fingers down but for `lean` outwards."""
    out_m -= (WRIST_M + GRASP_M) * math.sin(lean)
    up_m += (WRIST_M + GRASP_M) * math.cos(lean) - SHOULDER_M
    elbow = math.acos(
        (out_m**2 + up_m**2 - UPPER_ARM_M**2 - FOREARM_M**2) / (2 * UPPER_ARM_M * FOREARM_M)
    )
    lift = math.atan2(out_m, up_m) - math.atan2(
        FOREARM_M * math.sin(elbow), UPPER_ARM_M + FOREARM_M * math.cos(elbow)
    )
    return [pan, lift, elbow, math.pi - lean - lift - elbow, roll]


class _BlockPlace(NamedTuple):
    """Where the block lies as a cycle begins."""

    pan: float
    out_m: float
    roll: float

    def joints(self, above_m: float = 0) -> list[float]:
        return _reach(self.pan, self.out_m, BLOCK_M / 2 + above_m, self.roll)


def _cycle_start(seed: int, cycle: int) -> tuple[_BlockPlace, list[float]]:
    """Returns the block's place, on alternate sides, and the arm's joints."""
    draw = random.Random(f"start/{seed}/{cycle}").uniform
    spot = _BlockPlace(
        draw(0.35, 0.75) * (1 if cycle % 2 else -1), draw(0.21, 0.29), draw(-0.5, 0.5)
    )
    return spot, _reach(draw(-0.15, 0.15), draw(0.17, 0.21), draw(0.13, 0.16), 0, draw(0.05, 0.2))


def held_block(flange: Floats) -> Floats:
    block: Floats = flange @ rigid(at=(0, 0, GRASP_M))
    return block


@lru_cache(maxsize=4)
def _plan(seed: int, cycle: int) -> tuple[list[float], Floats, list[Floats]]:
    """Returns the waypoints' times, their joints and opening, and the block's two poses."""
    (source, home), (target, next_home) = _cycle_start(seed, cycle), _cycle_start(seed, cycle + 1)
    draw = random.Random(f"plan/{seed}/{cycle}").uniform
    wide, shut, hover_m = draw(0.85, 1), draw(0, 0.1), draw(0.06, 0.08)
    carry = _reach(draw(-0.1, 0.1), draw(0.24, 0.28), draw(0.11, 0.15), 0, draw(0.1, 0.3))
    waypoints = [
        [*home, 0.6],
        [*home, 0.6],
        [*source.joints(hover_m), wide],
        [*source.joints(), wide],
        [*source.joints(), shut],
        [*source.joints(hover_m), shut],
        [*carry, shut],
        [*target.joints(hover_m), shut],
        [*target.joints(), shut],
        [*target.joints(), wide],
        [*target.joints(hover_m), wide],
        [*next_home, 0.6],
    ]
    times = list(accumulate((usual * draw(0.8, 1.2) for usual in _PACE), initial=0.0))
    blocks = [held_block(link_frames(np.array(spot.joints()))[-1]) for spot in (source, target)]
    return [t / times[-1] * CYCLE_S for t in times], np.array(waypoints), blocks


def commanded(seed: int, at_s: float) -> ArmState:
    cycle, within_s = divmod(at_s, CYCLE_S)
    times_s, waypoints, blocks = _plan(seed, int(cycle))
    leg = min(bisect_right(times_s, within_s), len(_PACE)) - 1
    x = (within_s - times_s[leg]) / (times_s[leg + 1] - times_s[leg])
    eased = x**3 * (10 - 15 * x + 6 * x**2)  # minimum jerk, as a hand moves
    now = waypoints[leg] + eased * (waypoints[leg + 1] - waypoints[leg])
    block = blocks[0] if leg < _GRASPED else blocks[1] if leg >= _LOWERED else None
    return ArmState(now[:-1], float(now[-1]), block)


def actual(seed: int, at_s: float) -> ArmState:
    """Returns the state that the encoders read and the cameras see."""
    joints, opening, block = commanded(seed, at_s - SERVO_DELAY_S)
    joints = np.round(joints / ENCODER_STEP_RAD) * ENCODER_STEP_RAD
    # The fingers close further than this only around the block, which stops them.
    return ArmState(joints, max(opening, BLOCK_M / OPENING_M), block)
