"""The state and the timer, in letters that can be read from across the table."""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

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
