"""Ordinary faults, to put into a real take. Each gets the take and the robot's other takes."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from rig.episode.qa import Baselines
from rig.quality.summary import usual_view
from tests.support.real_takes import SIZE
from tests.support.simulated_take import play

_NOISE = np.random.default_rng(0)


class Fault(NamedTuple):
    name: str
    causes: set[str]
    """Those that name it rightly. None for a good take, which must gain no finding."""
    inject: Callable
    """Changes the take, or returns another."""
    applies: Callable
    needs_video: bool


FAULTS: list[Fault] = []


def fault(causes, applies=lambda take, others: True, needs_video=False):
    def register(inject):
        name = inject.__name__.replace("_", " ")
        FAULTS.append(Fault(name, set(causes.split()), inject, applies, needs_video))
        return inject

    return register


def with_fault(fault, take, others):
    copy = (take if fault.needs_video else take.without_cameras()).copy()
    return fault.inject(copy, others) or copy


def played_among(others, data):
    """Returns a function that plays a take, as on a rig that has recorded the `others`."""
    seen = [play(other.as_replayed(), data).assessment.summary.views for other in others]
    usual = {name: usual_view([views[name] for views in seen]) for name in (seen or [{}])[0]}

    def play_one(table):
        take = table.as_replayed()
        take.metadata.baselines = Baselines(views=usual)
        return play(take, data)

    return play_one


def positions(take, others):
    return take.commands_positions


def joint_commands(take, others):
    return take.commands_positions or "vel" in take.command_names[0]


def two_arms(take, others):
    return len(take.names) >= 14


def two_cameras(take, others):
    return len(take.cameras) > 1


def other_takes(take, others):
    return bool(others)


def busiest(take, count=1):
    """Returns the arm's joints that move most."""
    arm = [not any(word in name.lower() for word in ("grip", "hand")) for name in take.names]
    return np.argsort(-np.ptp(take.state, axis=0) * arm)[:count]


def encoder_noise(take, shape):
    return _NOISE.integers(-1, 2, shape) * 0.088 * take.per_degree


def busiest_rows(take, seconds):
    rows = round(seconds * take.rate_hz)
    moves = np.abs(take.state[rows:] - take.state[:-rows])[:, busiest(take, 3)].max(axis=1)
    first = int(moves[5:-8].argmax()) + 5
    return slice(first, first + rows)


@fault("joints idle")
def unpowered_follower(take, others):
    take.state = take.state[0] + encoder_noise(take, take.state.shape)


@fault("joints", positions)
def power_lost_halfway(take, others):
    first = busiest_rows(take, 2).start
    take.state[first:] = take.state[first] + encoder_noise(take, take.state[first:].shape)


@fault("joints", joint_commands)
def dead_joint_with_encoder_noise(take, others):
    joint = busiest(take, 2)[1]
    take.state[:, joint] = take.state[0, joint] + encoder_noise(take, len(take))


@fault("joints", joint_commands)
def dead_joint_after_one_change(take, others):
    take.state[3:, busiest(take)] = take.state[2, busiest(take)] + 0.5 * take.per_degree


@fault("order", joint_commands)
def two_joints_swapped(take, others):
    take.command[:, busiest(take, 2)] = take.command[:, busiest(take, 2)[::-1]]


@fault("order", joint_commands)
def joints_in_reverse_order(take, others):
    take.state = take.state[:, ::-1].copy()


@fault("arms order", two_arms)
def arms_swapped(take, others):
    take.state[:, :14] = np.roll(take.state[:, :14], 7, axis=1)


@fault("sign", joint_commands)
def flipped_sign(take, others):
    take.command[:, busiest(take)] *= -1


@fault("offset", positions)
def offset_of_90_degrees(take, others):
    take.command[:, busiest(take, 3)[2]] += 90 * take.per_degree


@fault("zero", joint_commands)
def command_all_zero(take, others):
    take.command[:] = 0


@fault("scale degrees", positions)
def command_five_times_too_large(take, others):
    take.command *= 5


@fault("unit degrees radians", positions)
def command_in_the_other_unit(take, others):
    take.command *= np.radians(1) if take.unit == "deg" else np.degrees(1)


@fault("stopped", positions)
def commands_stop_halfway(take, others):
    first = busiest_rows(take, 2).start
    take.command[first:] = take.command[first]


@fault("trail", positions)
def action_half_a_second_ahead(take, others):
    take.command = take.command[(np.arange(len(take)) + 15).clip(max=len(take) - 1)]


