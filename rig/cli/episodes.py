"""Commands on stored episodes. They need no running rig."""

import sys
from pathlib import Path

import click

from rig.cli.shared import json_option, print_json, print_table, say
from rig.errors import RigError


@click.command()
@json_option
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def ls(as_json: bool, folder: Path) -> None:
    """List the episodes in a folder, oldest first."""
    from rig.episode.folder import find_episodes
    from rig.episode.reader import Episode

    rows, unreadable = [], 0
    for path in find_episodes(folder):
        try:
            rows.append(Episode(path).summary())
        except (RigError, OSError) as error:
            say(f"rig: {error}", err=True)
            unreadable += 1
    rows.sort(key=lambda row: row["start_ns"])
    if as_json:
        print_json(rows)
    elif rows:
        table = [("id", "seconds", "outcome", "verdict", "notes", "operator", "task")]
        for row in rows:
            notes = [flag for flag in ("interrupted", "discarded") if row[flag]]
            notes += [row["origin"]] * (row["origin"] != "live")
            seconds, judged = f"{row['duration_s']:7.1f}", (row["outcome"], row["verdict"])
            table.append(
                (row["id"], seconds, *judged, ", ".join(notes), row["operator"], row["task"])
            )
        print_table(table)
        usable_s = [row["duration_s"] for row in rows if row["usable"]]
        say(f"{len(usable_s)} of {len(rows)} usable, {sum(usable_s) / 60:.1f} minutes")
    else:
        say(f"no episodes in {folder}")
    sys.exit(1 if unreadable else 0)
