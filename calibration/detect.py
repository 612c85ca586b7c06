"""Finds a board's corners in an image. The centre of the top left pixel is (0, 0)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from rig.calibration.board import DICTIONARIES, Board
from rig.calibration.poses import Floats, floats, rms_length

Image = NDArray[Any]
MIN_CORNERS = 8
# Half of an 11x11 patch: each offset is compared with its opposite.
_OFFSETS = floats(np.mgrid[-5:6, -5:6].T.reshape(-1, 2)[:60]) / 5


@dataclass(frozen=True, eq=False)
class View:
    """The corners of one board in one image of `size` (width, height)."""

    board: Board
    ids: NDArray[np.intp]
    pixels: Floats
    size: tuple[int, int]

    @property
    def points_m(self) -> Floats:
        return self.board.points_m[self.ids]

    def only(self, keep: NDArray[np.bool_]) -> View:
        return replace(self, ids=self.ids[keep], pixels=self.pixels[keep])

    def lookalikes(self) -> list[View]:
        """Returns this view, then the other numberings that a symmetric chess board allows."""
        board = self.board
        ids = np.arange(len(board.grid)).reshape(board.rows, board.columns)
        turned = (np.rot90(ids, turns).ravel()[self.ids] for turns in board.lookalike_turns)
        return [replace(self, ids=numbering) for numbering in turned]

    def fixes_a_pose(self) -> bool:
        """Tells whether there are enough corners, well clear of a straight line."""
        if len(self.ids) < MIN_CORNERS:
            return False
        return bool(np.linalg.eigvalsh(np.cov(self.board.grid[self.ids].T))[0] > 0.17)


def detect(board: Board, image: Image) -> View | None:
    """Finds the board in a grey or RGB uint8 image. A ChArUco board may be partly hidden."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    found = _charuco(board, grey) if board.dictionary else _chess(board, grey)
    if found is None or not found.fixes_a_pose():
        return None
    grid = board.grid[found.ids]
    homography = _homography(grid, found.pixels)
    if homography is None:
        return None
    expected = _through(homography, grid)
    axes = np.stack([_through(homography, grid + step) - expected for step in np.eye(2)], axis=1)
    square_px = np.linalg.norm(axes, axis=2).mean()
    # Lens distortion bends the grid far less than a wrong layout scrambles it.
    if rms_length(expected - found.pixels) > 0.25 * square_px:
        return None
    view = _sharpen(found, grey, axes * min(_symmetric_reach(board), 8 / square_px))
    return view if view.fixes_a_pose() else None


def _homography(grid: Floats, pixels: Floats) -> Floats | None:
    matrix = cv2.findHomography(grid, pixels)[0]
    return None if matrix is None else floats(matrix)


def _through(homography: Floats, grid: Floats) -> Floats:
    return floats(cv2.perspectiveTransform(grid.reshape(-1, 1, 2), homography)).reshape(grid.shape)


def _sample(image: Image, pixels: Floats) -> Floats:
    at = [pixels[..., 1], pixels[..., 0]]
    return floats(map_coordinates(image, at, order=1, mode="nearest"))


def _symmetric_reach(board: Board) -> float:
    """Returns how many squares around a corner the print looks the same after half a turn."""
    if not board.dictionary:
        return 0.3
    marker = board.marker_mm / board.square_mm
    return float(min(0.3, (1 - marker) / 2 + 0.5 * marker / (board.markers.markerSize + 2)))


