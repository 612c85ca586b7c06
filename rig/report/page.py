"""A report as one page: no script, and nothing loaded from anywhere."""

import itertools
import math
import time
from collections.abc import Iterator

from rig.report import figures, rollouts
from rig.report.coverage import Coverage, TaskCoverage
from rig.report.flags import percent
from rig.report.groups import KEYS, group_by
from rig.report.markup import Content, Markup, tag
from rig.report.model import Report
from rig.report.page_parts import OPEN_ROWS, advice, document, note_of, pair, table_of
from rig.report.tables import Table, duration_text, tables
from rig.report.terminal import remarks

_MOST_CELLS, _MOST_COLUMNS = 600, 12
_SECTION_OF = {
    "jerk": "interventions",
    "audit": "agreement",
    "unchecked": "yield",
    "review": "yield",
    "target": "coverage",
}


def _tile(title: str, value: str, note: str, level: str | None = None) -> Markup:
    return tag("div", tag("span", title), tag("b", value, cls=level), tag("span", note), cls="tile")


def _totals(report: Report) -> Iterator[Markup]:
    usable, recorded = duration_text(report.usable_hours), duration_text(report.recorded_hours)
    yield _tile("Usable", usable, f"episodes: {report.usable_episodes:,}")
    if hours := report.awaiting_review_hours:
        yield _tile("Awaiting review", duration_text(hours), "in no yield yet")
    yield _tile("Recorded", recorded, f"episodes: {report.episodes:,}")
    yield _tile("Yield", percent(report.yield_), f"lost: {duration_text(report.lost_hours)}")
    if week := report.last_week:
        span = f"{week.first_day} to {week.last_day}"
        yield _tile("Last week's yield", percent(week.yield_), span, "red" if week.is_low else None)


def _flags(report: Report) -> Markup:
    items = []
    for flag in report.flags:
        link = tag("a", advice(flag.text), href=f"#{_SECTION_OF.get(flag.topic, flag.topic)}")
        items.append(tag("li", tag("b", flag.level, cls=flag.level), link))
    return tag("ul", items or tag("li", tag("b", "ok", cls="good"), "No flags"), cls="flags")


def _matrix(task: TaskCoverage) -> Markup:
    """The last factors run across, as many as fit, and the others down."""
    factors, cells = task.factors, task.cells
    title = tag("h3", task.task or "(none)")
    if len(cells) > _MOST_CELLS:
        thin = sorted((cell for cell in cells if cell.thin), key=lambda cell: cell.usable)
        note = note_of(f"{len(thin):,} of {len(cells):,} cells are thin; --csv lists them all.")
        listed = [tag("li", f"{cell.scene}: {cell.usable}") for cell in thin[:OPEN_ROWS]]
        return tag("div", title, note, tag("ul", listed))
    names, sizes, down = list(factors), list(map(len, factors.values())), len(factors)
    while down > 1 and math.prod(sizes[down - 1 :]) <= _MOST_COLUMNS:
        down -= 1
    head, width = [tag("th", name) for name in names[:down]], math.prod(sizes[down:])
    for cell in cells[:width]:
        lines = [tag("div", name, " ", tag("b", cell.cell[name])) for name in names[down:]]
        head.append(tag("th", lines or "usable", cls="across"))
    most, body = max(1, *(cell.usable for cell in cells)), []
    for across in itertools.batched(cells, width, strict=False):
        line = [tag("td", across[0].cell[name]) for name in names[:down]]
        for cell in across:
            style = "count thin" if cell.thin else "count"
            shade = f"--fill:{cell.usable / most * 45:.0f}%"
            line.append(tag("td", str(cell.usable), cls=style, style=shade, title=cell.scene))
        body.append(tag("tr", line))
    grid = tag("table", tag("thead", tag("tr", head)), tag("tbody", body), cls="matrix")
    return tag("div", title, tag("div", grid, cls="scroll"))


def _coverage(coverage: Coverage, by_task: Table) -> Content:
    mix = (
        f"Failures are {percent(coverage.failure_share)} of the {coverage.with_outcome:,} "
        f"demonstrations with an outcome, and recoveries {percent(coverage.recovery_share)} of the "
        f"{coverage.usable:,} usable ones."
    )
    matrices = [_matrix(task) for task in coverage.by_task if task.cells]
    note = "Usable episodes in each cell. A thin cell, outlined, has under half of its task's mean."
    return (
        note_of(mix) if coverage.with_outcome else None,
        table_of(by_task),
        pair(*matrices),
        note_of(note if matrices else "No task has a coverage matrix in its config."),
    )


