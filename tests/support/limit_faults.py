"""Faults for the simulated rig, each just below and just above its limit."""

import copy
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rig.episode.metadata import HostClock, StereoPair
from rig.episode.qa import LengthBaseline
from tests.support.simulated_take import LIMIT_RAD, Played, Take, play, simulate

AT_S = 4.0
RATES_HZ = ((30, 30), (10, 30), (5, 30), (10, 10), (5, 5))  # of the steps and of the cameras


def lose(stream: str, apart: int) -> Callable[[Take, float], None]:
    def inject(take: Take, count: float) -> None:
        samples = take.streams[stream]
        first = int(np.searchsorted(samples.t_s, AT_S))
        samples.kept[first : first + int(count) * apart : apart] = False

    return inject


def gap(stream: str) -> Callable[[Take, float], None]:
    def inject(take: Take, ms: float) -> None:
        samples = take.streams[stream]
        last_s = samples.t_s[np.searchsorted(samples.t_s, AT_S)]
        samples.kept[(samples.t_s > last_s) & (samples.t_s < last_s + ms / 1e3)] = False

    return inject


def step_back(take: Take, us: float) -> None:
    t_s = take.streams["wrist/color"].t_s
    at = np.searchsorted(t_s, AT_S)
    t_s[at] = t_s[at - 1] + us / 1e6


def black(take: Take, frames: float) -> None:
    samples = take.streams["wrist/color"]
    first = np.searchsorted(samples.t_s, AT_S)
    samples.values[first : first + int(frames)] //= 24


def freeze(stream: str, at_s: float = AT_S) -> Callable[[Take, float], None]:
    def inject(take: Take, ms: float) -> None:
        samples = take.streams[stream]
        during = samples.during(at_s, ms / 1e3)
        samples.values[during] = samples.values[during.argmax()]

    return inject


def freeze_arm(take: Take, ms: float) -> None:
    for name in ("arm/state", "arm/command"):  # so that the arm is not resting anyway
        samples = take.streams[name]
        samples.values[:, 0] += 0.5 * np.sin(2 * (samples.t_s - AT_S))
    freeze("arm/state")(take, ms)


def repeat(take: Take, percent: float) -> None:
    frames, every = take.streams["wrist/color"].values, round(100 / percent)
    frames[every::every] = frames[every - 1 : -1 : every]


def shift(from_s: float) -> Callable[[Take, float], None]:
    def inject(take: Take, ms: float) -> None:
        samples = take.streams["wrist/color"]
        # Gradually, so that time never runs backwards.
        samples.t_s += ms / 1e3 * np.clip((samples.t_s - from_s) / 0.1, 0, 1)

    return inject


def shift_briefly(take: Take, ms: float) -> None:
    samples = take.streams["wrist/color"]
    ramps = np.minimum(samples.t_s - AT_S, AT_S + ms / 1e3 + 0.1 - samples.t_s) / 0.1
    samples.t_s -= 0.06 * np.clip(ramps, 0, 1)


def clock_error(take: Take, ms: float) -> None:
    take.metadata.hosts = {"pc-2": HostClock(["wrist"], round(ms * 1e6), 100_000)}


def overreach(take: Take, degrees: float) -> None:
    for name in ("arm/state", "arm/command"):
        samples = take.streams[name]
        reach = np.exp(-((samples.t_s - AT_S) ** 2) / 0.05)
        samples.values[:, 4] += reach * (LIMIT_RAD + np.radians(degrees) - samples.values[:, 4])


def jam(take: Take, ms: float) -> None:
    """Told to open, it starts this much later than its reaction time allows."""
    for name, late_s in (("arm/gripper_command", 0), ("arm/gripper", 0.15 + ms / 1e3)):
        samples = take.streams[name]
        samples.values[:, 0] = np.clip(
            (samples.t_s - AT_S - late_s) / 0.3 if late_s else samples.t_s > AT_S, 0, 1
        )


def overlong(take: Take, mads: float) -> None:
    length = LengthBaseline(takes=20, median_s=take.seconds - mads * 1.4826, mad_s=1)
    take.metadata.baselines = replace(take.metadata.baselines, length=length)


