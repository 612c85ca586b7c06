"""The three fits, from files or from a running rig."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from rig.calibration.board import Board, parse_board
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import View
from rig.calibration.hand_eye import fit_hand_eye
from rig.calibration.intrinsics import fit_intrinsics, quality
from rig.calibration.photos import list_images, match_images, pair_images, read_views
from rig.calibration.pose_table import read_poses
from rig.calibration.results import Fit, HandEye, Measurement, Mount, Stereo, StoredIntrinsics
from rig.calibration.stereo import fit_stereo
from rig.config import load_config
from rig.control.client import send
from rig.daemon.calibration.arms import flange_of
from rig.daemon.calibration.cameras import camera_of, colour_stream, settings_of
from rig.daemon.calibration.guided import GuidedCapture
from rig.daemon.calibration.requests import CalibrationBegin, StoreFit
from rig.errors import RigError
from rig.streams import device_of
from rig.tap import find_config

_FIELD_OF = {StoredIntrinsics: "intrinsics", HandEye: "hand_eye", Stereo: "stereo"}


def _missing(names: Iterable[str], found: Container[str]) -> list[str]:
    return [name for name in names if name not in found]


def intrinsics_from(images: Path, board: Board) -> Fit[StoredIntrinsics]:
    files = list_images(images)
    views = read_views(board, files)
    return replace(fit_intrinsics(views), no_board=_missing(files, views))


def hand_eye_from(
    images: Path, poses: Path, board: Board, mount: Mount, intrinsics: Intrinsics | None
) -> Fit[HandEye]:
    flanges = read_poses(poses)
    views = read_views(board, match_images(images, flanges))
    fit = fit_hand_eye(views, flanges, mount, intrinsics)
    return replace(fit, no_board=_missing(flanges, views))


def stereo_from(
    sides: Sequence[Path], board: Board, known: Sequence[Intrinsics | None]
) -> Fit[Stereo]:
    files = [list_images(p) if p.is_dir() else list_images(p.parent, p.name) for p in sides]
    names = pair_images(*files)
    lefts, rights = (read_views(board, each) for each in files)
    pairs = {a: (lefts[a], rights[b]) for a, b in names.items() if a in lefts and b in rights}
    return replace(_stereo(pairs, (lefts, rights), known), no_board=_missing(names, pairs))


def _stereo(
    pairs: Mapping[str, tuple[View, View]],
    views: Sequence[Mapping[str, View]],
    known: Sequence[Intrinsics | None],
) -> Fit[Stereo]:
    sides, problems = [], []
    for side, seen, intrinsics in zip(("left", "right"), views, known, strict=True):
        if not intrinsics:
            estimated = fit_intrinsics(seen)
            intrinsics = Intrinsics.of(estimated.result)
            problems += [f"{side} camera: {problem}" for problem in estimated.problems]
        sides.append(intrinsics)
    fit = fit_stereo(pairs, *sides)
    fit.problems += problems
    fit.result.quality = quality(fit.problems)
    return fit


class RigCameras:
    """The cameras of a running rig that a fit is for."""

    def __init__(
        self,
        config: Path | None,
        names: Sequence[str | None],
        spec: str | None,
        tell: Callable[[str], None],
        ring: Callable[[], None],
    ) -> None:
        self._record = send(config, CalibrationBegin())
        self._config, self._tell, self._ring = load_config(find_config(config)), tell, ring
        self.streams = [colour_stream(self._config, name) for name in names]
        if len(set(self.streams)) < len(names):
            raise RigError("left and right are the same camera; name two")
        self.board = parse_board(spec or settings_of(self._config).board)
        measured = (self._record.camera(name).intrinsics for name in self.streams)
        self.intrinsics = [Intrinsics.of(stored) if stored else None for stored in measured]

    def store[Result: Measurement](self, fit: Fit[Result]) -> Fit[Result]:
        """Puts a fit in force, unless it is poor, and gives it its `calibration_id`."""
        fit.calibration_id = None
        if not fit.problems:
            field = _FIELD_OF[type(fit.result)]
            request = replace(
                StoreFit(self.streams), **{field: replace(fit.result, views=len(fit.used))}
            )
            fit.calibration_id = send(self._config.path, request)
        return fit

    def _guided[Result: Measurement](
        self, capture: GuidedCapture, limit_s: float, solve: Callable[[], Fit[Result]]
    ) -> Fit[Result]:
        """Captures, solves and stores. If that fails, the operator's views are kept."""
        fit = None
        try:
            capture.run(self._config.path, limit_s, self._tell, self._ring)
            fit = self.store(solve())
            return fit
        finally:
            if capture.shots and not (fit and fit.calibration_id):
                self._tell(f"the views are kept in {capture.keep()}")

    def guide_intrinsics(self, limit_s: float) -> Fit[StoredIntrinsics]:
        capture = GuidedCapture(self.streams, self.board, [True])
        return self._guided(capture, limit_s, lambda: fit_intrinsics(capture.views()))

    def guide_hand_eye(
        self, limit_s: float, mount: Mount | None, arm: str | None, link: str | None
    ) -> Fit[HandEye]:
        (stream,), (intrinsics,) = self.streams, self.intrinsics
        camera = camera_of(self._config, self._record, stream)
        link = link or settings_of(self._config).of(stream).flange
        flange, mount = flange_of(self._config, arm or camera.arm, link), mount or camera.mount
        place = "lay the board on the table" if mount == "wrist" else "fix the board to the gripper"
        self._tell(f"{stream} as a {mount} camera, by {flange.stream}: {place}")
        capture = GuidedCapture(self.streams, self.board, [intrinsics is None], flange)

        def solve() -> Fit[HandEye]:
            fit = fit_hand_eye(capture.views(), capture.flanges(), mount, intrinsics)
            fit.result.arm, fit.result.frames = device_of(flange.stream), flange.frames
            return fit

        return self._guided(capture, limit_s, solve)

    def guide_stereo(self, limit_s: float) -> Fit[Stereo]:
        self._tell("prop the board up where both cameras see it; a hand is not still enough")
        capture = GuidedCapture(self.streams, self.board, [not known for known in self.intrinsics])

        def solve() -> Fit[Stereo]:
            lefts, rights = capture.views(0), capture.views(1)
            pairs = {name: (lefts[name], rights[name]) for name in lefts}
            return _stereo(pairs, (lefts, rights), self.intrinsics)

        return self._guided(capture, limit_s, solve)
