"""Views of a board from image files."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np

from rig.calibration.board import Board
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import Image, View, detect, explain_absence
from rig.calibration.errors import CalibrationError
from rig.calibration.intrinsics import MIN_VIEWS

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}
MAX_IMAGES = 200


def list_images(folder: Path, pattern: str = "*") -> dict[str, Path]:
    found = {
        path.name: path
        for path in sorted(folder.glob(pattern))
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
    }
    if not found:
        raise CalibrationError(f"there are no images at {folder / pattern}; check the path")
    return found


def match_images(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    """Returns the file that each name means, though a spreadsheet made `7` of `007.png`."""
    images = list_images(folder)
    matched: dict[str, Path] = {}
    for name in names:
        last = PureWindowsPath(name).name  # splits at both kinds of slash
        exact = [path for path in (folder / name, folder / last) if path.is_file()]
        fits = exact[:1] or [path for path in images.values() if _same_image(last, path)]
        if len(fits) != 1:
            count = "several images" if fits else "no image"
            raise CalibrationError(
                f"the pose of {name!r} matches {count} in {folder}; give the file's full name, "
                "or remove the row"
            )
        if fits[0] in matched.values():
            raise CalibrationError(f"{fits[0]} has two poses; keep one of the rows")
        matched[name] = fits[0]
    return matched


def _same_image(name: str, path: Path) -> bool:
    spellings = path.name.lower(), path.stem.lower(), re.sub(r"^0+(?=\d+$)", "", path.stem)
    return name.lower() in spellings


def pair_images(left: Mapping[str, Path], right: Mapping[str, Path]) -> dict[str, str]:
    """Returns the right image for each left one: that whose name ends in the same number."""

    def by_number(names: Iterable[str]) -> dict[tuple[int, ...], str]:
        keyed: dict[tuple[int, ...], str] = {}
        for name in names:
            key = tuple(map(int, re.findall(r"\d+", Path(name).stem)))[-1:]
            if keyed.setdefault(key, name) != name:
                raise CalibrationError(
                    f"{keyed[key]} and {name} end in the same number; number each pair once"
                )
        return keyed

    if left.keys() == right.keys():
        return {name: name for name in left}
    rights = by_number(right)
    return {name: rights[key] for key, name in by_number(left).items() if key in rights}


def read_image(path: Path) -> Image:
    data = np.fromfile(path, np.uint8)
    # The sensor's own axes count, not the way up that a phone noted.
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(data, flags) if len(data) else None
    if image is None:
        raise CalibrationError(f"{path} is damaged or no image; replace or remove it")
    return image


def read_views(board: Board, images: Mapping[str, Path]) -> dict[str, View]:
    """Returns the images that show the board. Raises, with the likely cause, if too few do."""
    if len(images) > MAX_IMAGES:
        raise CalibrationError(
            f"{len(images)} images are more than the limit of {MAX_IMAGES}; 15 to 40 varied "
            "views are enough"
        )
    found = {name: detect(board, read_image(path)) for name, path in images.items()}
    views = {name: view for name, view in found.items() if view}
    missed = [path for name, path in images.items() if name not in views]
    if len(views) < min(len(missed), max(MIN_VIEWS, len(images) / 4)):
        raise CalibrationError(
            f"the board {board} is in only {len(views)} of {len(images)} images. In "
            f"{missed[0].name}, {explain_absence(board, read_image(missed[0]))}"
        )
    return views


def read_intrinsics(path: Path) -> Intrinsics:
    try:
        fields = json.loads(path.read_bytes())
    except ValueError:
        fields = None
    try:
        return Intrinsics.of(fields)
    except CalibrationError as error:
        raise CalibrationError(f"{path}: {error}") from error
