"""What the pages have in common."""

from pathlib import Path

from rig.report.markup import Content, Markup, tag
from rig.report.tables import Column, Table

OPEN_ROWS, _MOST_ROWS = 15, 1000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_BARS = ("yield_", "share", "score")


def advice(text: str) -> Content:
    """Commands stand between backticks."""
    return [tag("code", part) if n % 2 else part for n, part in enumerate(text.split("`"))]


def note_of(text: str) -> Markup:
    return tag("p", advice(text), cls="note")


def _cell(column: Column, row: object) -> Markup:
    bar, share = None, column.value(row)
    if column.key in _BARS and share is not None:
        bar = tag("span", tag("b", style=f"width:{share:.1%}"), cls="meter")
    style = " ".join(filter(None, (column.shown and "number", column.level(row), column.key)))
    text = advice(column.text(row)) if column.key == "remedy" else column.text(row)
    return tag("td", bar, tag("span", text), cls=style)


def table_of(table: Table, empty: str = "", folded: bool = False) -> Markup:
    if not table.rows:
        return tag("div", tag("h3", table.title), note_of(empty)) if empty else Markup()
    columns, rows = table.columns, table.rows[:_MOST_ROWS]
    head = [tag("th", column.title, cls="number" if column.shown else None) for column in columns]
    body = [tag("tr", [_cell(column, row) for column in columns]) for row in rows]
    grid = tag("table", tag("thead", tag("tr", head)), tag("tbody", body))
    box = tag("div", grid, cls="scroll long" if len(body) > OPEN_ROWS else "scroll")
    more = len(table.rows) - len(body)
    note = note_of(f"and {more:,} more, which --csv has") if more else None
    if folded:
        return tag("details", tag("summary", table.title), box, note)
    return tag("div", tag("h3", table.title), box, note)


def pair(*parts: Content) -> Markup:
    return tag("div", [part for part in parts if part], cls="pair")


def document(title: str, body: Markup) -> str:
    style = Path(__file__).with_name("page.css").read_text()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{style}</style></head><body>{body}</body></html>\n"
    )
