"""Each metric, from what `rig status --json` says. What is not measured has no sample."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from rig.catalog.sync_history import SyncHistory
from rig.control.status import Status

Series = tuple[Any, ...]
"""The values of the labels, and then the sample's."""


@dataclass
class Snapshot:
    """The rig at one moment, as a collector of prometheus_client."""

    status: Status
    takes: Mapping[str, int]
    recorded_s: Mapping[str, float]
    syncs: Iterable[SyncHistory]

    def collect(self) -> Iterator[Metric]:
        for group in (self._rig, self._streams, self._clocks, self._calibration, self._storage):
            yield from group()

    def _family(
        self, name: str, text: str, rows: Iterable[Series], *labels: str, scale: float = 1
    ) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"rig_{name}", text, labels=["rig", *labels])
        for *keys, value in rows:
            if value is not None:
                family.add_metric([self.status.rig, *keys], value * scale)
        return family

    def _state(self, name: str, text: str, now: str, *states: str) -> Metric:
        return self._family(
            name, text, [(state, state == now) for state in sorted({now, *states})], "state"
        )

    def _rig(self) -> Iterator[Metric]:
        status, family = self.status, self._family
        states = ("starting", "ready", "recording", "stopping")
        yield self._state("state", "1 for the daemon's state.", status.state, *states)
        alerts = sorted({(alert.check, alert.severity, 1) for alert in status.alerts})
        yield family("alert", "An alert that the operator sees.", alerts, "check", "severity")
        attended = [(status.operator is not None,)]
        yield family("operator_logged_in", "Whether anyone is.", attended)
        yield family("takes_total", "Saved takes.", self.takes.items(), "verdict")
        yield family(
            "recorded_seconds_total",
            "The length of saved takes, by whether they were usable when saved.",
            self.recorded_s.items(),
            "usable",
        )
        processes = status.processes
        children = {"recorder": processes.recorder, "gateway": processes.gateway}
        children |= {f"driver/{name}": driver for name, driver in processes.drivers.items()}
        restarts = [(name, child.restarts) for name, child in children.items() if child]
        yield family("process_restarts_total", "Of the daemon's children.", restarts, "process")

    def _streams(self) -> Iterator[Metric]:
        streams, family = self.status.streams.items(), self._family
        for key, name, text in (
            ("up", "up", "Whether samples are arriving."),
            ("rate_hz", "rate_hertz", "The rate over the last two seconds."),
            ("declared_hz", "declared_rate_hertz", "The rate in the config."),
            ("received", "samples_total", "Samples received, between takes too."),
        ):
            rows = [(stream, getattr(status, key)) for stream, status in streams]
            yield family(f"stream_{name}", text, rows, "stream")
        lost = [(name, *count) for name, stream in streams for count in stream.lost.items()]
        yield family("stream_lost_samples_total", "Samples lost.", lost, "stream", "where")
        yield family(
            "stream_delay_seconds",
            "From a sample's timestamp to its arrival.",
            self.status.delays_ms.items(),
            "stream",
            scale=1e-3,
        )

    def _clocks(self) -> Iterator[Metric]:
        clock, hosts = self.status.clock, self.status.hosts
        text = "1 for what disciplines the clock."
        yield self._state("clock_state", text, clock.state, "ptp", "ntp", "host")
        text = "The clock less its PTP or NTP source."
        yield self._family("clock_offset_seconds", text, [(clock.offset_ns,)], scale=1e-9)
        text = "Another PC's clock less this one's."
        offsets_ns = [(name, host.offset_ns) for name, host in hosts.items()]
        yield self._family("host_clock_offset_seconds", text, offsets_ns, "host", scale=1e-9)

    def _calibration(self) -> Iterator[Metric]:
        now = self.status.calibration
        states = ("ok", "warning", "failed", "expired", "none")
        yield self._state("calibration_state", "1 for its state.", now.state, *states)
        text = "Since the last check."
        yield self._family("calibration_age_seconds", text, [(now.age_s,)])
        text = "How far the last check found a camera to have moved."
        moved_mm = [(name, drift.displacement_mm) for name, drift in now.cameras.items()]
        yield self._family("calibration_drift_meters", text, moved_mm, "stream", scale=1e-3)

    def _storage(self) -> Iterator[Metric]:
        text, left_h = "Recording that the disk has room for.", self.status.disk_hours_left
        yield self._family("disk_left_seconds", text, [(left_h,)], scale=3600)
        # Of the destination tried last, so that a drive used once raises no alert for ever.
        last = sorted(self.syncs, key=lambda sync: sync.tried_ns)[-1:]
        text = "The start of the last sync in which nothing failed; 0 if there was none."
        times_ns = [(sync.succeeded_ns,) for sync in last]
        yield self._family("sync_success_timestamp_seconds", text, times_ns, scale=1e-9)
        failed = [(sync.failed,) for sync in last]
        yield self._family("sync_failed_episodes", "In the last sync that ran to its end.", failed)
