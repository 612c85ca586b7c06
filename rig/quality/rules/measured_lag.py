"""The `measured_lag` check: delays that show in the signals, though not in their timestamps."""

from rig.episode.qa import Unknown
from rig.quality.findings import Fault, Finding, Measure, RuleResults
from rig.quality.lag import LagEvidence, clear_lag_ms, pooled, servo_lag_ms
from rig.quality.rules import Scope, rule
from rig.quality.signals import TakeSignals
from rig.quality.summary import Comparison

CAMERA = Fault("measured_lag", "camera", "review", "run `rig calibrate latency`", "ms")
SERVO = Fault(
    "measured_lag", "servo", "review",
    "check the arm's power, load and gains; if you changed them, run `rig relearn`", "ms",
)  # fmt: skip


def lag_text(lag_ms: float) -> str:
    return f"is {abs(lag_ms):.0f} ms {'behind' if lag_ms > 0 else 'ahead of'} the joints"


def _pooled_lag_ms(name: str, own: LagEvidence | None, comparison: Comparison) -> float | None:
    """Lag belongs to the rig, so the takes around this one speak for it, unless it has changed."""
    if not (others := comparison.baselines.lag_curves.get(name)):
        return None
    lag_ms = clear_lag_ms(pooled([others, own.curve] if own else [others]))
    if own and own.lag and lag_ms is not None:
        reach_ms = max(comparison.profile.lag_ms, 3 * own.lag.error_ms)
        return lag_ms if abs(own.lag.lag_ms - lag_ms) <= reach_ms else None
    return lag_ms


@rule("measured_lag", Scope.COMPARISON)
def late_cameras(comparison: Comparison) -> RuleResults:
    take, limit_ms = comparison.take, comparison.profile.lag_ms
    for name in take.cameras:
        own = take.lags.get(name)
        lag_ms, doubt_ms = _pooled_lag_ms(name, own, comparison), 0.0
        if lag_ms is not None:
            yield Measure("pooled_lag_ms", name, lag_ms)
        if own and own.lag:
            yield Measure("lag_ms", name, own.lag.lag_ms)
            yield Measure("lag_error_ms", name, own.lag.error_ms)
            yield Measure("lag_confidence", name, own.lag.confidence)
            if lag_ms is None:
                lag_ms, doubt_ms = own.lag.lag_ms, own.lag.error_ms
        if lag_ms is None:
            reason = "its motion does not follow the joints clearly enough"
            reason = reason if take.joints else "no joints were recorded"
            yield Unknown("measured_lag", (name,), reason)
        elif abs(lag_ms) - doubt_ms > limit_ms:
            usual_ms = comparison.baselines.lag_ms.get(name)
            yield Finding(
                fault=CAMERA,
                streams=(name,),
                what=lag_text(lag_ms),
                value=lag_ms,
                limit=limit_ms,
                against=take.joints,
                standing=usual_ms is not None and abs(lag_ms - usual_ms) <= limit_ms,
            )


@rule("measured_lag", Scope.TAKE)
def servo_delay(signals: TakeSignals) -> RuleResults:
    limit_ms = signals.profile.lag_ms
    for loop in signals.arm_loops:
        command, state = loop.command, loop.state
        if not (loop.is_position and loop.same_units and state.spec.kind == "joints"):
            continue
        if (lag_ms := servo_lag_ms(command.series, state.series)) is None:
            continue
        yield Measure("servo_ms", command.name, lag_ms)
        usual_ms = signals.baselines.servo_ms.get(command.name)
        if usual_ms is not None and abs(lag_ms - usual_ms) > limit_ms:
            yield Finding(
                fault=SERVO,
                streams=(state.name,),
                what=f"follows its commands after {lag_ms:.0f} ms, not the usual {usual_ms:.0f} ms",
                value=lag_ms - usual_ms,
                limit=limit_ms,
                against=(command.name,),
            )
