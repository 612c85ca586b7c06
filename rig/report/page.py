"""A report as one page: no script, and nothing loaded from anywhere."""

import itertools
import math
import time
from collections.abc import Iterator
from pathlib import Path

from rig.report import figures
from rig.report.flags import is_low, level_of, percent
from rig.report.groups import KEYS, Row
from rig.report.markup import Content, Markup, tag
from rig.report.tables import Column, Table, hours_text, scene, tables
from rig.report.terminal import remarks

_OPEN_ROWS, _MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS = 15, 1000, 600, 12
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_BARS = ("yield", "share")
_SECTION_OF = {
    "jerk": "interventions",
    "audit": "agreement",
    "unchecked": "yield",
    "review": "yield",
}


def _advice(text: str) -> Content:
    """Commands stand between backticks."""
    return [tag("code", it) if n % 2 else it for n, it in enumerate(text.split("`"))]


def _cell(column: Column, row: Row) -> Markup:
    bar, share = None, column.value(row)
    if column.key in _BARS and share is not None:
        bar = tag("span", tag("b", style=f"width:{share:.1%}"), cls="meter")
    style = " ".join(filter(None, (column.shown and "number", column.level(row), column.key)))
    text = _advice(column.text(row)) if column.key == "remedy" else column.text(row)
    return tag("td", bar, tag("span", text), cls=style)


def _table(table: Table, empty: str = "", folded: bool = False) -> Markup:
    if not table.rows:
        return (
            tag("div", tag("h3", table.title), tag("p", empty, cls="note")) if empty else Markup()
        )
    head = [tag("th", it.title, cls="number" if it.shown else None) for it in table.columns]
    body = [tag("tr", [_cell(it, row) for it in table.columns]) for row in table.rows[:_MOST_ROWS]]
    grid = tag("table", tag("thead", tag("tr", head)), tag("tbody", body))
    box = tag("div", grid, cls="scroll long" if len(body) > _OPEN_ROWS else "scroll")
    more = len(table.rows) - len(body)
    note = tag("p", f"and {more:,} more, which --csv has", cls="note") if more else None
    if folded:
        return tag("details", tag("summary", table.title), box, note)
    return tag("div", tag("h3", table.title), box, note)


def _tile(title: str, value: str, note: str, level: str | None = None) -> Markup:
    return tag("div", tag("span", title), tag("b", value, cls=level), tag("span", note), cls="tile")


def _share(value: float | None) -> str:
    return "-" if value is None else percent(value)


def _totals(report: Row) -> Iterator[Markup]:
    week, lost = report["last_week"], report["lost_hours"]
    for title, key, count in (
        ("Usable", "usable", "usable_episodes"),
        ("Recorded", "recorded", "episodes"),
    ):
        hours = hours_text(report[f"{key}_hours"])
        yield _tile(f"{title} hours", hours, f"episodes: {report[count]:,}")
    yield _tile("Yield", _share(report["yield"]), f"{hours_text(max(0, lost))} hours lost")
    if week:
        span = f"{week['first_day']} to {week['last_day']}"
        yield _tile(
            "Last week's yield", _share(week["yield"]), span, "red" if is_low(week) else None
        )


def _flags(report: Row) -> Markup:
    items = [
        tag(
            "li",
            tag("b", it["level"], cls=it["level"]),
            tag("a", it["text"], href=f"#{_SECTION_OF.get(it['topic'], it['topic'])}"),
        )
        for it in report["flags"]
    ]
    return tag("ul", items or tag("li", tag("b", "ok", cls="good"), "No flags"), cls="flags")


def _matrix(task: Row) -> Markup:
    """The last factors run across, as many as fit, and the others down."""
    factors, cells = task["factors"], task["cells"]
    title = tag("h3", task["task"] or "(none)")
    if len(cells) > _MOST_CELLS:
        thin = sorted((it for it in cells if it["thin"]), key=lambda it: it["usable"])[:_OPEN_ROWS]
        note = f"{task['thin_cells']:,} of {len(cells):,} cells are thin; --csv lists them all."
        listed = [tag("li", f"{scene(it['cell'])}: {it['usable']}") for it in thin]
        return tag("div", title, tag("p", note, cls="note"), tag("ul", listed))
    names, down = list(factors), len(factors)
    while down > 1 and math.prod(len(factors[it]) for it in names[down - 1 :]) <= _MOST_COLUMNS:
        down -= 1
    across = list(itertools.product(*(factors[name] for name in names[down:])))
    head = [tag("th", name) for name in names[:down]]
    for values in across:
        lines = [
            tag("div", name, " ", tag("b", it))
            for name, it in zip(names[down:], values, strict=True)
        ]
        head.append(tag("th", lines or "usable", cls="across"))
    most, body = max(1, *(it["usable"] for it in cells)), []
    for first in range(0, len(cells), len(across)):
        line = [tag("td", cells[first]["cell"][name]) for name in names[:down]]
        for it in cells[first : first + len(across)]:
            style = "count thin" if it["thin"] else "count"
            shade = f"--fill:{it['usable'] / most * 45:.0f}%"
            line.append(
                tag("td", str(it["usable"]), cls=style, style=shade, title=scene(it["cell"]))
            )
        body.append(tag("tr", line))
    grid = tag("table", tag("thead", tag("tr", head)), tag("tbody", body), cls="matrix")
    return tag("div", title, tag("div", grid, cls="scroll"))


