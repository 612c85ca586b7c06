"""Measures each camera's delay against the joints, and has the recorder take it off the stamps."""

import asyncio
import contextlib
import time
from typing import Annotated

from pydantic import Field

from rig.config import Config
from rig.daemon.calibration.cameras import arm_states, colour_streams, depth_beside, mode_of
from rig.daemon.calibration.component import require_idle
from rig.daemon.calibration.records import Entry
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.component import Command, DaemonComponent, OpenTake
from rig.daemon.monitor import Monitor
from rig.daemon.takes import Takes
from rig.errors import RigError
from rig.process.link import Message
from rig.process.supervisor import Child
from rig.quality.evidence import TakeSignals
from rig.quality.findings import Measure
from rig.quality.live import Window
from rig.quality.whole_take import measured_lag

_MOST_ERROR_MS = 5
_MOST_LATENCY_MS = 1000
_UNCLEAR = (
    "its picture does not follow the joints clearly enough; wave the arm in its view, in uneven "
    "bursts with pauses, and keep all else still"
)


def recorder_streams(config: Config, record: Entry) -> dict[str, Entry]:
    """The declarations, with measured latencies in place of the config's."""
    measured = {name: {"latency_ms": it["latency_ms"]} for name, it in record["latency"].items()}
    return {name: it.to_json() | measured.get(name, {}) for name, it in config.streams.items()}


class Latency(DaemonComponent):
    def __init__(
        self,
        config: Config,
        ledger: CalibrationStore,
        takes: Takes,
        monitor: Monitor,
        recorder: Child,
        streams: dict[str, Entry],
    ) -> None:
        """`streams` is part of the set-up that a restarted recorder gets."""
        self._config, self._ledger, self._takes = config, ledger, takes
        self._monitor, self._recorder, self._streams = monitor, recorder, streams
        self._reports: list[Message] | None = None
        self._applying = False

    def on_report(self, report: Message) -> None:
        if self._reports is not None:
            self._reports.append(report["streams"])

    def commands(self) -> dict[str, Command]:
        return {"calibration_latency": self.measure}

    async def measure(
        self, seconds: Annotated[float, Field(ge=4, le=60)] = 20, apply: bool = True
    ) -> Entry:
        specs = self._config.streams
        if not colour_streams(self._config) or not arm_states(specs.items()):
            raise RigError("a delay is measured between a colour camera and an arm; add both")
        require_idle(self._takes, "measure the latency")
        async with self._ledger.lock:
            reports = self._reports = []
            try:
                await asyncio.sleep(seconds)
            finally:
                self._reports = None
            cameras = await asyncio.to_thread(self._estimate, reports)
            found = {name: it for name, it in cameras.items() if not it["problem"]}
            if apply and found:
                await self._apply(found)
        return {"cameras": cameras, "id": self._ledger.record["id"] if apply and found else None}

    def _estimate(self, reports: list[Message]) -> dict[str, Entry]:
        """By the rule that judges every take, on what the recorder measured of the raw frames."""
        traces = {}
        for name, spec in self._config.streams.items():
            window = Window(name, spec)
            joined = {key: b"".join(it[name][key] for it in reports) for key in ("rows", "values")}
            window.add(joined | {"info": {}})
            traces[name] = window.trace(0)
        attrs = {"origin": self._config.origin}
        measures: dict[str, Entry] = {name: {} for name in traces}
        for said in measured_lag(
            TakeSignals(traces, 0, 0, self._config.sections.quality, {}, attrs)
        ):
            if isinstance(said, Measure):
                measures[said.stream][said.name] = round(said.value, 1)
        cameras = {}
        for name in colour_streams(self._config):
            lag_ms, error_ms = (measures[name].get(key) for key in ("lag_ms", "lag_error_ms"))
            total_ms = round(self._streams[name].get("latency_ms", 0) + (lag_ms or 0), 1)
            problem = None
            if not len(traces[name]):
                problem = "it sends no pictures; see `rig status`"
            elif error_ms is None or error_ms > _MOST_ERROR_MS or abs(total_ms) > _MOST_LATENCY_MS:
                problem = _UNCLEAR
            elif reports[-1][name]["stamp_given"]:
                problem = f"a t_ns that you give is stored as given; subtract {lag_ms:g} ms from it"
            figures = {"lag_ms": lag_ms, "error_ms": error_ms, "problem": problem}
            cameras[name] = figures | {"latency_ms": None if problem else total_ms}
        return cameras

    async def _apply(self, cameras: dict[str, Entry]) -> None:
        shifts_ms, latencies = {}, {}
        for colour, found in cameras.items():
            for name in (colour, *depth_beside(self._config, colour)):
                shifts_ms[name] = found["lag_ms"]
                latencies[name] = {
                    "latency_ms": round(
                        self._streams[name].get("latency_ms", 0) + found["lag_ms"], 1
                    ),
                    "error_ms": found["error_ms"],
                    "mode": mode_of(self._config.streams[name]),
                    "t_ns": time.time_ns(),
                }
        # No take may straddle the change, or carry a record that its stamps do not follow.
        require_idle(self._takes, "measure the latency, and measure again")
        self._applying = True
        try:
            latency = self._ledger.record["latency"] | latencies
            await self._ledger.amend(f"latency of {', '.join(cameras)}", {}, latency=latency)
            self._streams |= recorder_streams(self._config, self._ledger.record)
            by_stream = {name: it["latency_ms"] for name, it in latencies.items()}
            with contextlib.suppress(RigError):  # a new recorder gets them with its set-up
                await self._recorder.ask({"do": "latency", "streams": by_stream})
        finally:
            self._applying = False
        self._monitor.restamped(shifts_ms)

    def prepare(self, take: OpenTake) -> None:
        if self._applying:
            raise RigError("the cameras' latency is being changed; start again in a moment")
