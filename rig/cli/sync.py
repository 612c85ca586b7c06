"""`rig sync`: verified copies of episodes, and freeing the rig's disk."""

import math
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rig.cli.batch import SOME_FAILED, progress
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, print_json, say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.catalog.selection import Selection
    from rig.storage.location import Location
    from rig.sync.job import EpisodeResult

_COUNTED = ("files_mended", "labels_sent", "labels_fetched", "verdicts_sent", "verdicts_fetched")


class _Amount(click.FloatRange):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):  # it passes every comparison
            self.fail(f"{value} is not a number", param, ctx)
        return number


def _needs_free(context: click.Context, _: click.Parameter, days: float | None) -> float | None:
    if days is not None and not context.params["free"]:
        raise click.UsageError("--keep-days says what --free spares; add --free, or leave it out")
    return days


def place(text: str, role: str) -> Location:
    from rig.storage.location import locate

    if not text:
        raise RigError(f"{role} is empty, as from an unset variable; give a folder")
    # Else it would be a folder of that name here, and --free would take it for a copy elsewhere.
    if re.match(r"[^/:]+:(?!//)", text) and not os.path.lexists(text.partition("/")[0]):
        raise RigError(
            f"{role} looks like an address for ssh or rclone; mount it and give the folder, or "
            "give s3://bucket/prefix"
        )
    return locate(text)


def standing_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Adds the options that a timer takes too."""
    options = (
        click.option(
            "--free",
            is_flag=True,
            is_eager=True,
            help="Delete each local episode once its copy has been read back and is right.",
        ),
        click.option(
            "--keep-days",
            type=_Amount(0),
            metavar="DAYS",
            callback=_needs_free,
            help="With --free: spare the episodes recorded since then.",
        ),
        click.option("--limit", type=_Amount(0.01), metavar="MB/S", help="Default: none."),
        click.option(
            "--take-limit",
            type=_Amount(0),
            default=20,
            metavar="MB/S",
            help="While a take is recorded. Default: 20; 0 pauses.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("folder", metavar="DIR")
@click.argument("dest")
@click.option("--verify", is_flag=True, help="Read every byte of both sides, and mend the copies.")
@standing_options
@click.option("--dry-run", is_flag=True, help="Say what would be copied and freed.")
@selection_options
@json_option
def sync(
    folder: str,
    dest: str,
    verify: bool,
    free: bool,
    keep_days: float | None,
    limit: float | None,
    take_limit: float,
    dry_run: bool,
    selection: Selection,
    as_json: bool,
) -> None:
    """Copy episodes off the rig, and merge labels both ways.

    DEST is a folder, a NAS or s3://bucket/prefix. Nothing is deleted without --free.
    """
    from rig.sync.job import Job, Options
    from rig.sync.to_folder import Folder

    if not isinstance(top := place(folder, "DIR"), Path):
        raise RigError("DIR must be a folder of this machine; sync copies from a rig to DEST")
    os.nice(10)  # the priority on the disk follows it
    rates = (limit or math.inf) * 1e6, take_limit * 1e6
    options = Options(verify, free, keep_days or 0, *rates, dry_run, selection)
    job, results = Job(top, place(dest, "DEST"), options), []
    if free and isinstance(job.destination, Folder) and job.destination.shares_disk:
        say(f"rig: {job.destination.top} is on the same disk, so --free makes no room", err=True)
    with progress("syncing") as report:
        for result in job.run():
            results.append(result)
            report(len(results), len(job.episodes))
            if result.error:
                say(f"rig: {result.id}: {result.error}", err=True)
            elif not as_json and (actions := _actions(result, dry_run)):
                say(f"{result.id}  {', '.join(actions)}")
    if as_json:
        print_json(results)
    else:
        _print_summary(results, job.destination.top, dry_run)
    if any(result.error for result in results):
        sys.exit(SOME_FAILED)


def _size(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


def _actions(result: EpisodeResult, dry_run: bool) -> list[str]:
    copied, freed = ("to copy", "to free") if dry_run else ("copied", "freed")
    actions = [f"{copied} ({_size(result.size_bytes)})"] * (result.state == "copied")
    for key in _COUNTED:
        if count := getattr(result, key):
            actions.append(f"{count} {key.replace('s_' if count == 1 else '_', ' ')}")
    return actions + [freed] * result.freed


def _print_summary(results: list[EpisodeResult], dest: object, dry_run: bool) -> None:
    def amount(chosen: list[EpisodeResult], what: str) -> str:
        return f"{len(chosen)} {what} ({_size(sum(result.size_bytes for result in chosen))})"

    kept = Counter(result.kept for result in results if result.kept and not result.error)
    for reason, count in kept.items():
        say(f"{count} kept here: {reason}")
    states = Counter(result.state for result in results)
    copied = [result for result in results if result.state == "copied"]
    facts = [
        amount(copied, "to copy" if dry_run else "copied"),
        f"{states['present']} already there",
    ]
    if verified := sum(result.verified for result in results):
        facts.append(f"{verified} verified")
    if freed := [result for result in results if result.freed]:
        facts.append(amount(freed, "to free" if dry_run else "freed"))
    if states["purged"]:
        facts.append(f"{states['purged']} purged there, and discarded here")
    if states["failed"]:
        facts.append(f"{states['failed']} failed")
    say(f"{dest}: {', '.join(facts)}")
