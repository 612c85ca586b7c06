"""The options that choose episodes, for every command over a data folder."""

import functools
from collections.abc import Callable
from typing import Any

import click

from rig.errors import RigError

_REPEATABLE = {
    "id": ("ID", "Only this episode: its id, or the last 8 characters."),
    "task": ("TEXT", "Only this task or instruction."),
    "operator": ("NAME", "Only this operator's."),
    "rig": ("ID", "Only this rig's."),
    "source": ("NAME", "Only teleoperation, simulation or policy, which makes rollouts usable."),
    "outcome": ("NAME", "Only success, or failure, which makes failures usable."),
    "predicted": ("NAME", "As --outcome, but where nobody gave one, `rig classify` decides."),
    "verdict": ("NAME", "Only pass, or review or fail, which make those usable."),
    "tag": ("KEY=VALUE", "Only those with this tag."),
    "mark": ("LABEL", "Only those with this mark."),
}
_SINGLE = {
    "since": ("YYYY-MM-DD", "From this local day on."),
    "until": ("YYYY-MM-DD", "Up to and with this local day."),
    "best": ("SHARE", "Count only each task's top 50%, say, by `rig curate` as usable."),
    "split": ("SIDE", "Only the train or the validation split."),
    "split_by": ("KEY", "Split by episode (the default), operator or scene."),
    "validation": ("SHARE", "The share of the validation split. Default: 10%."),
}
_FLAGS = {
    "unreviewed": "Count episodes that await review as usable.",
    "all": "Count all but damaged episodes as usable.",
}


def selection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options to a command, which gets them as the one argument `selection`."""

    @functools.wraps(command)
    def with_selection(**arguments: Any) -> Any:
        from rig.catalog.selection import Selection

        given = {name: arguments.pop(name) for name in (*_REPEATABLE, *_SINGLE, *_FLAGS)}
        try:
            selection = Selection.of(**given)
        except RigError as error:
            raise click.UsageError(str(error)) from None
        return command(selection=selection, **arguments)

    options = [
        click.option(
            f"--{name.replace('_', '-')}", metavar=metavar, help=text, multiple=name in _REPEATABLE
        )
        for name, (metavar, text) in (_REPEATABLE | _SINGLE).items()
    ]
    options += [click.option(f"--{name}", is_flag=True, help=text) for name, text in _FLAGS.items()]
    return functools.reduce(lambda inner, option: option(inner), options[::-1], with_selection)
