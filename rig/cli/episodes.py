"""Commands on stored episodes. They need no running rig."""

import gc
import json
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, NoReturn

import click

from rig.cli.batch import progress
from rig.cli.shared import json_option, print_table, say

if TYPE_CHECKING:
    from rig.catalog.listing import Listing


def read_listing(folder: str) -> "Listing":
    """The catalogue, with a progress bar only if many episodes are new."""
    from rig.catalog.listing import catalogue

    with ExitStack() as stack:
        bars = []

        def show(done: int, total: int) -> None:
            if not done:
                bars.append(stack.enter_context(progress("cataloguing")))
            bars[0](done, total)

        listing = catalogue(folder, show)
    gc.freeze()  # it lives as long as the command, so the collector need not search it again
    return listing


def exit_naming_damage(reasons: list[str]) -> NoReturn:
    for reason in reasons:
        say(f"rig: {reason}", err=True)
    sys.exit(1 if reasons else 0)


@click.command()
@json_option
@click.argument("folder", metavar="DIR", type=click.Path())
def ls(as_json: bool, folder: str) -> None:
    """List episodes, oldest first.

    DIR is a folder or an s3:// address. The exit status is 1 if some episode could not be read.
    """
    listing = read_listing(folder)
    if as_json:  # an episode a line: indenting would take longer than all the rest
        rows = ",\n".join([json.dumps(entry.summary()) for entry in listing.entries])
        click.echo(f"[\n{rows}\n]" if rows else "[]")
    elif listing.entries:
        _print_episodes(listing)
    elif not listing.damaged:
        say(f"no episodes in {folder}; `rig import` adds those of another recorder")
    exit_naming_damage([damage.reason for damage in listing.damaged])


def _print_episodes(listing: "Listing") -> None:
    table: list[tuple[str | None, ...]] = [
        ("id", "seconds", "outcome", "verdict", "notes", "operator", "task")
    ]
    seen = set()
    for it in listing.entries:
        notes = [
            it.interrupted and "interrupted",
            it.standing.discarded and "discarded",
            it.standing.review and f"{it.standing.review}ed",
            it.id in seen and "copy",
            it.origin != "live" and it.origin,
        ]
        seen.add(it.id)
        judged = it.standing.outcome, it.verdict, ", ".join([note for note in notes if note])
        table.append((it.id, f"{it.duration_s:7.1f}", *judged, it.operator, it.task))
    print_table(table)
    usable_s = [entry.kept_s for entry in listing.distinct() if entry.standing.usable]
    say(f"{len(usable_s)} of {len(seen)} usable, {sum(usable_s) / 60:.1f} minutes")
