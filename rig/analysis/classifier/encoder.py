"""Turns a picture into features with a pretrained network, from the model hub or a folder."""

import hashlib
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.errors import FatalError, import_extra

_WEIGHTS = "model.safetensors"
_GRIDS = {0: 14, 2: 7, 3: 1}
"""The cells that each stage is pooled to. A fine grid of edges shows a near miss; the last stage
shows what is in view, wherever it is."""
_LENGTH = 1792
SHAPE = len(_GRIDS), _LENGTH
FEATURES_VERSION = 1


def find_weights(model: str) -> Path:
    """Returns the weights in the folder `model`, or else downloads them from the hub, once."""
    if (folder := Path(model).expanduser()).is_dir() or model.startswith(("/", ".", "~")):
        if not (folder / _WEIGHTS).is_file():
            raise FatalError(f"there is no {folder / _WEIGHTS}", "give --model its folder")
        return folder / _WEIGHTS
    hub = import_extra("huggingface_hub", "`rig classify`", "classify")
    try:
        return Path(hub.hf_hub_download(model, _WEIGHTS))
    except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
        raise FatalError(
            f"the model {model} cannot be downloaded ({str(error).strip().splitlines()[0]})",
            f"check its name and the network, or give --model a folder with its {_WEIGHTS}",
        ) from None


def digest_of(weights: Path) -> str:
    with weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _signs(count: int) -> NDArray[np.int_]:
    return np.random.RandomState(0).choice([-1, 1], count)  # whose stream never changes


def _sketch(stage: NDArray[np.float32], cells: int) -> NDArray[np.float16]:
    """A count sketch keeps the distances between pictures in a seventh of the numbers."""
    channels, side, _ = stage.shape
    pooled = stage.reshape(channels, cells, side // cells, cells, -1).mean((2, 4)).ravel()
    bins = np.arange(pooled.size) % _LENGTH
    return np.bincount(bins, pooled * _signs(pooled.size), _LENGTH).astype(np.float16)


class Encoder:
    def __init__(self, weights: Path) -> None:
        resnet = import_extra(f"{__package__}.resnet", "`rig classify`", "classify")
        self._network, self._size_px = resnet.ResNet(weights), (resnet.SIDE_PX,) * 2

    def __call__(self, rgb: NDArray[np.uint8]) -> NDArray[np.float16]:
        """Returns features of SHAPE. The picture is squeezed, since a crop could lose the goal."""
        stages = self._network(cv2.resize(rgb, self._size_px, interpolation=cv2.INTER_AREA))
        return np.stack([_sketch(stages[stage], cells) for stage, cells in _GRIDS.items()])
