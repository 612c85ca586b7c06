"""`rig review`."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from rig.cli.shared import say
from rig.errors import RigError

_PERCENT: dict[str, Any] = {
    "type": click.IntRange(0, 100),
    "metavar": "PERCENT",
    "show_default": True,
}


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--reviewer", metavar="NAME", help="Your name on the labels. Default: the page asks.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: a free one.")
@click.option("--sample", default=15, help="Of the passing episodes, to audit.", **_PERCENT)
@click.option("--blind", default=20, help="Of the reviewed episodes, to review again.", **_PERCENT)
def review(folder: Path, reviewer: str | None, port: int | None, sample: int, blind: int) -> None:
    """Watch, accept, reject and label episodes on a local web page."""
    import asyncio

    from rig.cli.episodes import read_listing
    from rig.storage.location import locate
    from rig.web.review.desk import Desk
    from rig.web.review.queue import Shares
    from rig.web.review.server import serve

    if not isinstance(top := locate(folder), Path):
        raise RigError(f"`rig review` needs a folder on this machine; copy or mount {top} first")
    # The first listing is slow, so it shows its progress.
    desk = Desk(top, Shares(sample, blind), read_listing(str(top)))

    def ready(address: str) -> None:
        say(address + (f"&reviewer={quote(os.fsencode(reviewer))}" if reviewer else ""))
        say(f"Open this address to review {top}. Ctrl+C ends it.", err=True)

    asyncio.run(serve(desk, port, ready))
