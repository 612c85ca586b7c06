"""Commands of an operator's session."""

from pathlib import Path

import click

from rig.cli.shared import config_option, json_option, print_json, print_saved, say
from rig.control.client import send
from rig.control.requests import ChooseTask, GetStatus, Login, Logout, Override, SetOutcome
from rig.daemon.operator.text import block_text, span_text, task_lines
from rig.episode.labels import Outcome


@click.command()
@config_option
@click.argument("name")
def login(config: Path | None, name: str) -> None:
    """Begin an operator's session."""
    now = send(config, Login(name))
    say(f"{now.operator} is logged in, {block_text(now.block)}")


@click.command()
@config_option
def logout(config: Path | None) -> None:
    """End the operator's session. Their block's timer runs on."""
    send(config, Logout())
    say("logged out")


@click.command()
@config_option
@click.argument("reason", nargs=-1, required=True)
def override(config: Path | None, reason: tuple[str, ...]) -> None:
    """Put off a break that is due. REASON is stored in each take that this allows."""
    block = send(config, Override(" ".join(reason))).block
    say(f"the break is put off by {span_text(block.seconds_to_break if block else 0)}")


@click.command()
@config_option
@json_option
@click.option("--none", is_flag=True, help="Record without a task from now on.")
@click.argument("task_id", metavar="[ID]", required=False)
def task(config: Path | None, as_json: bool, none: bool, task_id: str | None) -> None:
    """Choose a task, or show the task in hand and the next scene."""
    if none and task_id:
        raise click.UsageError("give an ID or --none, not both")
    if task_id or none:
        send(config, ChooseTask(task_id))
    now = send(config, GetStatus())
    if as_json:
        return print_json(now.task)
    choices = ", ".join(now.tasks) or "none"
    for line in task_lines(now.task) or [f"no task is chosen; the config has {choices}"]:
        say(line)
    return None


@click.command()
@config_option
@json_option
@click.argument("value", type=click.Choice(["success", "failure"], case_sensitive=False))
def outcome(config: Path | None, as_json: bool, value: Outcome) -> None:
    """Change the outcome of the last take."""
    episode = send(config, SetOutcome(value))
    print_json(episode) if as_json else print_saved(episode)
