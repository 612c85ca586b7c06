"""Turns the pictures of tables and arrays into RGB bytes, or into counts of depth."""

from collections.abc import Buffer, Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.errors import RigError
from rig.exchange.imports.take import LeftOutError, Samples, Take
from rig.exchange.imports.timing import Timing

MILLIMETRE_M = 0.001
_MAX_COUNT = 0xFFFF


class DepthUnit(NamedTuple):
    """The metres that 1 stands for, in whole numbers and in floats. None if nothing says."""

    whole_m: float | None
    float_m: float | None


def decoded(content: Buffer | None, is_swapped: bool = False) -> NDArray[Any] | None:
    """A JPEG, PNG or TIFF: RGB, or one channel. `is_swapped` says that red is stored as blue."""
    if content is None or not len(encoded := np.frombuffer(content, np.uint8)):
        return None
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    with suppress(cv2.error):
        image = cv2.imdecode(encoded, flags)
        if image is None or is_swapped or image.ndim == 2:
            return image
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return None


def add_pictures(
    take: Take, key: str, camera: str, timing: Timing,
    pictures: Callable[[], Samples], content: Iterable[Buffer], depth: DepthUnit | None,
) -> None:  # fmt: skip
    """`pictures` reads one for each time, afresh at each call. `content` is for the id."""
    first = next((picture for picture in pictures() if picture is not None), None)
    if first is None:
        raise RigError("none of its pictures decodes")
    first, scale_m = _channels_last(first), None
    if depth:
        convert, scale_m = _depth_conversion(take, key, first, depth)
    else:
        convert = _color_conversion(first, pictures)
    frames = (None if one is None else convert(_channels_last(one)) for one in pictures())
    take.content.append(content)
    take.add_images(key, camera, timing, frames, first.shape, scale_m)


def _channels_last(picture: NDArray[Any]) -> NDArray[Any]:
    if picture.ndim == 3 and picture.shape[0] in (1, 3) and picture.shape[2] > 4:
        picture = picture.transpose(1, 2, 0)
    return picture[..., 0] if picture.shape[2:] == (1,) else picture


type Conversion = Callable[[NDArray[Any]], NDArray[Any]]


def _color_conversion(first: NDArray[Any], pictures: Callable[[], Samples]) -> Conversion:
    if first.ndim < 2 or first.shape[2:] not in ((), (3,), (4,)):
        raise LeftOutError(f"its pictures have the shape {first.shape}, and not 1, 3 or 4 channels")
    gain = 1
    if first.dtype != np.uint8:  # Push-T keeps 0 to 255 in floats, and others 0 to 1
        present: Iterator[NDArray[Any]] = (one for one in pictures() if one is not None)
        least, most = np.array([(one.min(), one.max()) for one in present], np.float64).T
        if not (least.min() >= 0 and most.max() <= 255):
            raise LeftOutError("its pixels are not from 0 to 255, and it is not named as depth")
        gain = 255 if first.dtype.kind == "f" and most.max() <= 1 else 1

    def convert(picture: NDArray[Any]) -> NDArray[Any]:
        if picture.dtype != np.uint8:
            picture = np.rint(picture * gain).astype(np.uint8)
        return np.dstack([picture] * 3) if picture.ndim == 2 else picture[..., :3]

    return convert


def _depth_conversion(
    take: Take, key: str, first: NDArray[Any], unit: DepthUnit
) -> tuple[Conversion, float]:
    if first.ndim != 2 or first.dtype.itemsize < 2:
        raise LeftOutError("its depth is stored as pictures, not as readings")
    is_float = first.dtype.kind == "f"
    if not (unit_m := unit.float_m if is_float else unit.whole_m):
        raise LeftOutError("its depth has no stated unit", "give it with --depth-scale")
    scale_m = min(unit_m, MILLIMETRE_M) if is_float else unit_m
    if first.dtype != np.uint16:
        reach = f"beyond {_MAX_COUNT * scale_m:.0f} m it has no reading"
        take.notes.append(f"{key} is rounded to {scale_m:g} m; {reach}")
    return lambda picture: as_counts(picture, unit_m / scale_m), scale_m


def as_counts(depth: NDArray[Any], gain: float) -> NDArray[np.uint16]:
    """Whatever 16 bits cannot hold becomes 0, which is no reading."""
    if depth.dtype == np.uint16 and gain == 1:
        return depth
    with np.errstate(all="ignore"):
        counts = np.rint(depth.astype(np.float32) * gain)
    return np.asarray(np.where((counts >= 0) & (counts <= _MAX_COUNT), counts, 0), np.uint16)
