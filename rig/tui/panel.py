"""A widget of ready-made lines. It parses no markup, and repaints only the lines that changed."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from rich.segment import Segment
from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

Lines = Sequence[Text | Strip]


class Panel(Widget):
    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int, int], Lines], id: str, grows: bool = False) -> None:
        """`draw` takes the width and the height. A panel that `grows` is as high as its lines."""
        super().__init__(id=id)
        self._draw, self._grows = draw, grows
        self._strips: list[Strip] = []

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        width, height = self.size
        if not width:
            return
        strips = [self._strip(line, width) for line in self._draw(width, height)]
        if self._grows and len(strips) != len(self._strips):
            self.styles.height = len(strips)
        before, self._strips = self._strips, strips
        for row, (old, new) in enumerate(zip_longest(before, strips)):
            if old != new:
                self.refresh(Region(0, row, width, 1))

    def _strip(self, line: Text | Strip, width: int) -> Strip:
        if isinstance(line, Text):
            line.truncate(width, overflow="ellipsis")
            line = Strip(Segment.apply_style(line.render(self.app.console), self.rich_style))
        return line.adjust_cell_length(width, self.rich_style)

    def render_line(self, y: int) -> Strip:
        if y < len(self._strips):
            return self._strips[y]
        return Strip.blank(self.size.width, self.rich_style)
