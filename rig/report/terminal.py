"""A report as text. Long tables are cut; the other forms have every row."""

import itertools
import unicodedata
from collections.abc import Iterator

import click

from rig.errors import printable
from rig.report.flags import percent
from rig.report.groups import KEYS, group_by
from rig.report.model import Report
from rig.report.tables import Table, duration_text, tables

_MOST_ROWS, _WIDEST_TEXT = 12, 48
_COLOURS = {"red": "red", "amber": "yellow", "good": "green"}


def headline(report: Report) -> str:
    share = "" if report.yield_ is None else f", a yield of {percent(report.yield_)}"
    return (
        f"{duration_text(report.usable_hours)} usable of {duration_text(report.recorded_hours)} "
        f"recorded{share} ({report.usable_episodes:,} of {report.episodes:,} episodes)"
    )


def remarks(report: Report) -> Iterator[str]:
    """Yields what a reader must know of the totals."""
    if hours := report.awaiting_review_hours:
        yield f"Awaiting review or a check, so neither usable nor lost: {duration_text(hours)}."
    if hours := report.rollout_hours:
        yield f"Policy rollouts, which count in no yield: {duration_text(hours)}. See `rig eval`."
    if report.undated:
        where = "none of these figures" if report.since or report.until else "no day or week"
        yield f"Imported episodes without a date, which are in {where}: {report.undated:,}."
    if others := [f"{n:,} {name}" for name, n in report.origins.items() if name != "live"]:
        yield f"Not recorded live: {', '.join(others)}."
    if count := report.copies:
        yield f"Copies of episodes, which are not counted again: {count:,}."


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _cut(text: str) -> str:
    return f"{text[: _WIDEST_TEXT - 1]}…" if text[_WIDEST_TEXT:] else text


def _table(name: str, table: Table) -> Iterator[str]:
    columns = [column for column in table.columns if column.key != "remedy"]
    most = 4 * _MOST_ROWS if name == "causes" else _MOST_ROWS
    rows = table.rows[-most:] if name in ("day", "week") else table.rows[:most]
    # Values that disagree may differ only at their ends.
    rows, cut = (table.rows, str) if name == "disagreements" else (rows, _cut)
    widths = [
        max(len(column.title), *(_width(cut(column.text(row))) for row in rows))
        for column in columns
    ]

    def line(row: object) -> str:
        cells = []
        for column, width in zip(columns, widths, strict=True):
            text = cut(column.text(row)) if row else column.title
            room = " " * (width - _width(text))
            if row and (level := column.level(row)):
                text = click.style(text, fg=_COLOURS[level])
            cells.append(room + text if column.shown else text + room)
        return "  " + "  ".join(cells).rstrip()

    yield click.style(f"\n{table.title}", bold=True)
    yield click.style(line(None), dim=True)
    for remedy, own in itertools.groupby(rows, lambda row: getattr(row, "remedy", None)):
        yield from map(line, own)
        if remedy and columns != table.columns:  # below its rows, where it has room
            yield click.style(f"    -> {printable(remedy)}", dim=True)
    if more := len(table.rows) - len(rows):
        yield f"  and {more:,} more; see --html, or --csv FILE --table {name}"


def _is_shown(name: str, table: Table) -> bool:
    needed = {"fatigue": "rise_per_hour", "agreement": "n"}.get(name)
    needed = name if name in (*KEYS, "week") else needed
    has_figures = any(not needed or getattr(row, needed) for row in table.rows)
    return has_figures and name not in ("hours", "flags")


def to_text(report: Report) -> str:
    lines = [click.style(headline(report), bold=True), *map(printable, remarks(report))]
    lines += [""] * bool(report.flags)
    for flag in report.flags:
        level = click.style(f"{flag.level.upper():5}", fg=_COLOURS[flag.level], bold=True)
        lines.append(f"{level}  {printable(flag.text)}")
    found = tables(report)
    thin = sorted((row for row in found["coverage"].rows if row.thin), key=lambda row: row.usable)
    found["coverage"] = Table("Thin cells", found["coverage"].columns[:-1], thin)
    # Each operator's two largest, of their own and of the rig's, so that nobody is cut off.
    causes = group_by(found["causes"].rows, lambda row: (row.operator, row.due_to)).values()
    largest = [row for own in causes for row in own[:2]]
    found["causes"] = found["causes"]._replace(title="Main causes by operator", rows=largest)
    for name, table in found.items():
        if _is_shown(name, table):
            lines += _table(name, table)
    return "\n".join(lines)
