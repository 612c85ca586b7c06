"""`rig eval`"""

from typing import TYPE_CHECKING

import click

from rig.cli.episodes import exit_naming_damage, read_listing
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, print_json, print_table, say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.analysis.rollouts.evaluation import Evaluation
    from rig.catalog.selection import Selection
    from rig.report.tables import Table


def _print(table: Table) -> None:
    if table.rows:
        click.secho(table.title, bold=True)
        lines = [[column.text(row) for column in table.columns] for row in table.rows]
        print_table([[column.title for column in table.columns], *lines], indent="  ")
        click.echo()


def _print_evaluation(evaluation: Evaluation) -> None:
    from rig.report.rollouts import findings, policies_table, scenes_table

    _print(policies_table(evaluation))
    _print(scenes_table(evaluation))
    for finding in findings(evaluation):
        say(finding)


@click.command("eval")
@click.argument("folder", metavar="DIR", type=click.Path())
@click.option(
    "--by", metavar="TAG", help="The tag that names the policy. Default: policy, checkpoint, model."
)
@selection_options
@json_option
def eval_(folder: str, by: str | None, selection: Selection, as_json: bool) -> None:
    """Give each policy's success rate, and say whether they differ.

    Every rollout with an outcome is a trial, whatever its verdict. One with an intervention is no
    success. The exit status is 1 if some episode could not be read.
    """
    from rig.analysis.rollouts.evaluation import evaluate, policy_tags
    from rig.catalog.selection import select

    listing = read_listing(folder)
    matching = select(listing.episodes, selection).matching
    if not (rollouts := [row for row in matching if selection.source or row.source == "policy"]):
        raise RigError(
            f"none of the {len(matching)} episodes chosen in {folder} is a rollout",
            "record with `rig start --source policy --tag checkpoint=NAME`, or name their --source",
        )
    evaluation = evaluate(rollouts, by or next(iter(policy_tags(rollouts)), "checkpoint"))
    if not evaluation.groups:
        keys = ", ".join(sorted({key for row in rollouts for key in row.tags}))
        raise RigError(
            f"no rollout has the tag {evaluation.by!r}",
            f"give --by one of {keys}" if keys else "add one with `rig label --set-tag`",
        )
    print_json(evaluation) if as_json else _print_evaluation(evaluation)
    exit_naming_damage([damage.reason for damage in listing.damaged])
