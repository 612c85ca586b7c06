"""What is waiting for a reviewer, and why."""

from collections.abc import Iterable
from typing import NamedTuple

from rig.catalog.row import CatalogRow
from rig.catalog.status import EpisodeStatus
from rig.web.review.sampling import gets_second_review, sample

ORDER = ("conflict", "second", "together", "flagged", "sample")


class Shares(NamedTuple):
    sample_percent: int
    blind_percent: int


class Item(NamedTuple):
    why: str
    entries: list[CatalogRow]
    """Several only if they are decided together."""


def is_blind(episode_id: str, standing: EpisodeStatus, reviewer: str, shares: Shares) -> bool:
    """Whether what others said must be withheld from this reviewer."""
    return (
        any(name != reviewer for name in standing.reviewers)
        and reviewer not in standing.watched_by
        and len(standing.watched_by) < 2
        and gets_second_review(episode_id, shares.blind_percent)
    )


def queue(entries: list[CatalogRow], reviewer: str, shares: Shares) -> list[Item]:
    """The most pressing kind first, and oldest first within each."""
    sampled, items = sample(entries, shares.sample_percent), []
    groups: dict[object, list[CatalogRow]] = {}
    for entry in entries:
        standing = entry.status
        if standing.discarded:
            continue
        if standing.watched_by and is_blind(entry.id, standing, reviewer, shares):
            items.append(Item("second", [entry]))
        elif standing.conflicts:
            items.append(Item("conflict", [entry]))
        elif standing.awaiting_review:
            groups.setdefault(entry.standing_cause or entry.id, []).append(entry)
        # Acceptance with a group leaves an episode as unseen as one that passed.
        elif entry.id in sampled and not standing.watched_by and standing.review != "reject":
            items.append(Item("sample", [entry]))
    items += [Item("together" if len(it) > 1 else "flagged", it) for it in groups.values()]
    return sorted(items, key=lambda item: ORDER.index(item.why))


def counts(items: Iterable[Item]) -> dict[str, int]:
    """Episodes, by why they wait."""
    totals = dict.fromkeys(ORDER, 0)
    for item in items:
        totals[item.why] += len(item.entries)
    return totals
