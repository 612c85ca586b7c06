"""The day, rig, operator, task and source that each episode counts under."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple

from rig.catalog.row import CatalogRow, day_of, plain_text
from rig.catalog.selection import Selected
from rig.catalog.status import Exclusion

Row = dict[str, Any]
KEYS = ("day", "rig", "operator", "task", "source")


class Take(NamedTuple):
    day: str | None
    """Local, like the operator's count. None for an import whose clock starts at zero."""
    rig: str | None
    operator: str | None
    task: str | None
    source: str | None
    entry: CatalogRow
    use: Literal["usable", "awaiting review", "rollout", "below the best", "lost"]
    exclusions: list[Exclusion]

    @property
    def lost_s(self) -> float:
        if self.use in ("usable", "awaiting review"):
            return self.entry.duration_s - self.entry.kept_s
        return self.entry.duration_s if self.use == "lost" else 0


def dataset_name(path: str) -> str:
    return f"import {path.rstrip('/').rpartition('/')[2]}"


def grouped(selected: Selected) -> list[Take]:
    """Names that differ only in case or spacing are one, as they are to export's filters."""
    spellings: dict[tuple[str, str], str] = {}

    @cache
    def spelt(key: str, name: str | None) -> str | None:
        return spellings.setdefault((key, plain_text(name)), name) if name else None

    pending = {row.id for row in selected.pending}

    def use_of(row: CatalogRow) -> Any:
        if row.id not in selected.left_out:
            return "usable"
        if row.id in pending:
            return "awaiting review"
        if not (exclusions := selected.exclusions[row.id]):
            return "below the best"
        return "rollout" if Exclusion.ROLLOUT in exclusions else "lost"

    return [
        Take(
            day_of(it.start_ns),
            spelt("rig", it.rig),
            spelt("operator", it.operator),
            spelt("task", it.task),
            it.source or (it.imported_from and dataset_name(it.imported_from)),
            it,
            use_of(it),
            selected.exclusions[it.id],
        )
        for it in selected.matching
    ]


@cache
def monday_of(day: str) -> str:
    return days_before(day, date.fromisoformat(day).weekday())


def days_before(day: str, count: int) -> str:
    return str(date.fromisoformat(day) - timedelta(count))


def last_day(takes: Iterable[Take]) -> str | None:
    return max((take.day for take in takes if take.day), default=None)


def weeks_to(takes: Iterable[Take], last: str | None, weeks: int = 1) -> list[Take]:
    """Those of the weeks that end with `last`."""
    if not last:
        return []
    first = days_before(last, 7 * weeks - 1)
    return [take for take in takes if take.day and first <= take.day <= last]
