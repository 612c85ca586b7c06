"""Plays tracks in real time, with faults: the part that `sim` and `replay` share."""

import time
from abc import abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pydantic import PrivateAttr, ValidationError

from rig.driver import DeviceError, Driver, Facts, Reading, Readings
from rig.drivers.simulated.faults import Fault
from rig.drivers.simulated.tracks import Track
from rig.errors import RigError
from rig.settings import problems
from rig.streams import StreamSpec

# As in a device whose buffer is full, samples that have waited this long for the CPU are lost.
MAX_LATE_NS = 250_000_000
MAX_NAP_NS = 50_000_000


@dataclass
class _Cursor:
    channel: str
    track: Track
    is_image: bool
    index: int
    last_due_ns: int = -1
    last_value: Any = None


class PacedDriver(Driver):
    faults: tuple[Fault, ...] = ()

    _epoch_ns: int = PrivateAttr(default_factory=time.monotonic_ns)
    _faults: list[Fault] = PrivateAttr(default_factory=list)
    _specs: dict[str, StreamSpec] = PrivateAttr(default_factory=dict)

    @abstractmethod
    def declare(self) -> dict[str, StreamSpec]:
        """Returns the streams by channel name."""

    @abstractmethod
    def tracks(self, stack: ExitStack) -> dict[str, Track]:
        """Opens a track for each channel, and puts whatever must be closed on `stack`."""

    def facts(self) -> list[Facts]:
        return []

    def objection(self, fault: Fault) -> str | None:
        """Says why this device cannot have the fault, if it cannot."""
        if fault.kind == "bump":
            return "only a simulated camera can be bumped"
        return fault.objection(self._specs)

    def model_post_init(self, context: Any) -> None:
        self._faults = list(self.faults)

    def streams(self) -> dict[str, StreamSpec]:
        specs = self._specs = self._specs or self.declare()
        for number, fault in enumerate(self.faults):
            if fault.kind == "clear":
                raise RigError(f"faults.{number}: clear is for a running rig; end one with for_s")
            if objection := self.objection(fault):
                raise RigError(f"faults.{number}: {objection}")
        return specs

    def joined(self, epoch_mono_ns: int) -> None:
        self._epoch_ns = epoch_mono_ns

    def inject(self, fault: dict[str, Any]) -> None:
        try:
            parsed = Fault.model_validate(fault)
        except ValidationError as error:
            raise DeviceError("; ".join(problems(error, Fault, "fault"))) from None
        self.streams()
        if objection := self.objection(parsed):
            raise DeviceError(objection)
        if parsed.kind == "clear":
            self._faults.clear()
        else:
            now_s = (time.monotonic_ns() - self._epoch_ns) / 1e9
            self._faults.append(parsed.model_copy(update={"at_s": now_s + parsed.at_s}))

    def read(self) -> Readings:
        epoch_ns, faults = self._epoch_ns, self._faults
        _act_out_device_faults(faults, epoch_ns)
        with ExitStack() as stack:
            specs, tracks = self.streams(), self.tracks(stack)
            yield from self.facts()
            start_ns = time.monotonic_ns() - epoch_ns
            cursors = [
                _Cursor(channel, track, specs[channel].is_image, track.first_from(start_ns))
                for channel, track in tracks.items()
            ]
            cursors.sort(key=lambda cursor: cursor.is_image)  # in a tie, joints wait for no frame
            while True:
                _act_out_device_faults(faults, epoch_ns)
                yield _step(cursors, faults, epoch_ns)


def _in_force(faults: list[Fault], channel: str | None, at_ns: int) -> list[Fault]:
    return [fault for fault in faults if fault.hits(channel) and fault.covers(at_ns)]


def _act_out_device_faults(faults: list[Fault], epoch_ns: int) -> None:
    while kinds := {f.kind for f in _in_force(faults, None, time.monotonic_ns() - epoch_ns)}:
        if "disconnect" in kinds:
            raise DeviceError("disconnected by an injected fault")
        if "hang" not in kinds:
            return
        time.sleep(MAX_NAP_NS / 1e9)


def _next_of(cursor: _Cursor, faults: list[Fault]) -> tuple[int, list[Fault]]:
    """Returns when the channel's next sample is due, and the faults that it has."""
    due_ns = cursor.track.due_ns(cursor.index)
    if active := _in_force(faults, cursor.channel, due_ns):
        due_ns = cursor.track.due_ns(cursor.index, sum(fault.lag_ns for fault in active))
    return due_ns, active


def _step(cursors: list[_Cursor], faults: list[Fault], epoch_ns: int) -> Reading | None:
    """Waits for the next sample of any channel, but never for long."""
    due_ns, active, cursor = min(
        ((*_next_of(cursor, faults), cursor) for cursor in cursors), key=lambda item: item[0]
    )
    now_ns = time.monotonic_ns() - epoch_ns
    if due_ns > now_ns:
        time.sleep(min(due_ns - now_ns, MAX_NAP_NS) / 1e9)
        if due_ns - now_ns > MAX_NAP_NS:
            return None
    index = cursor.index
    cursor.index += 1
    if now_ns - due_ns > MAX_LATE_NS:
        newest = cursor.track.first_from(now_ns) - 1
        if newest > index:
            cursor.index = newest
            return None
    # Where a lag begins or ends in an uneven recording, a sample can fall before the last one.
    if due_ns <= cursor.last_due_ns or any(fault.loses(index) for fault in active):
        return None
    cursor.last_due_ns = due_ns

    kinds = {fault.kind for fault in active}
    if "freeze" not in kinds or cursor.last_value is None:
        cursor.last_value = cursor.track.value(index, sum(fault.lag_ns for fault in active))
    value = cursor.last_value * 0 if "black" in kinds and cursor.is_image else cursor.last_value
    timestamp_ns = due_ns + sum(fault.timestamp_error_ns(due_ns) for fault in active)
    return Reading(cursor.channel, value, epoch_ns + timestamp_ns, timestamp_ns, index)
