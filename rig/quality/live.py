"""Applies the rules to a running rig: to its last seconds, remembering the take so far."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import PRE_ROLL_NS, ROW
from rig.quality.evidence import TakeSignals, Trace, first_of_take
from rig.quality.findings import Finding
from rig.quality.judge import LIVE_RULES, Judgement, apply_rules, root_causes
from rig.quality.lag import Lag, camera_lag
from rig.quality.limits import Profile
from rig.quality.losses import tally
from rig.streams import StreamSpec

WINDOW_NS = 3 * 10**9
_MOST_SAMPLES = 8192  # a flooding publisher must not slow the daemon


class Window:
    def __init__(self, name: str, spec: StreamSpec) -> None:
        self.name, self.spec = name, spec
        self.info: Mapping[str, Any] = {}
        self.earlier: NDArray[np.int64] | None = None
        # As bytes, because joining structured arrays is slow.
        self._rows = self._values = b""

    def add(self, news: Mapping[str, Any]) -> None:
        self._rows, self._values = self._rows + news["rows"], self._values + news["values"]
        self.info = news["info"]

    def drop(self, samples: int) -> None:
        self._rows = self._rows[samples * ROW.itemsize :]
        self._values = self._values[samples * 8 * len(self.spec.names) :]

    def trace(self, start_ns: int) -> Trace:
        rows = np.frombuffer(self._rows, ROW)
        if self.earlier is None:
            # A stamp from the future must not bring in what is older than the pre-roll.
            old = int(np.searchsorted(rows["sent_ns"], start_ns - PRE_ROLL_NS))
            old = old if self.spec.rate_hz else max(0, old - 1)
            first = old + first_of_take(rows[old:], start_ns, self.spec)
            self.drop(first)
            rows = rows[first:]
        values = np.frombuffer(self._values).reshape(len(rows), len(self.spec.names))
        return Trace(self.name, self.spec, rows, values, start_ns, self.info, earlier=self.earlier)

    def slide(self, trace: Trace, from_s: float) -> None:
        """Keeps one sample from before `from_s`, so that no interval goes unseen."""
        old = max(int(np.searchsorted(trace.sent_s, from_s)) - 1, len(trace) - _MOST_SAMPLES)
        if old > 0:
            self.earlier = tally(trace, old + 1)
            self.drop(old)


class Live:
    def __init__(self, specs: Mapping[str, StreamSpec], profile: Profile, now_ns: int) -> None:
        self._windows = {name: Window(name, spec) for name, spec in specs.items()}
        self._profile = profile
        self.begin(now_ns, in_take=False)

    def begin(self, start_ns: int, in_take: bool) -> None:
        """A take, or the time between two. What came before it is forgotten."""
        self._start_ns, self._in_take, self._from_s = start_ns, in_take, 0.0
        self._past: dict[tuple[str, str, tuple[str, ...]], Finding] = {}
        self.findings: list[Finding] = []
        for window in self._windows.values():
            window.earlier = None

    def update(
        self,
        streams: Mapping[str, Mapping[str, Any]],
        now_ns: int,
        baselines: Mapping[str, Any],
        attrs: Mapping[str, Any],
    ) -> Judgement:
        """Takes the recorder's news of each stream, and sets `findings`."""
        for name, window in self._windows.items():
            window.add(streams[name])
        traces = {name: window.trace(self._start_ns) for name, window in self._windows.items()}
        to_s = max(0.0, (now_ns - self._start_ns) / 1e9)
        evidence = TakeSignals(traces, self._from_s, to_s, self._profile, baselines, attrs)
        result = apply_rules(evidence, LIVE_RULES)

        if self._in_take:
            self.findings = root_causes(self._with_past(result.findings, to_s))
        else:  # a stream that is down has its own alert, and one that is back needs none
            self.findings = [it for it in root_causes(result.findings) if it.cause != "gap"]

        self._from_s = max(0.0, to_s - WINDOW_NS / 1e9)
        for name, window in self._windows.items():
            window.slide(traces[name], self._from_s)
            if not self._in_take and window.earlier is not None:  # nothing adds up between takes
                window.earlier = np.zeros_like(window.earlier)
        return result

    def _with_past(self, findings: list[Finding], to_s: float) -> list[Finding]:
        """A fault stands for the rest of its take, at its worst."""
        # But a share of lost frames may shrink, and a silence may turn out to be a backlog.
        for_now = [
            it
            for it in findings
            if it.cause.startswith("lost_") or (it.cause == "gap" and it.span_s[1] >= to_s)
        ]
        for finding in findings:
            key = finding.check, finding.cause, finding.streams
            worst = self._past.get(key, finding)
            if finding not in for_now and abs(finding.value) >= abs(worst.value):
                self._past[key] = finding
        return [*for_now, *self._past.values()]


def camera_lags(
    specs: Mapping[str, StreamSpec], rows: Mapping[str, bytes], values: Mapping[str, bytes]
) -> dict[str, Lag | None]:
    """Returns the lag of each colour camera that sent frames, from the recorder's reports."""
    traces = {}
    for name, spec in specs.items():
        window = Window(name, spec)
        window.add({"rows": rows[name], "values": values[name], "info": {}})
        traces[name] = window.trace(0)
    signals = TakeSignals(traces, 0, 0, Profile(), {}, {})
    joints = [state.series for state in signals.joint_states if state.spec.rate_hz]
    return {
        camera.name: camera_lag((camera.ordered_s, camera.rows["motion"].astype(float)), joints)
        if joints
        else None
        for camera in signals.of_kind("color")
    }
