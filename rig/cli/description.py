"""The options that say of another recorder's data what it does not say itself."""

import functools
from collections.abc import Callable
from typing import Any

import click

type Command = Callable[..., Any]

_OF_STREAMS = {
    "state": ("KEY", "The topic or column that is the robot's state. Repeat it for each arm."),
    "command": ("KEY", "The topic or column that was sent to it, in the same order."),
    "names": ("[KEY=]A,B,..", "The names of the joints, in the order of the columns."),
    "unit": ("[KEY=]UNIT", "Of all joints, such as deg; or of one joint or stream; or a list."),
}
_OF_EPISODES = {
    "task": ("TEXT", "The task, and the instruction where the source has none."),
    "instruction": ("TEXT", "Replaces the source's instruction."),
    "operator": ("NAME", "Who recorded it."),
    "robot": ("NAME", "The kind of robot."),
}


def description_options(with_labels: bool) -> Callable[[Command], Command]:
    """Adds the options to a command, which gets them as the one argument `description`."""
    options = [
        click.option(f"--{name}", metavar=metavar, help=text, multiple=True)
        for name, (metavar, text) in _OF_STREAMS.items()
    ]
    options.append(
        click.option(
            "--depth-scale",
            type=click.FloatRange(1e-6, 1),
            metavar="METRES",
            help="What 1 stands for in depth that states no unit, such as 0.001.",
        )
    )
    if with_labels:
        options += [
            click.option(f"--{name}", metavar=metavar, help=text)
            for name, (metavar, text) in _OF_EPISODES.items()
        ]
        sources = click.Choice(["teleoperation", "policy", "simulation"], case_sensitive=False)
        options += [
            click.option("--source", "mover", type=sources, help="What moved the robot."),
            click.option("--tag", multiple=True, metavar="KEY=VALUE", help="Tags each episode."),
        ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_description(**arguments: Any) -> Any:
            from rig.catalog.selection import split_tag
            from rig.exchange.imports.description import Description

            given = {name: tuple(map(str.strip, arguments.pop(name))) for name in _OF_STREAMS}
            fields: dict[str, Any] = {**given, "depth_scale_m": arguments.pop("depth_scale")}
            if with_labels:
                fields |= {
                    name: (arguments.pop(name) or "").strip() or None for name in _OF_EPISODES
                }
                fields["source"] = arguments.pop("mover")
                fields["tags"] = dict(map(split_tag, arguments.pop("tag")))
            return command(description=Description(**fields), **arguments)

        return functools.reduce(
            lambda inner, option: option(inner), options[::-1], with_description
        )

    return decorate
