"""Options and output that the commands have in common."""

import contextlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rig.errors import RigError, printable

if TYPE_CHECKING:
    from rig.catalog.row import EpisodeSummary
    from rig.episode.qa import StoredFinding

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The rig's config. Default: $RIG_CONFIG, ~/.config/rig/rig.toml, /etc/rig/rig.toml.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask.")

_COLOURS = {
    **dict.fromkeys(("pass", "ok", "up"), "green"),
    **dict.fromkeys(("review", "warning"), "yellow"),
    **dict.fromkeys(("fail", "fault", "problem", "down"), "red"),
}


class Commands(click.Group):
    """Its help lists the commands in the order of use, each with its whole first sentence."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._sections: dict[str, tuple[click.Command, ...]] = {}

    def add_section(self, title: str, *commands: click.Command) -> None:
        self._sections[title] = commands
        for command in commands:
            self.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in self._sections.items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (f"{command.name:{width}}", command.get_short_help_str(200))
                        for command in commands
                    ]
                )


def print_json(result: object) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(result), indent=2))


def say(text: object, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def confirm(question: str, yes: bool) -> None:
    """Returns only if the user agrees, now or by `--yes`."""
    with contextlib.suppress(click.Abort):  # no answer, as in a script
        if yes or click.confirm(question, err=True):
            return
    raise RigError("nothing was changed; --yes does it without asking")


def print_table(rows: Iterable[Sequence[object]], indent: str = "", err: bool = False) -> None:
    cells = [["-" if cell is None else printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    styled = {word: click.style(word, fg=colour) for word, colour in _COLOURS.items()}
    lines = []
    for row in cells:
        padded = [
            styled.get(cell, cell) + " " * (width - len(cell))
            for cell, width in zip(row, widths, strict=True)
        ]
        lines.append(indent + "  ".join(padded).rstrip() + "\n")
    click.echo("".join(lines), nl=False, err=err)


def print_findings(findings: Iterable[StoredFinding]) -> None:
    rows = [
        (
            finding.severity,
            finding.check,
            f"{finding.start_s:.1f}-{finding.end_s:.1f} s",
            f"{finding.text}: {finding.remedy}",
        )
        for finding in findings
    ]
    print_table(rows, indent="  ")


def print_saved(episode: EpisodeSummary) -> None:
    facts = [
        f"{episode.duration_s:.1f} s",
        episode.outcome,
        "interrupted" * episode.interrupted,
        "discarded" * episode.discarded,
        episode.verdict and f"verdict {episode.verdict}",
    ]
    say(f"saved {episode.path} ({', '.join(filter(None, facts))})")
    print_findings(finding for finding in episode.findings if not finding.standing)
