"""`rig import`. It needs no running rig, and does not disturb one."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rig.cli.batch import SOME_FAILED, jobs_option, scheduler_option, source_rate_option, working
from rig.cli.description import description_options
from rig.cli.shared import json_option, print_json, print_table, say

if TYPE_CHECKING:
    from rig.exchange.imports.description import Description
    from rig.exchange.imports.job import ImportSummary


@click.command("import")
@click.argument("source", type=click.Path(path_type=Path))
@click.option("--data", required=True, metavar="DIR", type=Path, help="The data folder to add to.")
@source_rate_option
@description_options(with_labels=True)
@jobs_option
@scheduler_option
@json_option
def import_(
    source: Path,
    data: Path,
    rate: float | None,
    description: Description,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Add another recorder's data as episodes, and judge them.

    SOURCE is a LeRobot, ALOHA, robomimic, LIBERO, DROID, Diffusion Policy, UMI or ROS recording, or
    a folder of them. The exit status is 3 if some episodes could not be read, and 1 if none could.
    """
    from rig.exchange.imports.job import import_source

    with working("importing", jobs, scheduler) as workers:
        summary = import_source(source, data, rate, workers, description)
    print_json(summary) if as_json else _print_summary(summary)
    for episode in summary.episodes:
        if episode.status == "failed":
            say(f"rig: {episode.source} was not imported: {episode.reason}", err=True)
    if summary.failed:
        sys.exit(SOME_FAILED if summary.imported or summary.present else 1)


def _print_summary(summary: ImportSummary) -> None:
    episodes = [episode for episode in summary.episodes if episode.status != "failed"]
    print_table(
        (episode.source, episode.status, episode.id, f"{episode.duration_s:.1f} s", episode.verdict)
        for episode in episodes
    )
    rows = [("missing", lack) for lack in summary.missing]
    for label, field in ("missing", "missing"), ("fault", "faults"), ("note", "notes"):
        sources = defaultdict(list)
        for episode in episodes:
            for text in dict.fromkeys(getattr(episode, field)):
                sources[text].append(episode.source)
        for text, (first, *others) in sources.items():
            which = f"{first} and {len(others)} more" if others else first
            rows.append((label, text if len(others) + 1 == len(episodes) else f"{which}: {text}"))
    print_table(rows)
    say(
        f"{summary.imported} imported to {summary.data}, {summary.present} there already, "
        f"{summary.failed} failed"
    )
    if any(episode.verdict != "pass" for episode in episodes):
        say(f"`rig check {summary.data}` gives the findings")
