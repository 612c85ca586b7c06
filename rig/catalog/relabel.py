"""Labels many episodes in one action, and takes such an action back."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from rig.catalog.episode import Episode
from rig.catalog.idle import moving_span
from rig.catalog.row import CatalogRow, plain_text
from rig.catalog.selection import OPTIONS_THAT_ADMIT, Selection, select
from rig.catalog.status import PENDING, Exclusion, in_force
from rig.episode.labels import OPINIONS, Label, Outcome, Span, add_label, new_label, overruled_by
from rig.errors import RigError

# Accepting in bulk must not overturn these unless the selection names them.
_NEED_NAMING = (Exclusion.REJECTED, Exclusion.INTERRUPTED, Exclusion.FAILED_CHECKS)
_WRITERS = 8  # one flush of the disk serves many labels


class Change(Struct, frozen=True):
    """One label that an episode is to get."""

    kind: str
    before: object
    after: object


class Plan(Struct, frozen=True):
    changes: list[tuple[CatalogRow, list[Change]]]
    not_accepted: dict[str, str]
    """By id, why an episode of the selection is not accepted with the others."""


class Wanted(Struct, frozen=True, kw_only=True):
    """What the selected episodes are to become. A tag with an empty value is removed."""

    instruction: str | None = None
    outcome: Outcome | None = None
    tags: Mapping[str, str] = {}
    discard: bool = False
    accept: bool = False
    trim_idle: bool = False


def _without_idle(row: CatalogRow) -> Span | None:
    if Exclusion.DAMAGED in row.status.unusable:
        return None
    return moving_span(Episode(row.path), row.status.kept_ns)


def _changes(row: CatalogRow, wanted: Wanted, may_accept: bool) -> list[Change]:
    status = row.status
    old_tags = {plain_text(key): value for key, value in row.tags.items()}
    changes = [
        Change("instruction", status.instruction, wanted.instruction),
        Change("outcome", status.outcome, wanted.outcome),
        Change(
            "tags", {key: old_tags.get(plain_text(key), "") for key in wanted.tags}, wanted.tags
        ),
        Change("trim", Span(*status.kept_ns), _without_idle(row) if wanted.trim_idle else None),
        Change("discarded", status.discarded, wanted.discard),
        # The decision comes last: a crash must not leave it without what it rests on.
        Change("review", status.review, "accept" if wanted.accept and may_accept else None),
    ]
    unsettled = {*status.conflicts, *(["review"] if status.flags else [])}
    return [
        change
        for change in changes
        if change.after and (change.after != change.before or change.kind in unsettled)
    ]


def plan_labels(rows: Sequence[CatalogRow], selection: Selection, wanted: Wanted) -> Plan:
    """Returns what would change. Here `unreviewed` and `best` narrow the selection."""
    selected = select(rows, selection)
    chosen = selected.usable if selection.best else selected.matching
    if selection.unreviewed:
        chosen = [row for row in chosen if PENDING.intersection(row.status.unusable)]
    not_accepted = {}
    for row in chosen if wanted.accept else ():
        for exclusion in reversed(selected.exclusions[row.id]):
            if exclusion == Exclusion.DAMAGED:
                not_accepted[row.id] = str(exclusion)
            elif exclusion in _NEED_NAMING and not selection.id:
                not_accepted[row.id] = f"{exclusion}; {OPTIONS_THAT_ADMIT[exclusion]}"
    changes = [(row, _changes(row, wanted, row.id not in not_accepted)) for row in chosen]
    return Plan([(row, found) for row, found in changes if found], not_accepted)


def _add_to_every_copy(episode: Episode, labels: Iterable[Label]) -> None:
    for label in labels:
        for copy in (episode.path, *episode.copies):
            add_label(copy, label)


def _each[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    with ThreadPoolExecutor(_WRITERS) as pool:
        return list(pool.map(function, items))


def new_action() -> str:
    return secrets.token_hex(4)


def apply_labels(plan: Plan, by: str, action: str) -> None:
    """Writes a plan's labels. Each overrules only what was there when the plan was made."""

    def write(planned: tuple[CatalogRow, list[Change]]) -> None:
        row, changes = planned
        episode = Episode(row.path, row.copies)
        seen = [label for label in episode.labels if label.id in row.label_ids.split()]
        labels = [
            new_label(
                change.kind,
                change.after,
                by,
                action=action,
                stance="together",
                over=overruled_by(change.kind, seen) if change.kind in OPINIONS else None,
            )
            for change in changes
        ]
        _add_to_every_copy(episode, labels)

    _each(write, plan.changes)


def undo_labels(rows: Sequence[CatalogRow], by: str, action: str) -> list[str]:
    """Takes back an action's labels, and returns the ids of their episodes."""

    def undo(row: CatalogRow) -> bool:
        episode = Episode(row.path, row.copies)
        if ids := [label.id for label in in_force(episode.labels) if label.action == action]:
            _add_to_every_copy(episode, [new_label("undo", ids, by)])
        return bool(ids)

    if not (ids := [row.id for row, done in zip(rows, _each(undo, rows), strict=True) if done]):
        raise RigError(f"no label of the action {action!r} is in force; `rig label` prints its id")
    return ids
