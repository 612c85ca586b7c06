"""A picture of a check, for a person to look at."""

import textwrap
from collections.abc import Sequence

import cv2
import numpy as np

from rig.calibration.board_detection import BoardDetection, by_id, numbered_like
from rig.calibration.detect import Image
from rig.calibration.drift import Drift
from rig.calibration.poses import Floats

ARROW_GAIN = 5
_COLOURS = {
    "pass": (60, 200, 90),
    "inconclusive": (190, 190, 190),
    "warn": (255, 190, 0),
    "fail": (255, 70, 70),
}
_BASELINE = (40, 150, 255)
_LINE_PX = 20


def annotate(
    frame: Image,
    name: str,
    baseline: BoardDetection | None,
    now: BoardDetection | None,
    drift: Drift,
) -> Image:
    """Returns an RGB copy of a frame, with the corners then and now and a caption below."""
    picture = cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB) if frame.ndim == 2 else frame.copy()
    colour = _COLOURS[drift.verdict]
    if now:
        outline = cv2.convexHull(now.view.pixels.round().astype(np.int32))
        cv2.polylines(picture, [outline], True, colour, 2, cv2.LINE_AA)
    for old in baseline.view.pixels if baseline else ():
        cv2.circle(picture, _whole(old), 5, _BASELINE, 1, cv2.LINE_AA)
    if baseline and now and drift.geometry:
        pixels = by_id(numbered_like(now.view, baseline.view))[baseline.view.ids]
        for old, new in zip(baseline.view.pixels, pixels, strict=True):
            if np.isfinite(new).all():
                tip = _whole(old + ARROW_GAIN * (new - old))
                cv2.arrowedLine(picture, _whole(old), tip, colour, 1, cv2.LINE_AA, tipLength=0.2)
                cv2.circle(picture, _whole(new), 2, colour, -1, cv2.LINE_AA)
    texts = [f"{name}: {drift.verdict.upper()}  {drift.figures}", drift.text]
    texts.append(f"rings: baseline   dots: now   arrows: {ARROW_GAIN} times the motion")
    lines = [line for text in texts for line in textwrap.wrap(text, picture.shape[1] // 9)]
    caption = np.zeros((_LINE_PX * len(lines) + 10, picture.shape[1], 3), np.uint8)
    for row, line in enumerate(lines, 1):
        ink = colour if row == 1 else (230, 230, 230)
        at = 8, row * _LINE_PX
        cv2.putText(caption, line, at, cv2.FONT_HERSHEY_SIMPLEX, 0.48, ink, 1, cv2.LINE_AA)
    return np.vstack([picture, caption])


def side_by_side(tiles: Sequence[Image]) -> Image:
    height = max(map(len, tiles))
    return np.hstack([np.pad(tile, ((0, height - len(tile)), (0, 0), (0, 0))) for tile in tiles])


def _whole(pixel: Floats) -> tuple[int, int]:
    return round(pixel[0]), round(pixel[1])
