"""The episodes to curate, and what they are batched by."""

from pathlib import Path
from typing import NamedTuple

from rig.catalog.row import CatalogRow, day_of
from rig.catalog.scores import ToRead, demonstrations_of, read_stored
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.quality.ranking.rank import Demonstration
from rig.quality.ranking.trajectory import (
    Trajectory,
)
from rig.storage.location import locate

KEYS = ("source", "operator", "rig", "day")


class Facts(NamedTuple):
    """What an episode is batched by."""

    task: str | None
    keys: dict[str, str | None]
    """Those of `KEYS`."""
    tags: dict[str, str]
    marks: list[str]


class Gathered(NamedTuple):
    demonstrations: list[Demonstration]
    facts: dict[str, Facts]
    """By id."""
    unread: list[str]
    """What could not be read, and why."""


def batch_keys(dataset: str | None, start_ns: int, **stated: str | None) -> dict[str, str | None]:
    """An import that names no source, operator or rig counts under its dataset."""
    return {key: stated.get(key) or dataset for key in KEYS} | {"day": day_of(start_ns)}


def from_rows(rows: list[CatalogRow], workers: Workers) -> Gathered:
    unread: list[str] = []

    def read(episodes: list[ToRead]) -> list[Trajectory | None]:
        done = workers.map(read_stored, episodes, lambda one: [locate(one[0])], light=True)
        for (path, _), result in zip(episodes, done, strict=True):
            if isinstance(result, Failed):
                unread.append(f"{Path(path).name} was not scored: {result.reason}")
        return [None if isinstance(result, Failed) else result for result in done]

    facts = {}
    for row in rows:
        dataset = row.imported_from and Path(row.imported_from).name
        keys = batch_keys(
            dataset, row.start_ns, source=row.source, operator=row.operator, rig=row.rig
        )
        facts[row.id] = Facts(row.task, keys, row.tags, row.marks)
    return Gathered(demonstrations_of(rows, read), facts, unread)
