"""Recorded and usable hours, and where the difference went."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from rig.catalog.row import CatalogRow
from rig.catalog.rubric import RUBRIC
from rig.report.groups import KEYS, Row, Take, days_before, last_day, monday_of
from rig.report.stats import ratio

LEAST_YIELD = 0.7


def _sums(rows: Iterable[Row]) -> Row:
    rows = list(rows)
    keys = ("episodes", "usable_episodes", "recorded_hours", "usable_hours")
    sums: Row = {key: sum([row[key] for row in rows]) for key in keys}
    return sums | {"yield": ratio(sums["usable_hours"], sums["recorded_hours"])}


def finest(takes: Iterable[Take]) -> list[Row]:
    """A row for each day, rig, operator, task and source that occur together."""
    groups: dict[tuple[Any, ...], list[CatalogRow]] = defaultdict(list)
    for take in takes:
        groups[take[: len(KEYS)]].append(take.entry)
    rows = []
    for names, entries in groups.items():
        usable_s = [it.kept_s for it in entries if not it.status.unusable]
        recorded_s = sum([it.duration_s for it in entries])
        row: Row = dict(zip(KEYS, names, strict=True))
        row |= {"episodes": len(entries), "usable_episodes": len(usable_s)}
        row |= {"recorded_hours": recorded_s / 3600, "usable_hours": sum(usable_s) / 3600}
        rows.append(row | {"yield": ratio(sum(usable_s), recorded_s)})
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
    "interrupted": _Cause(
        "interrupted",
        "Interrupted before the stop",
        "check the PC's power and disk space; the daemon's log says what ended each take",
    ),
    "outcome is failure": _Cause("outcome", "Outcome was failure", RUBRIC["incomplete"].remedy),
    "discarded": _Cause(
        "discarded",
        "Discarded by the operator",
        "ask what goes wrong; for false starts, move the pedal clear of the resting foot",
    ),
    "damaged": _Cause("check", "Damaged on the disk", "restore the episode from a copy"),
    "policy rollout": _Cause("source", "Policy rollouts", "they are no demonstrations"),
    "awaiting review": _Cause("review", "Awaiting review", "decide them in `rig review`"),
    "never checked": _Cause("check", "Never checked", "run `rig check --save`"),
    "verdict is fail": _Cause("check", "Failed the checks", "`rig check` names the fault"),
}


def _cause(entry: CatalogRow) -> tuple[_Cause, str | None]:
    """The one nearest the root, and its device: a take that fails a check is often discarded."""
    reasons = entry.status.unusable
    if not reasons:
        return _TRIMMED, None
    rejected = "rejected in review" in reasons
    if rejected and (reason := RUBRIC.get(entry.status.reason or "")):
        return _Cause("review", *reason), None
    if "interrupted" in reasons:
        return _OTHERS["interrupted"], None
    failed = [it for it in entry.findings if it.severity == "fail"]
    if "verdict is fail" in reasons and failed:
        check, cause = failed[0].check, failed[0].cause
        title = check if str(cause or "") in check else f"{check} ({cause})"
        device = next((str(it).partition("/")[0] for it in failed[0].streams), None)
        return _Cause("check", title, failed[0].remedy), device
    return _UNEXPLAINED if rejected else next(
        _OTHERS[it]
        for it in reversed(reasons)
        if it in _OTHERS
        and it
        == next(
            r for r in ("interrupted", "outcome is failure", "discarded", *reasons) if r in reasons
        )
    ), None


def rejections(takes: Iterable[Take]) -> list[Row]:
    """Each lost second has one cause, so they add up to the recorded less the usable hours."""
    groups = defaultdict(list)
    for take in takes:
        entry = take.entry
        lost_s = entry.duration_s - (0 if entry.status.unusable else entry.kept_s)
        if entry.status.unusable or lost_s > 0:
            cause, device = _cause(entry)
            place = " ".join(filter(None, (take.rig, device)))
            groups[cause.kind, cause.cause].append((lost_s, cause.remedy, place))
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
