"""All that a rule sees of a take.

The live monitor fills this from the recorder's reports, and `rig check` from a stored episode.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import Baselines
from rig.episode.reader import EpisodeReader
from rig.quality.control_loop import ControlLoop, control_loop
from rig.quality.limits import Profile
from rig.quality.series import Floats
from rig.quality.trace import Trace


@dataclass
class TakeSignals:
    traces: dict[str, Trace]
    from_s: float
    to_s: float
    profile: Profile
    metadata: EpisodeMetadata
    episode: EpisodeReader | None = None
    """None for the last seconds of a running rig."""

    @property
    def baselines(self) -> Baselines:
        return self.metadata.baselines

    @property
    def is_second_hand(self) -> bool:
        """Whether it has been through another recorder, whose codec may repeat a still scene."""
        return self.metadata.origin in ("replayed", "imported")

    def of_kind(self, *kinds: str) -> Iterator[Trace]:
        return (trace for trace in self.traces.values() if trace.spec.kind in kinds and len(trace))

    @property
    def paced(self) -> list[Trace]:
        return [trace for trace in self.traces.values() if trace.spec.rate_hz]

    @property
    def commands(self) -> list[Trace]:
        return [trace for trace in self.traces.values() if trace.spec.role == "command"]

    @cached_property
    def joint_states(self) -> list[Trace]:
        """What shows how the robot moved: joints and grippers, or else poses."""
        states = (self.of_kind("joints", "gripper"), self.of_kind("pose"))
        found = ([trace for trace in traces if trace.spec.role == "state"] for traces in states)
        return next(filter(None, found), [])

    def arm_moved(self, from_s: float, to_s: float) -> float:
        """Returns how far the robot moved in that time, in `noticeable` moves."""
        return max((state.moved(from_s, to_s) for state in self.joint_states), default=0)

    @cached_property
    def loops(self) -> list[ControlLoop]:
        """Each command with the state that it drives, unless another drives those joints too."""
        is_imported = self.metadata.origin == "imported"
        found = (control_loop(command, self.traces, is_imported) for command in self.commands)
        loops = [loop for loop in found if loop]
        # A policy and an operator may take turns, and then neither is followed throughout.
        drivers = Counter(joint for loop in loops for joint in loop.driven)
        return [loop for loop in loops if all(drivers[joint] == 1 for joint in loop.driven)]

    @cached_property
    def arm_loops(self) -> list[ControlLoop]:
        """The loops of arms rather than grippers, once they are long enough to model."""
        return [loop for loop in self.loops if loop.state.of_the_arm.any() and loop.can_be_fitted]

    def limits_of(self, trace: Trace) -> Floats:
        """Returns a low and a high for each column, or infinities."""
        known = dict(trace.spec.urdf_limits)  # later sources outrank earlier ones
        # A motor calibration binds no command: the servo itself stops at it.
        if trace.spec.role == "state":
            known |= trace.info.get("limits", {})
        known |= trace.spec.limits
        return np.array([known.get(name, (-np.inf, np.inf)) for name in trace.spec.names], float).T
