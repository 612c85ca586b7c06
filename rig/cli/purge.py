"""`rig purge`: deletes discarded episodes."""

import sys
from typing import TYPE_CHECKING

import click

from rig.cli.batch import SOME_FAILED
from rig.cli.episodes import read_listing
from rig.cli.selection import selection_options
from rig.cli.shared import confirm, json_option, print_json, print_table, say, yes_option
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.catalog.selection import Selection


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path())
@selection_options
@yes_option
@json_option
def purge(folder: str, selection: Selection, yes: bool, as_json: bool) -> None:
    """Delete discarded episodes for good.

    It lists them and asks. The exit status is 3 if some had to stay.
    """
    from rig.catalog.selection import select
    from rig.storage.location import local
    from rig.sync.purge import Purge

    job = Purge(local(folder, "DIR"))
    job.finish_cut_off()
    matching = select(read_listing(folder).episodes, selection).matching
    rows = [row for row in matching if row.status.discarded]
    table = [(row.id, f"{row.duration_s:.1f} s", row.operator, row.task) for row in rows]
    print_table(table, err=as_json)
    if rows:
        confirm(f"Delete these {len(rows)} for good, with their copies in {folder}?", yes)
    deleted, kept = [], {}
    for row in rows:
        try:
            job.delete(row)
            deleted.append(row.id)
        except (RigError, OSError) as error:
            kept[row.id] = str(error)
            say(f"rig: {row.id} is kept: {error}", err=True)
    if as_json:
        print_json({"deleted": deleted, "kept": kept})
    else:
        say(f"{len(deleted)} deleted" if rows else "no discarded episode is selected")
    sys.exit(SOME_FAILED if kept else 0)
