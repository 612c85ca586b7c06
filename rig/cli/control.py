"""Commands that talk to a running rig."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import click

from rig.catalog.row import EpisodeSummary
from rig.catalog.selection import split_tag
from rig.cli.shared import config_option, json_option, print_json, print_saved, print_table, say
from rig.clock.state import clock_text, offset_text
from rig.control.client import send
from rig.control.requests import (
    Discard,
    GetStatus,
    Inject,
    Mark,
    Relearn,
    Reload,
    Restore,
    Start,
    Stop,
)
from rig.daemon.operator.text import block_text, comparison_text, series_text, task_lines
from rig.episode.labels import Outcome
from rig.episode.metadata import Source
from rig.errors import NotRunningError, RigError


@click.command()
@config_option
@json_option
def status(config: Path | None, as_json: bool) -> None:
    """Show the rig's state, streams and alerts."""
    now = send(config, GetStatus())
    if as_json:
        return print_json(now)
    headline = f"{now.rig}: {now.state}"
    if now.take:
        headline += f" {now.take.id} for {now.take.elapsed_s:.0f} s"
    elif now.state == "ready" and now.refuses_takes:
        headline = f"{now.rig}: running, but a take would be refused"
    say(headline)
    say(
        f"operator {now.operator or 'none'} ({block_text(now.block)}), "
        f"clock {clock_text(now.clock)}, {now.disk_hours_left:.1f} h of disk left"
    )
    if now.calibration.state == "ok":  # otherwise it is an alert
        say(now.calibration.text)
    for line in task_lines(now.task):
        say(line)
    if now.comparison and not now.comparison.over:
        say(comparison_text(now.comparison))
    if now.series and not now.series.over:
        say(series_text(now.series, bool(now.take)))
    for name, host in now.hosts.items():
        say(f"the clock of {name} is {offset_text(host)} from this PC's")
    rows = [
        (name, "up" if stream.up else "down", f"{stream.rate_hz:.1f}", sum(stream.lost.values()))
        for name, stream in now.streams.items()
    ]
    print_table([("stream", "", "Hz", "lost"), *rows], indent="  ")
    print_table((alert.severity, alert) for alert in now.alerts)
    return None


def take_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that describe a take, and passes them on as `start`."""

    @click.option("--task", metavar="TEXT", help="A task's id in the config, or any instruction.")
    @click.option(
        "--source",
        type=click.Choice(get_args(Source), case_sensitive=False),
        help="Who moves the robot, if not as the config says.",
    )
    @click.option("--tag", multiple=True, metavar="KEY=VALUE", help="May be given several times.")
    @functools.wraps(command)
    def with_start(task: str | None, source: Source | None, tag: list[str], **rest: object) -> None:
        command(start=Start(task, source, _tags(tag)), **rest)

    return with_start


def _tags(texts: list[str]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for key, value in map(split_tag, texts):
        if tags.setdefault(key, value) != value:
            raise RigError(f"the tag {key} is given twice; a take has one value for each")
    return tags


@click.command()
@config_option
@json_option
@take_options
def start(config: Path | None, as_json: bool, start: Start) -> None:
    """Start a take."""
    take = send(config, start)
    print_json(take) if as_json else say(f"recording {take.id}")


@click.command()
@config_option
@json_option
@click.option(
    "--outcome",
    type=click.Choice(["success", "failure"], case_sensitive=False),
    default="success",
    show_default=True,
)
def stop(config: Path | None, as_json: bool, outcome: Outcome) -> None:
    """Stop the take, and return once it is safe on the disk."""
    episode = send(config, Stop(outcome))
    print_json(episode) if as_json else print_saved(episode)
    if episode.error:
        raise RigError(episode.error)


@click.command()
@config_option
@json_option
@click.argument("label")
def mark(config: Path | None, as_json: bool, label: str) -> None:
    """Mark this moment of the take, or the last take as a whole."""
    take = send(config, Mark(label))
    print_json(take) if as_json else say(f"marked {take.id}: {label}")


def _relabel(config: Path | None, request: Discard | Restore) -> EpisodeSummary:
    try:
        return send(config, request)
    except NotRunningError:  # labels are only files
        from rig.catalog.folder import set_discarded
        from rig.config import load_config
        from rig.daemon.last_take import last_take_file
        from rig.tap import find_config

        data = load_config(find_config(config)).rig.data
        episode_id = request.id or last_take_file(data).state.id
        return set_discarded(data, episode_id, isinstance(request, Discard)).summary()


@click.command()
@config_option
@json_option
@click.argument("episode_id", metavar="[ID]", required=False)
def discard(config: Path | None, as_json: bool, episode_id: str | None) -> None:
    """Label the running or last take as discarded. Nothing is deleted."""
    episode = _relabel(config, Discard(episode_id))
    text = f"discarded {episode.id}; to undo: rig restore {episode.id}"
    print_json(episode) if as_json else say(text)


@click.command()
@config_option
@json_option
@click.argument("episode_id", metavar="ID")
def restore(config: Path | None, as_json: bool, episode_id: str) -> None:
    """Undo a discard."""
    episode = _relabel(config, Restore(episode_id))
    print_json(episode) if as_json else say(f"restored {episode.id}")


@click.command()
@config_option
def reload(config: Path | None) -> None:
    """Take up the changed config now, or say what is wrong with it."""
    send(config, Reload())
    say("the config is in force")


@click.command()
@config_option
def relearn(config: Path | None) -> None:
    """Forget the rig's baselines, after changing its set-up."""
    send(config, Relearn())
    say("the baselines will be learnt again from the next takes")


@click.command()
@config_option
@click.argument("device")
@click.argument("kind")
@click.argument("settings", metavar="[KEY=VALUE]...", nargs=-1)
def inject(config: Path | None, device: str, kind: str, settings: tuple[str, ...]) -> None:
    """Give a simulated or replayed device a fault.

    For example `rig inject wrist black for_s=2`; the kind `clear` ends all faults.
    """
    fault = {"kind": kind} | dict(setting.partition("=")[::2] for setting in settings)
    send(config, Inject(device, fault))
    say(f"{device}: {kind}")
