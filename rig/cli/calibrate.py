"""Calibration from files. These commands need no running rig."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rig.cli.shared import json_option, print_json, print_table, say
from rig.errors import RigError

if TYPE_CHECKING:
    from calibration.chain import Mount

DEFAULT_BOARD = "charuco:5x7:30:22:4X4_50"
EXIT_POOR = 3
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

board_option = click.option(
    "--board",
    "spec",
    default=DEFAULT_BOARD,
    show_default=True,
    metavar="SPEC",
    help="charuco:SQUARES:MM:MARKER_MM:DICTIONARY, or chess:INNER_CORNERS:MM as in chess:9x6:24.",
)
images_option = click.option(
    "--images", type=_FOLDER, required=True, metavar="DIR", help="Photos of the board."
)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from calibration.errors import CalibrationError

        try:
            return super().invoke(ctx)
        except CalibrationError as error:
            raise RigError(str(error)) from error


@click.group(cls=_Group)
def calibrate() -> None:
    """Measure cameras' lenses and where the cameras are."""


@calibrate.command()
@board_option
@click.option("--paper", type=click.Choice(["a4", "letter", "a3"], False), default="a4")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), default="board.pdf", show_default=True
)
def board(spec: str, paper: str, out: Path) -> None:
    """Write a board as a PDF at true scale."""
    from calibration.board import parse_board
    from calibration.printing import board_pdf

    parsed = parse_board(spec)
    document = board_pdf(parsed, paper)
    if out.exists() and out.read_bytes() != document:
        raise RigError(f"{out} exists and is something else; remove it or choose another --out")
    out.write_bytes(document)
    say(f"wrote {out}: {parsed}")
    say("Print it at 100%, measure both rulers, and glue it to something flat and stiff.")


@calibrate.command()
@images_option
@board_option
@json_option
def intrinsics(images: Path, spec: str, as_json: bool) -> None:
    """Estimate the focal length and the lens distortion."""
    from calibration.board import parse_board
    from calibration.intrinsics import fit_intrinsics
    from calibration.photos import list_images, read_views

    parsed, files = parse_board(spec), list_images(images)
    views = read_views(parsed, files)
    missed = [name for name in files if name not in views]
    report(fit_intrinsics(views).to_dict() | {"board": str(parsed), "no_board": missed}, as_json)


@calibrate.command("hand-eye")
@images_option
@click.option(
    "--poses",
    type=_FILE,
    required=True,
    help="CSV of image,x,y,z,qx,qy,qz,qw: the flange in the base frame, in metres.",
)
@board_option
@click.option(
    "--mount",
    type=click.Choice(["wrist", "fixed"], False),
    required=True,
    help="wrist: the camera rides on the arm. fixed: the board does.",
)
@click.option(
    "--intrinsics",
    "lens",
    type=_FILE,
    help="What `rig calibrate intrinsics --json` printed. Default: estimated from the images.",
)
@json_option
def hand_eye(
    images: Path, poses: Path, spec: str, mount: "Mount", lens: Path | None, as_json: bool
) -> None:
    """Find the camera in the flange frame (wrist) or the base frame (fixed)."""
    from calibration.board import parse_board
    from calibration.hand_eye import fit_hand_eye
    from calibration.photos import match_images, read_intrinsics, read_views
    from calibration.pose_table import read_poses

    parsed, flanges = parse_board(spec), read_poses(poses)
    camera = read_intrinsics(lens) if lens else None
    views = read_views(parsed, match_images(images, flanges))
    missed = [name for name in flanges if name not in views]
    result = fit_hand_eye(views, flanges, mount, camera).to_dict()
    report(result | {"board": str(parsed), "no_board": missed}, as_json)


@calibrate.command()
@click.argument("left", type=click.Path(path_type=Path))
@click.argument("right", type=click.Path(path_type=Path))
@board_option
@json_option
def stereo(left: Path, right: Path, spec: str, as_json: bool) -> None:
    """Find the right camera in the left camera's frame.

    LEFT and RIGHT are folders, or quoted patterns such as 'pairs/left*.jpg'. Two images are a
    pair when their names end in the same number.
    """
    from calibration.board import parse_board
    from calibration.intrinsics import fit_intrinsics
    from calibration.photos import list_images, pair_images, read_views
    from calibration.stereo import fit_stereo

    parsed = parse_board(spec)
    files = [list_images(p) if p.is_dir() else list_images(p.parent, p.name) for p in (left, right)]
    names = pair_images(*files)
    lefts, rights = (read_views(parsed, each) for each in files)
    pairs = {a: (lefts[a], rights[b]) for a, b in names.items() if a in lefts and b in rights}
    lenses = {"left": fit_intrinsics(lefts), "right": fit_intrinsics(rights)}
    result = fit_stereo(pairs, *(lens.intrinsics for lens in lenses.values()))
    for side, lens in lenses.items():
        result.problems.extend(f"{side} camera: {problem}" for problem in lens.problems)
    facts = {"board": str(parsed), "no_board": [name for name in names if name not in pairs]}
    cameras = {side: lens.intrinsics.to_dict() for side, lens in lenses.items()}
    report(result.to_dict() | cameras | facts, as_json)


def report(result: dict[str, Any], as_json: bool) -> None:
    """Prints a fit, and exits with EXIT_POOR where it should not be used."""
    if as_json:
        print_json(result)
    else:
        shown = result | {"used": f"{len(result['used'])} views", "problems": None}
        print_table(
            (key, _brief(value))
            for key, value in shown.items()
            if value not in (None, []) and not isinstance(value, dict)
        )
    for problem in result["problems"]:
        say(f"rig: poor calibration: {problem}", err=True)
    if result["problems"]:
        sys.exit(EXIT_POOR)


def _brief(value: object, decimals: int = 2) -> str:
    if isinstance(value, list):
        return "  ".join(_brief(item, 5) for item in value)
    return f"{value:.{decimals}f}" if isinstance(value, float) else str(value)
