"""The `continuity` check: whether the samples are one take, each of them fresh."""

import numpy as np

from rig.episode.steps import median
from rig.quality.findings import Fault, Finding, RuleResults, listed
from rig.quality.rules import Scope, rule
from rig.quality.series import Floats, Mask, neighbours
from rig.quality.signals import TakeSignals
from rig.quality.trace import Trace

# A joint's step is in `noticeable` moves, and a picture's is its `motion`.
_JUMP, _JUMP_RATIO, _HIDDEN_STEPS = 1.2, 3, 10
_CUT, _CUT_RATIO, _WHOLE_PICTURE = 3 / 255, 8, 0.8
_RENEWAL = {"color": 1.5 / 255, "joints": 0.15}
_LEAST_RENEWALS, _STALE_S, _STALE_STEPS = 4, 0.11, 2.5
_ALTERNATING, _ALTERNATING_RATIO = 1 / 255, 0.4

JOINED = Fault(
    "continuity", "joined", "review", "split it into its takes, or trim it to one", "jumps",
    explains={"cut", "moved", "long", "picture"}, spreads=True,
)  # fmt: skip
CUT = Fault(
    "continuity", "cut", "review", "check that the video is of this take alone, and all of it",
    "cuts",
)  # fmt: skip
STALE = Fault(
    "continuity", "stale", "review", "read the sensors anew for every sample", "ms",
    explains={"joined", "cut", "joints", "picture", "repeats", "camera", "servo", "trail"},
    spreads=True,
)  # fmt: skip
ALTERNATING = Fault(
    "continuity", "alternating", "review", "check that only one source writes these frames", "%",
    explains={"cut", "exposure", "camera", "moved", "other_view", "swapped"},
)  # fmt: skip


def _steps(trace: Trace) -> Floats:
    """Returns how much each sample differs from the one before."""
    if trace.spec.is_image:
        return trace.rows["motion"][1:].astype(float)
    steps: Floats = np.abs(np.diff(trace.values, axis=0)) / trace.noticeable * trace.of_the_arm
    return steps.max(axis=1)


def _arms(signals: TakeSignals) -> list[Trace]:
    states = signals.joint_states
    return [state for state in states if state.spec.kind == "joints" and state.spec.rate_hz]


def _on_time(trace: Trace) -> Mask:
    """Returns the intervals in which no sample is missing, as that would explain a jump."""
    return np.diff(trace.ordered_s) < 1.5 * trace.pace.period_s


def _aside(state: Trace, at: int) -> float:
    """Returns how far a step leaves the path. A recorder's hiccup only skips along it."""
    if not 0 < at < len(state) - 2:
        return 0
    moves = np.diff(state.values[at - 1 : at + 3], axis=0) / state.noticeable * state.of_the_arm
    step, pace = moves[1], (moves[0] + moves[2]) / 2
    along = np.clip(step @ pace / (pace @ pace + 1e-12), 0, _HIDDEN_STEPS)
    return float(np.abs(step - along * pace).max())


def _sudden(fault: Fault, verb: str, found: dict[str, Floats]) -> RuleResults:
    if found := {name: at_s for name, at_s in found.items() if len(at_s)}:
        at_s = max(found.values(), key=len)
        moments = listed([f"{moment_s:.1f}" for moment_s in at_s])
        what = f"{verb} at {moments} s, as if several takes were joined"
        span_s = at_s[0], at_s[-1]
        yield Finding(fault=fault, streams=tuple(found), what=what, value=len(at_s), span_s=span_s)


@rule("continuity", Scope.HISTORY)
def joints_that_jump(signals: TakeSignals) -> RuleResults:
    found = {}
    for state in _arms(signals):
        steps = _steps(state)
        least = np.maximum(_JUMP, _JUMP_RATIO * neighbours(steps, 2))
        sudden = np.flatnonzero((steps > least) & _on_time(state)).tolist()
        jumps = [at + 1 for at in sudden if _aside(state, at) > least[at]]
        found[state.name] = state.t_s[jumps]
    yield from _sudden(JOINED, "jumps", found)


@rule("continuity", Scope.TAKE)
def pictures_that_cut(signals: TakeSignals) -> RuleResults:
    found = {}
    for camera in signals.of_kind("color"):
        steps = _steps(camera)
        cuts = steps > np.maximum(_CUT, _CUT_RATIO * neighbours(steps, 4))
        if cuts.any() and camera.spec.rate_hz:
            # A light that is switched moves every pixel the same way.
            cuts &= np.abs(np.diff(camera.rows["brightness"])) < _WHOLE_PICTURE * steps
            cuts[:2] = False  # a camera's first frames may be left over in its buffer
            found[camera.name] = camera.t_s[1:][cuts & _on_time(camera)]
    yield from _sudden(CUT, "cuts to another picture", found)


@rule("continuity", Scope.HISTORY)
def samples_that_are_seldom_renewed(signals: TakeSignals) -> RuleResults:
    limit_s = max(_STALE_S, _STALE_STEPS / signals.metadata.rate_hz)
    found = {}
    for trace in (*_arms(signals), *signals.of_kind("color")):
        steps = _steps(trace)
        renewed = steps > np.maximum(_RENEWAL[trace.spec.kind], 4 * neighbours(steps, 2))
        if renewed.sum() >= _LEAST_RENEWALS and steps[renewed].sum() > 0.5 * steps.sum():
            intervals_s = np.diff(trace.ordered_s[1:][renewed])
            interval_s = median(intervals_s)
            # Takes that were joined are longer, and of uneven length.
            if limit_s < interval_s < 1.9 and (intervals_s > 0.7 * interval_s).mean() > 0.7:
                found[trace.name] = interval_s * 1e3
    if found:
        interval_ms = min(found.values())
        what = f"is renewed only every {interval_ms:.0f} ms, and repeated in between"
        yield Finding(
            fault=STALE, streams=tuple(found), what=what, value=interval_ms, limit=limit_s * 1e3
        )


@rule("continuity", Scope.HISTORY)
def frames_that_alternate(signals: TakeSignals) -> RuleResults:
    """Each frame is more like the one before last than like the last."""
    for camera in signals.of_kind("color"):
        motion = camera.rows["motion"][camera.preview_frames]
        back = camera.previews["motion_2"] < _ALTERNATING_RATIO * motion
        alternating = back & (motion > _ALTERNATING)
        if alternating.sum() >= 3 and (percent := 100 * alternating.mean()) > 30:
            what = "alternates between two pictures, as if the frames of two takes were interleaved"
            yield Finding(
                fault=ALTERNATING, streams=(camera.name,), what=what, value=percent, limit=30
            )
