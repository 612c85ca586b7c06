"""`rig service`: running a rig under systemd."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rig.cli.shared import config_option, say
from rig.cli.sync import place, standing_options
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.setup.service.unit import Unit

_user_option = click.option(
    "--user", is_flag=True, help="As your own service, which needs no root."
)
_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the files and commands, and change nothing."
)


def _show(unit: Unit) -> None:
    from rig.setup.service.install import steps

    for step in list(steps(unit)):
        say(f"would {step.text}")
        for line in step.content.splitlines():
            say(f"    {line}".rstrip())


def _install(unit: Unit) -> None:
    from rig.setup.service.install import steps

    os.umask(0o022)  # the service's user must be able to enter the folders made on the way
    for step in list(steps(unit)):
        say(step.text)
        step.do()


@click.group()
def service() -> None:
    """Run the rig as a systemd service."""


@service.command()
@config_option
@_user_option
@click.option("--host", metavar="NAME", help="On a second PC: run `rig remote NAME` instead.")
@_dry_run_option
def install(config: Path | None, user: bool, host: str | None, dry_run: bool) -> None:
    """Install, enable and start the service for this config."""
    from rig.config import load_config
    from rig.setup.service.install import ACCOUNT, check_machine, is_active, systemctl
    from rig.setup.service.unit import Unit
    from rig.tap import find_config

    loaded = load_config(find_config(config))
    if host:
        if not loaded.sections.remote:
            raise RigError(f"{loaded.path} has no [remote] table; leave out --host")
        host = loaded.sections.remote.choose(host)
    unit = Unit(loaded, host, system=not user)
    if dry_run:
        _show(unit)
        return
    check_machine(unit)
    was_active = is_active(unit)
    _install(unit)
    say(f"{unit.name} is running")
    if was_active:
        say(f"To apply changes, between takes: {shlex.join(systemctl(unit))} restart {unit.name}")
    elif user:
        say("To have it run while you are logged out: loginctl enable-linger")
    else:
        say(f"To admit an operator: sudo usermod -aG {ACCOUNT} NAME, who then logs in again")


@service.command()
@click.argument("dest")
@config_option
@standing_options
@_user_option
@_dry_run_option
def sync(
    dest: str, config: Path | None, user: bool, dry_run: bool, free: bool, **amounts: float | None
) -> None:
    """Install and start a timer that runs `rig sync` to DEST every half hour."""
    from rig.config import load_config
    from rig.setup.service.install import check_machine, systemctl
    from rig.setup.service.unit import SyncUnit
    from rig.tap import find_config

    given = [
        f"--{key.replace('_', '-')}={amount:g}"
        for key, amount in amounts.items()
        if amount is not None
    ]
    options = tuple(["--free"] * free + sorted(given))
    unit = SyncUnit(load_config(find_config(config)), None, not user, place(dest, "DEST"), options)
    if dry_run:
        _show(unit)
        return
    check_machine(unit)
    _install(unit)
    say(f"To sync now: {shlex.join(systemctl(unit))} start {unit.name}")
    say(f"To switch it off: {shlex.join(systemctl(unit))} disable --now {unit.enabled}")
    if not isinstance(unit.dest, Path):
        say(f"It takes its AWS_ variables from {'~/.config' if user else '/etc'}/rig/sync.env")


@service.command()
def files() -> None:
    """Print the folder that holds the units, and the files for udev, linuxptp and Prometheus."""
    from rig.setup.service.unit import FILES

    say(FILES)
