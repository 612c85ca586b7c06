"""Builds the components that do not find one another through the running rig yet."""
# mypy: ignore-errors

import importlib.util
import inspect

import msgspec

from rig.daemon import monitor
from rig.daemon.component import EXIT_GRACE_S, DaemonComponent
from rig.daemon.devices import Devices
from rig.daemon.operator.operators import Operators
from rig.daemon.recorder import RecorderProcess
from rig.daemon.takes import Takes


def as_dict(report):
    streams = {
        name: msgspec.structs.asdict(news) | {"stamp_given": news.timestamp_given}
        for name, news in report.streams.items()
    }
    return {"mono_ns": report.mono_ns, "streams": streams}


class OldMonitor(monitor.Monitor):
    def __init__(self, rig):
        offset_ns, devices = rig[RecorderProcess].wall_offset_ns, rig[Devices]
        super().__init__(rig.config, offset_ns, lambda: msgspec.to_builtins(devices.host_clocks))

    def on_report(self, report):
        super().on_report(as_dict(report))

    def alerts(self):
        return [
            msgspec.structs.replace(alert, of_last_take=alert in self._last_alerts)
            for alert in super().alerts()
        ]


Monitor = monitor.Monitor if "rig" in inspect.signature(monitor.Monitor).parameters else OldMonitor


def calibration_components() -> tuple[type[DaemonComponent], ...]:
    if importlib.util.find_spec("rig.daemon.calibration.components"):
        return importlib.import_module("rig.daemon.calibration.components").COMPONENTS
    from rig.daemon.calibration import component
    from rig.daemon.calibration.latency import Latency, recorder_streams
    from rig.daemon.calibration.store import CalibrationStore
    from rig.daemon.calibration.worker_client import WorkerClient

    class Worker(WorkerClient):
        def __init__(self, rig):
            super().__init__(rig.config, rig[Devices].info)

        async def close(self):
            await self.child.stop(EXIT_GRACE_S)

    class Calibration(component.Calibration):
        def __init__(self, rig):
            self.ledger = CalibrationStore(rig.config, lambda: rig[Operators].name)
            super().__init__(rig.config, self.ledger, rig[Worker], rig[Takes], rig[Operators])

    class Bumps(DaemonComponent):
        def __new__(cls, rig):
            return rig[Calibration].bumps

    class OldLatency(Latency):
        def __init__(self, rig):
            ledger, self.rig = rig[Calibration].ledger, rig
            streams = recorder_streams(rig.config, ledger.record)
            super().__init__(rig.config, ledger, rig[Takes], rig[Monitor], self, streams)
            self._set_latencies()

        def _set_latencies(self):
            measured = self._streams.items()
            self.rig[RecorderProcess].set_latencies(
                {k: v.get("latency_ms", 0) for k, v in measured}
            )

        async def ask(self, request):
            self._set_latencies()

        def on_report(self, report):
            super().on_report(as_dict(report))

    return Worker, Calibration, Bumps, OldLatency
