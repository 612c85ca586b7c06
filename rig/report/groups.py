"""The day, rig, operator, task and source that each episode counts under."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from functools import cache
from typing import Literal

from msgspec import Struct

from rig.catalog.row import CatalogRow, day_of, plain_text
from rig.catalog.selection import Selected
from rig.catalog.status import Exclusion

KEYS = ("day", "rig", "operator", "task", "source")
Use = Literal["usable", "awaiting review", "rollout", "below the best", "lost"]


class GroupedEpisode(Struct, gc=False):
    day: str | None
    """It is local, like the operator's count, and None for an import whose clock starts at zero."""
    rig: str | None
    operator: str | None
    task: str | None
    source: str | None
    row: CatalogRow
    use: Use
    exclusions: list[Exclusion]

    @property
    def week(self) -> str | None:
        return self.day and _monday_of(self.day)

    @property
    def lost_s(self) -> float:
        if self.use in ("usable", "awaiting review"):
            return self.row.duration_s - self.row.kept_s
        return self.row.duration_s if self.use == "lost" else 0


def group_by[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def dataset_name(row: CatalogRow) -> str | None:
    return row.imported_from and f"import {row.imported_from.rstrip('/').rpartition('/')[2]}"


def grouped(selected: Selected) -> list[GroupedEpisode]:
    """Names that differ only in case or spacing are one, as they are to a selection."""
    spellings: dict[tuple[str, str], str] = {}
    pending = {row.id for row in selected.pending}

    @cache
    def spelt(key: str, name: str | None) -> str | None:
        return spellings.setdefault((key, plain_text(name)), name) if name else None

    def use_of(row: CatalogRow) -> Use:
        if row.id not in selected.left_out:
            return "usable"
        if row.id in pending:
            return "awaiting review"
        if not (exclusions := selected.exclusions[row.id]):
            return "below the best"
        return "rollout" if Exclusion.ROLLOUT in exclusions else "lost"

    return [
        GroupedEpisode(
            day_of(row.start_ns),
            spelt("rig", row.rig),
            spelt("operator", row.operator),
            spelt("task", row.task),
            row.source or dataset_name(row),
            row,
            use_of(row),
            selected.exclusions[row.id],
        )
        for row in selected.matching
    ]


@cache
def _monday_of(day: str) -> str:
    return days_before(day, date.fromisoformat(day).weekday())


def days_before(day: str, count: int) -> str:
    return str(date.fromisoformat(day) - timedelta(count))


def last_weeks(episodes: list[GroupedEpisode], weeks: int = 1) -> list[GroupedEpisode]:
    """Returns those of the weeks that end with the newest, which comes last."""
    dated = [episode for episode in episodes if episode.day]
    first = days_before(str(dated[-1].day), 7 * weeks - 1) if dated else ""
    return [episode for episode in dated if str(episode.day) >= first]
