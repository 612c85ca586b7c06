"""Commands for a rig with devices on other PCs."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rig.cli.shared import config_option, say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.config import Config
    from rig.config.remote import RemoteSettings


def _load(path: Path | None) -> tuple[Config, RemoteSettings]:
    from rig.config import load_config
    from rig.tap import find_config

    config = load_config(find_config(path))
    if not config.sections.remote:
        raise RigError(f"{config.path} names no other PC; add [remote], as in configs/two-pcs.toml")
    return config, config.sections.remote


@click.command()
@config_option
def keys(config: Path | None) -> None:
    """Make the keys that admit the config's other PCs. Run it on the rig's PC."""
    from rig.daemon.remote.keys import host_file, make_keys

    loaded, settings = _load(config)
    new = make_keys(settings.keys, settings.hosts)
    for host in settings.hosts:
        if host not in new:
            say(f"{host} is already admitted")
            continue
        say(f"{host} is admitted from the daemon's next start. On that PC:")
        say(f"  1. put a copy of {loaded.path}")
        say(f"  2. move {host_file(settings.keys, host)} into {settings.keys.name}/ (scp -p)")
        say(f"  3. run: rig remote {host} --config {shlex.quote(loaded.path.name)}")


@click.command()
@config_option
@click.argument("host", required=False)
def remote(config: Path | None, host: str | None) -> None:
    """On a second PC: run its devices for the rig.

    Runs until Ctrl-C or SIGTERM. HOST may be left out if the config names only one.
    """
    import asyncio
    import os

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as for the daemon
    from rig.daemon.logs import log_to_stderr
    from rig.daemon.remote.second_pc import SecondPc

    loaded, settings = _load(config)
    log_to_stderr()
    asyncio.run(SecondPc(loaded, settings, settings.choose(host)).run())
