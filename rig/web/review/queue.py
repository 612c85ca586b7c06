"""What is waiting for a reviewer, and why."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rig.catalog.row import CatalogRow
from rig.catalog.status import EpisodeStatus
from rig.web.review.sampling import gets_second_review, sample

ORDER = ("conflict", "second", "together", "flagged", "sample")
# Faults of a rig's set-up, which spoil every take alike even before an alert stands for them.
_OF_THE_RIG = {
    ("action", "copy"),
    ("action", "missing"),
    ("desync", "clock"),
    ("dropped_frames", "slow"),
    ("gripper", "inverted"),
    ("joint_limits", "degrees"),
    ("measured_lag", "camera"),
    ("measured_lag", "servo"),
}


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


def faults(entry: CatalogRow) -> list[dict[str, Any]]:
    """The findings that are no mere notes."""
    return [it for it in entry.findings if it["severity"] != "note"]


def standing_cause(entry: CatalogRow) -> object | None:
    """Equal for episodes that one decision can settle; None if this one needs its own."""
    standing = entry.standing
    # Accepting would make a failure or a broken-off take usable, unseen.
    if entry.interrupted or standing.outcome == "failure" or standing.conflicts:
        return None
    found = [] if standing.review else faults(entry)
    if not all(it["standing"] or (it["check"], it["cause"]) in _OF_THE_RIG for it in found):
        return None
    causes = {(it["check"], it["cause"], *it["streams"]) for it in (*found, *standing.flags)}
    return (entry.rig, entry.imported_from, *sorted(causes)) if causes else None


def queue(entries: list[CatalogRow], reviewer: str, shares: Shares) -> list[Item]:
    """The most pressing kind first, and oldest first within each."""
    sampled, items = sample(entries, shares.sample_percent), []
    groups: dict[object, list[CatalogRow]] = {}
    for entry in entries:
        standing = entry.standing
        if standing.discarded:
            continue
        if standing.watched_by and is_blind(entry.id, standing, reviewer, shares):
            items.append(Item("second", [entry]))
        elif standing.conflicts:
            items.append(Item("conflict", [entry]))
        elif standing.awaiting_review:
            groups.setdefault(standing_cause(entry) or entry.id, []).append(entry)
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
