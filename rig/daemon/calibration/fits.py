"""The three fits, from files or from a running rig, as the JSON that their commands print."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from rig.calibration.board import Board, parse_board
from rig.calibration.camera import Intrinsics
from rig.calibration.chain import Mount
from rig.calibration.detect import View
from rig.calibration.hand_eye import fit_hand_eye
from rig.calibration.intrinsics import fit_intrinsics
from rig.calibration.photos import list_images, match_images, pair_images, read_views
from rig.calibration.pose_table import read_poses
from rig.calibration.stereo import fit_stereo
from rig.config import load_config
from rig.control.client import ask
from rig.daemon.calibration.arms import flange_of
from rig.daemon.calibration.cameras import camera_of, colour_stream, settings_of
from rig.daemon.calibration.guided import Guide
from rig.daemon.calibration.records import Entry
from rig.errors import RigError
from rig.streams import device_of
from rig.tap import find_config

_STORE_TIMEOUT_S = 90


def intrinsics_from(images: Path, board: Board) -> Entry:
    files = list_images(images)
    views = read_views(board, files)
    missed = [name for name in files if name not in views]
    return fit_intrinsics(views).to_dict() | {"board": str(board), "no_board": missed}


def hand_eye_from(
    images: Path, poses: Path, board: Board, mount: Mount, lens: Intrinsics | None
) -> Entry:
    flanges = read_poses(poses)
    views = read_views(board, match_images(images, flanges))
    missed = [name for name in flanges if name not in views]
    fit = fit_hand_eye(views, flanges, mount, lens)
    return fit.to_dict() | {"board": str(board), "no_board": missed}


def stereo_from(sides: Sequence[Path], board: Board, known: Sequence[Intrinsics | None]) -> Entry:
    files = [list_images(p) if p.is_dir() else list_images(p.parent, p.name) for p in sides]
    names = pair_images(*files)
    lefts, rights = (read_views(board, each) for each in files)
    pairs = {a: (lefts[a], rights[b]) for a, b in names.items() if a in lefts and b in rights}
    missed = [name for name in names if name not in pairs]
    return _stereo(pairs, (lefts, rights), known) | {"board": str(board), "no_board": missed}


def _stereo(
    pairs: Mapping[str, tuple[View, View]],
    views: Sequence[Mapping[str, View]],
    known: Sequence[Intrinsics | None],
) -> Entry:
    lenses, problems = {}, []
    for side, seen, lens in zip(("left", "right"), views, known, strict=True):
        if not lens:
            fit = fit_intrinsics(seen)
            lens = fit.intrinsics
            problems += [f"{side} camera: {problem}" for problem in fit.problems]
        lenses[side] = lens
    result = fit_stereo(pairs, *lenses.values())
    result.problems.extend(problems)
    return result.to_dict() | {side: lens.to_dict() for side, lens in lenses.items()}


class Session:
    """The cameras of a running rig that a fit is for."""

    def __init__(
        self,
        config: Path | None,
        names: Sequence[str | None],
        spec: str | None,
        tell: Callable[[str], None],
    ) -> None:
        self._record = ask(config, "calibration_begin")
        self._config, self._tell = load_config(find_config(config)), tell
        self.streams = [colour_stream(self._config, name) for name in names]
        if len(set(self.streams)) < len(names):
            raise RigError("left and right are the same camera; name two")
        self.board = parse_board(spec or settings_of(self._config).board)
        known = (self._record["cameras"].get(name, {}).get("intrinsics") for name in self.streams)
        self.lenses = [Intrinsics.from_dict(lens) if lens else None for lens in known]

    @contextlib.contextmanager
    def _captured(self, guide: Guide, limit_s: float, kind: str) -> Iterator[Entry]:
        """Stores the fit that the caller puts in. If that fails, the operator's views are kept."""
        fit: Entry = {"board": str(self.board)}
        try:
            guide.run(self._config.path, limit_s, self._tell)
            yield fit
            self.store(kind, fit)
        finally:
            if guide.shots and not fit.get("calibration_id"):
                self._tell(f"the views are kept in {guide.keep()}")

    def store(self, kind: str, fit: Entry) -> Entry:
        """Puts a fit in force, unless it is poor, and adds the `calibration_id` to it."""
        if fit["problems"]:
            fit["calibration_id"] = None
            return fit
        lists = ("used", "outliers", "no_board", "problems")
        brief = {key: value for key, value in fit.items() if key not in lists}
        brief["views"] = len(fit["used"])
        arguments = {"kind": kind, "streams": self.streams, "fit": brief}
        fit["calibration_id"] = ask(
            self._config.path, "calibration_store", _STORE_TIMEOUT_S, **arguments
        )
        return fit

    def intrinsics(self, limit_s: float) -> Entry:
        guide = Guide(self.streams, self.board, [True])
        with self._captured(guide, limit_s, "intrinsics") as fit:
            fit |= fit_intrinsics(guide.views()).to_dict()
        return fit

    def hand_eye(
        self, limit_s: float, mount: Mount | None, arm: str | None, link: str | None
    ) -> Entry:
        (stream,), (lens,) = self.streams, self.lenses
        camera = camera_of(self._config, self._record, stream)
        link = link or settings_of(self._config).of(stream).flange
        flange, mount = flange_of(self._config, arm or camera.arm, link), mount or camera.mount
        place = "lay the board on the table" if mount == "wrist" else "fix the board to the gripper"
        self._tell(f"{stream} as a {mount} camera, by {flange.stream}: {place}")
        guide = Guide(self.streams, self.board, [lens is None], flange)
        with self._captured(guide, limit_s, "hand_eye") as fit:
            fit |= fit_hand_eye(guide.views(), guide.flanges(), mount, lens).to_dict()
            fit |= {"arm": device_of(flange.stream), "frames": flange.frames}
        return fit

    def stereo(self, limit_s: float) -> Entry:
        self._tell("prop the board up where both cameras see it; a hand is not still enough")
        guide = Guide(self.streams, self.board, [lens is None for lens in self.lenses])
        with self._captured(guide, limit_s, "stereo") as fit:
            pairs = {name: (shot.views[0], shot.views[1]) for name, shot in guide.shots.items()}
            fit |= _stereo(pairs, (guide.views(0), guide.views(1)), self.lenses)
        return fit
