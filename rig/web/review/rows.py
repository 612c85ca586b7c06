"""The lines of the queue and of the searchable list."""

import time
from typing import Any

from rig.catalog.row import CatalogRow
from rig.catalog.rubric import RUBRIC
from rig.web.review.queue import Item, Shares, is_blind

Row = dict[str, Any]


def _state(entry: CatalogRow) -> list[str | None]:
    standing = entry.status
    reason = RUBRIC.get(standing.reason or "")
    return [
        "usable" if standing.usable else "unusable",
        standing.outcome,
        standing.review and f"{standing.review}ed",
        reason and reason.title,
        "discarded" * standing.discarded,
        "conflict" * bool(standing.conflicts),
    ]


def row(entry: CatalogRow, reviewer: str, shares: Shares) -> Row:
    blind = is_blind(entry.id, entry.status, reviewer, shares)
    texts = [it.text for it in entry.faults] + [it.text for it in entry.status.flags if not blind]
    return {
        "id": entry.id,
        "title": entry.stated_task if blind else entry.status.instruction or entry.task,
        "operator": entry.operator,
        "rig": entry.rig,
        "duration_s": entry.duration_s,
        "verdict": entry.verdict,
        "state": ["withheld"] if blind else list(filter(None, _state(entry))),
        "faults": ["the take was interrupted"] * entry.interrupted + texts,
    }


def queue_row(item: Item, reviewer: str, shares: Shares) -> Row:
    ids = [entry.id for entry in item.entries]
    return row(item.entries[0], reviewer, shares) | {"why": item.why, "ids": ids}


def search(entries: list[CatalogRow], query: str, reviewer: str, shares: Shares) -> list[Row]:
    """Rows in which each word of the query begins a word. What is withheld cannot be searched."""
    wanted, found = query.casefold().split(), []
    for entry in entries:
        it = row(entry, reviewer, shares)
        day = time.strftime("%Y-%m-%d", time.gmtime(entry.start_ns // 10**9)) if wanted else None
        facts = (
            it["id"],
            it["id"].replace("-", " "),
            day,
            entry.stated_task,
            entry.source,
            *entry.marks,
        )
        facts += (
            it["title"],
            it["operator"],
            it["rig"],
            it["verdict"],
            *it["state"],
            *it["faults"],
        )
        text = f" {' '.join(filter(None, facts))}".casefold() if wanted else ""
        if all(f" {word}" in text for word in wanted):
            found.append(it)
    return found
