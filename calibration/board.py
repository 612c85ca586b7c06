"""Calibration boards. Seen from the front, x runs right, y down and z into the paper."""

import re
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from rig.calibration.errors import CalibrationError
from rig.calibration.poses import Floats, floats

DICTIONARIES: dict[str, int] = {
    name.removeprefix("DICT_"): getattr(cv2.aruco, name)
    for name in dir(cv2.aruco)
    if name.startswith("DICT_") and name.isupper()
}
MAX_SIDE = 50
_MM = r"(\d+(?:\.\d+)?)(?:MM)?"
_CHESS = re.compile(rf"CHESS:(\d{{1,4}})X(\d{{1,4}}):{_MM}")
_CHARUCO = re.compile(rf"CHARUCO:(\d{{1,4}})X(\d{{1,4}}):{_MM}:{_MM}:(?:DICT_)?(\w+)(:LEGACY)?")


@dataclass(frozen=True)
class Board:
    """A ChArUco board, or a chess board where `dictionary` is empty.

    `columns` and `rows` count inner corners. As in OpenCV, the origin of a ChArUco board is its
    top left outer corner, and that of a chess board its first inner corner.
    """

    columns: int
    rows: int
    square_mm: float
    marker_mm: float = 0
    dictionary: str = ""
    legacy: bool = False

    def __str__(self) -> str:
        if not self.dictionary:
            return f"chess:{self.columns}x{self.rows}:{self.square_mm:g}"
        sizes = f"{self.columns + 1}x{self.rows + 1}:{self.square_mm:g}:{self.marker_mm:g}"
        return f"charuco:{sizes}:{self.dictionary}" + ":legacy" * self.legacy

    @cached_property
    def grid(self) -> Floats:
        """Each inner corner's column and row, by id."""
        return floats(np.mgrid[: self.columns, : self.rows].T.reshape(-1, 2))

    @cached_property
    def points_m(self) -> Floats:
        flat_m = (self.grid + bool(self.dictionary)) * self.square_mm / 1000
        return np.column_stack([flat_m, np.zeros(len(flat_m))])

    @property
    def size_mm(self) -> tuple[float, float]:
        return (self.columns + 1) * self.square_mm, (self.rows + 1) * self.square_mm

    @property
    def lookalike_turns(self) -> tuple[int, ...]:
        """The quarter turns after which the grid of corners cannot be told from itself."""
        if self.dictionary or (self.columns + self.rows) % 2:
            return (0,)
        return (0, 1, 2, 3) if self.columns == self.rows else (0, 2)

    @cached_property
    def markers(self) -> cv2.aruco.Dictionary:
        return cv2.aruco.getPredefinedDictionary(DICTIONARIES[self.dictionary])

    @cached_property
    def charuco(self) -> cv2.aruco.CharucoBoard:
        squares = (self.columns + 1, self.rows + 1)
        board = cv2.aruco.CharucoBoard(squares, self.square_mm, self.marker_mm, self.markers)
        board.setLegacyPattern(self.legacy)
        return board

    def ink_mm(self) -> list[tuple[float, float, float]]:
        """Returns every black square as (left, top, side), from the top left outer corner."""
        side_mm, first_is_white = self.square_mm, self.legacy and self.rows % 2 == 1
        ink = [
            (column * side_mm, row * side_mm, side_mm)
            for row, column in np.ndindex(self.rows + 1, self.columns + 1)
            if (row + column) % 2 == first_is_white
        ]
        if self.dictionary:
            cells = self.markers.markerSize + 2
            cell_mm = self.marker_mm / cells
            for marker, corners in enumerate(self.charuco.getObjPoints()):
                left, top = map(float, corners[0][:2])
                black = np.argwhere(self.markers.generateImageMarker(marker, cells) == 0)
                ink += [(left + x * cell_mm, top + y * cell_mm, cell_mm) for y, x in black]
        return ink


def parse_board(spec: str) -> Board:
    text = "".join(spec.upper().split()).replace(",", ".").replace("\N{MULTIPLICATION SIGN}", "X")
    if found := _CHESS.fullmatch(text):
        board = Board(int(found[1]), int(found[2]), float(found[3]))
    elif found := _CHARUCO.fullmatch(text):
        corners = int(found[1]) - 1, int(found[2]) - 1
        board = Board(*corners, float(found[3]), float(found[4]), found[5], bool(found[6]))
    else:
        raise CalibrationError(
            f"cannot read the board {spec!r}: write charuco:5x7:30:22:4X4_50 (squares across and "
            "down, square mm, marker mm, dictionary) or chess:9x6:24 (inner corners, square mm)"
        )
    if problem := _problem(board):
        raise CalibrationError(f"board {spec!r}: {problem}")
    return board


def _problem(board: Board) -> str:
    if not all(3 <= side <= MAX_SIDE for side in (board.columns, board.rows)):
        return f"each side needs 3 to {MAX_SIDE} inner corners (one fewer than its squares)"
    if not 1 <= board.square_mm <= 1000:
        return "sizes are in millimetres, from 1 to 1000"
    if not board.dictionary:
        return ""
    if not 0.2 * board.square_mm <= board.marker_mm < board.square_mm:
        return "the square's size comes first, then the marker's, which is smaller; both in mm"
    if board.dictionary not in DICTIONARIES:
        return f"unknown dictionary; choose from {', '.join(DICTIONARIES)}"
    needed = (board.columns + 1) * (board.rows + 1) // 2
    if needed > len(board.markers.bytesList):
        return f"it has {needed} markers, more than {board.dictionary} holds; name a larger one"
    return ""
