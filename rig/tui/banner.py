"""The state and the timer, in letters that can be read from across the table."""

import math
from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from rig.control.status import Status

_GLYPHS = {
    "0": "### #.# #.# #.# ###",
    "1": ".#. ##. .#. .#. ###",
    "2": "### ..# ### #.. ###",
    "3": "### ..# ### ..# ###",
    "4": "#.# #.# ### ..# ..#",
    "5": "### #.. ### ..# ###",
    "6": "### #.. ### #.# ###",
    "7": "### ..# ..# ..# ..#",
    "8": "### #.# ### #.# ###",
    "9": "### #.# ### ..# ###",
    ":": ". # . # .",
    "A": "### #.# ### #.# #.#",
    "B": "##. #.# ##. #.# ##.",
    "C": "### #.. #.. #.. ###",
    "D": "##. #.# #.# #.# ##.",
    "E": "### #.. ##. #.. ###",
    "F": "### #.. ##. #.. #..",
    "I": "### .#. .#. .#. ###",
    "K": "#.# #.# ##. #.# #.#",
    "L": "#.. #.. #.. #.. ###",
    "O": "### #.# #.# #.# ###",
    "R": "##. #.# ##. #.# #.#",
    "T": "### .#. .#. .#. .#.",
    "U": "#.# #.# #.# #.# ###",
    "W": "#...# #...# #.#.# #.#.# .#.#.",
    "Y": "#.# #.# ### .#. .#.",
}
_GROUNDS = {
    "READY": "#1a7f37",
    "REC": "#0b5fd0",
    "FAULT": "#c5221f",
    "REDO": "#b35900",
    "BREAK": "#7040b8",
    "WAIT": "#4a505a",
    "OFF": "#4a505a",
}
_HALVES = {"..": " ", "#.": "▀", ".#": "▄", "##": "█"}
_WIDTH_DOTS = 40  # five letters, mm:ss and the margins


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


def headline(status: Status | None) -> tuple[str, str]:
    """Returns the word and the timer."""
    if status is None:
        return "OFF", ""
    faults = [alert for alert in status.alerts if alert.severity == "fault"]
    series = status.series
    countdown = clock(math.ceil(series.left_s)) if series and series.done < series.takes else ""
    if take := status.take:
        return "FAULT" if faults else "REC", countdown or clock(take.elapsed_s)
    if status.state != "ready":
        return "WAIT", ""
    if (block := status.block) and block.on_break:
        return "BREAK", clock(block.break_left_s)
    past = [alert for alert in faults if alert.check == "interrupted" or alert.of_last_take]
    if len(past) < len(faults) or status.refuses_takes:
        return "FAULT", ""
    return "REDO" if past else "READY", countdown


def _dots(text: str, row: int, scale: int) -> str:
    return "".join(dot * scale for dot in ".".join(_GLYPHS[char].split()[row] for char in text))


@lru_cache(maxsize=1)
def banner(word: str, timer: str, width: int, screen_height: int) -> list[Strip]:
    """Takes a quarter of the screen. A dot is `scale` columns wide and as many half rows high."""
    scale = max(1, min((width + 2) // _WIDTH_DOTS, screen_height // 12))
    rows = ["." * width] * (scale // 2)
    for row in range(5):
        left, right = "." * scale + _dots(word, row, scale), _dots(timer, row, scale) + "." * scale
        rows += [(left.ljust(width - len(right), ".") + right)[-width:]] * scale
    rows += ["." * width] * (6 * scale - len(rows))
    style = Style(color="#ffffff", bgcolor=_GROUNDS[word])
    return [
        Strip([Segment("".join(_HALVES[a + b] for a, b in zip(top, low, strict=True)), style)])
        for top, low in zip(rows[::2], rows[1::2], strict=True)
    ]
