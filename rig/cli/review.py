"""`rig review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from rig.cli.selection import selection_options
from rig.cli.shared import say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.catalog.selection import Selection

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
@selection_options
def review(
    folder: Path,
    reviewer: str | None,
    port: int | None,
    sample: int,
    blind: int,
    selection: Selection,
) -> None:
    """Watch, accept, reject and label episodes on a local web page."""
    import asyncio

    from rig.catalog.selection import select
    from rig.cli.episodes import read_listing
    from rig.storage.location import locate
    from rig.web.review.actions import reviewer_name
    from rig.web.review.folder import ReviewFolder
    from rig.web.review.queue import Shares
    from rig.web.review.routes import serve_review

    if not isinstance(top := locate(folder), Path):
        raise RigError(f"`rig review` needs a folder on this machine; copy or mount {top} first")
    signed = f"&reviewer={quote(reviewer_name(reviewer))}" if reviewer else ""
    listing = read_listing(str(top))  # the first is slow, so it shows its progress
    if listing.episodes and not select(listing.episodes, selection).matching:
        say(f"none of the {len(listing.episodes)} episodes matches the selection yet", err=True)

    def ready(address: str) -> None:
        say(address + signed)
        say(f"Open this address to review {top}. Ctrl+C ends it.", err=True)

    reviewed = ReviewFolder(top, listing, selection, Shares(sample, blind))
    asyncio.run(serve_review(reviewed, port, ready))
