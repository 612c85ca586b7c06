"""The `sim` driver: one part of a simulated rig whose arm picks up a block and puts it down."""

import random
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import Field, model_validator

from rig.driver import Facts, Origin
from rig.drivers.simulated.faults import Fault
from rig.drivers.simulated.pacer import PacedDriver
from rig.drivers.simulated.tracks import Sampled, Track
from rig.settings import AnyCase
from rig.streams import MAX_SIDE_PX, Rate, StreamSpec

JOINT_NAMES = ["pan", "lift", "elbow", "wrist_flex", "wrist_roll"]
COMMAND_AFTER_NS = 200_000
"""A teleoperation loop reads the state, and then sends its command."""

Side = Annotated[int, Field(ge=16, le=MAX_SIDE_PX)]


class Sim(PacedDriver):
    part: Annotated[Literal["overhead", "wrist", "arm"], AnyCase] = "overhead"
    seed: int = Field(default=0, ge=0)
    """Parts with one seed show one scene."""
    rate_hz: Rate | None = None
    width: Side = 640
    height: Side = 480
    depth: bool = True
    board: bool = False
    """A calibration board in view: on the table, or for the wrist camera on the gripper."""

    @model_validator(mode="after")
    def _arm_has_no_picture(self) -> Self:
        stray = sorted(self.model_fields_set & {"width", "height", "depth", "board"})
        if self.part == "arm" and stray:
            raise ValueError(f"the arm has no {' or '.join(stray)}; only a camera does")
        return self

    @property
    def origin(self) -> Origin:
        return "simulated"

    @property
    def _rate_hz(self) -> float:
        return self.rate_hz or (100 if self.part == "arm" else 30)

    def declare(self) -> dict[str, StreamSpec]:
        spec = partial(StreamSpec, rate_hz=self._rate_hz, time_source="device")
        if self.part == "arm":
            joints = spec(kind="joints", names=JOINT_NAMES, unit="rad")
            specs = {"state": joints, "command": joints, "pose": spec(kind="pose")}
            return specs | dict.fromkeys(("gripper", "gripper_command"), spec(kind="gripper"))
        specs = {"color": spec(kind="color", width=self.width, height=self.height)}
        if self.depth:
            specs["depth"] = spec(kind="depth", width=self.width, height=self.height, scale_m=0.001)
        return specs

    def objection(self, fault: Fault) -> str | None:
        return None if fault.kind == "bump" and self.part != "arm" else super().objection(fault)

    def _bump(self, at_ns: int) -> tuple[float, float]:
        bumps = [fault for fault in self._faults if fault.kind == "bump" and fault.covers(at_ns)]
        return sum(bump.mm for bump in bumps), sum(bump.deg for bump in bumps)

    def facts(self) -> list[Facts]:
        if self.part == "arm":
            return []
        from rig.drivers.simulated.camera import intrinsics

        own = intrinsics(self.part == "wrist", self.width, self.height)
        return [
            Facts(channel, {"intrinsics": msgspec.to_builtins(own)}) for channel in self.declare()
        ]

    def tracks(self, stack: ExitStack) -> dict[str, Track]:
        period_ns = round(1e9 / self._rate_hz)
        phase_ns = random.Random(f"{self.seed}/{self.part}").randrange(period_ns)
        samplers = self._arm() if self.part == "arm" else self._camera(period_ns)
        return {
            channel: Sampled(period_ns, phase_ns + COMMAND_AFTER_NS * ("command" in channel), at)
            for channel, at in samplers.items()
        }

    def _arm(self) -> dict[str, Callable[[int], Any]]:
        from rig.drivers.simulated import arm

        actual = lru_cache(1)(lambda at_ns: arm.actual(self.seed, at_ns / 1e9))
        commanded = lru_cache(1)(lambda at_ns: arm.commanded(self.seed, at_ns / 1e9))
        return {
            "state": lambda at_ns: actual(at_ns).joints,
            "gripper": lambda at_ns: [actual(at_ns).opening],
            "pose": lambda at_ns: arm.flange_pose(actual(at_ns).joints),
            "command": lambda at_ns: commanded(at_ns).joints,
            "gripper_command": lambda at_ns: [commanded(at_ns).opening],
        }

    def _camera(self, period_ns: int) -> dict[str, Callable[[int], Any]]:
        from rig.drivers.simulated.camera import Camera

        camera = Camera(
            self.part == "wrist", self.width, self.height, self.seed, self.depth, self.board
        )
        capture = lru_cache(1)(
            lambda at_ns: camera.capture(at_ns / 1e9, at_ns // period_ns, self._bump(at_ns))
        )
        color = {"color": lambda at_ns: capture(at_ns)["color"]}
        return color | ({"depth": lambda at_ns: capture(at_ns)["depth"]} if self.depth else {})
