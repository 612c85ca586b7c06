"""Compares two previews: how alike they are, and what turn or shift would make them so."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import PREVIEW

Picture = NDArray[np.float32]

_HEIGHT, _WIDTH, _ = PREVIEW["rgb"].shape
_PADDED = 2 * _HEIGHT, 2 * _WIDTH
_SURROUND_PX, _FAINT_LEVELS = 2.0, 4.0
_TURNS_DEG = (0, 5, 10, 15, 20, 25, 30, 37, 45, 90)


class Motion(NamedTuple):
    """What was done to a camera's picture."""

    turn_deg: float = 0
    zoom: float = 1
    mirrored: bool = False
    stretched: bool = False
    """Turned as a square, and stretched back into the frame."""


class Alignment(NamedTuple):
    motion: Motion
    shift: float
    """As a share of the picture's width."""
    likeness: float
    quarters: int
    """How many of the picture's quarters it matches better. One moved object improves few."""


_MOTIONS = [
    *(
        Motion(turn)
        for turn in sorted({*_TURNS_DEG, *(-turn for turn in _TURNS_DEG), 180}, key=abs)
    ),
    *(Motion(zoom=zoom) for zoom in (0.7, 0.8, 0.9, 1.12, 1.25, 1.43)),
    *(Motion(turn, mirrored=True) for turn in (0, 180)),
    *(Motion(turn, stretched=True) for turn in (90, -90)),
]


def grays(rgb: NDArray[np.uint8]) -> Picture:
    """Weighs the channels alike, so that swapping two changes nothing."""
    return np.asarray(rgb.astype(np.float32) @ np.full(3, 1 / 3, np.float32))


def stored_picture(gray: bytes) -> Picture:
    return np.frombuffer(gray, np.uint8).reshape(_HEIGHT, _WIDTH).astype(np.float32)


@cache
def _blur(side: int) -> Picture:
    weights = np.exp(-0.5 * (np.subtract.outer(range(side), range(side)) / _SURROUND_PX) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def outlines(gray: Picture) -> Picture:
    """Returns each pixel against its surroundings, at unit length, so light hardly matters."""
    detail = gray - _blur(_HEIGHT) @ gray @ _blur(_WIDTH).T
    # Faint texture all over the background should outweigh one bright object.
    return _unit((detail / (np.abs(detail) + _FAINT_LEVELS)).astype(np.float32))


def _unit(pictures: Picture) -> Picture:
    unit: Picture = pictures / (np.linalg.norm(pictures, axis=(-2, -1), keepdims=True) + 1e-6)
    return unit


def likeness(a: Picture, b: Picture) -> Picture:
    """Returns the correlation of two `outlines`, or of stacks of them."""
    correlation: Picture = (a * b).sum(axis=(-2, -1))
    return correlation


@cache
def _sources() -> tuple[NDArray[np.intp], Picture]:
    """Returns for each motion and pixel the four pixels that it comes from, with weights."""
    middle = np.array([_HEIGHT - 1, _WIDTH - 1])[:, None, None] / 2
    y, x = np.indices((_HEIGHT, _WIDTH)) - middle
    places = []
    for turn_deg, zoom, mirrored, stretched in _MOTIONS:
        aspect = _WIDTH / _HEIGHT if stretched else 1
        source = ((-x if mirrored else x) / aspect + 1j * y) * np.exp(1j * np.radians(turn_deg))
        places.append(np.array([source.imag, source.real * aspect]) / zoom + middle)
    exact = np.array(places)[:, None]
    corners = np.floor(exact) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[..., None, None]
    inside = ((corners >= 0) & (corners <= 2 * middle)).all(axis=2)
    weights = (1 - np.abs(exact - corners)).prod(axis=2) * inside
    indices = (corners[:, :, 0] * _WIDTH + corners[:, :, 1]) * inside
    return indices.astype(np.intp), weights.astype(np.float32)


def align(picture: Picture, usual: Picture) -> Alignment:
    """Returns the motion and shift of `usual` that best give `picture`. Both are `outlines`."""
    indices, weights = _sources()
    moved = _unit((usual.ravel()[indices] * weights).sum(axis=1))
    spectra = np.fft.rfft2(picture, _PADDED) * np.fft.rfft2(moved, _PADDED).conj()
    scores = np.fft.irfft2(spectra, _PADDED)
    best, down, right = map(int, np.unravel_index(scores.argmax(), scores.shape))
    padded = np.pad(moved[best], ((0, _HEIGHT), (0, _WIDTH)))
    aligned = np.roll(padded, (down, right), axis=(0, 1))[:_HEIGHT, :_WIDTH]
    gains = (picture * (aligned - usual)).reshape(2, _HEIGHT // 2, 2, -1).sum(axis=(1, 3))
    shift_px = np.hypot(min(down, _PADDED[0] - down), min(right, _PADDED[1] - right))
    quarters = int((gains > 0.08 * gains.sum()).sum())
    return Alignment(_MOTIONS[best], float(shift_px) / _WIDTH, float(scores.max()), quarters)
