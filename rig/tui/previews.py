"""Small live pictures of the cameras, two pixels to a character."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from rig.tap import Subscriber
from rig.tui.views import DIM, GROUND, RED

Picture = NDArray[np.uint8]
_NARROWEST, _WIDEST = 12, 48  # columns; the cost of drawing grows with the square
_PLAIN = Style(bgcolor=GROUND)


@lru_cache(maxsize=1 << 14)
def _cell(upper_rgb: int, lower_rgb: int) -> Segment:
    upper, lower = (Color.from_rgb(*rgb.to_bytes(3)) for rgb in (upper_rgb, lower_rgb))
    return Segment("▀", Style.from_color(upper, lower))


def _tile(name: str, picture: Picture | None, columns: int, rows: int) -> list[Strip]:
    lines = [Strip([Segment(name.removesuffix("/color")[:columns], _PLAIN + Style(color=DIM))])]
    if picture is None:
        lines.append(Strip([Segment("no picture", _PLAIN + Style(color=RED))]))
    else:
        scale = min(columns / picture.shape[1], 2 * rows / picture.shape[0])
        size = max(1, round(picture.shape[1] * scale)), 2 * round(picture.shape[0] * scale / 2) or 2
        # Five bits a channel: noise then changes few cells, and few styles are needed.
        small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA).astype(int) & 0xF8
        rgb = (small @ (1 << 16, 1 << 8, 1)).tolist()
        lines += [
            Strip(map(_cell, *pair, strict=True), size[0])
            for pair in zip(rgb[::2], rgb[1::2], strict=True)
        ]
    lines += [Strip([])] * (rows + 1 - len(lines))
    return [line.adjust_cell_length(columns + 1, _PLAIN) for line in lines]


class Previews:
    def __init__(self, config: Path | None) -> None:
        self._thread = ThreadPoolExecutor(1)  # a subscriber belongs to one thread
        self._subscriber = self._thread.submit(Subscriber, config)
        self._pictures: dict[str, Picture | None] = {}
        self._room = 1

    async def fetch(self, streams: list[str]) -> None:
        """Only as many as there is room to show."""
        shown = streams[: self._room]
        pictures = await asyncio.wrap_future(self._thread.submit(list, map(self._latest, shown)))
        self._pictures = dict(zip(shown, pictures, strict=True))

    def _latest(self, stream: str) -> Picture | None:
        try:
            sample = self._subscriber.result().latest(stream)
        except KeyError:  # the daemon came back with another config, or a JPEG was damaged
            return None
        if sample is None:
            return None
        frame: Picture = np.asarray(sample.data)
        step = max(1, frame.shape[1] // (3 * _WIDEST))
        return frame[::step, ::step].copy()

    def draw(self, width: int, height: int) -> list[Strip]:
        self._room = max(1, (width + 1) // (_NARROWEST + 1))
        if not (shown := list(self._pictures.items())[: self._room]) or height < 2:
            return []
        columns = min(_WIDEST, (width + 1) // len(shown) - 1, max(_NARROWEST, 3 * (height - 1)))
        rows = max(1, min(height - 1, round(columns * 3 / 8)))
        tiles = [_tile(name, picture, columns, rows) for name, picture in shown]
        return [Strip.join(parts) for parts in zip(*tiles, strict=True)]

    def close(self) -> None:
        self._thread.submit(lambda: self._subscriber.result().close())
        self._thread.shutdown()