def _measures(table: Table) -> Iterator[Markup]:
    for row in table.rows:
        value = "-" if row.value is None else f"{row.value:.3f}"
        notes = [f"n = {row.n:,}", row.target and f"target {row.target}"]
        yield _tile(row.measure, value, ", ".join(filter(None, notes)), row.level)


def _disagreements(table: Table) -> Content:
    if not table.rows:
        return note_of("Units, joints, rates, image sizes and intrinsics agree.")
    blocks = []
    for (what, subject), rows in group_by(table.rows, lambda row: (row.what, row.of)).items():
        variants = table_of(Table(f"{what.capitalize()} of {subject}", table.columns[2:-1], rows))
        blocks.append(tag("div", variants, note_of(f"Remedy: {rows[0].remedy}.")))
    return pair(*blocks)


def _causes(table: Table) -> Content:
    """Returns a folded table for each operator, titled with each side's sum and largest cause."""
    parts = []
    for name, rows in group_by(table.rows, lambda row: row.operator).items():
        sides = []
        for side, own in group_by(rows, lambda row: row.due_to).items():
            lost = duration_text(sum(row.hours for row in own))
            sides.append(f"{lost} due to the {side} ({own[0].cause}{', …' * (len(own) > 1)})")
        title = f"{name or '(none)'}: {'; '.join(sides)}"
        parts.append(table_of(Table(title, table.columns[1:], rows), folded=True))
    return (tag("h3", table.title), parts) if parts else None


def _policies(report: Report) -> Iterator[Content]:
    for evaluation in report.evaluations:
        yield table_of(rollouts.policies_table(evaluation))
        yield [tag("p", advice(finding)) for finding in rollouts.findings(evaluation)]
        yield table_of(rollouts.scenes_table(evaluation))


def _sections(report: Report, curation: Content) -> Iterator[tuple[str, str, Content]]:
    found = tables(report)
    named = [key for key, rows in report.by.items() if any(getattr(row, key) for row in rows)]
    plots = pair(figures.hours_figure(report), figures.yield_figure(report))
    groups = [table_of(found[key]) for key in named if key in KEYS[1:]]
    dates = [table_of(found[key], folded=True) for key in named if key not in KEYS[1:]]
    undated = f"Episodes without a date, which these plots leave out: {report.undated:,}."
    yield "yield", "Hours", (plots, note_of(undated) if report.undated else None, groups, dates)
    lost = table_of(found["rejections"], "No episode is unusable or trimmed.")
    yield "rejections", "Where hours are lost", (lost, _causes(found["causes"]))
    if report.evaluations:
        yield "rollouts", "Policies", _policies(report)
    interventions = table_of(found["interventions"], "No episode was recorded with marks.")
    fatigue = table_of(found["fatigue"], "No episode has both a jerk and a time in its block.")
    work = pair(
        tag("div", figures.interventions_figure(report), interventions),
        tag("div", figures.jerk_figure(report), fatigue),
    )
    yield "interventions", "Interventions and fatigue", work
    drift = table_of(found["drift"], "No calibration check lies with these episodes.")
    yield "drift", "Calibration", (figures.drift_figure(report), drift)
    yield "coverage", "Coverage", _coverage(report.coverage, found["mix"])
    if curation:
        yield "curation", "What the episodes teach", curation
    measures = tag("div", _measures(found["agreement"]), cls="tiles")
    reviewers = table_of(found["reviewers"], "No episode has two reviews yet; see `rig review`.")
    details = pair(reviewers, table_of(found["audit"]))
    yield "agreement", "Agreement of blind reviews, and the audit", (measures, details)
    yield "disagreements", "Across sources", _disagreements(found["disagreements"])
    if reasons := [tag("li", damage.reason) for damage in report.damaged]:
        yield "damaged", "Unreadable", tag("ul", reasons)


def to_html(report: Report, curation: Content = None) -> str:
    days = [row.day for row in report.by["day"] if row.day]
    made = time.strftime("made %Y-%m-%d %H:%M %Z")
    facts = [report.folder, days and f"{days[0]} to {days[-1]}", made]
    body = tag(
        "main",
        tag("h1", "Collection report"),
        tag("p", " · ".join(map(str, filter(None, facts))), cls="note"),
        tag("div", _totals(report), cls="tiles"),
        note_of(" ".join(remarks(report))),
        _flags(report),
        [
            tag("section", tag("h2", title), part, id=name)
            for name, title, part in _sections(report, curation)
        ],
    )
    return document("Collection report", body)
