"""The live monitor, and the verdict on each take."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import to_builtins

from rig.catalog.episode import Episode
from rig.config import Config
from rig.daemon.baselines import Baselines
from rig.daemon.component import Alert, Command, DaemonComponent, OpenTake
from rig.process.link import Message
from rig.quality.judge import judge, save_qa
from rig.quality.live import Live
from rig.quality.whole_take import LAG_REMEDY, lag_text

log = logging.getLogger(__name__)
_GUESS_FROM_REPORTS = 5


def _alert(finding: Mapping[str, Any], prefix: str = "") -> Alert:
    text, streams = prefix + finding["text"], tuple(finding["streams"])
    if finding["severity"] == "fail":
        return Alert(finding["check"], "fault", text, finding["remedy"], streams)
    return Alert(finding["check"], "warning", text, finding["remedy"], streams)


class Monitor(DaemonComponent):
    def __init__(
        self, config: Config, wall_offset_ns: int, hosts: Callable[[], Mapping[str, Any]]
    ) -> None:
        """`wall_offset_ns` is the time base of the recorder's reports."""
        self._config, self._offset_ns, self._hosts = config, wall_offset_ns, hosts
        self._profile, self._baselines = config.sections.quality, Baselines(config)
        self._live = Live(config.streams, self._profile, time.monotonic_ns() + wall_offset_ns)
        self._take: OpenTake | None = None
        self._last_id: str | None = None
        self._last_alerts: list[Alert] = []
        self._broken: dict[str, Alert] = {}
        self._first_delays_ms: dict[str, list[float]] = {}
        self._usual = self._baselines.usual(None)
        self.delays_ms: dict[str, float] = {}
        self._unsaved = asyncio.Event()

    async def run(self) -> None:
        while await self._unsaved.wait():
            self._unsaved.clear()
            await asyncio.to_thread(self._baselines.save)

    def on_report(self, report: Message) -> None:
        attrs: dict[str, Any] = {"origin": self._config.origin, "reference": self._config.reference}
        attrs = (self._take.attrs if self._take else attrs) | {"hosts": self._hosts()}
        now_ns = report["mono_ns"] + self._offset_ns
        try:
            result = self._live.update(report["streams"], now_ns, self._usual, attrs)
        except Exception as error:
            self._report_broken("monitor", error)
            self._live = Live(self._config.streams, self._profile, now_ns)
            return
        for check, failure in result.errors.items():
            self._report_broken(check, failure)
        self.delays_ms = result.measures["delay_ms"]
        if not self._take:
            self._guess_delays()

    def _report_broken(self, check: str, error: Exception) -> None:
        if check not in self._broken:
            log.error("the check %s broke", check, exc_info=error)
            text = f"the check {check} broke ({error!r}); recording goes on"
            self._broken[check] = Alert("check_broken", "warning", text, "report it, with the log")

    def _guess_delays(self) -> None:
        for stream, delay_ms in self.delays_ms.items():
            if not self._baselines.knows_delay(stream):
                seen_ms = self._first_delays_ms.setdefault(stream, [])
                seen_ms.append(delay_ms)
                if len(seen_ms) == _GUESS_FROM_REPORTS:  # start-up can only lengthen a delay
                    self._baselines.guess_delay(stream, min(self._first_delays_ms.pop(stream)))
                    self._changed()

    def _changed(self) -> None:
        if not self._take:
            self._usual = self._baselines.usual(None)
        self._unsaved.set()

    def restamped(self, earlier_ms: Mapping[str, float]) -> None:
        """Between takes, these streams' latency was changed on purpose."""
        for stream, shift_ms in earlier_ms.items():
            self._baselines.restamp(stream, shift_ms)
        self._first_delays_ms.clear()
        self._last_alerts = [it for it in self._last_alerts if it.check != "measured_lag"]
        self._live.begin(time.monotonic_ns() + self._offset_ns, in_take=False)
        self._changed()

    def alerts(self) -> list[Alert]:
        alerts = [_alert(finding.to_json()) for finding in self._live.findings]
        if steady := self._baselines.steady_lags_ms():
            text = ", and ".join(f"{name} {lag_text(lag_ms)}" for name, lag_ms in steady.items())
            alerts.append(Alert("measured_lag", "warning", text, LAG_REMEDY, tuple(steady)))
        standing = {(alert.check, stream) for alert in alerts for stream in alert.streams}
        last = [
            it for it in self._last_alerts if not standing & {(it.check, s) for s in it.streams[:1]}
        ]
        return [*alerts, *last, *self._broken.values()]

    def status(self) -> dict[str, Any]:
        return {"delays_ms": self.delays_ms}

    def prepare(self, take: OpenTake) -> None:
        take.attrs["profile"] = self._profile.model_dump()
        take.attrs["baselines"] = self._baselines.usual(take.attrs["task"])

    def started(self, take: OpenTake) -> None:
        self._take, self._last_id, self._last_alerts = take, take.id, []
        self._usual = take.attrs["baselines"]
        self._live.begin(take.start_mono_ns + self._offset_ns, in_take=True)

    def stopped(self, take: OpenTake) -> None:
        self._take = None
        self._live.begin(time.monotonic_ns() + self._offset_ns, in_take=False)

    async def judge(self, episode: Episode) -> None:
        # The checksums were made a moment ago; reading it all back would hold up the operator.
        await asyncio.to_thread(lambda: save_qa(episode, judge(episode, verify=False)))

    def saved(self, episode: Episode) -> None:
        self._baselines.learn(episode)
        self._changed()
        if episode.id == self._last_id:
            findings = [it for it in episode.findings if it.severity != "note"]
            self._last_alerts = [
                _alert(to_builtins(it), "last take: ") for it in findings if not it.standing
            ]

    def commands(self) -> dict[str, Command]:
        return {"relearn": self.relearn}

    async def relearn(self) -> None:
        self._baselines.forget()
        self._changed()
