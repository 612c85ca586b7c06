"""The `rig` command. Commands import what they need when they run, so that it starts at once."""

import errno
import sys

import click

from rig.cli import control, operator, remote, running, setup
from rig.cli.calibrate import calibrate
from rig.cli.camera import camera
from rig.cli.check import check
from rig.cli.classify import classify
from rig.cli.compare import compare
from rig.cli.curate import curate
from rig.cli.demo import demo
from rig.cli.episodes import ls
from rig.cli.eval import eval_
from rig.cli.export import export
from rig.cli.imports import import_
from rig.cli.label import label
from rig.cli.live import live
from rig.cli.publish import publish
from rig.cli.purge import purge
from rig.cli.record import record
from rig.cli.report import report
from rig.cli.review import review
from rig.cli.service import service
from rig.cli.shared import Commands
from rig.cli.sync import sync
from rig.cli.tui import tui
from rig.cli.view import view
from rig.errors import RigError, printable

rig = Commands(
    "rig",
    help="Record robot teleoperation with true time, and lose nothing.\n\n"
    "Try `rig demo`, which needs no hardware.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(package_name="teleop-rig")(rig)
rig.add_section(
    "Set up",
    demo,
    setup.init,
    setup.doctor,
    setup.install_sdk,
    running.tap,
    camera,
    calibrate,
    control.relearn,
)
rig.add_section(
    "Run",
    running.daemon,
    running.lerobot,
    service,
    control.reload,
    remote.keys,
    remote.remote,
    control.inject,
)
rig.add_section(
    "Record",
    live,
    *(tui, record, control.status, operator.login, operator.logout, operator.task, control.start),
    *(control.mark, control.stop, operator.outcome, control.discard, control.restore),
    operator.override,
)
rig.add_section(
    "Use the data",
    *(ls, check, view, review, label, purge, curate, report, export, publish, import_, sync),
)
rig.add_section("Run policies", compare, eval_, classify)

_FAULTS_OF_PATHS = {
    errno.EACCES: "permission denied; choose another place, or give this user access",
    errno.EEXIST: "it exists, and is not a folder that rig can use; give another path",
    errno.EISDIR: "it is a folder; give a file",
    errno.ENOENT: "there is no such file or folder; check the path",
    errno.ENOSPC: "the disk is full; make room, or choose another",
    errno.ENOTDIR: "a file stands where a folder is needed; give another path",
    errno.EROFS: "the disk is read-only; choose another place",
}


def _explained(error: RigError | OSError) -> str:
    if isinstance(error, OSError) and error.filename and error.errno in _FAULTS_OF_PATHS:
        return f"{error.filename}: {_FAULTS_OF_PATHS[error.errno]}"
    return str(error)


def main() -> None:
    try:
        rig(prog_name="rig")
    except (RigError, OSError) as error:
        click.echo("rig: " + "\n".join(map(printable, _explained(error).split("\n"))), err=True)
        sys.exit(1)
