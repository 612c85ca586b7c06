"""A report's tables, defined once for the terminal, the CSV and the page."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from msgspec.structs import asdict

from rig.errors import printable
from rig.report.flags import percent
from rig.report.groups import KEYS
from rig.report.hours import Totals
from rig.report.model import Report


class Column(NamedTuple):
    key: str
    """Dots lead into a row's parts. In a CSV it is the heading."""
    title: str
    shown: Callable[[Any], str] | None = None
    """None for text, which is aligned left."""
    level: Callable[[Any], str | None] = lambda row: None
    """`red`, `amber` or `good`."""

    blank: str = "-"

    def value(self, row: Any) -> Any:
        for key in self.key.split("."):
            if row is not None:
                row = row[int(key)] if key.isdigit() else getattr(row, key)
        return row

    def text(self, row: object) -> str:
        value = self.value(row)
        return self.blank if value is None else printable((self.shown or str)(value))


class Table(NamedTuple):
    title: str
    columns: list[Column]
    rows: Sequence[Any]


COUNT, ONE_PLACE, TWO_PLACES = "{:,}".format, "{:.1f}".format, "{:.2f}".format
_SIGNED = "{:+z.0%}".format
_LEVELS = {"healthy": "good", "watch": "amber", "red": "red"}
_LEVELS |= {"pass": "good", "warn": "amber", "fail": "red"}
_EPISODES = Column("episodes", "episodes", COUNT)


def duration_text(hours: float) -> str:
    if (seconds := hours * 3600) < 59.95:
        return f"{seconds:.1f} s" if seconds else "0"
    return f"{seconds / 60:.1f} min" if seconds < 3597 else f"{hours:,.2f} h"


def _yield_level(totals: Totals | None) -> str | None:
    return "red" if totals and totals.is_low else None


def _text(*keys: str) -> list[Column]:
    return [
        Column(key, key, blank="no date" if key in ("day", "week") else "(none)") for key in keys
    ]


def _hours(report: Report) -> dict[str, Table]:
    sums = [
        _EPISODES,
        Column("usable_episodes", "usable", COUNT),
        Column("recorded_hours", "recorded", duration_text),
        Column("usable_hours", "usable time", duration_text),
        Column("yield_", "yield", percent, _yield_level),
    ]
    lately = Column(
        "last_week.yield_", "last week", percent, lambda row: _yield_level(row.last_week)
    )
    others = [
        Column("awaiting_review_hours", "to review", duration_text),
        Column("lost_hours", "lost", duration_text),
        Column("rig_fault_hours", "by the rig", duration_text),
    ]
    rollouts = Column("rollout_hours", "rollouts", duration_text)
    found = {"hours": Table("Hours", [*_text(*KEYS), *sums, *others, rollouts], report.hours)}
    for key, rows in report.by.items():
        columns = [*_text(key), *sums, *[lately] * (key in KEYS[1:]), *others]
        title = f"By {key}" + "; the yield leaves out what was lost by the rig" * (
            key == "operator"
        )
        found[key] = Table(title, columns, rows)
    causes = [
        *_text("cause"),
        _EPISODES,
        Column("hours", "lost", duration_text),
        Column("share", "share", percent),
        Column("commonest_place", "most at"),
        Column("episodes_there", "of them", COUNT),
    ]
    due_to = Column("due_to", "due to")
    found["rejections"] = Table(
        "Rejections, by time lost", [*causes, *_text("remedy"), due_to], report.rejections
    )
    by_operator = [
        SimpleNamespace(asdict(cause), operator=row.operator)
        for row in report.by["operator"]
        for cause in sorted(row.causes or (), key=lambda cause: cause.due_to)
    ]
    found["causes"] = Table(
        "Causes by operator", [*_text("operator"), due_to, *causes], by_operator
    )
    return found


