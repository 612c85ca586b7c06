"""`rig live`: the page for the screen beside the robot."""

import os
from ipaddress import IPv4Address
from pathlib import Path

import click

from rig.cli.shared import config_option, say
from rig.errors import RigError


@click.command()
@config_option
@click.option("--port", type=click.IntRange(0, 65535), help="Default: a free one.")
@click.option(
    "--host",
    type=IPv4Address,
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="This PC's address on a network that you trust, for a tablet. Nothing is encrypted.",
)
def live(config: Path | None, port: int | None, host: IPv4Address) -> None:
    """Aim the cameras and run takes on a local web page."""
    import asyncio

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    from rig.tap import find_config

    if not (path := find_config(config)).is_file():
        raise RigError(
            f"there is no config at {path}", "name one with --config, or write one with `rig init`"
        )
    if host.is_unspecified:
        raise RigError(f"no browser can open {host}", "give one address, as `hostname -I` lists")
    from rig.web.live.routes import serve_live

    def ready(address: str) -> None:
        say(address)
        say("Open this address to see the rig. Ctrl+C ends the page; the rig goes on.", err=True)

    asyncio.run(serve_live(path, str(host), port, ready))
