"""`rig classify`"""

from collections import Counter
from typing import TYPE_CHECKING

import click

from rig.cli.batch import progress
from rig.cli.episodes import exit_naming_damage, read_listing
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, print_json, print_table, say

if TYPE_CHECKING:
    from rig.analysis.classifier.run import Classification
    from rig.catalog.selection import Selection

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
_REMEDIES = {
    "too few labels": "give about 30 outcomes in `rig review`, ten of them failures",
    "precision not shown": "review any that it contradicts, and give more outcomes of both kinds",
    "new scene": "they look like no labelled episode; give some of them outcomes",
    "uncertain": "their outcomes would teach it the most",
    "no last frame": "no colour camera, or not every one, saw the end",
}


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def _print(result: Classification, saved: bool) -> None:
    head = "task", "labelled successes", "failures", "validated", "accuracy", "precision"
    table: list[tuple[object, ...]] = [(*head, "called success", "failure", "abstained")]
    for task in result.tasks:
        shown = task.validation
        table.append(
            (
                *(task.task, task.labelled_successes, task.labelled_failures, shown.episodes),
                *(_percent(shown.accuracy), _percent(shown.precision)),
                *(task.successes, task.failures, task.abstained),
            )
        )
    print_table(table)
    reasons = Counter(one.abstained for one in result.episodes if one.abstained and not one.outcome)
    for reason, count in reasons.most_common():
        say(f"abstained on {count} ({reason}): {_REMEDIES[reason]}")
    if contradicted := [episode.id for episode in result.episodes if episode.contradicts]:
        say(f"contradicts the outcome of {len(contradicted)}, such as {contradicted[0]}")
    if saved and (reasons or contradicted):
        say("`rig review` has them in its queue; run this again afterwards")
    if saved and any(task.successes for task in result.tasks):
        say("`--source policy --predicted success` selects the successful rollouts")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path())
@selection_options
@click.option(
    "--model",
    default=DEFAULT_MODEL,
    metavar="NAME",
    help=f"A ResNet on the model hub, or a folder with its weights. Default: {DEFAULT_MODEL}.",
)
@click.option("--dry-run", is_flag=True, help="Store no prediction.")
@json_option
def classify(folder: str, selection: Selection, model: str, dry_run: bool, as_json: bool) -> None:
    """Learn from the outcomes that people gave, and predict the others.

    It learns from all of DIR, and predicts the selection. A prediction never changes an outcome.
    The exit status is 1 if some episode could not be read.
    """
    from rig.analysis.classifier import run
    from rig.catalog.selection import select
    from rig.storage.location import locate

    listing = read_listing(folder)
    chosen = select(listing.episodes, selection).matching
    with progress("encoding") as report:
        top = str(locate(folder))
        result = run.classify(top, listing.episodes, chosen, model, not dry_run, report)
    if as_json:
        print_json(result)
    elif result.tasks:
        _print(result, not dry_run)
    else:
        say(f"no episodes to classify in {folder}")
    exit_naming_damage([damage.reason for damage in listing.damaged] + result.unreadable)
