"""A rig's calibration in force, its last check and its last override."""

import asyncio
import logging
import time
from collections.abc import Container, Mapping

from msgspec.structs import asdict, replace

from rig.calibration.results import worst
from rig.daemon.calibration import records
from rig.daemon.calibration.cameras import checked_cameras, in_force, pair_name, uncalibrated
from rig.daemon.calibration.flags import Drifted, flag_since
from rig.daemon.calibration.records import Check, CheckOutcome, Override
from rig.daemon.calibration.state import carried_on
from rig.daemon.component import DaemonComponent, RunningRig
from rig.daemon.operator.operators import Operators
from rig.episode.calibration import CalibrationRecord, CameraCalibration, Record
from rig.errors import DamagedError
from rig.storage import durable

log = logging.getLogger(__name__)


def _only[Value](by_name: Mapping[str, Value], names: Container[str]) -> dict[str, Value]:
    return {name: value for name, value in by_name.items() if name in names}


class CalibrationStore(DaemonComponent):
    """The rig's records. Hold `lock` from looking at the rig until the result is written."""

    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._data = self.config.rig.data
        self.lock = asyncio.Lock()
        self.damaged: dict[type[Record], str] = {}
        self.good_ns: dict[str, int] = {}
        """When a quick check between takes last saw each camera in place."""
        self.check, self._override = self._newest(Check) or Check(), self._newest(Override)
        self._adopt(self._newest(CalibrationRecord) or CalibrationRecord())

    def _newest[Kind: Record](self, kind: type[Kind]) -> Kind | None:
        try:
            return records.newest(self._data, kind, self.config.rig.id)
        except (DamagedError, OSError) as error:
            self.damaged[kind] = str(error)
            return None

    def _adopt(self, record: CalibrationRecord) -> None:
        self.record = in_force(record, self.config)
        self.cameras = checked_cameras(self.config, self.record)
        self.baselined = [name for name in self.cameras if self.record.camera(name).baseline]
        depths = [camera.depth for camera in self.cameras.values() if camera.depth]
        self.streams_of: dict[str, tuple[str, ...]] = {
            name: (name,) for name in (*self.cameras, *depths)
        }
        """By each camera, depth stream and stereo pair that is checked."""
        for pair in self.record.stereo:
            if self.cameras.keys() >= set(pair.streams):
                self.streams_of[pair_name(pair.streams)] = tuple(pair.streams)
        self.check.latest = _only(self.check.latest, self.streams_of)
        self.check.inconclusive = _only(self.check.inconclusive, self.streams_of)

    @property
    def drifted(self) -> dict[str, Drifted]:
        return {
            name: Drifted(self.streams_of[name], result.reason, result.good_ns)
            for name, result in self.check.latest.items()
            if result.has_drifted
        }

    @property
    def override(self) -> Override | None:
        """The last override, if it was given for the present state, however long ago."""
        last, check = self._override, self.check
        return (
            last if last and (last.check_id == check.id or last.id == check.override_id) else None
        )

    def camera(self, stream: str) -> CameraCalibration:
        return self.record.cameras.get(stream) or uncalibrated(self.config, stream)

    async def _write[Kind: Record](self, record: Kind) -> Kind:
        signed = replace(record, rig=self.config.rig.id, by=self.rig[Operators].name)
        stored = await asyncio.to_thread(records.write, self._data, signed)
        self.damaged.pop(type(record), None)
        return stored

    async def amend(
        self, change: str, cameras: dict[str, CameraCalibration], **parts: object
    ) -> None:
        """Puts a new record in force, with these `cameras`, and with other `parts` replaced."""
        record = replace(
            self.record,
            t_ns=time.time_ns(),
            parent=self.record.id,
            change=change,
            conventions=records.CONVENTIONS,
            cameras=self.record.cameras | cameras,
            **parts,
        )
        self._adopt(await self._write(record))
        log.info("calibration %s: %s", self.record.id, change)

    async def add_check(
        self, check: Check, jpeg: bytes, renewed: Container[str] = ()
    ) -> CheckOutcome:
        """Stores a check. Earlier results of the cameras with a `renewed` baseline are over."""
        check.t_ns, check.calibration_id = time.time_ns(), self.record.id
        check.verdict = worst(result.verdict for result in check.results.values())
        # Only a new failure, or a whole check that passes, ends an override.
        passed = check.verdict == "pass" and check.trigger != "between takes"
        if self.override and not passed and check.verdict != "fail":
            check.override_id = self.override.id
        latest = {name: result for name, result in self.check.latest.items() if name not in renewed}
        previous = replace(self.check, latest=latest)
        check = self.check = await self._write(carried_on(previous, check, self.good_ns))
        log.info("calibration check %s (%s): %s", check.id, check.trigger, check.verdict)
        outcome = CheckOutcome(**asdict(check), sent_to_review=await self.flag(self.drifted))
        if jpeg:
            path = records.picture_path(self._data, check)
            await asyncio.to_thread(durable.replace_file, path, jpeg, durable.READ_ONLY)
            outcome.picture = str(path)
        return outcome

    async def flag(self, drifted: dict[str, Drifted]) -> list[str]:
        return await asyncio.to_thread(flag_since, self._data, drifted)

    async def add_override(self, reason: str) -> None:
        self._override = await self._write(Override(reason, self.check.id))
