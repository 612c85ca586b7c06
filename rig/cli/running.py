"""Commands that run a rig, or hand out a piece of one."""

from pathlib import Path

import click

from rig.cli.shared import config_option


@click.command()
@config_option
def daemon(config: Path | None) -> None:
    """Run the rig in the foreground, until Ctrl-C or SIGTERM."""
    import asyncio
    import os

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, in each child too
    from rig.config import load_config
    from rig.daemon.core import Daemon
    from rig.daemon.logs import log_to_stderr
    from rig.tap import find_config

    log_to_stderr()
    asyncio.run(Daemon(load_config(find_config(config))).run())


@click.command()
@click.option("--lerobot", is_flag=True, help="Print the LeRobot launcher, which needs the client.")
def tap(lerobot: bool) -> None:
    """Print the stand-alone client: `rig tap > rig_tap.py`."""
    source = Path(__file__).parent.with_name("lerobot_tap.py" if lerobot else "tap.py")
    click.echo(source.read_bytes(), nl=False)
