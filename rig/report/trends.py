"""What changes as the work goes on: interventions, and the smoothness of a tiring operator."""

import math
from collections import defaultdict
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from rig.report.groups import GroupedEpisode, group_by, last_weeks
from rig.report.stats import Z_95, common_slope, quantile, ratio

HEALTHY_INTERVENTIONS, RED_INTERVENTIONS = 0.3, 0.5
BIN_MINUTES = 15
_LAST_BIN = 16
_LEAST_FOR_TREND = 30
_NOTABLE_RISE_PER_HOUR = 0.1


class Rate(Struct, kw_only=True):
    episodes: int
    interventions: int
    per_episode: float | None


class SourceRate(Rate):
    source: str | None
    last_week: Rate
    before: Rate
    rising: bool
    level: Literal["healthy", "watch", "red"] = "watch"


class WeekRate(Rate):
    week: str
    source: str | None


class Interventions(Rate):
    by_source: list[SourceRate]
    by_week: list[WeekRate]


class Trend(Struct, kw_only=True):
    episodes: int
    rise_per_hour: float | None = None
    interval: tuple[float, float] | None = None
    tiring: bool = False


class OperatorTrend(Trend):
    operator: str | None


class JerkBin(Struct):
    """The quartiles of the jerk, as a multiple of its median for the operator, task and rig."""

    from_minute: int
    episodes: int
    low: float
    median: float
    high: float


class Jerk(Trend):
    by_minute: list[JerkBin]
    by_operator: list[OperatorTrend]


def _rate(episodes: list[GroupedEpisode]) -> Rate:
    count, total = sum(len(one.row.status.interventions) for one in episodes), len(episodes)
    return Rate(episodes=total, interventions=count, per_episode=ratio(count, total))


def _of_source(source: str | None, episodes: list[GroupedEpisode]) -> SourceRate:
    week = last_weeks(episodes) or episodes
    # After a pause, the weeks to compare with are the last that were worked.
    earlier = last_weeks([one for one in episodes if (one.day or "") < (week[0].day or "")], 4)
    old, new = (earlier, week) if earlier else (week[: len(week) // 2], week[len(week) // 2 :])
    rising = bool(old) and (_rate(new).per_episode or 0) > (_rate(old).per_episode or 0)
    row = SourceRate(source, _rate(week), _rate(earlier), rising, **asdict(_rate(episodes)))
    if (now := row.last_week.per_episode or 0) < HEALTHY_INTERVENTIONS:
        row.level = "healthy"
    elif rising and now > RED_INTERVENTIONS:
        row.level = "red"
    return row


def interventions(episodes: list[GroupedEpisode]) -> Interventions:
    """Counts by source, for a few rollouts of a bad policy would vanish among demonstrations."""
    # Other recorders' data has no marks, which does not make it healthy.
    marked = [one for one in episodes if one.row.origin != "imported" or one.row.marks]
    sources = group_by(marked, lambda episode: episode.source)
    weeks = group_by(marked, lambda episode: (episode.week or "", episode.source or ""))
    by_week = [
        WeekRate(week, source or None, **asdict(_rate(weeks[week, source])))
        for week, source in sorted(weeks)
        if week
    ]
    by_source = [_of_source(source, own) for source, own in sources.items()]
    return Interventions(by_source, by_week, **asdict(_rate(marked)))


def _trend(groups: list[list[tuple[float, float]]]) -> Trend:
    """The points are minutes, and the logarithm of the jerk."""
    count = sum(len(points) for points in groups if len(points) > 1)
    if count < _LEAST_FOR_TREND or not (fit := common_slope(groups)):
        return Trend(episodes=count)
    # Capped, for episodes of nearly one moment give any slope.
    low, rise, high = (math.expm1(min(60 * (fit[0] + z * fit[1]), 9)) for z in (-Z_95, 0, Z_95))
    tiring = low > 0 and rise > _NOTABLE_RISE_PER_HOUR
    return Trend(episodes=count, rise_per_hour=rise, interval=(low, high), tiring=tiring)


def jerk(episodes: list[GroupedEpisode]) -> Jerk:
    """Holds each episode against those of its operator, task and rig, which differ far more."""
    groups = defaultdict(list)
    for episode in episodes:
        minutes, jerk_per_s2 = episode.row.minutes_into_block, episode.row.jerk_per_s2
        # A check's fault, such as a gap, looks like jerk.
        if episode.row.verdict == "fail" or minutes is None or jerk_per_s2 is None:
            continue
        if episode.row.source == "policy":  # which does not tire
            continue
        if 0 <= minutes < math.inf and 0 < jerk_per_s2 < math.inf:
            point = minutes, math.log(jerk_per_s2)
            groups[episode.operator, episode.task, episode.rig].append(point)
    bins, by_operator = defaultdict(list), defaultdict(list)
    for (operator, *_), points in groups.items():
        by_operator[operator].append(points)
        median = quantile(sorted([value for _, value in points]), 0.5)
        for minutes, value in points if len(points) > 1 else ():
            bins[min(int(minutes // BIN_MINUTES), _LAST_BIN)].append(math.exp(value - median))
    rows = []
    for number, values in sorted(bins.items()):
        values.sort()
        quartiles = (quantile(values, share) for share in (0.25, 0.5, 0.75))
        rows.append(JerkBin(number * BIN_MINUTES, len(values), *quartiles))
    operators = [OperatorTrend(name, **asdict(_trend(own))) for name, own in by_operator.items()]
    operators.sort(key=lambda row: row.operator or "")
    return Jerk(rows, operators, **asdict(_trend(list(groups.values()))))
