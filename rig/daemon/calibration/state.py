"""What the checks so far amount to, and whether that lets a take start. No NumPy.

Each check carries a `standing` forward: for every camera, depth stream and stereo pair, its last
conclusive result. So covering the board cannot clear a failure.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from rig.daemon.calibration.records import Entry
from rig.daemon.operator.text import span_text

State = Literal["ok", "warning", "failed", "expired", "none"]
SEVERITY = ("pass", "inconclusive", "warn", "fail")
BETWEEN_TAKES = "between takes"
_CLOCK_SLACK_S = 300
_CHECK = "run `rig calibrate check`"


def results_of(check: Entry) -> dict[str, Entry]:
    return {**check["cameras"], **check["depth"], **check["stereo"]}


def worst(results: Iterable[Entry]) -> str:
    verdicts = (it["verdict"] for it in results)
    return str(max(verdicts, key=SEVERITY.index, default="inconclusive"))


def has_drifted(result: Entry) -> bool:
    return result["verdict"] in ("warn", "fail") and result.get("moved") != "board"


def carried_on(previous: Entry, check: Entry, good_ns: Mapping[str, int]) -> Entry:
    """The keys that a check gets from the one before. `good_ns` is when each was last in place."""
    standing, t_ns = dict(previous.get("standing", {})), check["t_ns"]
    whole = check["trigger"] != BETWEEN_TAKES
    unsure = {} if whole else dict(previous.get("unsure", {}))
    for name, result in results_of(check).items():
        if result["verdict"] == "inconclusive":
            unsure[name] = result["reason"]
            continue
        was = standing.get(name, {})
        last_good_ns = max(was.get("good_ns", t_ns), good_ns.get(name, 0))
        unsure.pop(name, None)
        standing[name] = result | {
            "t_ns": t_ns,
            "good_ns": t_ns if result["verdict"] == "pass" else last_good_ns,
            "found_ns": (was.get("found_ns") or t_ns) if has_drifted(result) else None,
        }
    checked_ns = t_ns if whole else previous.get("checked_ns")
    return {"standing": standing, "unsure": unsure, "checked_ns": checked_ns}


class Problem(NamedTuple):
    state: State
    name: str | None
    text: str
    remedy: str


def _problem(state: State, name: str, reason: str) -> Problem:
    text, _, remedy = reason.partition("; ")
    return Problem(state, name, f"{name}: {text}", remedy or _CHECK)


def findings(standing: Mapping[str, Entry], unsure: Mapping[str, str]) -> list[Problem]:
    """Worst first."""
    states: dict[str, State] = {"fail": "failed", "warn": "warning"}
    found = [
        _problem(state, name, it["reason"])
        for verdict, state in states.items()
        for name, it in standing.items()
        if it["verdict"] == verdict
    ]
    told = {it.name for it in found}
    return found + [
        _problem("warning", name, f"not checked, as {reason}")
        for name, reason in unsure.items()
        if name not in told
    ]


def has_expired(age_s: float, valid_s: float, block_s: float) -> bool:
    """What held when the operator's block began, `block_s` ago, holds to its end."""
    return age_s - block_s > valid_s or age_s < -_CLOCK_SLACK_S


def expiry(
    age_s: float | None, has_baseline: bool, valid_s: float, block_s: float
) -> list[Problem]:
    if not has_baseline:
        remedy = "put the board in its place and run `rig calibrate baseline`"
        return [Problem("expired", None, "the cameras have no baseline", remedy)]
    if age_s is None:
        return [Problem("expired", None, "the cameras have not been checked", _CHECK)]
    if age_s < -_CLOCK_SLACK_S:
        return [Problem("expired", None, "the clock was set back since the last check", _CHECK)]
    text = f"the cameras were last checked {age_text(age_s)} ago"
    if has_expired(age_s, valid_s, block_s):
        return [Problem("expired", None, text, _CHECK)]
    return [Problem("warning", None, text, f"{_CHECK} after this block")] * (age_s > valid_s)


def age_text(age_s: float) -> str:
    return f"{age_s / 3600:.0f} hours" if age_s >= 7200 else span_text(max(0, age_s))
