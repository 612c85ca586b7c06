"""The live monitor, and the verdict on each take."""

import asyncio
import logging
import time
import traceback
from collections.abc import Mapping

from msgspec.structs import replace

from rig.catalog.episode import Episode
from rig.control.requests import Relearn
from rig.control.status import Alert, Status
from rig.daemon.baselines import BaselineStore
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.devices import Devices
from rig.daemon.recorder import RecorderProcess
from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import StoredFinding
from rig.quality.live import Arrivals, Live
from rig.quality.rules.measured_lag import CAMERA, lag_text
from rig.quality.summary import TakeSummary
from rig.quality.verdict import assess, save_qa
from rig.recorder.messages import Report, StreamReport

log = logging.getLogger(__name__)
_GUESS_FROM_REPORTS = 5


def _alert(finding: StoredFinding) -> Alert:
    if finding.severity == "fail":
        return Alert(finding.check, "fault", finding.text, finding.remedy, finding.streams)
    return Alert(finding.check, "warning", finding.text, finding.remedy, finding.streams)


class Monitor(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._offset_ns = rig[RecorderProcess].wall_offset_ns
        self._profile, self._baselines = self.config.sections.quality, BaselineStore(self.config)
        self._live = Live(self.config.streams, self._profile)
        self._last_id: str | None = None
        self._last_alerts: list[Alert] = []
        self._broken: dict[str, Alert] = {}
        self._summaries: dict[str, TakeSummary] = {}
        self._first_delays_ms: dict[str, list[float]] = {}
        self._delays_ms: dict[str, float] = {}
        self._unsaved = asyncio.Event()
        self._watch_between_takes()

    async def run(self) -> None:
        while await self._unsaved.wait():
            self._unsaved.clear()
            await asyncio.to_thread(self._baselines.save)

    def _watch_between_takes(self) -> None:
        self._in_take = False
        self._metadata = EpisodeMetadata(
            id="",
            start_ns=time.monotonic_ns() + self._offset_ns,
            rate_hz=self.config.rig.rate_hz,
            reference=self.config.reference,
            origin=self.config.origin,
            baselines=self._baselines.for_task(None),
        )
        self._live.begin(in_take=False)

    def _arrivals(self, news: StreamReport) -> Arrivals:
        heard_ns = news.heard_mono_ns and news.heard_mono_ns + self._offset_ns
        content = news.rows, news.values, news.previews
        return Arrivals(*content, news.info, news.lost.rejected, heard_ns)

    def on_report(self, report: Report) -> None:
        self._metadata.hosts = self.rig[Devices].host_clocks
        streams = {name: self._arrivals(news) for name, news in report.streams.items()}
        try:
            output = self._live.update(streams, report.mono_ns + self._offset_ns, self._metadata)
        except Exception:
            self._report_broken("monitor", traceback.format_exc())
            self._live = Live(self.config.streams, self._profile)
            self._metadata.start_ns = report.mono_ns + self._offset_ns
            return
        for check, trace in output.errors.items():
            self._report_broken(check, trace)
        self._delays_ms = output.measures["delay_ms"]
        if not self._in_take:
            self._guess_delays()

    def _report_broken(self, check: str, trace: str) -> None:
        if check not in self._broken:
            log.error("the check %s broke\n%s", check, trace)
            text = f"the check {check} broke ({trace.splitlines()[-1]}); recording goes on"
            self._broken[check] = Alert("check_broken", "warning", text, "report it, with the log")

    def _guess_delays(self) -> None:
        for stream, delay_ms in self._delays_ms.items():
            if not self._baselines.knows_delay(stream):
                seen_ms = self._first_delays_ms.setdefault(stream, [])
                seen_ms.append(delay_ms)
                if len(seen_ms) == _GUESS_FROM_REPORTS:  # start-up can only lengthen a delay
                    self._baselines.guess_delay(stream, min(self._first_delays_ms.pop(stream)))
                    self._changed()

    def _changed(self) -> None:
        if not self._in_take:
            self._metadata.baselines = self._baselines.for_task(None)
        self._unsaved.set()

    def timestamps_moved(self, earlier_ms: Mapping[str, float]) -> None:
        """Between takes, these streams' latency was changed on purpose."""
        for stream, shift_ms in earlier_ms.items():
            self._baselines.shift_delays(stream, shift_ms)
        self._first_delays_ms.clear()
        self._last_alerts = [alert for alert in self._last_alerts if alert.check != CAMERA.check]
        self._watch_between_takes()
        self._changed()

    def alerts(self) -> list[Alert]:
        alerts = list(map(_alert, self._live.findings))
        if steady := self._baselines.steady_lags_ms():
            text = ", and ".join(f"{name} {lag_text(lag_ms)}" for name, lag_ms in steady.items())
            alerts.append(Alert(CAMERA.check, "warning", text, CAMERA.remedy, tuple(steady)))
        standing = {(alert.check, stream) for alert in alerts for stream in alert.streams}
        last = [old for old in self._last_alerts if (old.check, *old.streams[:1]) not in standing]
        return [*alerts, *last, *self._broken.values()]

    def fill_status(self, status: Status) -> None:
        status.delays_ms = self._delays_ms

    def prepare(self, take: OpenTake) -> None:
        take.metadata.profile = self._profile.model_dump()
        take.metadata.baselines = self._baselines.for_task(take.metadata.task)

    def started(self, take: OpenTake) -> None:
        self._in_take, self._last_id, self._last_alerts = True, take.id, []
        self._metadata = replace(take.metadata, start_ns=take.start_mono_ns + self._offset_ns)
        self._live.begin(in_take=True)

    def stopped(self, take: OpenTake) -> None:
        self._watch_between_takes()

    async def judge(self, episode: Episode) -> None:
        def write_verdict() -> TakeSummary:
            # The checksums were made a moment ago; reading it all back would hold up the operator.
            assessment = assess(episode, verify=False)
            save_qa(episode, assessment.result(episode.metadata.baselines))
            return assessment.summary

        self._summaries[episode.id] = await asyncio.to_thread(write_verdict)

    def saved(self, episode: Episode) -> None:
        self._baselines.learn(episode, self._summaries.pop(episode.id, TakeSummary()))
        self._changed()
        if episode.id == self._last_id:
            self._last_alerts = [
                replace(_alert(finding), text=f"last take: {finding.text}", of_last_take=True)
                for finding in episode.findings
                if finding.severity != "note" and not finding.standing
            ]

    def relabelled(self, episode: Episode) -> None:
        self._baselines.count_length(episode)
        self._changed()

    @command
    async def relearn(self, request: Relearn) -> None:
        self._baselines.forget()
        self._changed()