def _coverage(report: Row, found: dict[str, Table]) -> Content:
    it = report["coverage"]
    mix = (
        f"Failures are {_share(it['failure_share'])} of the {it['with_outcome']:,} demonstrations "
        f"with an outcome, and recoveries {_share(it['recovery_share'])} of the {it['usable']:,} "
        "usable ones."
    )
    matrices = [_matrix(task) for task in it["by_task"] if task["cells"]]
    note = "Usable takes in each cell. A thin cell, outlined, has under half of its task's mean."
    return (
        tag("p", mix, cls="note") if it["with_outcome"] else None,
        _table(found["mix"]),
        _pair(*matrices),
        tag("p", note if matrices else "No task has a coverage matrix in its config.", cls="note"),
    )


def _measures(table: Table) -> Iterator[Markup]:
    for row in table.rows:
        value = "-" if row["value"] is None else f"{row['value']:.3f}"
        notes = [f"n = {row['n']:,}", row["target"] and f"target {row['target']}"]
        yield _tile(row["measure"], value, ", ".join(filter(None, notes)), level_of(row))


def _disagreements(report: Row) -> Content:
    if not report["disagreements"]:
        return tag("p", "Units, joints, rates, image sizes and intrinsics agree.", cls="note")
    columns = [Column("value", "value"), Column("episodes", "episodes", "{:,}".format)]
    blocks = []
    for row in report["disagreements"]:
        variants = [it | {"sources": ", ".join(it["sources"])} for it in row["variants"]]
        title = f"{row['what'].capitalize()} of {row['of']}"
        table = _table(Table(title, [*columns, Column("sources", "sources")], variants))
        blocks.append(tag("div", table, tag("p", _advice(f"Remedy: {row['remedy']}."), cls="note")))
    return _pair(*blocks)


def _pair(*parts: Content) -> Markup:
    return tag("div", [part for part in parts if part], cls="pair")


def _sections(report: Row) -> Iterator[tuple[str, str, Content]]:
    found = tables(report)
    named = [
        key for key in found if key in (*KEYS, "week") and any(it[key] for it in found[key].rows)
    ]
    plots = _pair(figures.hours_figure(report), figures.yield_figure(report))
    groups = [_table(found[key]) for key in named if key in KEYS[1:]]
    dates = [_table(found[key], folded=True) for key in named if key not in KEYS[1:]]
    yield "yield", "Hours", (plots, groups, dates)
    yield (
        "rejections",
        "Where hours are lost",
        _table(found["rejections"], "No episode is unusable or trimmed."),
    )
    work = (
        tag(
            "div",
            figures.interventions_figure(report),
            _table(found["interventions"], "No episode was recorded with marks."),
        ),
        tag(
            "div",
            figures.jerk_figure(report),
            _table(found["fatigue"], "No episode has both a jerk and a time in its block."),
        ),
    )
    yield "interventions", "Interventions and fatigue", _pair(*work)
    unchecked = "No calibration check lies with these episodes."
    drift = _table(found["drift"], unchecked)
    yield "drift", "Calibration", (figures.drift_figure(report), drift)
    yield "coverage", "Coverage", _coverage(report, found)
    measures = tag("div", _measures(found["agreement"]), cls="tiles")
    details = _pair(_table(found["reviewers"]), _table(found["audit"]))
    if not report["agreement"]["kappa"]["n"]:
        details = _pair(
            tag("p", _advice("No episode has two reviews yet; see `rig review`."), cls="note"),
            _table(found["audit"]),
        )
    yield "agreement", "Agreement of blind reviews, and the audit", (measures, details)
    yield "disagreements", "Across sources", _disagreements(report)
    if report["damaged"]:
        yield (
            "damaged",
            "Unreadable",
            tag("ul", [tag("li", it["reason"]) for it in report["damaged"]]),
        )


def to_html(report: Row) -> str:
    days = [row["day"] for row in report["by"]["day"] if row["day"]]
    made = time.strftime("made %Y-%m-%d %H:%M %Z")
    facts = [report["folder"], days and f"{days[0]} to {days[-1]}", made]
    body = tag(
        "main",
        tag("h1", "Collection report"),
        tag("p", " · ".join(map(str, filter(None, facts))), cls="note"),
        tag("div", _totals(report), cls="tiles"),
        tag("p", " ".join(remarks(report)), cls="note"),
        _flags(report),
        [
            tag("section", tag("h2", title), part, id=name)
            for name, title, part in _sections(report)
        ],
    )
    style = Path(__file__).with_name("page.css").read_text()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Collection report</title><style>{style}</style></head><body>{body}</body></html>\n"
    )
