"""What a rollout counts for as a trial of its policy."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rig.catalog.row import CatalogRow, plain_text

POLICY_TAG, ROUND_TAG, SCENE_TAG = "policy", "round", "scene"
COMPARISON_TAG = "comparison"


class Trial(NamedTuple):
    success: bool
    """Without a person's help."""
    block: tuple[str, ...] = ()
    """Only trials of one block are paired: one task and scene, or one round of a comparison."""


class Pairs(NamedTuple):
    total: int
    wins: int
    """The pairs in which only the first policy succeeded."""
    losses: int


def tag_of(row: CatalogRow, key: str) -> str | None:
    return next((text for own, text in row.tags.items() if plain_text(own) == key), None)


def scene_of(row: CatalogRow) -> str | None:
    cell = ", ".join(f"{name} {value}" for name, value in row.cell.items())
    return tag_of(row, SCENE_TAG) or cell or None


def trial_of(row: CatalogRow) -> Trial | None:
    """Returns None for a rollout that is discarded, or of which nobody has said how it ended."""
    status = row.status
    failed = status.interventions or status.outcome == "failure" or status.reason == "incomplete"
    if status.discarded or not (failed or status.outcome):
        return None
    block = row.task, scene_of(row), tag_of(row, COMPARISON_TAG), tag_of(row, ROUND_TAG)
    return Trial(not failed, tuple(plain_text(part or "") for part in block))


def progress_of(row: CatalogRow, trial: Trial) -> float:
    """Returns the share of the task that the policy did by itself: its grade, or by its phases."""
    status = row.status
    if status.grade is not None and not status.interventions:
        return status.grade
    if trial.success or not status.phase_count:
        return float(trial.success)
    until_ns = status.interventions[0].start_ns if status.interventions else status.kept_ns[1]
    begun = {phase.name for phase in status.phases if phase.start_ns <= until_ns}
    return min(1.0, max(0, len(begun) - 1) / status.phase_count)


def paired(first: Iterable[Trial], second: Iterable[Trial]) -> Pairs:
    """Pairs two policies' trials within each block, in the order given."""
    blocks: dict[tuple[str, ...], tuple[list[bool], list[bool]]] = defaultdict(lambda: ([], []))
    for side, trials in enumerate((first, second)):
        for trial in trials:
            blocks[trial.block][side].append(trial.success)
    ends = Counter(pair for sides in blocks.values() for pair in zip(*sides, strict=False))
    return Pairs(ends.total(), ends[True, False], ends[False, True])
