"""Commands on stored episodes. They need no running rig."""

import gc
import json
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, NoReturn

import click

from rig.cli.batch import progress
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, print_table, say

if TYPE_CHECKING:
    from rig.catalog.listing import Listing
    from rig.catalog.selection import Selected, Selection


def read_listing(folder: str) -> Listing:
    """Lists a folder, with a progress bar only if many episodes are new."""
    from rig.catalog.listing import list_episodes

    with ExitStack() as stack:
        bars = []

        def show(done: int, total: int) -> None:
            if not done:
                bars.append(stack.enter_context(progress("cataloguing")))
            bars[0](done, total)

        listing = list_episodes(folder, show)
    gc.freeze()  # it lives as long as the command, so the collector need not search it again
    return listing


def exit_naming_damage(reasons: list[str]) -> NoReturn:
    for reason in reasons:
        say(f"rig: {reason}", err=True)
    sys.exit(1 if reasons else 0)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path())
@selection_options
@json_option
def ls(folder: str, selection: Selection, as_json: bool) -> None:
    """List episodes, oldest first, and say which are usable.

    DIR is a folder or an s3:// address. The exit status is 1 if some episode could not be read.
    """
    from rig.catalog.selection import select

    listing = read_listing(folder)
    selected = select(listing.episodes, selection)
    if as_json:
        _print_json(selected)
    elif listing.episodes:
        _print_episodes(selected)
    elif not listing.damaged:
        say(f"no episodes in {folder}; `rig import` adds those of another recorder")
    exit_naming_damage([damage.reason for damage in listing.damaged])


def _print_json(selected: Selected) -> None:
    """Prints an episode a line, since indenting would take longer than all the rest."""
    import msgspec

    lines = []
    for row in selected.matching:
        reason = selected.left_out.get(row.id)
        summary = msgspec.structs.replace(row.summary(), usable=not reason, left_out=reason)
        lines.append(json.dumps(msgspec.to_builtins(summary)))
    click.echo("[\n" + ",\n".join(lines) + "\n]" if lines else "[]")


def _print_episodes(selected: Selected) -> None:
    table: list[tuple[str | None, ...]] = [
        ("id", "seconds", "outcome", "verdict", "notes", "operator", "task")
    ]
    for row in selected.matching:
        status = row.status
        notes = [
            row.interrupted and "interrupted",
            status.discarded and "discarded",
            status.review and f"{status.review}ed",
            status.awaiting_review and "awaiting review",
            row.source == "policy" and "rollout",
            row.copies and f"{len(row.copies) + 1} copies",
            row.origin != "live" and row.origin,
        ]
        judged = status.outcome, row.verdict, ", ".join([str(note) for note in notes if note])
        table.append((row.id, f"{row.duration_s:7.1f}", *judged, row.operator, row.task))
    print_table(table)
    usable_s = sum(row.kept_s for row in selected.usable)
    say(f"{len(selected.usable)} of {len(selected.matching)} usable, {usable_s / 60:.1f} minutes")
    if selected.left_out:
        say(f"left out: {selected.in_words()}")
    if advice := selected.advice():
        say(advice)
