"""Small SVG plots. Their colours are classes of the page's style sheet."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import date

from rig.report.markup import Markup, tag

_HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 220, 46, 22, 10, 26
HALF_WIDTH, FULL_WIDTH = 528, 1092
Point = tuple[float, float]


def day_number(day: str) -> int:
    return date.fromisoformat(day).toordinal()


def day_label(number: float) -> str:
    day = date.fromordinal(round(number))
    return f"{day.day} {day:%b}"


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * n for n in (1, 2, 5, 10) if power * n >= least * (1 - 1e-9))


class Plot:
    """The y axis runs from zero to a round number at or above `top`."""

    def __init__(
        self,
        title: str,
        xs: Sequence[float],
        top: float,
        x_step: int = 1,
        x_label: Callable[[float], str] = day_label,
        y_label: Callable[[float], str] = "{:g}".format,
        width: int = HALF_WIDTH,
    ) -> None:
        self._title, self._width, self._x_step = title, width, x_step
        self._first, self._last = min(xs) - x_step / 2, max(xs) + x_step / 2
        step = _round_step((top or 1) / 5)
        count = max(1, math.ceil(top / step - 1e-9))
        self._top = step * count
        self._parts: list[Markup] = []
        self._legend: list[Markup] = []
        for y in (step * n for n in range(count + 1)):
            self._rule(y, "grid")
            self._text(y_label(y), _LEFT - 7, self._y(y) + 4, "end")
        every = x_step * math.ceil((self._last - self._first) / x_step / (width // 75))
        if x_step == 1 and every > 4:
            every = math.ceil(every / 7) * 7  # the same weekday
        for x in range(round(min(xs)), round(max(xs)) + 1, every):
            self._text(x_label(x), self._x(x), _HEIGHT - 8, "middle")

    def _x(self, x: float) -> float:
        return _LEFT + (x - self._first) / (self._last - self._first) * (
            self._width - _LEFT - _RIGHT
        )

    def _y(self, y: float) -> float:
        return _TOP + (1 - y / self._top) * (_HEIGHT - _TOP - _BOTTOM)

    def _points(self, points: Iterable[Point]) -> str:
        return " ".join(f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in points)

    def _text(self, text: str, x: float, y: float, anchor: str) -> None:
        self._parts.append(tag("text", text, x=x, y=y, text_anchor=anchor))

    def _rule(self, y: float, style: str) -> None:
        ends = self._points([(self._first, y), (self._last, y)])
        self._parts.append(tag("polyline", points=ends, cls=style))

    def key(self, name: str, style: str) -> None:
        self._legend.append(tag("span", tag("i", cls=style), name))

    def limit(self, y: float, name: str, level: str) -> None:
        self._rule(y, f"limit {level}")
        self.key(name, f"limit {level}")

    def bar(self, x: float, y: float, style: str, hint: str) -> None:
        width = min(48.0, 0.8 * (self._x(self._x_step) - self._x(0)))
        left, top, height = self._x(x) - width / 2, self._y(y), self._y(0) - self._y(y)
        hover = tag("title", hint)
        self._parts.append(tag("rect", hover, x=left, y=top, width=width, height=height, cls=style))

    def dots(self, points: Iterable[Point], style: str, hint: Callable[[Point], str]) -> None:
        for x, y in points:
            hover = tag("title", hint((x, y)))
            self._parts.append(tag("circle", hover, cx=self._x(x), cy=self._y(y), r=2.6, cls=style))

    def line(self, points: Sequence[Point], style: str, name: str) -> None:
        self._parts.append(tag("polyline", points=self._points(points), cls=f"line {style}"))
        self.key(name, style)

    def band(self, lows: Sequence[Point], highs: Sequence[Point], name: str) -> None:
        self._parts.append(tag("polygon", points=self._points([*lows, *highs[::-1]]), cls="band"))
        self.key(name, "band")

    def figure(self) -> Markup:
        box = f"0 0 {self._width} {_HEIGHT}"
        picture = tag("svg", self._parts, viewBox=box, role="img", aria_label=self._title)
        return tag("figure", tag("h3", self._title), picture, tag("figcaption", self._legend))