@fault("", positions, needs_video=True)
def good_take_pressing_on_the_table(take, others):
    """Time stands still for the follower, while the leader goes 10° further and back."""
    at, rows = busiest_rows(take, 1).stop, round(1.5 * take.rate_hz)
    longer = take.rows(np.r_[:at, np.full(rows, at), at : len(take)])
    push = 10 * take.per_degree * np.sin(np.linspace(0, np.pi, rows))
    longer.command[at : at + rows, busiest(take, 2)] += push[:, None]
    return longer


@fault("not_a_number")
def last_joint_all_nan(take, others):
    take.state[:, -1] = np.nan


@fault("wrap")
def jump_of_a_whole_turn(take, others):
    take.state[len(take) // 2 :, busiest(take)] -= 360 * take.per_degree


@fault("short")
def take_of_300_ms(take, others):
    return take.rows(slice(round(0.3 * take.rate_hz)))


@fault("short")
def take_of_two_rows(take, others):
    return take.rows(slice(2))


@fault("idle", needs_video=True)
def arm_never_moves(take, others):
    still = take.rows(np.zeros(len(take), int))
    still.state += encoder_noise(take, take.state.shape)
    return still


@fault("joined cut", needs_video=True)
def takes_joined(take, others):
    return take.rows(np.r_[: busiest_rows(take, 2).stop, : len(take)])


@fault("stale", needs_video=True)
def observations_renewed_every_12th_row(take, others):
    stale = take.rows(np.arange(len(take)) // 12 * 12)
    stale.command = take.command
    return stale


def of_each_frame(causes, applies=lambda take, others: True):
    """Registers a change to every frame of the last camera."""

    def register(change):
        def inject(take, others):
            frames = [*take.cameras.values()][-1]
            noise = _NOISE.normal(0, 2, (7, *SIZE[::-1], 1)).astype(np.float32)
            for number, frame in enumerate(frames):
                frames[number] = (change(frame) + noise[number % 7]).clip(0, 255)

        inject.__name__ = change.__name__
        return fault(causes, applies, needs_video=True)(inject)

    return register


def _warped(frame, turn_deg=0, shift=0.0):
    matrix = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), turn_deg, 1)
    matrix[0, 2] += shift * SIZE[0]
    return cv2.warpAffine(frame, matrix, SIZE, borderMode=cv2.BORDER_REPLICATE)


def fixed_camera(take, others):
    return bool(others) and "top" not in take.cameras  # the CR5's rides on its wrist


@of_each_frame("covered")
def camera_covered(frame):
    return cv2.blur(frame, (61, 61)) * np.float32(0.08) + np.float32([45, 22, 20])


@of_each_frame("washed_out")
def camera_washed_out(frame):
    return frame * np.float32(3) + 90


@of_each_frame("blurred")
def camera_blurred(frame):
    return cv2.GaussianBlur(frame, (0, 0), 4)  # 8 pixels of the original


@of_each_frame("red_blue", other_takes)
def red_and_blue_swapped(frame):
    return frame[..., ::-1]


@of_each_frame("moved", fixed_camera)
def camera_upside_down(frame):
    return frame[::-1, ::-1]


@of_each_frame("moved", fixed_camera)
def camera_turned_by_20_degrees(frame):
    return _warped(frame, turn_deg=20)


@of_each_frame("moved", fixed_camera)
def camera_moved_by_15_percent(frame):
    return _warped(frame, shift=0.15)


@of_each_frame("")
def good_take_in_dimmer_light(frame):
    return frame * np.float32(0.75)


@fault("swapped", lambda *both: two_cameras(*both) and other_takes(*both), needs_video=True)
def cameras_swapped(take, others):
    first, second, *_ = take.cameras
    take.cameras[first], take.cameras[second] = take.cameras[second], take.cameras[first]


@fault("one_feed", two_cameras, needs_video=True)
def two_cameras_with_one_feed(take, others):
    first, second, *_ = take.cameras
    take.cameras[second] = take.cameras[first]


@fault("picture", needs_video=True)
def picture_frozen_for_2_s(take, others):
    frames, rows = next(iter(take.cameras.values())), busiest_rows(take, 2)
    frames[rows] = (frames[rows.start] + _NOISE.integers(-1, 2, (*frames[rows].shape[:3], 1))).clip(
        0, 255
    )


@fault("alternating", needs_video=True)
def frames_of_two_takes_alternate(take, others):
    name, frames = next(iter(take.cameras.items()))
    other = others[0].cameras[name] if others else np.roll(frames, len(frames) // 2, axis=0)
    frames[::2] = other[::2]
