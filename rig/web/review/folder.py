"""The folder under review, shared by everyone who has the page open."""

import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from rig.catalog.listing import Listing, list_episodes, read_row
from rig.catalog.row import CatalogRow, day_of
from rig.catalog.selection import SHORT_ID_CHARS, Selection
from rig.catalog.worst import recall
from rig.episode.names import MANIFEST
from rig.errors import RigError
from rig.web.review import filters
from rig.web.review.episode_view import EpisodeView, view_of
from rig.web.review.filters import Filters, Matches
from rig.web.review.queue import QueueItem, Shares, Why, is_blind, queue
from rig.web.review.reviewed_episode import ReviewedEpisode
from rig.web.review.rows import EpisodeList, Group, Queue, fingerprint, list_row
from rig.web.review.sampling import sample

PRESENT_S = 20
"""A page in view asks for its episode far more often than this."""


def _by_age(rows: list[CatalogRow]) -> list[CatalogRow]:
    """Sorts oldest first. A dataset whose clock tells no date is as old as its import."""
    imported_ns: dict[str | None, int] = {}
    undated = {row.id: row for row in rows if row.imported_from and not day_of(row.start_ns)}
    for row in undated.values():
        with suppress(OSError):
            written_ns = Path(row.path, MANIFEST).stat().st_mtime_ns
            imported_ns[row.imported_from] = max(written_ns, imported_ns.get(row.imported_from, 0))
    return sorted(
        rows,
        key=lambda row: (
            imported_ns.get(row.imported_from, 0) if row.id in undated else row.start_ns
        ),
    )


class ReviewFolder:
    def __init__(self, path: Path, listing: Listing, selection: Selection, shares: Shares) -> None:
        self.path, self.selection, self._shares = path, selection, shares
        self._watching: dict[str, tuple[str, float]] = {}
        # A scan must not put back what it read before a label was written.
        self._lock = threading.Lock()
        self._adopt(listing)

    def scan(self) -> None:
        """Finds new episodes, and labels that were written elsewhere."""
        with self._lock:
            self._adopt(list_episodes(self.path))

    def _adopt(self, listing: Listing) -> None:
        self._damaged = [damage.reason for damage in listing.damaged]
        # Drawn from all episodes, so that no selection changes it.
        self._sampled = sample(listing.episodes, self._shares.sample_percent)
        self._low_scoring = recall(listing.episodes)
        self._rows = {row.id: row for row in _by_age(listing.episodes)}

    def row(self, episode_id: str) -> CatalogRow:
        if row := self._rows.get(episode_id):
            return row
        raise RigError(f"{self.path} has no episode {episode_id}")

    def reread(self, episode_id: str) -> CatalogRow:
        with self._lock:
            row = self.row(episode_id)
            row = self._rows[episode_id] = read_row(row.path, row.copies)
        return row

    def labelled_by(self, reviewer: str) -> list[str]:
        return [row.id for row in self._rows.values() if reviewer in row.people]

    def episode(self, episode_id: str, reviewer: str) -> ReviewedEpisode:
        return ReviewedEpisode(self.row(episode_id), reviewer, self._shares)

    def view(self, episode_id: str, reviewer: str) -> EpisodeView:
        """Takes a whole id, or its end. It notes that the reviewer has the episode open."""
        if episode_id not in self._rows:
            self.scan()
            found = [known for known in self._rows if known[-SHORT_ID_CHARS:] == episode_id]
            episode_id = found[0] if len(found) == 1 else episode_id
        episode = self.episode(episode_id, reviewer)
        if len(episode.labels) != len(self.row(episode_id).label_ids.split()):
            self.reread(episode_id)
        self._watching[reviewer] = episode_id, time.monotonic()
        return view_of(episode)

    def _selected(self, reviewer: str) -> tuple[list[CatalogRow], set[str]]:
        """Returns the rows of the command's selection, and the ids of those in blind review."""
        rows = list(self._rows.values())
        if self.selection != Selection():
            rows = [row for row in rows if not self.selection.misfit(row)]
        return rows, {
            row.id for row in rows if is_blind(row.id, row.status, reviewer, self._shares)
        }

    def _waiting(self, matches: Matches, reviewer: str) -> list[QueueItem]:
        return queue(matches.rows, self._sampled, reviewer, self._shares, self._low_scoring)

    def _open_by_others(self, reviewer: str) -> dict[str, str]:
        """Returns who has which episode open, and has yet to decide it."""
        since_s, rows = time.monotonic() - PRESENT_S, self._rows
        return {
            episode_id: name
            for name, (episode_id, at_s) in self._watching.copy().items()
            if name != reviewer and at_s > since_s and episode_id in rows
            if name not in rows[episode_id].status.watched_by
        }

    def queue(self, reviewer: str, wanted: Filters, limit: int) -> Queue:
        rows, blind = self._selected(reviewer)
        matches = filters.matching(rows, wanted, blind)
        items, lines = self._waiting(matches, reviewer), []
        for why, members in items[:limit]:
            line = list_row(members[0], members[0].id in blind)
            line.why = why
            line.faults += self._low_scoring.get(line.id, [])
            if why == Why.TOGETHER:
                line.group = {row.id: fingerprint(row, "review") for row in members}
            lines.append(line)
        return Queue(
            lines,
            len(items),
            matches.withheld,
            matches.unknown_words,
            counts=Counter(item.why for item in items for _ in item.rows),
            episodes=len(rows),
            choices=filters.choices(rows, blind),
            open_by=self._open_by_others(reviewer),
            damaged=self._damaged,
        )

    def newest_first(self, reviewer: str, wanted: Filters, limit: int) -> EpisodeList:
        rows, blind = self._selected(reviewer)
        found, withheld, unknown_words = filters.matching(rows[::-1], wanted, blind)
        lines = [list_row(row, row.id in blind) for row in found[:limit]]
        return EpisodeList(lines, len(found), withheld, unknown_words)

    def group(self, reviewer: str, wanted: Filters, kind: str, queued_only: bool) -> Group:
        rows, blind = self._selected(reviewer)
        matches = filters.matching(rows, wanted, blind)
        found = matches.rows
        if queued_only:
            found = [row for item in self._waiting(matches, reviewer) for row in item.rows]
        sighted = [row for row in found if row.id not in blind]
        chosen = [row for row in sighted if kind not in row.status.conflicts]
        return Group(
            episodes={row.id: fingerprint(row, kind) for row in chosen},
            blind=len(found) - len(sighted),
            conflicting=len(sighted) - len(chosen),
            decided=sum(bool(row.status.review) for row in chosen),
            faulty=sum(row.interrupted or row.verdict == "fail" for row in chosen),
        )
