"""What is waiting for a reviewer, and why."""

from collections.abc import Container
from enum import StrEnum
from typing import NamedTuple

from rig.catalog.row import CatalogRow
from rig.catalog.status import EpisodeStatus, Exclusion
from rig.web.review.sampling import gets_second_review


class Why(StrEnum):
    """Why an episode waits, the most pressing first."""

    CONFLICT = "conflict"
    SECOND = "second"
    TOGETHER = "together"
    FLAGGED = "flagged"
    CONTRADICTED = "contradicted"
    UNCERTAIN = "uncertain"
    UNCHECKED = "unchecked"
    LOW_SCORE = "low_score"
    SAMPLE = "sample"


class Shares(NamedTuple):
    sample_percent: int
    blind_percent: int


class QueueItem(NamedTuple):
    why: Why
    rows: list[CatalogRow]
    """Several only if they are decided together."""


def is_blind(episode_id: str, status: EpisodeStatus, reviewer: str, shares: Shares) -> bool:
    """Whether what others said must be withheld from this reviewer."""
    return (
        any(name != reviewer for name in status.reviewers)
        and reviewer not in status.watched_by
        and len(status.watched_by) < 2
        and gets_second_review(episode_id, shares.blind_percent)
    )


def queue(
    rows: list[CatalogRow],
    sampled: Container[str],
    reviewer: str,
    shares: Shares,
    low_scoring: Container[str] = (),
) -> list[QueueItem]:
    """Returns the most pressing kind first, and keeps the order of `rows` within each."""
    items = []
    groups: dict[object, list[CatalogRow]] = {}
    for row in rows:
        status = row.status
        if status.discarded:
            continue
        if status.watched_by and is_blind(row.id, status, reviewer, shares):
            items.append(QueueItem(Why.SECOND, [row]))
        elif status.conflicts:
            items.append(QueueItem(Why.CONFLICT, [row]))
        elif status.doubted:
            items.append(QueueItem(Why.CONTRADICTED if status.outcome else Why.UNCERTAIN, [row]))
        elif status.awaiting_review:
            groups.setdefault(row.standing_cause or row.id, []).append(row)
        elif Exclusion.UNCHECKED in status.unusable:
            items.append(QueueItem(Why.UNCHECKED, [row]))
        elif row.id in low_scoring and not status.watched_by and status.review != "reject":
            items.append(QueueItem(Why.LOW_SCORE, [row]))
        # Acceptance with a group leaves an episode as unseen as one that passed.
        elif row.id in sampled and not status.watched_by and status.review != "reject":
            items.append(QueueItem(Why.SAMPLE, [row]))
    for group in groups.values():
        items.append(QueueItem(Why.TOGETHER if len(group) > 1 else Why.FLAGGED, group))
    ranks = {why: rank for rank, why in enumerate(Why)}
    return sorted(items, key=lambda item: ranks[item.why])
