"""`rig label`: labels a whole selection."""

import getpass
import shlex
from collections import Counter
from typing import TYPE_CHECKING

import click

from rig.cli.episodes import exit_naming_damage, read_listing
from rig.cli.selection import selection_options
from rig.cli.shared import confirm, json_option, print_json, print_table, say, yes_option

if TYPE_CHECKING:
    from rig.catalog.relabel import Plan
    from rig.catalog.selection import Selection
    from rig.episode.labels import Outcome


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path())
@click.option("--set-instruction", metavar="TEXT", help="Reword the instruction.")
@click.option("--set-outcome", type=click.Choice(["success", "failure"], case_sensitive=False))
@click.option("--set-tag", multiple=True, metavar="KEY=VALUE", help="KEY= removes the tag.")
@click.option("--trim-idle", is_flag=True, help="Trim where the robot rests at the start and end.")
@click.option("--discard", is_flag=True, help="Discard them. Nothing is deleted.")
@click.option("--accept", is_flag=True, help="Accept them, as a reviewer would.")
@click.option("--undo", metavar="ACTION", help="Take back an earlier `rig label`.")
@click.option("--reviewer", metavar="NAME", help="Who the labels are by. Default: your login.")
@selection_options
@yes_option
@json_option
def label(
    folder: str,
    set_instruction: str | None,
    set_outcome: Outcome | None,
    set_tag: tuple[str, ...],
    trim_idle: bool,
    discard: bool,
    accept: bool,
    undo: str | None,
    reviewer: str | None,
    selection: Selection,
    yes: bool,
    as_json: bool,
) -> None:
    """Set the instruction, outcome, tags, trim or decision of many episodes.

    It shows what it will change and asks. Here --unreviewed chooses only those that await review.
    """
    from rig.catalog.relabel import Wanted, apply_labels, new_action, plan_labels, undo_labels
    from rig.catalog.selection import select, split_tag

    instruction = set_instruction and " ".join(set_instruction.split())
    if instruction == "":
        raise click.UsageError("--set-instruction needs some text")
    tags = dict(map(split_tag, set_tag))
    wanted = Wanted(
        instruction=instruction,
        outcome=set_outcome,
        tags=tags,
        discard=discard,
        accept=accept,
        trim_idle=trim_idle,
    )
    if bool(undo) == (wanted != Wanted()) or (discard and accept):
        raise click.UsageError(
            "give --set-instruction, --set-outcome, --set-tag, --trim-idle and one of --discard "
            "and --accept in any combination, or else --undo"
        )
    listing, by = read_listing(folder), (reviewer or getpass.getuser()).strip().lower()
    if undo:
        ids = undo_labels(select(listing.episodes, selection).matching, by, undo.strip().lower())
        print_json({"undone": ids}) if as_json else say(f"undone on {len(ids)} of the episodes")
    else:
        plan, action = plan_labels(listing.episodes, selection, wanted), new_action()
        _print_plan(plan, err=as_json)
        if plan.changes:
            confirm(f"Label {len(plan.changes)} of the episodes?", yes)
            # Said first, since it also takes back an action that was cut off.
            say(f"to undo: {shlex.join(['rig', 'label', folder, '--undo', action])}", err=as_json)
            apply_labels(plan, by, action)
        if as_json:
            episodes = [{"id": row.id, "changes": changes} for row, changes in plan.changes]
            print_json({"action": action if episodes else None, "episodes": episodes})
    exit_naming_damage([damage.reason for damage in listing.damaged])


def _print_plan(plan: Plan, err: bool) -> None:
    from rig.episode.labels import Span

    def shown(value: object, start_ns: int) -> str:
        if isinstance(value, Span):
            from_s, to_s = (value.start_ns - start_ns) / 1e9, (value.stop_ns - start_ns) / 1e9
            return f"{from_s:.2f} to {to_s:.2f} s"
        if isinstance(value, dict):
            return " ".join(f"{key}={text}" for key, text in value.items())
        return repr(value) if isinstance(value, str) else str(value).lower()

    print_table(
        (
            (
                row.id,
                change.kind,
                " -> ".join(shown(value, row.start_ns) for value in (change.before, change.after)),
            )
            for row, changes in plan.changes
            for change in changes
        ),
        err=err,
    )
    for reason, count in Counter(plan.not_accepted.values()).items():
        say(f"not accepted: {count} ({reason})", err=err)
    if not plan.changes:
        say("nothing to change", err=err)
