"""What in a report needs someone's attention. `red` misses a target; `amber` may, or is near."""

from collections.abc import Iterator

from rig.report.agreement import Level
from rig.report.groups import KEYS
from rig.report.hours import LEAST_YIELD
from rig.report.model import Flag, Report
from rig.report.trends import RED_INTERVENTIONS

_LEAST_EPISODES = 10  # for one rig's or person's week to say anything


def percent(share: float | None) -> str:
    """Rounds down, so that a share under its target never reads as the target."""
    return "-" if share is None else f"{int(share * 1000 + 1e-9) / 10:.1f}%"


def _listing(level: Level, topic: str, text: str, names: list[str]) -> Iterator[Flag]:
    """Yields a flag with the names in place of `{}`, if there are any."""
    if names:
        listed = ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
        yield Flag(level, topic, text.format(listed))


def _yield(report: Report) -> Iterator[Flag]:
    week, under = report.last_week, f"under {LEAST_YIELD:.0%}"
    if (week or report).is_low:
        when = f" in the week to {week.last_day}" if week else ""
        yield Flag("red", "yield", f"Yield is {percent((week or report).yield_)}{when}, {under}")
    for key in KEYS[1:]:
        weeks = {getattr(row, key): row.last_week for row in report.by[key] if row.last_week}
        low = [
            f"{name or '(none)'} ({percent(own.yield_)})"
            for name, own in weeks.items()
            if own.is_low and own.judged_episodes >= _LEAST_EPISODES and len(weeks) > 1
            if key in ("task", "source") or own.imported_episodes < own.episodes
        ]
        yield from _listing("red", "yield", f"Last week's yield is {under} for {key} {{}}", low)
    earlier = [row.week for row in report.by["week"][:-1] if row.week and row.is_low]
    yield from _listing("amber", "yield", f"Yield was {under} in the week of {{}}", earlier[::-1])


def _work(report: Report) -> Iterator[Flag]:
    for rate in report.interventions.by_source:
        whose = f" for {rate.source}" if rate.source else ""
        text = f"Interventions are at {rate.last_week.per_episode:.2f} an episode{whose}"
        if rate.level == "red":
            yield Flag("red", "interventions", f"{text}: over {RED_INTERVENTIONS}, and rising")
        elif rate.level == "watch":
            yield Flag("amber", "interventions", text)
    tiring = [
        f"{trend.operator or '(none)'} ({trend.rise_per_hour:+.0%})"
        for trend in report.jerk.by_operator
        if trend.tiring
    ]
    yield from _listing(
        "amber", "jerk", "Jerk rises by the hour for {}; try shorter blocks", tiring
    )
    failed, warned = (
        [f"{row.rig} {row.camera}" for row in report.drift if row.verdict == verdict]
        for verdict in ("fail", "warn")
    )
    yield from _listing("red", "drift", "The last calibration check failed for {}", failed)
    yield from _listing(
        "amber", "drift", "The last calibration check warned of drift for {}", warned
    )
    short = [
        f"{task.task} ({task.towards_target:,} of {task.target:,})"
        for task in report.coverage.by_task
        if task.is_far_short
    ]
    yield from _listing("amber", "target", "Under half of the target: {}", short)
    thin = [
        f"{task.task} ({task.thin_cells} of {len(task.cells)})"
        for task in report.coverage.by_task
        if task.thin_cells
    ]
    yield from _listing("amber", "coverage", "Thin cells in the coverage of {}", thin)


def _trust(report: Report) -> Iterator[Flag]:
    measures = (
        ("agreement", "Reviewers' kappa", report.agreement.kappa, "{:.3g}".format),
        ("agreement", "Reviewers' agreement on success", report.agreement.success, percent),
        ("audit", "The accuracy of operators' success labels", report.audit, percent),
    )
    for topic, title, measure, shown in measures:
        if measure.level and measure.level != "good":
            text = f"{title} is {shown(measure.value)} (n = {measure.n})"
            yield Flag(measure.level, topic, f"{text}, under the target of {shown(measure.target)}")
    kinds = list(dict.fromkeys(row.what for row in report.disagreements))
    # Mixed units or columns ruin a model without any error; the rest can be resampled.
    grave = [what for what in kinds if what in ("unit", "joint order", "depth scale")]
    yield from _listing("red", "disagreements", "Sources disagree on {}", grave)
    others = [what for what in kinds if what not in grave]
    yield from _listing("amber", "disagreements", "Sources disagree on {}", others)
    if count := len(report.damaged):
        yield Flag("red", "damaged", f"Unreadable, and in none of these figures: {count}")
    if advice := report.advice:
        yield Flag("amber", "review", advice[0].upper() + advice[1:])
    if report.unchecked:
        text = f"Episodes that were never checked, and are not usable yet: {report.unchecked}"
        yield Flag("amber", "unchecked", f"{text}; `rig check --save` checks them")


def flags(report: Report) -> list[Flag]:
    found = [*_yield(report), *_work(report), *_trust(report)]
    return sorted(found, key=lambda flag: flag.level != "red")
