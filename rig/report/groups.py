"""The day, rig, operator, task and source that each episode counts under."""

import time
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache
from typing import Any, NamedTuple

from rig.catalog.row import CatalogRow, plain_text

Row = dict[str, Any]
KEYS = ("day", "rig", "operator", "task", "source")
_YEAR_2000_NS, _YEAR_2200_NS = 946_684_800 * 10**9, 7_258_118_400 * 10**9


class Take(NamedTuple):
    day: str | None
    """Local, like the operator's count. None for an import whose clock starts at zero."""
    rig: str | None
    operator: str | None
    task: str | None
    source: str | None
    entry: CatalogRow


def dataset_name(path: str) -> str:
    return f"import {path.rstrip('/').rpartition('/')[2]}"


def day_of(t_ns: int) -> str | None:
    dated = _YEAR_2000_NS <= t_ns < _YEAR_2200_NS
    return time.strftime("%Y-%m-%d", time.localtime(t_ns // 10**9)) if dated else None


def grouped(entries: Iterable[CatalogRow]) -> list[Take]:
    """Names that differ only in case or spacing are one, as they are to export's filters."""
    spellings: dict[tuple[str, str], str] = {}

    @cache
    def spelt(key: str, name: str | None) -> str | None:
        return spellings.setdefault((key, plain_text(name)), name) if name else None

    return [
        Take(
            day_of(it.start_ns),
            spelt("rig", it.rig),
            spelt("operator", it.operator),
            spelt("task", it.task),
            it.source or (it.imported_from and dataset_name(it.imported_from)),
            it,
        )
        for it in entries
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
