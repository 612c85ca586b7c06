"""What changes as the work goes on: interventions, and the smoothness of a tiring operator."""

import math
from collections import defaultdict
from collections.abc import Iterable

from rig.report.groups import Row, Take, days_before, last_day, monday_of, weeks_to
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


def _of_source(takes: list[Take]) -> Row:
    last = last_day(takes)
    week = weeks_to(takes, last) or takes
    # After a pause, the weeks to compare with are the last that were worked.
    earlier = last and last_day(it for it in takes if it.day and it.day < days_before(last, 6))
    now, before = _rate(week), _rate(weeks_to(takes, earlier, weeks=4))
    if before["episodes"]:
        rising = now["per_episode"] > before["per_episode"]
    else:
        halves = [
            _rate(it)["per_episode"] for it in (week[: len(week) // 2], week[len(week) // 2 :])
        ]
        rising = halves[0] is not None and halves[1] > halves[0]
    is_red = rising and now["per_episode"] > RED_INTERVENTIONS
    level = (
        "red" if is_red else "healthy" if now["per_episode"] < HEALTHY_INTERVENTIONS else "watch"
    )
    return _rate(takes) | {"last_week": now, "before": before, "rising": rising, "level": level}


def interventions(takes: list[Take]) -> Row:
    """By source, for a few rollouts of a bad policy would vanish among the demonstrations."""
    # Other recorders' data has no marks, which does not make it healthy.
    takes = [it for it in takes if it.entry.origin != "imported" or it.entry.marks]
    sources, weeks = defaultdict(list), defaultdict(list)
    for take in takes:
        sources[take.source].append(take)
        if take.day:
            weeks[monday_of(take.day), take.source or ""].append(take)
    rows = [{"source": source, **_of_source(own)} for source, own in sources.items()]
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
        if take.entry.verdict == "fail" or minutes is None or jerk_per_s2 is None:
            continue
        if 0 <= minutes < math.inf and 0 < jerk_per_s2 < math.inf:
            groups[take.operator, take.task, take.rig].append((minutes, math.log(jerk_per_s2)))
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
