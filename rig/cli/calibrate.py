"""`rig calibrate`: the board, and the fits from files or from a running rig."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rig.calibration import DEFAULT_BOARD
from rig.cli import drift_check
from rig.cli.shared import Commands, config_option, json_option, print_json, print_table, say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.calibration.board import Board
    from rig.calibration.results import Fit, Mount
    from rig.daemon.calibration.fits import RigCameras

EXIT_POOR = 3
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

board_option = click.option(
    "--board",
    "spec",
    metavar="SPEC",
    help="charuco:SQUARES:MM:MARKER_MM:DICTIONARY, or chess:INNER_CORNERS:MM as in chess:9x6:24. "
    f"Default: that of the rig that is being calibrated, or {DEFAULT_BOARD}.",
)
images_option = click.option(
    "--images",
    type=_FOLDER,
    metavar="DIR",
    help="Photos of the board, instead of a guided capture.",
)
camera_option = click.option(
    "--camera", metavar="NAME", help="The running rig's camera, whose calibration this becomes."
)
seconds_option = click.option(
    "--seconds",
    type=click.FloatRange(1, 7200),
    default=900,
    show_default=True,
    metavar="S",
    help="End a guided capture after this long.",
)


class _Group(Commands):
    def invoke(self, ctx: click.Context) -> Any:
        from rig.calibration.errors import CalibrationError

        try:
            return super().invoke(ctx)
        except CalibrationError as error:
            raise RigError(str(error)) from error


@click.command()
@board_option
@click.option("--paper", type=click.Choice(["a4", "letter", "a3"], False), default="a4")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), default="board.pdf", show_default=True
)
def board(spec: str | None, paper: str, out: Path) -> None:
    """Write a board as a PDF at true scale."""
    from rig.calibration.printing import board_pdf

    parsed = _board(spec)
    document = board_pdf(parsed, paper)
    if out.exists() and out.read_bytes() != document:
        raise RigError(f"{out} exists and is something else; remove it or choose another --out")
    out.write_bytes(document)
    say(f"wrote {out}: {parsed}")
    say("Print it at 100%, measure both rulers, and glue it to something flat and stiff.")


def _rig_cameras(config: Path | None, spec: str | None, *names: str | None) -> RigCameras:
    from rig.daemon.calibration.fits import RigCameras

    def ring() -> None:
        if sys.stderr.isatty():  # the operator looks at the arm
            click.echo("\a", nl=False, err=True)

    return RigCameras(config, names, spec, partial(say, err=True), ring)


def _board(spec: str | None, rig: RigCameras | None = None) -> Board:
    from rig.calibration.board import parse_board

    return rig.board if rig else parse_board(spec or DEFAULT_BOARD)


@click.command()
@camera_option
@images_option
@board_option
@config_option
@seconds_option
@json_option
def intrinsics(
    camera: str | None,
    images: Path | None,
    spec: str | None,
    config: Path | None,
    seconds: float,
    as_json: bool,
) -> None:
    """Estimate the focal length and the lens distortion."""
    from rig.daemon.calibration.fits import intrinsics_from

    if not images:
        return report(_rig_cameras(config, spec, camera).guide_intrinsics(seconds), as_json)
    rig = _rig_cameras(config, spec, camera) if camera else None
    fit = intrinsics_from(images, _board(spec, rig))
    return report(rig.store(fit) if rig else fit, as_json)


@click.command("hand-eye")
@camera_option
@click.option(
    "--mount",
    type=click.Choice(["wrist", "fixed"], False),
    help="wrist: the camera rides on the arm. fixed: the board does.",
)
@click.option("--arm", metavar="DEVICE", help="Needed where the rig has several.")
@click.option("--flange", metavar="LINK", help="The link of the arm's URDF that is its flange.")
@images_option
@click.option(
    "--poses",
    type=_FILE,
    help="With --images: CSV of image,x,y,z,qx,qy,qz,qw, the flange in the base frame, in metres.",
)
@click.option(
    "--intrinsics",
    "intrinsics_file",
    type=_FILE,
    help="What `rig calibrate intrinsics --json` printed. Default: the rig's, or else estimated.",
)
@board_option
@config_option
@seconds_option
@json_option
def hand_eye(
    camera: str | None,
    mount: Mount | None,
    arm: str | None,
    flange: str | None,
    images: Path | None,
    poses: Path | None,
    intrinsics_file: Path | None,
    spec: str | None,
    config: Path | None,
    seconds: float,
    as_json: bool,
) -> None:
    """Find the camera in the flange frame (wrist) or the base frame (fixed)."""
    from rig.calibration.photos import read_intrinsics
    from rig.daemon.calibration.fits import hand_eye_from

    known = read_intrinsics(intrinsics_file) if intrinsics_file else None
    if not (images or poses):
        cameras = _rig_cameras(config, spec, camera)
        cameras.intrinsics[0] = known or cameras.intrinsics[0]
        return report(cameras.guide_hand_eye(seconds, mount, arm, flange), as_json)
    if not (images and poses and mount) or arm or flange:
        raise click.UsageError("files need --images, --poses and --mount, and no --arm or --flange")
    rig = _rig_cameras(config, spec, camera) if camera else None
    known = known or (rig.intrinsics[0] if rig else None)
    fit = hand_eye_from(images, poses, _board(spec, rig), mount, known)
    return report(rig.store(fit) if rig else fit, as_json)


@click.command()
@click.argument(
    "folders", nargs=2, type=click.Path(path_type=Path), required=False, metavar="[LEFT RIGHT]"
)
@click.option("--cameras", nargs=2, metavar="LEFT RIGHT", help="Two cameras of the running rig.")
@board_option
@config_option
@seconds_option
@json_option
def stereo(
    folders: tuple[Path, Path] | None,
    cameras: tuple[str, str] | None,
    spec: str | None,
    config: Path | None,
    seconds: float,
    as_json: bool,
) -> None:
    """Find the right camera in the left camera's frame.

    With --cameras alone it guides a capture. Or give LEFT and RIGHT: folders, or quoted patterns
    such as 'pairs/left*.jpg'. Two images are a pair when their names end in the same number.
    """
    from rig.daemon.calibration.fits import stereo_from

    rig = _rig_cameras(config, spec, *cameras) if cameras else None
    if folders:
        fit = stereo_from(folders, _board(spec, rig), rig.intrinsics if rig else [None] * 2)
        return report(rig.store(fit) if rig else fit, as_json)
    if not rig:
        raise click.UsageError("name two cameras with --cameras, or give two folders of images")
    return report(rig.guide_stereo(seconds), as_json)


calibrate = _Group("calibrate", help="Measure cameras, and check that they have not moved.")
calibrate.add_section(
    "Once", board, intrinsics, hand_eye, stereo, drift_check.latency, drift_check.baseline
)
calibrate.add_section("Each day", drift_check.check, drift_check.override, drift_check.history)


def report(fit: Fit[Any], as_json: bool) -> None:
    """Prints a fit, and exits with EXIT_POOR where it should not be used."""
    import msgspec

    fields = msgspec.to_builtins(fit)
    fields = fields.pop("result") | fields
    if as_json:
        print_json(fields)
    else:
        fields |= {"used": f"{len(fit.used)} views", "problems": None}
        print_table(
            (key, _brief(value))
            for key, value in fields.items()
            if value not in (None, []) and not isinstance(value, dict)
        )
    for problem in fit.problems:
        say(f"rig: poor calibration: {problem}", err=True)
    if fit.problems:
        sys.exit(EXIT_POOR)


def _brief(value: object, decimals: int = 2) -> str:
    if isinstance(value, list | tuple):
        return "  ".join(_brief(item, 5) for item in value)
    return f"{value:.{decimals}f}" if isinstance(value, float) else str(value)
