"""Commands that run a rig, or hand out a piece of one."""

import os
import shutil
from pathlib import Path

import click

from rig.cli.shared import config_option
from rig.errors import RigError


@click.command()
@config_option
def daemon(config: Path | None) -> None:
    """Run the rig in the foreground, until Ctrl-C or SIGTERM."""
    import asyncio

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, in each child too
    from rig.config import load_config
    from rig.daemon.core import Daemon
    from rig.daemon.logs import log_to_stderr
    from rig.tap import find_config

    log_to_stderr()
    asyncio.run(Daemon(load_config(find_config(config))).run())


@click.command()
@click.option("--lerobot", is_flag=True, help="Print the LeRobot hook, which needs the client.")
def tap(lerobot: bool) -> None:
    """Print the stand-alone client: `rig tap > rig_tap.py`."""
    source = Path(__file__).parent.with_name("lerobot_tap.py" if lerobot else "tap.py")
    click.echo(source.read_bytes(), nl=False)


@click.command(context_settings={"ignore_unknown_options": True})
@config_option
@click.option(
    "--python",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="Of LeRobot's environment. Default: that of the lerobot-teleoperate on PATH.",
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def lerobot(config: Path | None, python: Path | None, arguments: tuple[str, ...]) -> None:
    """Run lerobot-teleoperate with these arguments, and publish its robot to the rig.

    `rig lerobot rollout ARGUMENTS` runs lerobot-rollout.
    """
    from rig.process.spawn import borrowing_command
    from rig.tap import find_config

    if not python and (script := shutil.which("lerobot-teleoperate")):
        python = Path(script).resolve().with_name("python")
    if not (python and python.exists()):
        raise RigError("LeRobot's Python was not found; activate its environment, or give --python")
    command = borrowing_command(python.absolute(), "rig.lerobot_tap", ["zmq", "msgpack"])
    os.environ["RIG_CONFIG"] = str(find_config(config))
    os.execv(command[0], [*command, *arguments])
