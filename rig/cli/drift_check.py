"""The `rig calibrate` commands that look after a calibration: the check and all around it."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rig.cli.shared import config_option, json_option, print_json, print_table, say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.daemon.calibration.records import CheckOutcome

EXIT_STATUS = {"pass": 0, "fail": 3, "warn": 4, "inconclusive": 5}
_PLACEMENTS = 5


def _conclude(check: CheckOutcome, as_json: bool) -> None:
    from rig.daemon.calibration.text import check_notes, check_rows

    if as_json:
        print_json(check)
    else:
        print_table(check_rows(check))
        for note in check_notes(check):
            say(note)
    sys.exit(EXIT_STATUS[check.verdict])


@click.command()
@config_option
@json_option
def check(config: Path | None, as_json: bool) -> None:
    """Compare each camera with its baseline.

    Exits with 0 for a pass, 3 for a failure, 4 for a warning and 5 if inconclusive.
    """
    from rig.control.client import send
    from rig.daemon.calibration.requests import CheckCameras

    _conclude(send(config, CheckCameras()), as_json)


@click.command()
@config_option
@click.option(
    "--placements",
    type=click.IntRange(1, 20),
    metavar="N",
    help="Measure the noise floor over 3 or more placements of the board and the arm. "
    f"Default: {_PLACEMENTS} with a wrist camera that has no target, else 1.",
)
@click.option("--board-moved", is_flag=True, help="The board has a new place; the cameras do not.")
@json_option
def baseline(config: Path | None, placements: int | None, board_moved: bool, as_json: bool) -> None:
    """Note where each camera sees the board, for the checks to compare with."""
    from rig.config import load_config
    from rig.control.client import send
    from rig.daemon.calibration.cameras import checked_cameras
    from rig.daemon.calibration.requests import (
        CalibrationBaseline,
        CalibrationBegin,
        CalibrationPlace,
    )
    from rig.tap import find_config

    if placements == 2:
        raise click.BadParameter("a noise floor takes 3 or more", param_hint="--placements")
    record = send(config, CalibrationBegin())
    cameras = checked_cameras(load_config(find_config(config)), record)
    riding = [name for name, camera in cameras.items() if camera.depends_on_arm]
    if riding and not placements:
        say(f"{', '.join(riding)} rides on the arm: put the arm in its rest pose", err=True)
    earlier = (placements or (_PLACEMENTS if riding else 1)) - 1
    for number in range(earlier):
        unseen = send(config, CalibrationPlace(number))
        for name, reason in unseen.items():
            say(f"{name}: {reason}", err=True)
        say(
            f"placement {number + 1} of {earlier + 1} taken. Move away whatever is put in place "
            "each morning (the arm, a loose board), bring it back, and press Enter",
            err=True,
        )
        if not sys.stdin.readline():
            raise RigError("each placement waits for Enter; run this in a terminal")
    _conclude(send(config, CalibrationBaseline(earlier, board_moved)), as_json)


@click.command()
@config_option
@click.argument("reason", nargs=-1, required=True)
def override(config: Path | None, reason: tuple[str, ...]) -> None:
    """Allow takes despite a failed or expired check. REASON is stored in each of them."""
    from rig.control.client import send
    from rig.control.requests import CalibrationOverride

    status = send(config, CalibrationOverride(" ".join(reason)))
    say(f"takes are allowed, although {status.text}")


@click.command()
@config_option
@click.option("--seconds", type=click.FloatRange(4, 60), default=20, show_default=True, metavar="S")
@click.option("--dry-run", is_flag=True, help="Measure, and change nothing.")
@json_option
def latency(config: Path | None, seconds: float, dry_run: bool, as_json: bool) -> None:
    """Measure each camera's delay while you wave the arm, and correct its timestamps."""
    from rig.control.client import send
    from rig.daemon.calibration.requests import CalibrationBegin, CalibrationLatency

    send(config, CalibrationBegin())
    say(f"wave the arm in the cameras' view for {seconds:g} s, in uneven bursts", err=True)
    outcome = send(config, CalibrationLatency(seconds, apply=not dry_run))
    if as_json:
        print_json(outcome)
    else:
        verb = "would be" if dry_run else "is now"
        print_table(
            (
                name,
                None if found.lag_ms is None else f"{found.lag_ms:+.1f} ± {found.error_ms:.1f} ms",
                found.problem or f"{found.latency_ms:g} ms {verb} taken off its timestamps",
            )
            for name, found in outcome.cameras.items()
        )
    if any(found.problem for found in outcome.cameras.values()):
        sys.exit(EXIT_STATUS["inconclusive"])


@click.command()
@click.argument(
    "data",
    type=click.Path(file_okay=False, exists=True, path_type=Path),
    required=False,
    metavar="[DIR]",
)
@config_option
@click.option("--days", type=click.IntRange(min=1), default=30, show_default=True, metavar="N")
@json_option
def history(data: Path | None, config: Path | None, days: int, as_json: bool) -> None:
    """Plot each camera's drift over the days. DIR is a data folder, by default the rig's."""
    from rig.daemon.calibration.history import history_rows
    from rig.daemon.calibration.records import read_checks

    if not data:
        from rig.config import load_config
        from rig.tap import find_config

        data = load_config(find_config(config)).rig.data
    since_ns = time.time_ns() - days * 86_400 * 10**9
    checks = [check for check in read_checks(data) if check.t_ns > since_ns]
    checks.sort(key=lambda check: check.t_ns)
    if as_json:
        return print_json(checks)
    if not checks:
        return say(f"{data} has no check of the last {days} days; run `rig calibrate check`")
    for name, rows in history_rows(checks):
        say(name)
        print_table(rows, indent="  ")
    return say("each day's largest drift from the baseline; ┊ warns and │ fails")
