"""What Feetech and Dynamixel arms share: named motors, LeRobot's calibration, and the streams."""

import math
from abc import abstractmethod
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from rig.clock.fit import ClockFit
from rig.driver import DeviceError, Facts, Readings
from rig.drivers.link import Link, readings
from rig.drivers.polling import PolledDriver, Query, Replies
from rig.errors import RigError
from rig.settings import ConfigPath, problems
from rig.streams import StreamSpec, TimeSource

RAD_PER_COUNT = math.tau / 4096
_MAX_CALIBRATION_BYTES = 1 << 20

MotorId = Annotated[int, Field(ge=0, le=252)]


class Motor(BaseModel):
    """An entry of a LeRobot calibration file."""

    id: MotorId
    drive_mode: int
    homing_offset: int
    range_min: int
    range_max: int


class Setup(NamedTuple):
    """What a servo's permanent registers say."""

    model: int
    homing_offset: int
    rad_s_per_count: float
    load_meaning: str


class State(NamedTuple):
    """A servo's state in its own counts, except that the load is in its stream's unit."""

    position: int
    velocity: int
    load: float
    goal: int
    error_flags: int
    clock_ns: int | None = None


def read_calibration(path: Path) -> dict[str, Motor]:
    remedy = "give the file that lerobot-calibrate wrote for this arm"
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_CALIBRATION_BYTES)
        return TypeAdapter(dict[str, Motor]).validate_json(text)
    except OSError as error:
        raise RigError(f"cannot read {path}: {error.strerror}; {remedy}") from error
    except ValidationError as error:
        if {("motor_names",), ("calib_mode",)} <= {item["loc"] for item in error.errors()}:
            raise RigError(
                f"{path} has the layout of LeRobot before mid-2025, whose offsets mean something "
                "else; calibrate the arm again with lerobot-calibrate, and give the new file"
            ) from error
        problem = problems(error, Motor)[0].removeprefix(": ")
        raise RigError(f"{path} is no motor calibration ({problem}); {remedy}") from error


class ServoBus(PolledDriver):
    baud: int = Field(default=1_000_000, ge=9600, le=12_000_000)
    calibration: ConfigPath | None = None
    motors: dict[str, MotorId] = Field(default={}, max_length=64)
    """Ids by name, in the order of the columns; by default those of the calibration."""

    setup_registers: ClassVar[range]
    state_registers: ClassVar[range]
    load_unit: ClassVar[str]
    clock_wrap_ns: ClassVar[int | None] = None
    inverts_itself: ClassVar[bool]
    """Whether a servo applies its drive mode to what it reports."""

    @abstractmethod
    def sync_read(self, ids: list[int], address: int, size: int) -> Query:
        """Builds a query whose replies are each a servo's error byte and then its registers."""

    @abstractmethod
    def setup_of(self, reply: bytes) -> Setup: ...

    @abstractmethod
    def state_of(self, reply: bytes) -> State: ...

    @cached_property
    def _calibrated(self) -> dict[str, Motor]:
        return read_calibration(self.calibration) if self.calibration else {}

    @cached_property
    def _ids(self) -> dict[str, int]:
        ids = self.motors or {name: motor.id for name, motor in self._calibrated.items()}
        if not ids:
            raise RigError("give `calibration`, or `motors = { shoulder = 1, elbow = 2 }`")
        if len(set(ids.values())) < len(ids):
            raise RigError("two motors have the same id; give each its own")
        if self.calibration and (absent := [name for name in ids if name not in self._calibrated]):
            raise RigError(f"{self.calibration} has no motor {absent[0]!r}; correct `motors`")
        return ids

    def _query(self, registers: range, attempt: int) -> Query:
        return self.sync_read(list(self._ids.values()), registers.start, len(registers) + attempt)

    def streams(self) -> dict[str, StreamSpec]:
        self.check_rate(self._query(self.state_registers, 0))
        source: TimeSource = "device" if self.clock_wrap_ns else "arrival"
        spec = partial(self.spec, names=list(self._ids), time_source=source)
        return {
            "state": spec(kind="joints", unit="rad"),
            "velocity": spec(kind="vector", unit="rad/s"),
            "load": spec(kind="vector", unit=self.load_unit),
            # Nothing commands a bus that the rig owns, so this must not pass for an action.
            "goal": spec(kind="vector", unit="rad", role="state"),
        }

    def converse(self, link: Link) -> Readings:
        answer = yield from self.poll(link, partial(self._query, self.setup_registers), 0)
        setups = self._setups(answer.replies)
        calibration = {name: motor.model_dump() for name, motor in self._calibrated.items()}
        yield Facts("state", {"models": [s.model for s in setups], "calibration": calibration})
        reach = {name: (m.range_max - m.range_min) / 2 for name, m in self._calibrated.items()}
        limits = {name: [-n * RAD_PER_COUNT, n * RAD_PER_COUNT] for name, n in reach.items()}
        yield Facts("state", {"limits": limits})
        yield Facts("load", {"meaning": [setup.load_meaning for setup in setups]})

        axes = [self._axis(name) for name in self._ids]
        query_for = cache(partial(self._query, self.state_registers))
        fit, reported = ClockFit(self.clock_wrap_ns), None
        while True:
            answer = yield from self.poll(link, query_for, answer.slot + 1)
            states = [self.state_of(answer.replies[motor]) for motor in self._ids.values()]
            if (flags := [state.error_flags for state in states]) != reported:
                yield Facts("state", {"error_flags": (reported := flags)})
            rows = [
                (
                    sign * (state.position - zero) * RAD_PER_COUNT,
                    sign * state.velocity * setup.rad_s_per_count,
                    sign * state.load,
                    sign * (state.goal - zero) * RAD_PER_COUNT,
                )
                for state, setup, (zero, sign) in zip(states, setups, axes, strict=True)
            ]
            columns = zip(*rows, strict=True)
            values = dict(zip(("state", "velocity", "load", "goal"), columns, strict=True))
            clock_ns, mono_ns = states[0].clock_ns, answer.mono_ns
            if clock_ns is not None:
                mono_ns = fit.map(clock_ns, answer.first_arrival_ns)
            yield from readings(values, mono_ns, answer.slot, clock_ns)

    def _setups(self, replies: Replies) -> list[Setup]:
        setups = {name: self.setup_of(replies[motor]) for name, motor in self._ids.items()}
        for name, setup in setups.items():
            motor = self._calibrated.get(name)
            if motor and motor.homing_offset != setup.homing_offset:
                raise DeviceError(
                    f"{name!r} has the homing offset {setup.homing_offset}, but {self.calibration} "
                    f"says {motor.homing_offset}: the file is old, or another arm's. Check `port` "
                    "and `calibration`, or run lerobot-calibrate"
                )
        return list(setups.values())

    def _axis(self, name: str) -> tuple[float, int]:
        """Returns the count at zero radians and the direction; the servo applies its offset."""
        motor = self._calibrated.get(name)
        if motor is None:
            return 2048, 1
        inverted = motor.drive_mode and not self.inverts_itself
        return (motor.range_min + motor.range_max) / 2, -1 if inverted else 1
