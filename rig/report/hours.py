"""Recorded and usable hours, and where the difference went."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from rig.catalog.rubric import RUBRIC
from rig.catalog.status import Exclusion
from rig.report.groups import KEYS, Row, Take, days_before, last_day, monday_of
from rig.report.stats import ratio

LEAST_YIELD = 0.7


def _with_yield(sums: Row) -> Row:
    """What awaits review is no loss yet, and a rollout is no failed demonstration."""
    judged = sums["usable_hours"] + sums["lost_hours"]
    return sums | {"yield": ratio(sums["usable_hours"], judged)}


def _sums(rows: Iterable[Row]) -> Row:
    rows = list(rows)
    keys = ("episodes", "usable_episodes", "recorded_hours", "usable_hours")
    others = ("awaiting_review_hours", "rollout_hours", "lost_hours")
    return _with_yield({key: sum([row[key] for row in rows]) for key in (*keys, *others)})


def finest(takes: Iterable[Take]) -> list[Row]:
    """A row for each day, rig, operator, task and source that occur together."""
    groups: dict[tuple[Any, ...], list[Take]] = defaultdict(list)
    for take in takes:
        groups[take[: len(KEYS)]].append(take)
    rows = []
    for names, own in groups.items():
        seconds = {
            "recorded": [take.entry.duration_s for take in own],
            "usable": [take.entry.kept_s for take in own if take.use == "usable"],
            "awaiting_review": [take.entry.kept_s for take in own if take.use == "awaiting review"],
            "rollout": [take.entry.duration_s for take in own if take.use == "rollout"],
            "lost": [take.lost_s for take in own],
        }
        row: Row = dict(zip(KEYS, names, strict=True))
        row |= {"episodes": len(own), "usable_episodes": len(seconds["usable"])}
        rows.append(
            _with_yield(
                row | {f"{key}_hours": sum(values) / 3600 for key, values in seconds.items()}
            )
        )
    return rows


def _by(rows: Iterable[Row], name_of: Callable[[Row], str | None]) -> dict[str | None, Row]:
    groups = defaultdict(list)
    for row in rows:
        groups[name_of(row)].append(row)
    return {name: _sums(group) for name, group in groups.items()}


def hours(takes: list[Take]) -> Row:
    """The last week is the seven days that end with the last recording."""
    rows, last = finest(takes), last_day(takes)
    first = last and days_before(last, 6)
    recent = [row for row in rows if row["day"] and row["day"] >= first]
    by: dict[str, list[Row]] = {}
    days, weeks = (
        _by(rows, itemgetter("day")),
        _by(rows, lambda it: it["day"] and monday_of(it["day"])),
    )
    for key, groups in (("day", days), ("week", weeks)):
        by[key] = [{key: name, **groups[name]} for name in sorted(groups, key=lambda it: it or "")]
    for key in KEYS[1:]:
        lately = _by(recent, itemgetter(key))
        by[key] = [
            {key: name, **sums, "last_week": lately.get(name)}
            for name, sums in _by(rows, itemgetter(key)).items()
        ]
        by[key].sort(key=lambda row: -row["recorded_hours"])
    last_week = {"first_day": first, "last_day": last, **_sums(recent)} if last else None
    return _sums(rows) | {"last_week": last_week, "by": by, "hours": rows}


class _Cause(NamedTuple):
    kind: str
    cause: str
    remedy: str


_TRIMMED = _Cause("trim", "Ends trimmed in review", "start and stop each take closer to the action")
_UNEXPLAINED = _Cause(
    "review", "Rejected with no reason given", "choose the reason from the rubric in `rig review`"
)
_OTHERS = {
    Exclusion.DAMAGED: _Cause("check", "Damaged on the disk", "restore the episode from a copy"),
    Exclusion.INTERRUPTED: _Cause(
        "interrupted",
        "Interrupted before the stop",
        "check the PC's power and disk space; the daemon's log says what ended each take",
    ),
    Exclusion.FAILED_CHECKS: _Cause("check", "Failed the checks", "`rig check` names the fault"),
    Exclusion.REJECTED: _UNEXPLAINED,
    Exclusion.FAILURE: _Cause("outcome", "Outcome was failure", RUBRIC["incomplete"].remedy),
    Exclusion.DISCARDED: _Cause(
        "discarded",
        "Discarded by the operator",
        "ask what goes wrong; for false starts, move the pedal clear of the resting foot",
    ),
}


def _cause(take: Take) -> tuple[_Cause, str | None]:
    """The one nearest the root, and its device: a take that fails a check is often discarded."""
    if take.use != "lost":
        return _TRIMMED, None
    if Exclusion.REJECTED in take.exclusions and (
        reason := RUBRIC.get(take.entry.status.reason or "")
    ):
        return _Cause("review", *reason), None
    exclusion = next(exclusion for exclusion in _OTHERS if exclusion in take.exclusions)
    failed = [it for it in take.entry.findings if it.severity == "fail"]
    if exclusion == Exclusion.FAILED_CHECKS and failed:
        check, cause = failed[0].check, failed[0].cause
        title = check if str(cause or "") in check else f"{check} ({cause})"
        device = next((str(it).partition("/")[0] for it in failed[0].streams), None)
        return _Cause("check", title, failed[0].remedy), device
    return _OTHERS[exclusion], None


def rejections(takes: Iterable[Take]) -> list[Row]:
    """Each lost second has one cause, so they add up to the lost hours."""
    groups = defaultdict(list)
    for take in takes:
        if take.use == "lost" or take.lost_s > 0:
            cause, device = _cause(take)
            place = " ".join(filter(None, (take.rig, device)))
            groups[cause.kind, cause.cause].append((take.lost_s, cause.remedy, place))
    total_s = sum(lost[0] for group in groups.values() for lost in group)
    rows: list[Row] = []
    for (kind, title), group in groups.items():
        seconds, remedies, places = zip(*group, strict=True)
        place, count = Counter(places).most_common(1)[0]
        rows.append(
            {
                "cause": title,
                "kind": kind,
                "episodes": len(group),
                "hours": sum(seconds) / 3600,
                "share": ratio(sum(seconds), total_s),
                "commonest_place": place or None,
                "episodes_there": count,
                "remedy": Counter(remedies).most_common(1)[0][0],
            }
        )
    return sorted(rows, key=lambda row: (-row["hours"], -row["episodes"]))
