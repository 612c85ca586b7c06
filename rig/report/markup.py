"""Builds HTML and SVG. Whatever is not `Markup` is text, and is escaped."""

from collections.abc import Iterable
from html import escape

from rig.errors import printable


class Markup(str):
    pass


type Content = "str | Iterable[Content] | None"


def _flat(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(printable(content))
    return "".join(map(_flat, content or ()))


def tag(name: str, *content: Content, **attributes: str | float | None) -> Markup:
    """`cls` is the attribute `class`, and `_` in a name is `-`."""
    written = "".join(
        f' {"class" if key == "cls" else key.replace("_", "-")}="{_flat(text)}"'
        for key, value in attributes.items()
        if value is not None
        and (text := f"{value:.1f}" if isinstance(value, float) else str(value))
    )
    return Markup(f"<{name}{written}>{_flat(content)}</{name}>")
