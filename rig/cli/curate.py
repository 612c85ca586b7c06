"""`rig curate`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rig.cli.batch import SOME_FAILED, jobs_option, scheduler_option, source_rate_option, working
from rig.cli.description import description_options
from rig.cli.report import FILE, write_output
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, print_json, print_table, say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.analysis.curation.run import CuratedTask
    from rig.catalog.selection import Selection
    from rig.exchange.imports.description import Description

_LEAST_SHOWN, _MOST_SHOWN = 5, 20


@click.command()
@click.argument("path", type=click.Path())
@click.option(
    "--by",
    metavar="KEY",
    help="Make batches by source, operator, rig, day or a tag's key. Default: one that varies.",
)
@click.option("--baseline", metavar="NAME", help="Compare batches with this one, not the rest.")
@click.option(
    "--trusted",
    metavar="KEY=VALUE",
    multiple=True,
    help="Trust these episodes, such as operator=ana. Default: those that reviewers accepted.",
)
@click.option("--html", "page", type=FILE, metavar="FILE", help="Write one page, with maps.")
@json_option
@selection_options
@source_rate_option
@description_options(with_labels=False)
@jobs_option
@scheduler_option
def curate(
    path: str,
    by: str | None,
    baseline: str | None,
    trusted: tuple[str, ...],
    page: Path | None,
    as_json: bool,
    selection: Selection,
    rate: float | None,
    description: Description,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Rank episodes by what they teach, and compare batches.

    PATH is a folder, s3://bucket/prefix, or whatever `rig import` reads. Nothing in it is changed.
    The exit status is 3 if some episodes could not be read.
    """
    from rig.analysis.curation import episodes, run
    from rig.catalog.listing import Listing, list_episodes
    from rig.catalog.selection import Selection, select
    from rig.catalog.worst import remember
    from rig.storage.location import locate

    if as_json and str(page) == "-":
        raise click.UsageError("two forms would go to one place; give --html a file")
    place, rows, remarks = locate(path), [], []
    with working("reading", jobs, scheduler) as workers:
        is_file = isinstance(place, Path) and not place.is_dir()
        listing = Listing([], []) if is_file else list_episodes(place)
        if listing.episodes or listing.damaged:
            selected = select(listing.episodes, selection)
            rows = selected.usable if selection.best else selected.candidates
            if not rows:
                why = selected.in_words() or listing.damaged[0].reason
                raise RigError(f"none of the episodes in {path} can be scored: {why}")
            if count := len(selected.matching) - len(rows):
                remarks.append(f"not scored, as they are not usable: {count}; --all adds them")
            gathered = episodes.from_rows(rows, workers)
            gathered.unread.extend(damage.reason for damage in listing.damaged)
        elif not isinstance(place, Path):
            raise RigError(f"there is no whole episode in {place}; `rig sync` uploads them")
        elif selection not in (Selection(), Selection(all=True), Selection(unreviewed=True)):
            raise RigError(f"there are no episodes in {path} to select", "`rig import` adds them")
        else:
            from rig.analysis.curation.delivery import from_delivery

            gathered = from_delivery(place, rate, description, workers)
    if not gathered.demonstrations:
        raise RigError(f"no episode in {path} can be read: {gathered.unread[0]}")
    curation, tasks = run.curate(gathered, by, baseline, trusted, draw=bool(page))
    scored = {one.id: one for one in curation.episodes if one.score is not None}
    reasons = {id_: [f"{r.kind}: {r.text}" for r in one.findings] for id_, one in scored.items()}
    remember([row for row in rows if row.id in scored], reasons)
    if page:
        from rig.report.curation import curation_page

        write_output(page, curation_page(path, curation.by, tasks).encode())
    if as_json:
        print_json(curation)
    elif str(page) != "-":
        for task in tasks:
            _print_task(task, curation.by)
        if rows and any(reasons.values()):
            say("`rig review` now lists the episodes that have a reason.")
    for line in (*remarks, *curation.unread):
        say(f"rig: {line}", err=True)
    sys.exit(SOME_FAILED if curation.unread else 0)


def _print_task(task: CuratedTask, by: str | None) -> None:
    summary = task.summary
    title = (
        f"{summary.name or '(no task)'}: {summary.episodes} episode{'s' * (summary.episodes > 1)}"
    )
    if summary.note:
        say(f"{title}; {summary.note}")
        return
    faulty = [episode for episode in task.episodes if episode.reasons]
    say(f"{title}, {len(faulty)} with a reason. The worst:")
    worst = [one for at, one in enumerate(task.episodes) if one.reasons or at < _LEAST_SHOWN]
    lines = []
    for episode in worst[:_MOST_SHOWN]:
        texts = [f"{reason.kind}: {reason.text}" for reason in episode.findings]
        texts = texts or [episode.weakness or ""]
        lines.append((episode.id, f"{episode.score:.2f}", texts[0]))
        lines += [("", "", text) for text in texts[1:]]
    print_table(lines, indent="  ")
    if len(worst) > _MOST_SHOWN:
        say(f"  and {len(worst) - _MOST_SHOWN} more, which --json and --html have")
    if task.groups:
        say(f"Batches by {by}:")
    lines = []
    for batch in task.groups:
        texts = [f"{one.flag}: {one.text}. Next: {one.remedy}" for one in batch.findings]
        texts = texts or [batch.note or "no flag"]
        lines.append((batch.name, f"{batch.episodes} episodes, score {batch.score:.2f}", texts[0]))
        lines += [("", "", text) for text in texts[1:]]
    print_table(lines, indent="  ")
