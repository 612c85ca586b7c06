"""What in a report needs someone's attention. `red` misses a target; `amber` may, or is near."""

from collections.abc import Iterator

from rig.report.groups import KEYS, Row
from rig.report.hours import LEAST_YIELD
from rig.report.trends import RED_INTERVENTIONS

_LEAST_EPISODES = 10  # for one rig's or person's week to say anything
_LEAST_SAMPLE = 30
Flag = tuple[str, str, str]


def percent(share: float) -> str:
    """Rounded down, so that a share under its target never reads as the target."""
    return f"{int(share * 1000 + 1e-9) / 10:.1f}%"


def _listed(words: list[str]) -> str:
    return ", ".join(words[:5]) + f" and {len(words) - 5} more" * (len(words) > 5)


def is_low(sums: Row | None, least_episodes: int = 0) -> bool:
    if not sums or sums["yield"] is None:
        return False
    return bool(sums["yield"] < LEAST_YIELD - 1e-9 and sums["episodes"] >= least_episodes)


def _yield(report: Row) -> Iterator[Flag]:
    week, under = report["last_week"], f"under {LEAST_YIELD:.0%}"
    if is_low(week or report):
        when = f" in the week to {week['last_day']}" if week else ""
        yield "red", "yield", f"Yield is {percent((week or report)['yield'])}{when}, {under}"
    for key in KEYS[1:]:
        rows = [row for row in report["by"][key] if row["last_week"]]
        low = [
            f"{row[key] or '(none)'} ({percent(row['last_week']['yield'])})"
            for row in rows
            if is_low(row["last_week"], _LEAST_EPISODES)
        ]
        if low and len(rows) > 1:
            yield "red", "yield", f"Last week's yield is {under} for {key} {_listed(low)}"
    earlier = [row["week"] for row in report["by"]["week"][:-1] if row["week"] and is_low(row)]
    if earlier:
        yield "amber", "yield", f"Yield was {under} in the week of {_listed(earlier[::-1])}"


def _work(report: Row) -> Iterator[Flag]:
    for row in report["interventions"]["by_source"]:
        whose = f" for {row['source']}" if row["source"] else ""
        text = f"Interventions are at {row['last_week']['per_episode']:.2f} an episode{whose}"
        if row["level"] == "red":
            yield "red", "interventions", f"{text}: over {RED_INTERVENTIONS}, and rising"
        elif row["level"] == "watch":
            yield "amber", "interventions", text
    tiring = [
        f"{row['operator'] or '(none)'} ({row['rise_per_hour']:+.0%})"
        for row in report["jerk"]["by_operator"]
        if row["tiring"]
    ]
    if tiring:
        yield (
            "amber",
            "jerk",
            f"Jerk rises by the hour for {_listed(tiring)}; try shorter blocks",
        )
    for verdict, level, how in (("fail", "red", "failed"), ("warn", "amber", "warned of drift")):
        cameras = [
            f"{row['rig']} {row['camera']}" for row in report["drift"] if row["verdict"] == verdict
        ]
        if cameras:
            yield level, "drift", f"The last calibration check {how} for {_listed(cameras)}"
    thin = [
        f"{row['task']} ({row['thin_cells']} of {len(row['cells'])})"
        for row in report["coverage"]["by_task"]
        if row["thin_cells"]
    ]
    if thin:
        yield "amber", "coverage", f"Thin cells in the coverage of {_listed(thin)}"


def level_of(measure: Row) -> str | None:
    """Of a measure with a `value`, a `target` and its sample size `n`."""
    if measure["value"] is None or measure["target"] is None:
        return None
    if measure["value"] >= measure["target"]:
        return "good"
    return "red" if measure["n"] >= _LEAST_SAMPLE else "amber"


def _trust(report: Row) -> Iterator[Flag]:
    measures = (
        ("agreement", "Reviewers' kappa", report["agreement"]["kappa"], "{:.3g}".format),
        ("agreement", "Reviewers' agreement on success", report["agreement"]["success"], percent),
        ("audit", "The accuracy of operators' success labels", report["audit"], percent),
    )
    for topic, title, it, shown in measures:
        if (level := level_of(it)) in ("red", "amber"):
            text = f"{title} is {shown(it['value'])} (n = {it['n']})"
            yield level, topic, f"{text}, under the target of {shown(it['target'])}"
    for level, kinds in (("red", True), ("amber", False)):
        # Mixed units or columns ruin a model without any error; the rest can be resampled.
        differing = dict.fromkeys(
            row["what"]
            for row in report["disagreements"]
            if (row["what"] in ("unit", "joint order", "depth scale")) == kinds
        )
        if differing:
            yield level, "disagreements", f"Sources disagree on {', '.join(differing)}"
    if count := len(report["damaged"]):
        yield "red", "damaged", f"Unreadable, and in none of these figures: {count}"
    if advice := report["advice"]:
        yield "amber", "review", advice[0].upper() + advice[1:]
    if count := report["unchecked"]:
        text = f"Episodes that were never checked, and are not usable yet: {count}"
        yield "amber", "unchecked", f"{text}; `rig check --save` checks them"


def flags(report: Row) -> list[Row]:
    """The red ones first."""
    found = sorted(
        [*_yield(report), *_work(report), *_trust(report)], key=lambda it: it[0] != "red"
    )
    return [{"level": level, "topic": topic, "text": text} for level, topic, text in found]
