"""Applies the rules to a running rig: to its last seconds, remembering the take so far."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import PRE_ROLL_NS, PREVIEW, ROW, Lost
from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import StoredFinding
from rig.quality.findings import Finding, root_causes
from rig.quality.lag import Lag
from rig.quality.limits import Profile
from rig.quality.rules import Scope, rules_of
from rig.quality.signals import TakeSignals
from rig.quality.summary import Comparison, summarize
from rig.quality.trace import Trace, first_of_take
from rig.quality.verdict import RuleOutput
from rig.streams import StreamSpec

_RECENT_S, _HISTORY_S, _HISTORY_PERIOD_S = 3.0, 15.0, 1.0
_MOST_SAMPLES = 8192  # a flooding publisher must not slow the daemon


class Arrivals(NamedTuple):
    """What the recorder has received of a stream since its last report."""

    rows: bytes = b""
    values: bytes = b""
    previews: bytes = b""
    info: Mapping[str, Any] = {}
    rejected: int = 0
    """In all, since the recorder started."""
    heard_ns: int | None = None


class _Window:
    """The last samples of one stream."""

    def __init__(self, name: str, spec: StreamSpec) -> None:
        self.name, self.spec = name, spec
        self.earlier: NDArray[np.int64] | None = None
        # As bytes, because joining structured arrays is slow.
        self._rows, self._values, self._previews = bytearray(), bytearray(), bytearray()
        self._latest, self._rejected_before_last_row = Arrivals(), 0

    def add(self, arrivals: Arrivals) -> None:
        self._rows += arrivals.rows
        self._values += arrivals.values
        self._previews += arrivals.previews
        self._latest = arrivals
        if arrivals.rows or self.spec.rate_hz:  # a stream with a rate shows them as a gap
            self._rejected_before_last_row = arrivals.rejected

    def _drop(self, samples: int) -> None:
        del self._rows[: samples * ROW.itemsize]
        del self._values[: samples * 8 * len(self.spec.names)]

    def trace(self, start_ns: int) -> Trace:
        rows = np.frombuffer(bytes(self._rows), ROW)
        if self.earlier is None:
            # A timestamp from the future must not bring in what is older than the pre-roll.
            old = int(np.searchsorted(rows["sent_ns"], start_ns - PRE_ROLL_NS))
            old = old if self.spec.rate_hz else max(0, old - 1)
            first = old + first_of_take(rows[old:], start_ns, self.spec)
            self._drop(first)
            rows = rows[first:]
        values = np.frombuffer(bytes(self._values)).reshape(len(rows), len(self.spec.names))
        latest = self._latest
        trace = Trace(self.name, self.spec, rows, values, start_ns, latest.info)
        trace.earlier, trace.heard_ns = self.earlier, latest.heard_ns
        trace.lost_at_end = Lost(rejected=max(0, latest.rejected - self._rejected_before_last_row))
        if self._previews:
            previews = np.frombuffer(self._previews, PREVIEW)
            trace.previews = previews[
                previews["t_ns"] >= (rows["t_ns"][0] if len(rows) else np.inf)
            ]
            self._previews = bytearray(trace.previews.tobytes())
        return trace

    def slide(self, trace: Trace, from_s: float) -> None:
        """Keeps one sample from before `from_s`, so that no interval goes unseen."""
        old = max(int(np.searchsorted(trace.sent_s, from_s)) - 1, len(trace) - _MOST_SAMPLES)
        if old > 0:
            self.earlier = trace.tally(old + 1)
            self._drop(old)


class _Windows:
    """The last `length_s` of every stream."""

    def __init__(self, specs: Mapping[str, StreamSpec], length_s: float) -> None:
        self._windows = {name: _Window(name, spec) for name, spec in specs.items()}
        self._length_s, self._from_s = length_s, 0.0

    def begin(self) -> None:
        self._from_s = 0.0
        for window in self._windows.values():
            window.earlier = None

    def add(self, streams: Mapping[str, Arrivals]) -> None:
        for name, window in self._windows.items():
            window.add(streams[name])

    def signals(self, to_s: float, profile: Profile, metadata: EpisodeMetadata) -> TakeSignals:
        traces = {name: window.trace(metadata.start_ns) for name, window in self._windows.items()}
        return TakeSignals(traces, self._from_s, to_s, profile, metadata)

    def slide(self, signals: TakeSignals, add_up: bool) -> None:
        self._from_s = max(0.0, signals.to_s - self._length_s)
        for name, window in self._windows.items():
            window.slide(signals.traces[name], self._from_s)
            if not add_up and window.earlier is not None:
                window.earlier = np.zeros_like(window.earlier)


class Live:
    def __init__(self, specs: Mapping[str, StreamSpec], profile: Profile) -> None:
        self._recent, self._history = _Windows(specs, _RECENT_S), _Windows(specs, _HISTORY_S)
        self._optional = {name for name, spec in specs.items() if spec.optional}
        self._profile = profile
        self.begin(in_take=False)

    def begin(self, in_take: bool) -> None:
        """Starts a take, or the time between two, and forgets what came before."""
        self._in_take, self._history_due_s = in_take, _HISTORY_PERIOD_S
        self._past: dict[tuple[str, str, tuple[str, ...]], Finding] = {}
        self._of_history: list[Finding] = []
        self.findings: list[StoredFinding] = []
        self._recent.begin()
        self._history.begin()

    def update(
        self, streams: Mapping[str, Arrivals], now_ns: int, metadata: EpisodeMetadata
    ) -> RuleOutput:
        """Takes a report of the recorder, and sets `findings`."""
        self._recent.add(streams)
        self._history.add(streams)
        to_s, output = max(0.0, (now_ns - metadata.start_ns) / 1e9), RuleOutput(self._optional)
        if to_s >= self._history_due_s:
            self._history_due_s = to_s + _HISTORY_PERIOD_S - 0.05
            self._apply_to_history(output, self._history.signals(to_s, self._profile, metadata))
        signals = self._recent.signals(to_s, self._profile, metadata)
        output.apply(rules_of(Scope.RECENT), signals)
        self._recent.slide(signals, add_up=self._in_take)

        findings = self._with_past(output.findings, to_s) if self._in_take else output.findings
        self.findings = [
            finding.stored(to_s)
            for finding in root_causes(findings + self._of_history)
            # Between takes, a stream that is down has its own alert, and one that is back none.
            if self._in_take or finding.fault.cause != "gap"
        ]
        return output

    def _apply_to_history(self, output: RuleOutput, signals: TakeSignals) -> None:
        if self._in_take:  # between takes, arms are parked and moved by hand
            output.apply(rules_of(Scope.HISTORY), signals)
        with output.guarded("view"):
            summary = summarize(signals, with_lags=False)
            summary.cameras.clear()  # their lags are judged at the end of the take
            if signals.to_s >= _RECENT_S:
                comparison = Comparison(summary, signals.baselines, self._profile)
                output.apply(rules_of(Scope.COMPARISON), comparison)
        self._history.slide(signals, add_up=False)
        # What is still going on may yet turn out harmless, so it stands only until the next look.
        ended_s = signals.to_s - _HISTORY_PERIOD_S
        self._of_history = [found for found in output.findings if found.span_s[1] >= ended_s]
        output.findings = [found for found in output.findings if found.span_s[1] < ended_s]

    def _with_past(self, findings: list[Finding], to_s: float) -> list[Finding]:
        """A fault stands for the rest of its take, at its worst."""
        for_now = []
        for finding in findings:
            cause = finding.fault.cause
            key = finding.fault.check, cause, finding.streams
            # But a share of lost frames may shrink, and a silence may turn out to be a backlog.
            if cause.startswith("lost_") or (cause == "gap" and finding.span_s[1] >= to_s):
                for_now.append(finding)
            elif abs(finding.value) >= abs(self._past.get(key, finding).value):
                self._past[key] = finding
        return [*for_now, *self._past.values()]


def camera_lags(
    specs: Mapping[str, StreamSpec], rows: Mapping[str, bytes], values: Mapping[str, bytes]
) -> dict[str, Lag | None]:
    """Returns the lag of each colour camera that sent frames, from the recorder's reports."""
    windows = _Windows(specs, np.inf)
    windows.add({name: Arrivals(rows[name], values[name]) for name in specs})
    summary = summarize(
        windows.signals(0, Profile(), EpisodeMetadata(id="", start_ns=0, rate_hz=1))
    )
    return {name: (own := summary.lags.get(name)) and own.lag for name in summary.cameras}
