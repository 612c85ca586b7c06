"""`rig compare`"""

from pathlib import Path

import click

from rig.cli.shared import config_option, json_option, print_json, say
from rig.control.client import send
from rig.control.requests import ChooseTask, Compare, EndComparison, GetStatus, NextPolicy
from rig.daemon.operator.text import comparison_text, task_lines


@click.command()
@config_option
@json_option
@click.argument("policies", metavar="[NAME NAME...]", nargs=-1)
@click.option("--task", metavar="ID", help="Whose scenes are prompted. Default: the task in hand.")
@click.option(
    "--rounds",
    type=click.IntRange(1, 1000),
    default=100,
    metavar="N",
    help="Stop after this many, if no policy is clearly best by then. Default: 100.",
)
@click.option("--next", "next_", is_flag=True, help="Print the policy to run; exit 1 at the end.")
@click.option("--end", is_flag=True, help="End the comparison.")
def compare(
    config: Path | None,
    as_json: bool,
    policies: tuple[str, ...],
    task: str | None,
    rounds: int,
    next_: bool,
    end: bool,
) -> None:
    """Compare policies blind, until one is clearly best. Without names, show how far it is.

    Each round tries every policy on one scene, in random order. Before each take, your program
    asks which to run, with `Control.next_policy()` or `rig compare --next`.
    """
    if bool(policies) + next_ + end > 1 or (task and not policies):
        raise click.UsageError("give names and any --task, or else one of --next and --end")
    if next_:
        if (policy := send(config, NextPolicy())) is None:
            raise SystemExit(1)
        return print_json(policy) if as_json else say(policy)
    if policies:
        request = Compare(list(policies), rounds)
        if task:
            send(config, ChooseTask(task))
        send(config, request)
    elif end:
        send(config, EndComparison())
    now = send(config, GetStatus())
    if as_json:
        return print_json(now.comparison)
    say(comparison_text(now.comparison))
    if now.comparison and now.comparison.over:
        say(f"`rig eval {now.data} --tag comparison={now.comparison.id}` has the figures")
    elif now.comparison:
        for line in task_lines(now.task):
            say(line)
    return None
