"""Rules on pictures that stand still.

A sensor's noise makes every frame differ. A renderer or a lossy codec may repeat a still scene
exactly, and a codec makes a frozen picture differ slightly, so there it takes more to tell.
"""

import numpy as np

from rig.episode.qa import Unknown
from rig.episode.steps import median
from rig.quality.findings import Fault, Finding, Measure, RuleResults
from rig.quality.rules import Scope, rule
from rig.quality.series import quantile, runs
from rig.quality.signals import TakeSignals
from rig.quality.trace import Trace

_LEVEL = 1 / 255
_ALIKE_LEVELS, _LEAST_REPEATS = 4, 5
_LAG_S, _AROUND_S = 0.15, 0.7
_RESTING, _VISIBLY = 0.5, 3  # noticeable moves

FROZEN = Fault(
    "frozen", "picture", "fail", "reconnect the camera", "ms",
    explains={"camera", "cut", "repeats"},
)  # fmt: skip
REPEATS = Fault(
    "frozen", "repeats", "review",
    "publish each frame once, and add light if the camera has slowed down", "%",
)  # fmt: skip


def _frozen(camera: Trace, first: int, last: int, limit_ms: float) -> Finding:
    span_s = camera.t_s[first], camera.t_s[last]
    frozen_ms = (span_s[1] - span_s[0]) * 1e3
    what = f"showed one frame for {frozen_ms:.0f} ms"
    return Finding(
        fault=FROZEN, streams=(camera.name,), what=what, value=frozen_ms, limit=limit_ms,
        span_s=span_s,
    )  # fmt: skip


def _catches_up(camera: Trace, last: int, noise: float = 0) -> bool:
    """Whether the frame after `last` makes up for all that happened meanwhile."""
    jump, *later = [*camera.rows["motion"][last + 1 : last + 6], 0]
    lit = np.ptp(camera.rows["brightness"][last : last + 2]) > 0.8 * jump  # a light was switched
    return len(later) > 2 and jump > max(_LEVEL, 3 * noise, 2 * max(later)) and not lit


def _may_be_rendered(camera: Trace, signals: TakeSignals) -> bool:
    """The drivers of real cameras state a better source of time."""
    is_simulation = signals.metadata.source == "simulation"
    return camera.spec.time_source == "publisher" and bool(is_simulation or signals.joint_states)


def _was_still(camera: Trace, first: int, last: int, signals: TakeSignals) -> bool:
    """Whether a still scene explains that these frames are the same."""
    from_s, to_s = camera.t_s[[first, last]]
    if signals.is_second_hand and signals.joint_states:
        most = _RESTING if _catches_up(camera, last) else _VISIBLY
        return signals.arm_moved(from_s, to_s) <= most
    if not _may_be_rendered(camera, signals) or _catches_up(camera, last):
        return False
    if signals.metadata.source == "simulation":
        return True
    if signals.arm_moved(from_s + _LAG_S, to_s - _LAG_S) > _RESTING:
        return False
    if first == 0:
        return not (signals.episode and last == len(camera) - 1)
    return (
        signals.arm_moved(from_s - _AROUND_S, from_s) > 0.1 or from_s < signals.from_s + _AROUND_S
    )


@rule("frozen", Scope.RECENT)
def identical_frames(signals: TakeSignals) -> RuleResults:
    limit_ms = signals.profile.frozen_ms
    for camera in signals.of_kind("color", "depth"):
        if not (repeated := camera.rows["repeated"][1:]).any():
            continue
        if camera.spec.kind == "color":
            yield Measure("repeated_percent", camera.name, 100 * repeated.mean())
        firsts, lasts = runs(repeated)
        frozen_ms = (camera.t_s[lasts + 1] - camera.t_s[firsts]) * 1e3
        for run in np.argsort(-frozen_ms)[: (frozen_ms >= limit_ms - 1e-3).sum()]:
            if signals.metadata.origin == "imported" and not signals.joint_states:
                yield Unknown("frozen", (camera.name,), "it repeats, but the scene may be still")
                break
            if not _was_still(camera, firsts[run], lasts[run] + 1, signals):
                yield _frozen(camera, firsts[run], lasts[run] + 1, limit_ms)
                break


@rule("frozen", Scope.RECENT)
def repeated_frames(signals: TakeSignals) -> RuleResults:
    limit = signals.profile.repeated_percent
    for camera in signals.of_kind("color", "depth"):
        if signals.is_second_hand or not camera.rows["repeated"].any():
            continue
        firsts, lasts = runs(camera.rows["repeated"])
        lengths = lasts - firsts + 1
        if _may_be_rendered(camera, signals):
            spans_s = zip(camera.t_s[firsts] - 0.05, camera.t_s[lasts], strict=True)
            # A scene at rest repeats for longer than one frame.
            lengths *= (lengths == 1) | [signals.arm_moved(*span_s) > 0 for span_s in spans_s]
            lengths = lengths[lengths < _LEAST_REPEATS]
        percent = 100 * lengths.sum() / len(camera)
        if percent > limit and lengths.sum() >= _LEAST_REPEATS:
            what = f"repeated {percent:.0f}% of its frames"
            yield Finding(
                fault=REPEATS, streams=(camera.name,), what=what, value=percent, limit=limit
            )


def _is_abrupt(outward: np.ndarray, noise: float) -> bool:
    """Whether the motion beside a still stretch is at full pace at once, unlike any arm's."""
    return len(outward) > 4 and outward[:2].max() > max(_LEVEL, 4 * noise, 0.5 * outward[:10].max())


@rule("frozen", Scope.HISTORY)
def nearly_identical_frames(signals: TakeSignals) -> RuleResults:
    limit_ms = signals.profile.frozen_ms
    for camera in signals.of_kind("color"):
        rgb, motion = camera.previews["rgb"].astype(np.int16), camera.rows["motion"]
        alike = np.abs(np.diff(rgb, axis=0)).max(axis=(1, 2, 3)) <= _ALIKE_LEVELS
        for first_preview, last_preview in zip(*runs(alike), strict=True):
            first, last = camera.preview_frames[[first_preview, last_preview + 1]].tolist()
            if last <= first:
                continue
            inside = motion[first + 1 : last + 1]
            noise = 1.5 * float(inside.max()) + 0.05 * _LEVEL
            first -= int(np.append(motion[first:0:-1] > noise, True).argmax())
            last += int(np.append(motion[last + 1 :] > noise, True).argmax())
            finding = _frozen(camera, first, last, limit_ms)
            moved = signals.arm_moved(finding.span_s[0] + _LAG_S, finding.span_s[1] - _LAG_S)
            if finding.value < limit_ms or (signals.joint_states and moved <= _RESTING):
                continue
            before, after = motion[first:0:-1], motion[last + 1 :]
            outside = np.concatenate([before, after])
            stops = _is_abrupt(before, noise)
            noiseless = len(outside) > 30 and 4 * median(inside) < quantile(outside, 0.05)
            if signals.joint_states and (_catches_up(camera, last, noise) or noiseless):
                yield finding
            elif stops and (_is_abrupt(after, noise) or (not len(after) and moved > _VISIBLY)):
                yield finding.but("review")
            elif not len(outside) and signals.is_second_hand and median(inside) < 0.1 * _LEVEL:
                yield from [finding.but("review")] if moved > _VISIBLY else []
