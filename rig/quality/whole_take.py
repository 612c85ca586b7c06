"""Rules that need the whole take: `structure`, `episode_length` and `measured_lag`."""

from rig.quality.evidence import TakeSignals
from rig.quality.findings import Finding, Measure, RuleResults, Unknown
from rig.quality.lag import camera_lag, servo_lag_ms

LEAST_TAKES = 20
LAG_REMEDY = "run `rig calibrate latency`"
_MAD_TO_SIGMA, _LEAST_SIGMA_S = 1.4826, 0.1


def damaged(streams: tuple[str, ...], what: str, duration_s: float, count: int = 1) -> Finding:
    """`what` may be the text of an error, which ends in "; " and its own remedy."""
    remedy = "restore the episode from a copy, and check the disk"
    if "; " in what:
        what, remedy = what.rsplit("; ", 1)
    span_s = 0, duration_s
    return Finding("structure", "damaged", "fail", streams, span_s, count, 0, "files", what, remedy)


def structure(evidence: TakeSignals) -> RuleResults:
    if not (episode := evidence.episode):
        return
    for lack in evidence.attrs.get("imported_from", {}).get("missing", ()):
        yield Finding(
            "structure", "incomplete", "review", (), (0, evidence.to_s), 1, 0, "parts", lack,
            "get the whole dataset, or use the episode as it is",
        )  # fmt: skip
    for name, trace in evidence.traces.items():
        stream = episode.streams[name]
        shape = tuple(episode.store.metadata(f"streams/{name}/data")["shape"])
        if shape != (len(stream), *trace.spec.shape):
            yield damaged((name,), f"has the shape {shape}, unlike its declaration", evidence.to_s)
        elif not len(stream) and trace.spec.rate_hz and not trace.spec.optional:
            unfit = stream.lost["rejected"]
            yield Finding(
                "structure", "missing", "fail", (name,), (0, evidence.to_s), 0, 1, "samples",
                "sent only samples that do not fit the config" if unfit else "has no samples",
                "correct its declaration" if unfit else "check the device and its cable",
            )  # fmt: skip


def episode_length(evidence: TakeSignals) -> RuleResults:
    if evidence.attrs.get("forgotten"):
        yield Finding(
            "episode_length", "forgotten", "review", (), (0, evidence.to_s), evidence.to_s,
            evidence.attrs["max_take_s"], "s", "the take was stopped at its maximum length",
            "trim or discard it; for longer takes, raise max_take_minutes",
        )  # fmt: skip
        return
    usual = evidence.baselines.get("length")
    if not usual or usual["takes"] < LEAST_TAKES:
        yield Unknown("episode_length", (), f"the task has fewer than {LEAST_TAKES} takes")
        return
    reach_s = evidence.profile.length_mads * max(_MAD_TO_SIGMA * usual["mad_s"], _LEAST_SIGMA_S)
    length_s, usual_s = evidence.to_s, usual["median_s"]
    if abs(length_s - usual_s) > reach_s:
        word, limit_s = (
            ("long", usual_s + reach_s) if length_s > usual_s else ("short", usual_s - reach_s)
        )
        yield Finding(
            "episode_length", word, "review", (), (0, length_s), length_s, limit_s, "s",
            f"the take is {word}, at {length_s:.1f} s against the usual {usual_s:.1f} s",
            "check that it holds one whole attempt",
        )  # fmt: skip


def measured_lag(evidence: TakeSignals) -> RuleResults:
    limit_ms, whole_s = evidence.profile.lag_ms, (0, evidence.to_s)
    states = [trace for trace in evidence.joint_states if trace.spec.rate_hz]
    joints = [trace.series for trace in states]
    for camera in evidence.of_kind("color"):
        motion = camera.ordered_s, camera.rows["motion"].astype(float)
        if not (lag := camera_lag(motion, joints) if joints else None):
            reason = "its motion does not follow the joints clearly enough"
            yield Unknown(
                "measured_lag", (camera.name,), reason if joints else "no joints were recorded"
            )
            continue
        yield Measure("lag_ms", camera.name, lag.lag_ms)
        yield Measure("lag_error_ms", camera.name, lag.error_ms)
        yield Measure("lag_confidence", camera.name, lag.confidence)
        if abs(lag.lag_ms) > limit_ms:
            usual_ms = evidence.baselines.get("lag_ms", {}).get(camera.name)
            yield Finding(
                "measured_lag", "camera", "review", (camera.name,), whole_s, lag.lag_ms, limit_ms,
                "ms", lag_text(lag.lag_ms), LAG_REMEDY, against=(states[0].name,),
                standing=usual_ms is not None and abs(lag.lag_ms - usual_ms) <= limit_ms,
            )  # fmt: skip
    for command, state in evidence.loops:
        if (
            state.spec.kind != "joints"
            or (lag_ms := servo_lag_ms(command.series, state.series)) is None
        ):
            continue
        yield Measure("servo_ms", command.name, lag_ms)
        usual_ms = evidence.baselines.get("servo_ms", {}).get(command.name)
        if usual_ms is not None and abs(lag_ms - usual_ms) > limit_ms:
            yield Finding(
                "measured_lag", "servo", "review", (state.name,), whole_s, lag_ms - usual_ms,
                limit_ms, "ms",
                f"follows its commands after {lag_ms:.0f} ms, not the usual {usual_ms:.0f} ms",
                "check the arm's power, load and gains; if you changed them, run `rig relearn`",
                against=(command.name,),
            )  # fmt: skip


def lag_text(lag_ms: float) -> str:
    return f"is {abs(lag_ms):.0f} ms {'behind' if lag_ms > 0 else 'ahead of'} the joints"
