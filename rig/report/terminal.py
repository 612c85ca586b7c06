"""A report as text. Long tables are cut; the other forms have every row."""

import unicodedata
from collections.abc import Iterator

import click

from rig.errors import printable
from rig.report.flags import percent
from rig.report.groups import Row
from rig.report.tables import Table, hours_text, tables

_MOST_ROWS, _WIDEST_TEXT = 12, 48
_COLOURS = {"red": "red", "amber": "yellow", "good": "green"}


def headline(report: Row) -> str:
    share = "" if report["yield"] is None else f", a yield of {percent(report['yield'])}"
    return (
        f"{hours_text(report['usable_hours'])} usable of {hours_text(report['recorded_hours'])} "
        f"recorded hours{share} ({report['usable_episodes']:,} of {report['episodes']:,} episodes)"
    )


def remarks(report: Row) -> Iterator[str]:
    """What a reader must know of the totals."""
    if hours := report["awaiting_review_hours"]:
        yield f"Awaiting review or a check, so neither usable nor lost: {hours_text(hours)} hours."
    if hours := report["rollout_hours"]:
        yield f"Policy rollouts, which count in no yield: {hours_text(hours)} hours."
    if others := [f"{n:,} {name}" for name, n in report["origins"].items() if name != "live"]:
        yield f"Not recorded live: {', '.join(others)}."
    if count := report["copies"]:
        yield f"Copies of episodes, which are not counted again: {count:,}."


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(it) in "WF") for it in text)


def _table(name: str, table: Table) -> Iterator[str]:
    """A remedy goes below its rows, where it has room."""
    columns = [it for it in table.columns if it.key != "remedy"]
    rows = table.rows[-_MOST_ROWS:] if name in ("day", "week") else table.rows[:_MOST_ROWS]
    rows = table.rows if name == "disagreements" else rows
    texts = [[it.title for it in columns], *([it.text(row) for it in columns] for row in rows)]
    if name != "disagreements":  # whose values may differ only at their ends
        cut = _WIDEST_TEXT - 1
        texts = [[f"{it[:cut]}…" if it[_WIDEST_TEXT:] else it for it in line] for line in texts]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    yield click.style(f"\n{table.title}", bold=True)
    for number, line in enumerate(texts):
        cells, row = [], rows[number - 1]
        for column, text, width in zip(columns, line, widths, strict=True):
            room = " " * (width - _width(text))
            if not number:
                text = click.style(text, dim=True)
            elif level := column.level(row):
                text = click.style(text, fg=_COLOURS[level])
            cells.append(room + text if column.shown else text + room)
        yield "  " + "  ".join(cells).rstrip()
        following = rows[number] if number < len(rows) else {}
        if (
            number
            and "remedy" in row
            and (row["remedy"], row.get("what")) != (following.get("remedy"), following.get("what"))
        ):
            yield click.style(f"    -> {printable(row['remedy'])}", dim=True)
    if more := len(table.rows) - len(rows):
        yield f"  and {more:,} more; see --html, or --csv FILE --table {name}"


def _is_shown(name: str, table: Table) -> bool:
    if name in ("rig", "operator", "task", "source", "day", "week"):
        return any(row[name] for row in table.rows)
    measured = {"fatigue": "rise_per_hour", "agreement": "n"}.get(name)
    return any(not measured or row[measured] for row in table.rows) and name not in (
        "hours",
        "flags",
    )


def to_text(report: Row) -> str:
    lines = [click.style(headline(report), bold=True), *map(printable, remarks(report))]
    lines += [""] * bool(report["flags"])
    for flag in report["flags"]:
        level = click.style(f"{flag['level'].upper():5}", fg=_COLOURS[flag["level"]], bold=True)
        lines.append(f"{level}  {printable(flag['text'])}")
    found = tables(report)
    thin = sorted((it for it in found["coverage"].rows if it["thin"]), key=lambda it: it["usable"])
    found["coverage"] = Table("Thin cells", found["coverage"].columns[:-1], thin)
    for name, table in found.items():
        if _is_shown(name, table):
            lines += _table(name, table)
    return "\n".join(lines)
