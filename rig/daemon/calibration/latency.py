"""Measures each camera's delay against the joints, and has the recorder subtract it."""

import asyncio
import time

from rig.daemon.calibration.cameras import arm_states, colour_streams, depth_beside, mode_of
from rig.daemon.calibration.commands import require_idle
from rig.daemon.calibration.requests import CalibrationLatency, CameraLatency, LatencyOutcome
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.monitor import Monitor
from rig.daemon.recorder import RecorderProcess
from rig.episode.calibration import MeasuredLatency
from rig.errors import RigError
from rig.quality.live import camera_lags
from rig.recorder.messages import Report

_MOST_ERROR_MS = 5
_MOST_LATENCY_MS = 1000
_UNCLEAR = (
    "its picture does not follow the joints clearly enough; wave the arm in its view, in uneven "
    "bursts with pauses, and keep all else still"
)


class Latency(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._store = rig[CalibrationStore]
        self._reports: list[Report] | None = None
        self._applying = False
        self._tell_recorder()

    def _tell_recorder(self) -> None:
        self.rig[RecorderProcess].set_latencies(
            {name: self._latency_ms(name) for name in self._store.record.latency}
        )

    def _latency_ms(self, stream: str) -> float:
        return (self._store.record.latency.get(stream) or self.config.streams[stream]).latency_ms

    def on_report(self, report: Report) -> None:
        if self._reports is not None:
            self._reports.append(report)

    def prepare(self, take: OpenTake) -> None:
        if self._applying:
            raise RigError("the cameras' latency is being changed", "start again in a moment")

    @command
    async def measure(self, request: CalibrationLatency) -> LatencyOutcome:
        if not colour_streams(self.config) or not arm_states(self.config.streams):
            raise RigError("a delay is measured between a colour camera and an arm; add both")
        require_idle(self.rig, "measure the latency")
        async with self._store.lock:
            reports = self._reports = []
            try:
                await asyncio.sleep(request.seconds)
            finally:
                self._reports = None
            cameras = await asyncio.to_thread(self._estimate, reports)
            found = {name: camera for name, camera in cameras.items() if not camera.problem}
            if not (request.apply and found):
                return LatencyOutcome(cameras)
            await self._apply(found)
            return LatencyOutcome(cameras, self._store.record.id)

    def _estimate(self, reports: list[Report]) -> dict[str, CameraLatency]:
        """Applies the rule that judges every take to what the recorder measured of the frames."""
        specs, cameras = self.config.streams, {}
        rows = {name: b"".join(report.streams[name].rows for report in reports) for name in specs}
        values = {
            name: b"".join(report.streams[name].values for report in reports) for name in specs
        }
        lags = camera_lags(specs, rows, values)
        for name in colour_streams(self.config):
            if not (lag := lags.get(name)):
                problem = _UNCLEAR if name in lags else "it sends no pictures; see `rig status`"
                cameras[name] = CameraLatency(problem=problem)
                continue
            lag_ms, error_ms = round(float(lag.lag_ms), 1), round(float(lag.error_ms), 1)
            camera = cameras[name] = CameraLatency(lag_ms, error_ms)
            total_ms = round(self._latency_ms(name) + lag_ms, 1)
            if error_ms > _MOST_ERROR_MS or abs(total_ms) > _MOST_LATENCY_MS:
                camera.problem = _UNCLEAR
            elif reports[-1].streams[name].timestamp_given:
                camera.problem = (
                    f"a t_ns that you give is stored as given; subtract {lag_ms:g} ms from it"
                )
            else:
                camera.latency_ms = total_ms
        return cameras

    async def _apply(self, cameras: dict[str, CameraLatency]) -> None:
        shifts_ms, latencies = {}, dict(self._store.record.latency)
        for colour, found in cameras.items():
            for name in (colour, *depth_beside(self.config, colour)):
                shifts_ms[name] = found.lag_ms or 0
                latencies[name] = MeasuredLatency(
                    latency_ms=round(self._latency_ms(name) + shifts_ms[name], 1),
                    error_ms=found.error_ms or 0,
                    mode=mode_of(self.config.streams[name]),
                    t_ns=time.time_ns(),
                    version=2,
                )
        # No take may straddle the change, or carry a record that its timestamps do not follow.
        require_idle(self.rig, "measure the latency, and measure again")
        self._applying = True
        try:
            await self._store.amend(f"latency of {', '.join(cameras)}", {}, latency=latencies)
            self._tell_recorder()
        finally:
            self._applying = False
        self.rig[Monitor].timestamps_moved(shifts_ms)
