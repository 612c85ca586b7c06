"""Fits a camera's images to another size, and says where each pixel goes."""

from typing import NamedTuple

import cv2
import numpy as np

from rig.episode.h264 import Image
from rig.episode.stream import Stream
from rig.exchange.export.options import Fit
from rig.streams import StreamSpec


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    def of(self, image: Image) -> Image:
        return image[self.top : self.top + self.height, self.left : self.left + self.width]


class Framing(NamedTuple):
    """The part `source` of a recorded image is scaled into the part `target` of an exported one."""

    source: Box
    target: Box


def _centred(outer: Box, shape: Box) -> Box:
    """Returns the largest box in `outer` that has the proportions of `shape`."""
    scale = min(outer.width / shape.width, outer.height / shape.height)
    width, height = max(1, round(shape.width * scale)), max(1, round(shape.height * scale))
    return Box((outer.width - width) // 2, (outer.height - height) // 2, width, height)


def framing(recorded: StreamSpec, exported: StreamSpec, fit: Fit) -> Framing:
    source, target = (Box(0, 0, spec.width, spec.height) for spec in (recorded, exported))
    return Framing(
        _centred(source, target) if fit == "crop" else source,
        _centred(target, source) if fit == "pad" else target,
    )


def picture(stream: Stream, index: int, spec: StreamSpec, fit: Fit) -> Image:
    """Returns a frame at the size of `spec`. Padding is black, or in depth no reading."""
    image = stream[index]
    if image.shape == spec.shape:
        return image
    source, target = framing(stream.spec, spec, fit)
    # Averaging depth would invent surfaces between near and far.
    method = cv2.INTER_NEAREST_EXACT if spec.kind == "depth" else cv2.INTER_AREA
    scaled = cv2.resize(source.of(image), (target.width, target.height), interpolation=method)
    if scaled.shape == spec.shape:
        return scaled
    padded = np.zeros(spec.shape, image.dtype)
    target.of(padded)[:] = scaled
    return padded
