"""What changes as the work goes on: interventions, and the smoothness of a tiring operator."""

import math
from collections import defaultdict
from collections.abc import Iterable

from rig.report.groups import Row, Take, days_before, last_day, monday_of, seven_days
from rig.report.stats import Z_95, common_slope, quantile, ratio

HEALTHY_INTERVENTIONS, RED_INTERVENTIONS = 0.3, 0.5
BIN_MINUTES = 15
_LAST_BIN = 16
_LEAST_FOR_TREND = 30
_NOTABLE_RISE_PER_HOUR = 0.1


def _rate(takes: Iterable[Take]) -> Row:
    marks = [take.entry.marks for take in takes]
    count = sum(mark.strip().casefold() == "intervention" for own in marks for mark in own)
    return {"episodes": len(marks), "interventions": count, "per_episode": ratio(count, len(marks))}


def _level(now: float, before: float | None) -> str:
    if now < HEALTHY_INTERVENTIONS:
        return "healthy"
    return "red" if now > RED_INTERVENTIONS and before is not None and now > before else "watch"


def interventions(takes: list[Take]) -> Row:
    """By source, for a few rollouts of a bad policy would vanish among the demonstrations."""
    sources, weeks = defaultdict(list), defaultdict(list)
    for take in takes:
        sources[take.source].append(take)
        if take.day:
            weeks[monday_of(take.day), take.source or ""].append(take)
    rows = []
    for source, own in sources.items():
        last = last_day(own)
        now = _rate(seven_days(own, last) or own)
        # After a pause, the week to compare with is the last one that was worked.
        earlier = last and last_day(it for it in own if it.day and it.day < days_before(last, 6))
        before = _rate(seven_days(own, earlier))
        rows.append(
            {"source": source, **_rate(own), "last_week": now, "week_before": before}
            | {"level": _level(now["per_episode"], before["per_episode"])}
        )
    by_week = [
        {"week": week, "source": source or None, **_rate(own)}
        for (week, source), own in sorted(weeks.items())
    ]
    return _rate(takes) | {"by_source": rows, "by_week": by_week}


def _trend(groups: list[list[tuple[float, float]]]) -> Row:
    """The points are minutes, and the logarithm of the jerk."""
    count = sum(len(points) for points in groups if len(points) > 1)
    if count < _LEAST_FOR_TREND or not (fit := common_slope(groups)):
        return {"episodes": count, "rise_per_hour": None, "interval": None, "tiring": False}
    # Capped, for takes of nearly one moment give any slope.
    low, rise, high = (math.expm1(min(60 * (fit[0] + z * fit[1]), 9)) for z in (-Z_95, 0, Z_95))
    tiring = low > 0 and rise > _NOTABLE_RISE_PER_HOUR
    return {"episodes": count, "rise_per_hour": rise, "interval": [low, high], "tiring": tiring}


def jerk(takes: Iterable[Take]) -> Row:
    """Each take is held against those of its operator, task and rig, which differ far more."""
    groups = defaultdict(list)
    for take in takes:
        minutes, jerk_per_s2 = take.entry.minutes_into_block, take.entry.jerk_per_s2
        # A check's fault, such as a gap, looks like jerk.
        if (
            minutes is not None
            and 0 < (jerk_per_s2 or 0) < math.inf
            and take.entry.verdict != "fail"
        ):
            groups[take.operator, take.task, take.rig].append((minutes, math.log(jerk_per_s2 or 1)))
    bins, by_operator = defaultdict(list), defaultdict(list)
    for (operator, *_), points in groups.items():
        by_operator[operator].append(points)
        usual = quantile(sorted([value for _, value in points]), 0.5)
        for minutes, value in points if len(points) > 1 else ():
            bins[min(int(minutes // BIN_MINUTES), _LAST_BIN)].append(math.exp(value - usual))
    rows = []
    for number, values in sorted(bins.items()):
        values.sort()
        quartiles = {"low": 0.25, "median": 0.5, "high": 0.75}
        rows.append(
            {"from_minute": number * BIN_MINUTES, "episodes": len(values)}
            | {name: quantile(values, share) for name, share in quartiles.items()}
        )
    operators = [{"operator": name, **_trend(own)} for name, own in by_operator.items()]
    operators.sort(key=lambda row: row["operator"] or "")
    return _trend(list(groups.values())) | {"by_minute": rows, "by_operator": operators}
