"""The report's plots. Each is None where there is nothing to plot."""

from collections import defaultdict
from itertools import accumulate

from rig.report.flags import percent
from rig.report.hours import LEAST_YIELD, Group
from rig.report.markup import Markup
from rig.report.model import Report
from rig.report.plots import FULL_WIDTH, HALF_WIDTH, Plot, Point, day_label, day_number
from rig.report.tables import duration_text
from rig.report.trends import BIN_MINUTES, HEALTHY_INTERVENTIONS, RED_INTERVENTIONS

_MOST_DAYS, _MOST_LINES = 100, 6
_BARS = {"usable": "s0", "awaiting review": "s1", "lost": "lost", "rollouts": "s2"}


def _dated(report: Report, key: str) -> dict[int, Group]:
    return {day_number(day): row for row in report.by[key] if (day := getattr(row, key))}


def hours_figure(report: Report) -> Markup | None:
    if not (rows := _dated(report, "day")):
        return None
    key, step = ("day", 1) if max(rows) - min(rows) < _MOST_DAYS else ("week", 7)
    rows = _dated(report, key)
    top = max(row.recorded_hours for row in rows.values())
    unit, per_hour = ("Hours", 1) if top >= 0.5 else ("Minutes", 60)
    unit, per_hour = (unit, per_hour) if top >= 1 / 60 else ("Seconds", 3600)
    plot = Plot(f"{unit} by {key}", list(rows), top * per_hour, step)
    for x, row in rows.items():
        usable, recorded = map(duration_text, (row.usable_hours, row.recorded_hours))
        hint = f"{getattr(row, key)}: {usable} usable of {recorded}"
        hours = row.usable_hours, row.awaiting_review_hours, row.lost_hours, row.rollout_hours
        for height, style in reversed([*zip(accumulate(hours), _BARS.values(), strict=True)]):
            plot.bar(x, height * per_hour, style, hint)
    for name, style in _BARS.items():
        plot.key(name, style)
    return plot.figure()


def yield_figure(report: Report) -> Markup | None:
    days = _dated(report, "day")
    if not (daily := [(x, row.yield_) for x, row in days.items() if row.yield_ is not None]):
        return None
    plot, running = Plot("Yield", list(days), 1, y_label="{:.0%}".format), []
    for x, _ in daily:
        week = [days[day] for day in range(x - 6, x + 1) if day in days]
        usable = sum(row.usable_hours for row in week)
        running.append((x, usable / (usable + sum(row.lost_hours for row in week))))
    plot.dots(daily, "faint", lambda point: f"{day_label(point[0])}: {percent(point[1])}")
    plot.key("each day", "faint")
    plot.line(running, "s0", "over seven days")
    plot.limit(LEAST_YIELD, f"{LEAST_YIELD:.0%}", "red")
    return plot.figure()


def _lines(title: str, series: dict[str, list[Point]], top: float, step: int, width: int) -> Plot:
    """Plots, of many series, those that end highest."""
    names = sorted(sorted(series, key=lambda name: -series[name][-1][1])[:_MOST_LINES])
    points = [point for name in names for point in series[name]]
    title += f": the highest {len(names)} of {len(series)}" * (len(names) < len(series))
    top = max(top * 1.1, *(y for _, y in points))
    plot = Plot(title, [x for x, _ in points], top, step, width=width)
    for number, name in enumerate(names):
        plot.line(series[name], f"s{number}", name)
        dotted = series[name] if len(series[name]) < 20 else series[name][-1:]
        plot.dots(dotted, f"s{number}", lambda dot: f"{day_label(dot[0])}: {dot[1]:.2f}")
    return plot


def interventions_figure(report: Report) -> Markup | None:
    series: dict[str, list[Point]] = defaultdict(list)
    for row in report.interventions.by_week:
        series[row.source or "(none)"].append((day_number(row.week), row.per_episode or 0))
    if not series:
        return None
    plot = _lines("Interventions per episode, by week", series, RED_INTERVENTIONS, 7, HALF_WIDTH)
    plot.limit(HEALTHY_INTERVENTIONS, f"healthy under {HEALTHY_INTERVENTIONS}", "good")
    plot.limit(RED_INTERVENTIONS, f"red over {RED_INTERVENTIONS} and rising", "red")
    return plot.figure()


def jerk_figure(report: Report) -> Markup | None:
    if not (rows := report.jerk.by_minute):
        return None
    lows, medians, highs = (
        [(row.from_minute, getattr(row, key)) for row in rows] for key in ("low", "median", "high")
    )
    plot = Plot(
        "Jerk against minutes into the block",
        [x for x, _ in medians],
        max(y for _, y in highs),
        BIN_MINUTES,
        lambda x: f"{x:g}-{x + BIN_MINUTES:g}",
    )
    plot.band(lows, highs, "middle half")
    plot.line(medians, "s0", "median; 1 is typical for the operator, task and rig")
    counts: dict[float, int] = {row.from_minute: row.episodes for row in rows}
    plot.dots(medians, "s0", lambda dot: f"{dot[1]:.2f}, of {counts[dot[0]]} episodes")
    return plot.figure()


def drift_figure(report: Report) -> Markup | None:
    if not (rows := [row for row in report.drift if row.worst_mm_by_day]):
        return None
    series: dict[str, list[Point]] = {
        f"{row.rig} {row.camera}": sorted(
            (day_number(day), mm) for day, mm in row.worst_mm_by_day.items()
        )
        for row in rows
    }
    plot = _lines("Each day's worst displacement, mm", series, rows[0].fail_mm, 1, FULL_WIDTH)
    for name, level in (("warn", "amber"), ("fail", "red")):
        if len(limits := {getattr(row, f"{name}_mm") for row in rows}) == 1 and (
            mm := limits.pop()
        ):
            plot.limit(mm, f"{name}s at {mm:g}", level)
    return plot.figure()
