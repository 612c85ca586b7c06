"""`rig tui`: the operator's screen."""

import os
import sys
from pathlib import Path

import click

from rig.cli.shared import config_option
from rig.control.requests import Inject
from rig.errors import RigError


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def show(config: Path | None, faults: dict[str, Inject] | None = None, page: str = "") -> None:
    """Runs until the operator quits. The number keys inject `faults`; `page` is an address."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    from rig.tui.app import RigApp

    app = RigApp(config, faults, page)
    app.run(mouse=False)  # leaves selecting and copying to the terminal
    if app.return_code:
        sys.exit(app.return_code)


@click.command()
@config_option
def tui(config: Path | None) -> None:
    """Show the operator's screen. Closing it leaves the rig as it is."""
    if not has_terminal():
        raise RigError("rig tui needs a terminal; over SSH use `ssh -t`, in a script `rig status`")
    show(config)