def _sharpen(view: View, grey: Image, axes: Floats) -> View:
    """Moves each corner to its centre of symmetry, which blur and exposure do not shift."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 0.8)
    gradients = [cv2.Sobel(smooth, -1, x, 1 - x, scale=1 / 8) for x in (1, 0)]
    offsets, pixels = _OFFSETS @ axes, view.pixels.copy()
    for _ in range(4):
        around = pixels[:, None] + np.stack([offsets, -offsets])
        levels = _sample(smooth, around)
        unlike = levels[0] - levels[1]
        gradient = np.stack([np.subtract(*_sample(each, around)) for each in gradients], axis=1)
        normal = gradient @ gradient.transpose(0, 2, 1) + 1e-6 * np.eye(2)
        pixels -= np.linalg.solve(normal, gradient @ unlike[..., None])[..., 0]
    # A finger, a highlight or the image's edge over a corner breaks its symmetry.
    whole = unlike.std(axis=1) < 0.5 * levels.std(axis=(0, 2))
    inside = ((around >= 0) & (around <= floats(view.size) - 1)).all(axis=(0, 2, 3))
    return replace(view, pixels=pixels).only(whole & inside)


@lru_cache(maxsize=8)
def _detector(board: Board) -> cv2.aruco.CharucoDetector:
    corners, markers = cv2.aruco.CharucoParameters(), cv2.aruco.DetectorParameters()
    corners.tryRefineMarkers = True
    # Blur leaves only the middle of a small marker's cells readable.
    markers.perspectiveRemovePixelPerCell = 8
    markers.perspectiveRemoveIgnoredMarginPerCell = 0.3
    return cv2.aruco.CharucoDetector(board.charuco, corners, markers)


def _charuco(board: Board, grey: Image) -> View | None:
    pixels, ids, _, _ = _detector(board).detectBoard(grey)
    count = 0 if ids is None else len(ids)
    if count < 0.8 * len(board.grid):
        # Sharpening only helps to read the markers; corners are measured on the original.
        fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 2))
        again = _detector(board).detectBoard(cv2.addWeighted(fine, 3, coarse, -2, 0))
        if again[1] is not None and len(again[1]) > count:
            pixels, ids = again[:2]
    if ids is None:
        return None
    size = grey.shape[1], grey.shape[0]
    return View(board, ids.ravel().astype(np.intp), floats(pixels).reshape(-1, 2), size)


def _chess(board: Board, grey: Image) -> View | None:
    shape = board.columns, board.rows
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
    found, corners = cv2.findChessboardCorners(grey, shape, flags=flags)
    if not found:
        found, corners = cv2.findChessboardCornersSB(grey, shape)
    if not found:
        return None
    pixels = floats(corners).reshape(board.rows, board.columns, 2)
    if np.linalg.det([pixels[0, -1] - pixels[0, 0], pixels[-1, 0] - pixels[0, 0]]) < 0:
        pixels = pixels[:, ::-1]
    homography = _homography(board.grid, pixels.reshape(-1, 2))
    if homography is None:
        return None
    # The centres of the board's squares and of one more ring, which must be margin.
    cells = floats(np.mgrid[-2 : board.columns + 1, -2 : board.rows + 1].T)
    levels = _sample(grey, _through(homography, cells + 0.5))
    signs = 2 * (cells.sum(axis=2) % 2) - 1

    def contrast(part: Any) -> float:
        return float(np.mean((levels[part] - levels[part].mean()) * signs[part]))

    inner = contrast(np.s_[2:-2, 2:-2])
    rim = np.s_[0, 1:-1], np.s_[-1, 1:-1], np.s_[1:-1, 0], np.s_[1:-1, -1]
    if any(contrast(side) * np.sign(inner) > 0.6 * abs(inner) for side in rim):
        return None
    if inner < 0:  # the end whose first square is black comes first
        pixels = pixels[::-1, ::-1]
    size = grey.shape[1], grey.shape[0]
    return View(board, np.arange(len(board.grid)), pixels.reshape(-1, 2), size)


def explain_absence(board: Board, image: Image) -> str:
    """Returns the likely reason why `detect` finds nothing here. Takes up to a few seconds."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    seen = {name: _count_markers(name, grey) for name in DICTIONARIES}
    # Dictionaries of one family begin alike, so the smallest that reads most is named.
    best = max(seen, key=lambda name: (seen[name], name == board.dictionary, -len(name)))
    if seen[best] >= 4:
        if board.dictionary:
            for other in _near_boards(replace(board, dictionary=best)):
                if other != board and detect(other, grey):
                    return f"the board looks like {other}; check it and name that"
        return (
            f"there are {seen[best]} markers of the dictionary {best}, so it is a ChArUco board; "
            "count its squares across and down, and keep it large and sharp in the image"
        )
    found, _, layout = cv2.findChessboardCornersSBWithMeta(grey, (3, 3), cv2.CALIB_CB_LARGER)
    if found and sorted(layout.shape) != sorted((board.columns, board.rows)):
        return (
            f"there is a chess board with {max(layout.shape)}x{min(layout.shape)} inner corners "
            "in view; count inner corners, not squares, and keep the whole board in the image"
        )
    return "check the kind of board, and that it is whole, sharp, evenly lit and not mirrored"


def _count_markers(dictionary: str, grey: Image) -> int:
    markers = cv2.aruco.getPredefinedDictionary(DICTIONARIES[dictionary])
    return len(cv2.aruco.ArucoDetector(markers).detectMarkers(grey)[0])


def _near_boards(board: Board) -> Iterator[Board]:
    for more in (0, 1, -1):
        for columns, rows in ((board.columns, board.rows), (board.rows, board.columns)):
            for legacy in (False, True)[: 1 + (rows + more) % 2]:
                yield replace(board, columns=columns + more, rows=rows + more, legacy=legacy)
