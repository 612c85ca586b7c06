"""The lines of the queue and of the list of all episodes."""

import zlib
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from rig.catalog.row import CatalogRow
from rig.catalog.rubric import RUBRIC
from rig.catalog.status import status_of
from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import Verdict
from rig.web.review.queue import Why

_NO_LABELS = status_of([], None, EpisodeMetadata(id="", start_ns=0, rate_hz=1))


class ListRow(Struct):
    id: str
    title: str | None
    operator: str | None
    rig: str | None
    dataset: str | None
    duration_s: float
    verdict: Verdict | None
    faults: list[str]
    state: list[str]
    why: Why | None = None
    group: dict[str, int] | None = None
    """The `fingerprint` of each episode that shares its standing cause."""


class EpisodeList(Struct):
    rows: list[ListRow]
    """The first of `total`."""
    total: int
    withheld: int
    """Episodes in blind review, which a filter on labels can neither take nor rule out."""
    unknown_words: list[str]
    """Those of the search that no episode has."""


class Queue(EpisodeList):
    counts: dict[Why, int]
    episodes: int
    choices: dict[str, list[str]]
    """The values that each filter can take."""
    open_by: dict[str, str]
    """By episode, the other reviewer who has it open."""
    damaged: list[str]


class Group(Struct):
    """The episodes of a list that one action may label."""

    episodes: dict[str, int]
    """The `fingerprint` of each."""
    blind: int
    conflicting: int
    """These and the blind are left out, since the action would overrule labels unseen."""
    decided: int
    faulty: int
    """Interrupted, or with the verdict `fail`."""


def fingerprint(row: CatalogRow, kind: str) -> int:
    """Returns a number that changes with whatever bears on labelling the episode unseen."""
    status = row.status
    faults = [(fault.check, fault.cause, fault.streams) for fault in row.faults]
    state = faults, status.unusable, status.review, status.flags, getattr(status, kind)
    return zlib.crc32(repr(state).encode())


def withheld(row: CatalogRow) -> CatalogRow:
    """Returns the row without what labels say, for a blind reviewer."""
    return replace(row, people=[], status=replace(_NO_LABELS, task=row.stated_task))


def state_words(row: CatalogRow) -> list[str]:
    status = row.status
    reason = RUBRIC.get(status.reason or "")
    words = [
        "usable" if status.usable else "not usable",
        status.outcome,
        None
        if status.outcome or not status.likely_outcome
        else f"predicted {status.likely_outcome}",
        f"{status.review}ed" if status.review else "not reviewed",
        reason.title if reason else None,
        "conflict" if status.conflicts else None,
    ]
    return list(filter(None, words))


def list_row(row: CatalogRow, blind: bool) -> ListRow:
    row = withheld(row) if blind else row
    faults = [fault.text for fault in row.faults] + [flag.text for flag in row.status.flags]
    return ListRow(
        id=row.id,
        title=row.status.instruction or row.task,
        operator=row.operator,
        rig=row.rig,
        dataset=row.imported_from and PurePath(row.imported_from).name,
        duration_s=row.duration_s,
        verdict=row.verdict,
        faults=["the take was interrupted"] * row.interrupted + faults,
        state=["withheld"] if blind else state_words(row) + ["discarded"] * row.status.discarded,
    )
