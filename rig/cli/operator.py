"""Commands of an operator's session."""

from pathlib import Path
from typing import Any

import click

from rig.cli.shared import ask, config_option, json_option, print_json, print_saved, say
from rig.daemon.operator.text import block_text, span_text, task_lines

_RECOUNT_TIMEOUT_S = 120


@click.command()
@config_option
@click.argument("name")
def login(config: Path | None, name: str) -> None:
    """Begin an operator's session."""
    now = ask(config, "login", name=name)
    say(f"{now['operator']} is logged in, {block_text(now['block'])}")


@click.command()
@config_option
def logout(config: Path | None) -> None:
    """End the operator's session. Their block's timer runs on."""
    ask(config, "logout")
    say("logged out")


@click.command()
@config_option
@click.argument("reason", nargs=-1, required=True)
def override(config: Path | None, reason: tuple[str, ...]) -> None:
    """Put off a break that is due. REASON is stored in each take that this allows."""
    block = ask(config, "override", reason=" ".join(reason))["block"]
    say(f"the break is put off by {span_text(block['seconds_to_break'])}")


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
        ask(config, "task", timeout_s=_RECOUNT_TIMEOUT_S, id=task_id)
    now: dict[str, Any] = ask(config, "status")
    if as_json:
        return print_json(now["task"])
    choices = ", ".join(now["tasks"]) or "none"
    for line in task_lines(now["task"]) or [f"no task is chosen; the config has {choices}"]:
        say(line)
    return None


@click.command()
@config_option
@json_option
@click.argument("value", type=click.Choice(["success", "failure"], case_sensitive=False))
def outcome(config: Path | None, as_json: bool, value: str) -> None:
    """Change the outcome of the last take."""
    episode = ask(config, "outcome", timeout_s=_RECOUNT_TIMEOUT_S, value=value)
    print_json(episode) if as_json else print_saved(episode)
