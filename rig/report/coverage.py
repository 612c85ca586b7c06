"""Which scenes each task has, and how many of its episodes fail or recover."""

import itertools
from collections import Counter

from msgspec import Struct
from msgspec.structs import asdict

from rig.catalog.row import CatalogRow, plain_text
from rig.catalog.status import PENDING
from rig.report.groups import GroupedEpisode, group_by
from rig.report.stats import ratio

THIN_SHARE = 0.5
"""Of the mean count of a task's cells."""
SHORT_SHARE = 0.5
"""Of a task's target."""


class Cell(Struct):
    cell: dict[str, str]
    usable: int
    thin: bool

    @property
    def scene(self) -> str:
        return ", ".join(f"{factor} {value}" for factor, value in self.cell.items())


class Mix(Struct, kw_only=True):
    usable: int
    with_outcome: int
    failures: int
    failure_share: float | None
    recoveries: int
    recovery_share: float | None


class TaskCoverage(Mix):
    task: str | None
    target: int | None
    factors: dict[str, list[str]]
    cells: list[Cell]
    thin_cells: int | None = None
    in_no_cell: int | None = None
    towards_target: int = 0
    """The whole folder's episodes that are usable or await review, as the operator counts."""

    @property
    def is_far_short(self) -> bool:
        return self.towards_target < SHORT_SHARE * (self.target or 0)


class Coverage(Mix):
    by_task: list[TaskCoverage]


def _usable(episodes: list[GroupedEpisode]) -> list[CatalogRow]:
    return [episode.row for episode in episodes if episode.use == "usable"]


def _cells(factors: dict[str, list[str]], usable: list[CatalogRow]) -> list[Cell]:
    if not (factors and all(factors.values())):
        return []
    filled = Counter(tuple(map(row.cell.get, factors)) for row in usable)
    counts = {values: filled[values] for values in itertools.product(*factors.values())}
    least = max(1, THIN_SHARE * sum(counts.values()) / len(counts))
    return [
        Cell(dict(zip(factors, values, strict=True)), count, count < least)
        for values, count in counts.items()
    ]


def _mix(episodes: list[GroupedEpisode]) -> Mix:
    usable, statuses = _usable(episodes), (episode.row.status for episode in episodes)
    outcomes = [status.outcome for status in statuses if status.outcome and not status.discarded]
    recoveries = sum(bool(row.recovery or row.status.recoveries) for row in usable)
    return Mix(
        usable=len(usable),
        with_outcome=len(outcomes),
        failures=outcomes.count("failure"),
        failure_share=ratio(outcomes.count("failure"), len(outcomes)),
        recoveries=recoveries,
        recovery_share=ratio(recoveries, len(usable)),
    )


def _of_task(name: str | None, episodes: list[GroupedEpisode]) -> TaskCoverage:
    newest_first = [episode.row for episode in reversed(episodes)]
    plan = next((row for row in newest_first if row.coverage or row.target), newest_first[0])
    cells = _cells(plan.coverage, _usable(episodes))
    task = TaskCoverage(name, plan.target, plan.coverage, cells, **asdict(_mix(episodes)))
    if cells:
        task.thin_cells = sum(cell.thin for cell in cells)
        task.in_no_cell = task.usable - sum(cell.usable for cell in cells)
    return task


def coverage(episodes: list[GroupedEpisode], whole_folder: list[CatalogRow]) -> Coverage:
    """Counts demonstrations only, as the operator's count does: a rollout fills no cell."""
    shown = [episode for episode in episodes if episode.source != "policy"]
    tasks = [_of_task(*named) for named in group_by(shown, lambda episode: episode.task).items()]
    counted = (row for row in whole_folder if PENDING.issuperset(row.status.unusable))
    counts = Counter(row.task or "" for row in counted)
    spellings = group_by(counts, plain_text)
    for task in tasks:
        task.towards_target = sum(counts[name] for name in spellings[plain_text(task.task or "")])
    return Coverage(sorted(tasks, key=lambda task: -task.usable), **asdict(_mix(shown)))