def _work(report: Report) -> dict[str, Table]:
    tasks = report.coverage.by_task
    cells = [
        SimpleNamespace(
            task=task.task, scene=cell.scene, usable=cell.usable, thin="thin" * cell.thin
        )
        for task in tasks
        for cell in task.cells
    ]
    interventions = [
        *_text("source"),
        _EPISODES,
        Column("per_episode", "overall", TWO_PLACES),
        Column("before.per_episode", "before", TWO_PLACES),
        Column("last_week.per_episode", "last week", TWO_PLACES),
        Column("last_week.episodes", "n", COUNT),
        Column("level", "level", None, lambda row: _LEVELS[row.level]),
    ]
    by_minute = [
        Column("from_minute", "from minute", COUNT),
        _EPISODES,
        Column("median", "median", TWO_PLACES),
        Column("low", "lower quartile", TWO_PLACES),
        Column("high", "upper quartile", TWO_PLACES),
    ]
    fatigue = [
        *_text("operator"),
        _EPISODES,
        Column("rise_per_hour", "per hour", _SIGNED, lambda row: "amber" if row.tiring else None),
        Column("interval.0", "95% from", _SIGNED),
        Column("interval.1", "to", _SIGNED),
    ]
    drift = [
        *_text("rig", "camera"),
        Column("checks", "checks", COUNT),
        Column("inconclusive", "inconclusive", COUNT),
        Column("worst_mm", "worst mm", ONE_PLACE),
        Column("displacement_mm", "last mm", ONE_PLACE),
        Column("rotation_deg", "last deg", TWO_PLACES),
        Column("last_day", "on"),
        Column("verdict", "verdict", None, lambda row: _LEVELS.get(row.verdict)),
    ]
    mix = [
        *_text("task"),
        Column("usable", "usable", COUNT),
        Column("target", "target", COUNT, lambda row: "amber" if row.is_far_short else None),
        Column("failure_share", "failures", percent),
        Column("recovery_share", "recoveries", percent),
        Column("thin_cells", "thin cells", COUNT, lambda row: row.thin_cells and "amber"),
        Column("in_no_cell", "in no cell", COUNT),
        Column("towards_target", "towards the target", COUNT),
    ]
    scenes = [*_text("task", "scene"), Column("usable", "usable", COUNT), *_text("thin")]
    jerk = report.jerk
    return {
        "interventions": Table(
            "Interventions per episode", interventions, report.interventions.by_source
        ),
        "jerk": Table("Jerk into the block (1 is typical)", by_minute, jerk.by_minute),
        "fatigue": Table("Rise of jerk into the block", fatigue, jerk.by_operator),
        "drift": Table("Calibration drift", drift, report.drift),
        "mix": Table("Demonstrations by task", mix, tasks),
        "coverage": Table("Coverage", scenes, cells),
    }


def _trust(report: Report) -> dict[str, Table]:
    agreed, count = report.agreement, Column("n", "n", COUNT)
    interval = [
        Column("interval.0", "95% from", TWO_PLACES),
        Column("interval.1", "to", TWO_PLACES),
    ]
    measures = {
        "Cohen's kappa, accept or reject": agreed.kappa,
        "Same decision": agreed.decision,
        "Agreement on success": agreed.success,
        "Overlap of phases": agreed.phase_overlap,
        "Accuracy of operators' success labels": report.audit,
    }
    value = Column("value", "value", "{:.3f}".format, lambda row: row.level)
    pairs = [
        Column("first", "reviewer"),
        Column("second", "with"),
        Column("kappa.value", "kappa", TWO_PLACES, lambda row: row.kappa.level),
        Column("kappa.n", "n", COUNT),
        Column("success.value", "success", TWO_PLACES, lambda row: row.success.level),
        Column("success.n", "n", COUNT),
        Column("phase_overlap.value", "phases", TWO_PLACES),
        Column("phase_overlap.n", "n", COUNT),
    ]
    return {
        "agreement": Table(
            "Agreement of blind reviews, and the audit",
            [*_text("measure"), value, Column("target", "target", TWO_PLACES), count, *interval],
            [
                SimpleNamespace(asdict(row), measure=name, level=row.level)
                for name, row in measures.items()
            ],
        ),
        "reviewers": Table("By pair of reviewers", pairs, agreed.by_pair),
        "audit": Table(
            "Accuracy of success labels, by operator",
            [*_text("operator"), value._replace(title="accuracy"), count, *interval],
            report.audit.by_operator,
        ),
        "disagreements": Table(
            "Disagreements between sources",
            [*_text("what", "of", "value"), _EPISODES, *_text("sources", "remedy")],
            [
                SimpleNamespace(asdict(row) | asdict(variant), sources=", ".join(variant.sources))
                for row in report.disagreements
                for variant in row.variants
            ],
        ),
    }


def tables(report: Report) -> dict[str, Table]:
    flags = Table("Flags", _text("level", "topic", "text"), report.flags)
    return _hours(report) | _work(report) | _trust(report) | {"flags": flags}


def _spreadsheet_cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 6)
    if not isinstance(value, str):
        return value
    # Where the list separator is `;`, a spreadsheet begins a new cell after one.
    return re.sub(r"(^|;)(?=[\s\"]*[-+=@\uff0b\uff0d\uff1d\uff20])", r"\1'", printable(value))


def to_csv(table: Table) -> bytes:
    """Text that a spreadsheet would run as a formula gets a `'` before it."""
    text = io.StringIO()
    writer = csv.writer(text)
    names = [column.key.replace(".0", "_low").replace(".1", "_high") for column in table.columns]
    writer.writerow(name.replace(".", "_").rstrip("_") for name in names)
    for row in table.rows:
        writer.writerow([_spreadsheet_cell(column.value(row)) for column in table.columns])
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles names
