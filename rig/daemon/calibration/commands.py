"""Answers the commands that store a fit, take a baseline and run a check."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from rig.daemon.calibration.bumps import BumpDetector
from rig.daemon.calibration.cameras import colour_stream, pair_name
from rig.daemon.calibration.flags import Drifted
from rig.daemon.calibration.gate import CalibrationGate
from rig.daemon.calibration.messages import (
    Baseline,
    Placement,
    RigState,
    RunCheck,
    TakeBaseline,
    TakePlacement,
)
from rig.daemon.calibration.records import CheckOutcome
from rig.daemon.calibration.requests import (
    CalibrationBaseline,
    CalibrationBegin,
    CalibrationPlace,
    CheckCameras,
    StoreFit,
)
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.calibration.worker_client import WorkerClient
from rig.daemon.component import DaemonComponent, RunningRig, command
from rig.daemon.takes import Takes
from rig.episode.calibration import CalibrationRecord
from rig.errors import RigError
from rig.process.messages import Request


class CalibrationCommands(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._store, self._bumps = rig[CalibrationStore], rig[BumpDetector]
        self._placements: list[Placement] = []

    @command
    async def begin(self, request: CalibrationBegin) -> CalibrationRecord:
        require_idle(self.rig, "calibrate")
        self._bumps.pause()
        return self._store.record

    @command
    async def store(self, request: StoreFit) -> str | None:
        streams = [colour_stream(self.config, name) for name in request.streams]
        if stereo := request.stereo:
            kind, fitted_with = "stereo", [stereo.left, stereo.right]
        elif request.hand_eye:
            kind, fitted_with = "hand_eye", [request.hand_eye.intrinsics]
        elif request.intrinsics:
            kind, fitted_with = "intrinsics", [request.intrinsics]
        else:
            raise RigError("there is no fit to store")
        if not len(streams) == len(set(streams)) == len(fitted_with):
            raise RigError(f"{kind} takes {len(fitted_with)} different cameras")
        getattr(request, kind).t_ns = time.time_ns()
        async with self._store.lock:
            cameras, pairs = {}, self._store.record.stereo
            for name, used in zip(streams, fitted_with, strict=True):
                camera = self._store.camera(name)
                if [used.width, used.height] != camera.size:
                    raise RigError(
                        f"the images are {used.width}x{used.height} but {name} records "
                        f"{camera.size[0]}x{camera.size[1]}; calibrate at the resolution that you "
                        "record"
                    )
                cameras[name] = replace(
                    camera,
                    intrinsics=request.intrinsics or camera.intrinsics or used,
                    hand_eye=request.hand_eye or camera.hand_eye,
                )
            if stereo:
                others = [pair for pair in pairs if set(pair.streams) != set(streams)]
                pairs = [*others, replace(stereo, streams=streams)]
            await self._store.amend(f"{kind} of {pair_name(streams)}", cameras, stereo=pairs)
            return self._store.record.id

    async def _ask[Result](self, job: Callable[[RigState], Request[Result]]) -> Result:
        require_idle(self.rig, "check the cameras")
        if not self._store.cameras:
            raise RigError("this rig has no colour camera; add one to its config")
        return await self.rig[WorkerClient].ask(job, self._store.cameras)

    @command
    async def place(self, request: CalibrationPlace) -> dict[str, str]:
        async with self._store.lock:
            self._placements[request.number :] = [placement := await self._ask(TakePlacement)]
        return placement.unseen

    @command
    async def baseline(self, request: CalibrationBaseline) -> CheckOutcome:
        store, earlier = self._store, request.earlier
        async with store.lock:
            if earlier and earlier != len(self._placements):
                raise RigError("the earlier placements are gone; begin again")
            baseline = await self._ask(partial(TakeBaseline, earlier=self._placements[:earlier]))
            flagged = await store.flag({} if request.board_moved else self._moved(baseline))
            cameras = {
                name: replace(store.camera(name), baseline=detection)
                for name, detection in baseline.cameras.items()
            }
            if cameras:
                await store.amend(f"baseline of {', '.join(cameras)}", cameras, rest=baseline.rest)
            check = replace(baseline.against_new.check, trigger="baseline")
            outcome = await store.add_check(check, baseline.against_new.jpeg, cameras)
        return self._concluded(replace(outcome, sent_to_review=flagged + outcome.sent_to_review))

    def _concluded(self, outcome: CheckOutcome) -> CheckOutcome:
        self._bumps.resume()
        return replace(outcome, blocks=self.rig[CalibrationGate].summary().blocks)

    def _moved(self, baseline: Baseline) -> dict[str, Drifted]:
        """A new baseline must not hide that a camera has left the pose that episodes carry."""
        store, moved = self._store, {}
        for name in baseline.cameras:
            drift, latest = baseline.against_old[name], store.check.latest.get(name)
            drift = latest if latest and drift.verdict == "inconclusive" else drift
            if not drift.has_drifted:
                continue
            camera = store.camera(name)
            good_ns = latest.good_ns if latest else camera.baseline.t_ns if camera.baseline else 0
            good_ns = max(good_ns, store.good_ns.get(name, 0))
            found_ns = latest.found_ns if latest else None
            if camera.hand_eye and camera.hand_eye.t_ns < (found_ns or good_ns):
                raise RigError(
                    f"{name} is {drift.displacement_mm:.1f} mm and {drift.rotation_deg:.2f} "
                    "degrees from its old baseline, so its hand-eye no longer holds. Run `rig "
                    "calibrate hand-eye` first; or, if only the board was moved, add --board-moved"
                )
            moved[name] = Drifted((name,), drift.reason, good_ns)
        return moved

    @command
    async def check(self, request: CheckCameras) -> CheckOutcome:
        async with self._store.lock:
            if self._store.cameras and not self._store.baselined:
                raise RigError(
                    "there is no baseline to compare with; put the board in its place and run "
                    "`rig calibrate baseline`"
                )
            checked = await self._ask(RunCheck)
            outcome = await self._store.add_check(checked.check, checked.jpeg)
        return self._concluded(outcome)


def require_idle(rig: RunningRig, action: str) -> None:
    if rig[Takes].running:
        raise RigError("a take is recording", f"stop it before you {action}")
