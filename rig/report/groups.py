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
from rig.report.causes import TRIMMED, Cause, cause_of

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
    lost_s: float = 0
    cause: Cause | None = None

    @property
    def week(self) -> str | None:
        return self.day and _monday_of(self.day)

    @property
    def is_lost_to_the_rig(self) -> bool:
        return bool(self.cause and self.cause.is_of_the_rig)


def group_by[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _dataset_name(row: CatalogRow) -> str | None:
    """Returns what an import counts under, where it names no rig, operator or source."""
    if row.origin != "imported" and not row.imported_from:
        return None
    return f"import {(row.imported_from or '').rstrip('/').rpartition('/')[2]}".strip()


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

    episodes = []
    for row in selected.matching:
        dataset = _dataset_name(row)
        episode = GroupedEpisode(
            day_of(row.start_ns),
            spelt("rig", row.rig) or dataset,
            spelt("operator", row.operator) or dataset,
            spelt("task", row.task),
            row.source or dataset,
            row,
            use_of(row),
        )
        if episode.use == "lost":
            cause = cause_of(row, selected.exclusions[row.id])
            if row.source == "policy" and not cause.is_of_the_rig:  # nor of the operator
                episode.use = "rollout"
            else:
                episode.lost_s, episode.cause = row.duration_s, cause
        elif episode.use in ("usable", "awaiting review") and row.kept_s < row.duration_s:
            episode.lost_s, episode.cause = row.duration_s - row.kept_s, TRIMMED
        episodes.append(episode)
    return episodes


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
