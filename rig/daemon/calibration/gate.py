"""Refuses takes while the drift check has failed or expired, and notes it in each episode."""

import asyncio
import logging
import time
from typing import Literal, get_args

import msgspec

from rig.catalog.episode import Episode
from rig.control.requests import CalibrationOverride
from rig.control.status import CalibrationStatus, CameraDrift, Status
from rig.daemon.calibration.bumps import BumpDetector
from rig.daemon.calibration.cameras import pair_name, settings_of
from rig.daemon.calibration.flags import flag
from rig.daemon.calibration.state import (
    Problem,
    State,
    age_text,
    drift_problems,
    expiry,
    has_expired,
)
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.component import (
    Alert,
    DaemonComponent,
    OpenTake,
    RunningRig,
    command,
)
from rig.daemon.operator.operators import Operators
from rig.daemon.takes import Takes
from rig.episode.metadata import CalibrationCheck, StereoPair
from rig.errors import RigError

log = logging.getLogger(__name__)
_BLOCKING = ("failed", "expired")


class CalibrationGate(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._store, self._gates = rig[CalibrationStore], bool(self.config.sections.calibration)
        self._valid_s = settings_of(self.config).valid_hours * 3600

    async def run(self) -> None:
        # The last daemon may have died between a check and its labels.
        async with self._store.lock:
            await self._store.flag(self._store.drifted)

    def _block_s(self) -> float:
        """Returns for how long the operator's block, or else a policy's take, has been running."""
        block, take = self.rig[Operators].timer(), self.rig[Takes].running
        take_s = (time.monotonic_ns() - take.start_mono_ns) / 1e9 if take else 0.0
        return max(take_s, block.in_s if block else 0.0)

    def _age_s(self) -> float | None:
        checked_ns = self._store.check.checked_ns
        return (time.time_ns() - checked_ns) / 1e9 if checked_ns else None

    def _problems(self) -> list[Problem]:
        """Returns the worst first."""
        store = self._store
        problems = drift_problems(store.check)
        if self._gates:
            problems += expiry(self._age_s(), bool(store.baselined), self._valid_s, self._block_s())
        remedy = "restore it from a copy and restart the rig, or measure again"
        problems += [Problem("warning", text, remedy) for text in store.damaged.values()]
        return sorted(problems, key=lambda problem: get_args(State).index(problem.state))

    def _override_reason(self) -> str | None:
        if not (override := self._store.override):
            return None
        age_s = (time.time_ns() - override.t_ns) / 1e9
        return None if has_expired(age_s, self._valid_s, self._block_s()) else override.reason

    def alerts(self) -> list[Alert]:
        alerts, override = [], self._override_reason()
        for state, text, remedy, subject in self._problems():
            streams = self._store.streams_of[subject] if subject else ()
            blocks = self._gates and state in _BLOCKING and not override
            if blocks:
                remedy += ", or `rig calibrate override REASON`"
            elif self._gates and state in _BLOCKING:
                text += f" (overridden: {override})"
            loud = (blocks and state == "failed") or self.rig[BumpDetector].is_news(subject)
            severity: Literal["fault", "warning"] = "fault" if loud else "warning"
            alerts.append(Alert("calibration", severity, text, remedy, streams, blocks))
        return alerts

    def summary(self) -> CalibrationStatus:
        store, problems, age_s = self._store, self._problems(), self._age_s()
        if problems:
            state, text = problems[0].state, problems[0].text
        elif age_s is None:
            state, text = "none", "the cameras have not been checked"
        else:
            state, text = "ok", f"the cameras were in place {age_text(age_s)} ago"
        override = self._override_reason() if state in _BLOCKING else None
        return CalibrationStatus(
            state,
            text,
            age_s=age_s and round(age_s, 1),
            check_id=store.check.id,
            override=override,
            blocks=self._gates and state in _BLOCKING and not override,
            calibration_id=store.record.id,
            cameras={
                name: CameraDrift(result.verdict, result.displacement_mm, result.rotation_deg)
                for name, result in store.check.latest.items()
                if name in store.cameras
            },
        )

    def fill_status(self, status: Status) -> None:
        status.calibration = self.summary()

    def prepare(self, take: OpenTake) -> None:
        record, metadata = self._store.record, take.metadata
        metadata.calibration_id = record.id
        metadata.calibration = record if record.id else None
        metadata.calibration_check = msgspec.convert(
            self.summary(), CalibrationCheck, from_attributes=True
        )
        for pair in record.stereo:
            last = self._store.check.latest.get(pair_name(pair.streams))
            error_px = last.epipolar_px if last and last.t_ns > pair.t_ns else None
            metadata.stereo.append(StereoPair(pair.streams, error_px))

    async def judge(self, episode: Episode) -> None:
        if drifted := self._store.drifted:
            await asyncio.to_thread(flag, episode, drifted)

    @command
    async def override(self, request: CalibrationOverride) -> CalibrationStatus:
        async with self._store.lock:
            if not self.summary().blocks:
                raise RigError("the calibration refuses no take, so there is nothing to override")
            await self._store.add_override(request.reason)
        log.warning("the calibration check is overridden: %s", request.reason)
        return self.summary()
