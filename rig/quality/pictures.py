"""Rules on what the cameras saw: `black_frames`, `frozen`, `flicker` and `stereo`."""

import numpy as np

from rig.quality.evidence import TakeSignals, Trace
from rig.quality.findings import Finding, Measure, RuleResults, Unknown, longest_run, runs
from rig.quality.joints import noticeable

_BLACK_BELOW = 20 / 255  # the thumbnail's brightest pixel; a covered lens still has noise
_LEAST_REPEATS = 5
_SWING, _SWINGS, _SWINGS_WITHIN_S = 0.04, 4, 2.0
_WHOLE_PICTURE = 0.8


def black_frames(evidence: TakeSignals) -> RuleResults:
    limit = evidence.profile.black_frames
    for trace in evidence.of_kind("color", "depth"):
        run = longest_run(trace.rows["highlight"] < _BLACK_BELOW, np.arange(len(trace)))
        if run and (frames := run[1] - run[0] + 1) > limit:
            yield Finding(
                "black_frames", "black", "fail", (trace.name,),
                (trace.t_s[run[0]], trace.t_s[run[1]]), frames, limit, "frames",
                f"was black for {frames} frames", "uncover its lens, and check the light",
            )  # fmt: skip


def _arm_moved(evidence: TakeSignals, from_s: float, to_s: float) -> bool:
    for state in evidence.joint_states:
        during = state.values[(state.t_s >= from_s) & (state.t_s <= to_s)]
        if len(during) and (np.ptp(during, axis=0) > 3 * noticeable(state)).any():
            return True
    return False


def frozen_pictures(evidence: TakeSignals) -> RuleResults:
    for trace in evidence.of_kind("color", "depth"):
        repeated = trace.rows["repeated"][1:]
        if repeated.any():
            if trace.spec.kind == "color":
                yield Measure("repeated_percent", trace.name, 100 * repeated.mean())
            yield from list(_freeze(trace, evidence)) or _stutter(trace, evidence)


def _freeze(trace: Trace, evidence: TakeSignals) -> RuleResults:
    limit_ms = evidence.profile.frozen_ms
    firsts, lasts = runs(trace.rows["repeated"][1:])
    from_s, to_s = trace.t_s[firsts], trace.t_s[lasts + 1]
    for run in np.argsort(from_s - to_s):
        if (frozen_ms := (to_s[run] - from_s[run]) * 1e3) < limit_ms - 1e-3:
            return
        if evidence.attrs["origin"] == "imported" and not evidence.joint_states:
            yield Unknown("frozen", (trace.name,), "it repeats, but the scene may have been still")
            return
        excused = evidence.is_second_hand and evidence.joint_states
        if not excused or _arm_moved(evidence, from_s[run], to_s[run]):
            yield Finding(
                "frozen", "picture", "fail", (trace.name,), (from_s[run], to_s[run]), frozen_ms,
                limit_ms, "ms", f"showed one frame for {frozen_ms:.0f} ms", "reconnect the camera",
            )  # fmt: skip
            return


def _stutter(trace: Trace, evidence: TakeSignals) -> RuleResults:
    repeats, limit = int(trace.rows["repeated"].sum()), evidence.profile.repeated_percent
    percent = 100 * repeats / len(trace)
    if percent > limit and repeats >= _LEAST_REPEATS and not evidence.is_second_hand:
        yield Finding(
            "frozen", "repeats", "review", (trace.name,), (trace.t_s[0], trace.t_s[-1]), percent,
            limit, "%", f"repeated {percent:.0f}% of its frames",
            "publish each frame once, and add light if the camera has slowed down",
        )  # fmt: skip


def _turns(level: list[float]) -> list[int]:
    """Where the level turned, and then went a whole swing the other way."""
    turns, low, high, rising = [], 0, 0, None
    for index, now in enumerate(level):
        low, high = low if level[low] <= now else index, high if level[high] >= now else index
        if rising is not True and now - level[low] > _SWING:
            turns.append(low)
            rising, high = True, index
        elif rising is not False and level[high] - now > _SWING:
            turns.append(high)
            rising, low = False, index
    return turns


def flicker(evidence: TakeSignals) -> RuleResults:
    for trace in evidence.of_kind("color"):
        change = np.diff(trace.rows["brightness"])
        # Exposure moves every pixel the same way. Motion brightens some and darkens others.
        exposure = np.abs(change) > _WHOLE_PICTURE * trace.rows["motion"][1:]
        at = np.flatnonzero(exposure & (change != 0))
        if np.abs(change[at]).sum() < _SWINGS * _SWING:
            continue
        turns_s = trace.t_s[np.append(at[0], at + 1)][_turns([0, *change[at].cumsum().tolist()])]
        swings = np.searchsorted(turns_s, turns_s + _SWINGS_WITHIN_S) - np.arange(len(turns_s))
        if len(swings) and (most := int(swings.max())) > _SWINGS:
            first = swings.argmax()
            yield Finding(
                "flicker", "exposure", "review", (trace.name,),
                (turns_s[first], turns_s[first + most - 1]), most, _SWINGS, "swings",
                f"swung in brightness {most} times in {_SWINGS_WITHIN_S:g} s",
                "fix its exposure, and match its anti-flicker setting to the mains",
            )  # fmt: skip


def stereo(evidence: TakeSignals) -> RuleResults:
    """The monitor sees no pixels, so this goes by the last calibration check."""
    limit_px = evidence.profile.epipolar_px
    for pair in evidence.attrs.get("stereo", ()):
        streams, error_px = tuple(pair["streams"]), pair["epipolar_px"]
        if error_px is None:
            yield Unknown("stereo", streams, "the pair has not been checked")
        elif error_px > limit_px:
            yield Finding(
                "stereo", "epipolar", "fail", streams, (evidence.from_s, evidence.to_s), error_px,
                limit_px, "px", f"have an epipolar error of {error_px:.1f} px",
                "tighten the pair's mount, and calibrate it again", standing=True,
            )  # fmt: skip
