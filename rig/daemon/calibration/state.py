"""What the checks so far amount to, and whether that lets a take start. No NumPy.

Each check carries forward the last conclusive result of every camera, depth stream and stereo
pair. So covering the board cannot clear a failure.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from rig.calibration.results import Verdict
from rig.daemon.calibration.records import Check, LatestResult
from rig.daemon.operator.text import span_text

State = Literal["failed", "expired", "warning", "ok", "none"]
"""The worst comes first."""
_CLOCK_SLACK_S = 300
_CHECK = "run `rig calibrate check`"


class Problem(NamedTuple):
    state: State
    text: str
    remedy: str
    subject: str | None = None
    """The camera, depth stream or stereo pair."""


def carried_on(previous: Check, check: Check, good_ns: Mapping[str, int]) -> Check:
    """Adds what `check` inherits from the one before. `good_ns` is when each was last in place."""
    latest, whole = dict(previous.latest), check.trigger != "between takes"
    reasons = {} if whole else dict(previous.inconclusive)
    remedies = dict(previous.remedies)
    for name, result in check.results.items():
        if result.verdict == "inconclusive":
            reasons[name], remedies[name] = result.reason, result.remedy
            continue
        reasons.pop(name, None)
        now = LatestResult(**asdict(result), t_ns=check.t_ns, good_ns=check.t_ns, found_ns=None)
        before, latest[name] = latest.get(name, now), now
        if now.verdict != "pass":
            now.good_ns = max(before.good_ns, good_ns.get(name, 0))
        if now.has_drifted:
            now.found_ns = before.found_ns or check.t_ns
    return replace(
        check,
        latest=latest,
        inconclusive=reasons,
        remedies={name: remedies.get(name, "") for name in reasons},
        checked_ns=check.t_ns if whole else previous.checked_ns,
    )


def drift_problems(check: Check) -> list[Problem]:
    states: dict[Verdict, State] = {"fail": "failed", "warn": "warning"}
    problems = {
        name: Problem(state, f"{name}: {result.reason}", result.remedy or _CHECK, name)
        for name, result in check.latest.items()
        if (state := states.get(result.verdict))
    }
    for name, reason in check.inconclusive.items():
        text, remedy = f"{name}: not checked, as {reason}", check.remedies.get(name) or _CHECK
        problems.setdefault(name, Problem("warning", text, remedy, name))
    return list(problems.values())


def has_expired(age_s: float, valid_s: float, block_s: float) -> bool:
    """What held when the operator's block began, `block_s` ago, holds to its end."""
    return age_s - block_s > valid_s or age_s < -_CLOCK_SLACK_S


def expiry(
    age_s: float | None, has_baseline: bool, valid_s: float, block_s: float
) -> list[Problem]:
    if not has_baseline:
        remedy = "put the board in its place and run `rig calibrate baseline`"
        return [Problem("expired", "the cameras have no baseline", remedy)]
    if age_s is None:
        return [Problem("expired", "the cameras have not been checked", _CHECK)]
    if age_s < -_CLOCK_SLACK_S:
        return [Problem("expired", "the clock was set back since the last check", _CHECK)]
    text = f"the cameras were last checked {age_text(age_s)} ago"
    if has_expired(age_s, valid_s, block_s):
        return [Problem("expired", text, _CHECK)]
    return [Problem("warning", text, f"{_CHECK} after this block")] * (age_s > valid_s)


def age_text(age_s: float) -> str:
    return f"{age_s / 3600:.0f} hours" if age_s >= 7200 else span_text(max(0, age_s))
