"""`rig service`: running a rig under systemd."""

import os
import shlex
from pathlib import Path

import click

from rig.cli.shared import config_option, say
from rig.errors import RigError


@click.group()
def service() -> None:
    """Run the rig as a systemd service."""


@service.command()
@config_option
@click.option("--user", is_flag=True, help="As your own service, which needs no root.")
@click.option("--host", metavar="NAME", help="On a second PC: run `rig remote NAME` instead.")
@click.option("--dry-run", is_flag=True, help="Show the files and commands, and change nothing.")
def install(config: Path | None, user: bool, host: str | None, dry_run: bool) -> None:
    """Install, enable and start the service for this config."""
    from rig.config import load_config
    from rig.service.install import ACCOUNT, check_machine, is_active, steps, systemctl
    from rig.service.unit import Unit
    from rig.tap import find_config

    loaded = load_config(find_config(config))
    if host:
        if not loaded.sections.remote:
            raise RigError(f"{loaded.path} has no [remote] table; leave out --host")
        host = loaded.sections.remote.choose(host)
    unit = Unit(loaded, host, system=not user)
    plan = list(steps(unit))
    if dry_run:
        for step in plan:
            say(f"would {step.text}")
            for line in step.content.splitlines():
                say(f"    {line}".rstrip())
        return
    check_machine(unit)
    was_active = is_active(unit)
    os.umask(0o022)  # the service's user must be able to enter the folders made on the way
    for step in plan:
        say(step.text)
        step.do()
    say(f"{unit.name} is running")
    if was_active:
        say(f"To apply changes, between takes: {shlex.join(systemctl(unit))} restart {unit.name}")
    elif user:
        say("To have it run while you are logged out: loginctl enable-linger")
    else:
        say(f"To admit an operator: sudo usermod -aG {ACCOUNT} NAME, who then logs in again")


@service.command()
def files() -> None:
    """Print the folder that holds the unit, the udev rules and the files for linuxptp."""
    from rig.service.unit import FILES

    say(FILES)