def copy_state(take: Take, percent: float) -> None:
    state, command = take.streams["arm/state"], take.streams["arm/command"]
    copied = np.arange(len(state.t_s)) % 100 < percent
    command.values[copied] = state.values[copied]


def hunt(take: Take, percent: float) -> None:
    samples = take.streams["overhead/color"]
    swing = 255 * percent / 200 * np.sin(4 * np.pi * samples.t_s) * (samples.t_s > AT_S)
    samples.values = (samples.values + swing[:, None, None, None]).clip(0, 255).astype(np.uint8)


def misalign(take: Take, px: float) -> None:
    take.metadata.stereo = [StereoPair(["overhead/color", "wrist/color"], px)]


class Fault(NamedTuple):
    name: str
    check: str
    severity: str
    inject: Callable[[Take, float], None] | None
    """None for the lag, which is in the pictures."""
    below: float
    above: float


FAULTS = [
    Fault("interval between two timestamps, µs", "monotonic", "fail", step_back, 1, 0),
    Fault("counted frames lost of 300", "dropped_frames", "fail", lose("wrist/color", 7), 1, 2),
    Fault(
        "uncounted frames lost of 300", "dropped_frames", "fail", lose("overhead/color", 13), 1, 2
    ),
    Fault("gap in the joints, ms", "dropped_frames", "fail", gap("arm/state"), 170, 205),
    Fault("gap in the IMU, ms", "imu_gap", "fail", gap("imu/imu"), 90, 105),
    Fault("black frames", "black_frames", "fail", black, 3, 4),
    Fault("frozen picture, ms", "frozen", "fail", freeze("wrist/color"), 480, 570),
    Fault("frozen joints, ms", "frozen", "fail", freeze_arm, 450, 550),
    Fault("repeated frames, %", "frozen", "review", repeat, 2.5, 6),
    Fault("timestamps late from mid-take, ms", "desync", "fail", shift(AT_S), 24, 42),
    Fault("timestamps early from mid-take, ms", "desync", "fail", shift(AT_S), -24, -42),
    Fault("timestamps late from start-up, ms", "desync", "fail", shift(-9), 24, 42),
    Fault("timestamps early from start-up, ms", "desync", "fail", shift(-9), -24, -42),
    Fault("timestamps 60 ms early for, ms", "desync", "fail", shift_briefly, 350, 700),
    Fault("clock error of a second PC, ms", "desync", "review", clock_error, 9, 11),
    Fault("clock error of a second PC, ms", "desync", "fail", clock_error, 32, 34),
    Fault("pictures behind their timestamps, ms", "measured_lag", "review", None, 28, 38),
    Fault("past a joint limit, degrees", "joint_limits", "review", overreach, 1.5, 2.5),
    Fault("gripper late, ms", "gripper", "review", jam, 150, 230),
    Fault("length, scaled MADs", "episode_length", "review", overlong, 2.9, 3.1),
    Fault("commands copied from the state, %", "action", "review", copy_state, 85, 100),
    Fault("brightness swing at 2 Hz, %", "flicker", "review", hunt, 3, 8),
    Fault("epipolar error, px", "stereo", "fail", misalign, 0.9, 1.1),
]


@lru_cache(1)
def _clean(seed: int) -> Take:
    return simulate(seed)


def _played(take: Take) -> Played:
    with tempfile.TemporaryDirectory() as data:
        return play(take, Path(data))


def trial(fault: Fault, amount: float, seed: int) -> tuple[bool, bool]:
    """Whether the stored verdict names the fault, and whether the live monitor did."""
    take = copy.deepcopy(_clean(seed)) if fault.inject else simulate(seed, lag_s=amount / 1e3)
    if fault.inject:
        fault.inject(take, amount)
    _, qa, live = _played(take)
    key = fault.check, fault.severity
    return key in {(found.check, found.severity) for found in qa.findings}, key in live


def clean_trial(seed: int) -> Played:
    return _played(simulate(seed, *RATES_HZ[seed % len(RATES_HZ)]))
