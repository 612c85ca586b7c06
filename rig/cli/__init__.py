"""The `rig` command. Commands import what they need when they run, so that it starts at once."""

import sys

import click

from rig.cli import check, control, demo, episodes, export, operator, remote, running, setup
from rig.cli.calibrate import calibrate
from rig.cli.imports import import_
from rig.cli.report import report
from rig.cli.review import review
from rig.cli.service import service
from rig.cli.sync import sync
from rig.cli.tui import tui
from rig.cli.view import view
from rig.errors import RigError, printable


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="teleop-rig")
def rig() -> None:
    """Record robot teleoperation with true time, and lose nothing.

    Try `rig demo`, which needs no hardware.
    """


for module in (check, control, demo, episodes, export, operator, remote, running, setup):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            rig.add_command(command)
rig.add_command(calibrate)
rig.add_command(import_)
rig.add_command(view)
rig.add_command(report)
rig.add_command(review)
rig.add_command(service)
rig.add_command(sync)
rig.add_command(tui)


def main() -> None:
    try:
        rig(prog_name="rig")
    except (RigError, OSError) as error:
        click.echo("rig: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
        sys.exit(1)
