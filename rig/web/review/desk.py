"""The folder under review, shared by everyone who has the page open."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rig.catalog.episode import Episode
from rig.catalog.listing import Listing, list_episodes, read_row
from rig.catalog.row import CatalogRow
from rig.errors import RigError
from rig.web.review import actions, rows
from rig.web.review.queue import Shares, counts, queue
from rig.web.review.sheet import Sheet

PRESENT_S = 45
"""The page asks for the queue more often than this while it is open."""


class Desk:
    def __init__(self, folder: Path, shares: Shares, listing: Listing | None = None) -> None:
        self.folder, self._shares = folder, shares
        self._watching: dict[str, tuple[str, float]] = {}
        # A scan must not put back what it read before a label was written.
        self._lock = threading.Lock()
        self._adopt(listing or list_episodes(folder))

    def scan(self) -> None:
        """Finds new episodes, and labels that were written elsewhere."""
        with self._lock:
            self._adopt(list_episodes(self.folder))

    def _adopt(self, listing: Listing) -> None:
        self._damaged = listing.damaged
        self._entries = {entry.id: entry for entry in listing.episodes}

    def _paths(self, episode_id: str) -> list[Path]:
        """Of all its copies; first the one whose verdict counts."""
        if episode_id not in self._entries:
            raise RigError(f"{self.folder} has no episode {episode_id}; reload the page")
        row = self._entries[episode_id]
        return list(map(Path, (row.path, *row.copies)))

    def _reread(self, episode_id: str) -> CatalogRow:
        with self._lock:
            path, *others = self._paths(episode_id)
            entry = self._entries[episode_id] = read_row(path, others)
        return entry

    def episode(self, episode_id: str) -> Episode:
        return Episode(self._paths(episode_id)[0])

    def _sheet(self, episode_id: str, reviewer: str) -> Sheet:
        return Sheet(self._paths(episode_id), reviewer, self._shares)

    def _others(self, reviewer: str) -> dict[str, str]:
        """Who else has which episode open."""
        since_s = time.monotonic() - PRESENT_S
        watching = self._watching.copy().items()
        return {id_: name for name, (id_, at_s) in watching if name != reviewer and at_s > since_s}

    def waiting(self, reviewer: str, limit: int, watching: str = "") -> dict[str, Any]:
        if watching:
            self._watching[reviewer] = watching, time.monotonic()
        items = queue(list(self._entries.values()), reviewer, self._shares)
        return {
            "rows": [rows.queue_row(item, reviewer, self._shares) for item in items[:limit]],
            "total": len(items),
            "counts": counts(items),
            "episodes": len(self._entries),
            "open": self._others(reviewer),
            "damaged": [it.reason for it in self._damaged],
        }

    def search(self, reviewer: str, limit: int, query: str) -> dict[str, Any]:
        found = rows.search(list(self._entries.values())[::-1], query, reviewer, self._shares)
        return {"rows": found[:limit], "total": len(found)}

    def open(self, episode_id: str, reviewer: str) -> dict[str, Any]:
        sheet = self._sheet(episode_id, reviewer)
        self._watching[reviewer] = episode_id, time.monotonic()
        return sheet.to_json()

    def change(self, episode_id: str, reviewer: str, change: actions.Change) -> dict[str, Any]:
        action = str(uuid.uuid4())
        actions.apply(self._sheet(episode_id, reviewer), change, action)
        self._reread(episode_id)
        return {"action": action, "ids": [episode_id], "sheet": self.open(episode_id, reviewer)}

    def decide_together(self, reviewer: str, decision: actions.GroupDecision) -> dict[str, Any]:
        """Leaves out those that someone has decided, or that have changed, since the page asked."""
        action, sheets = str(uuid.uuid4()), [self._sheet(it, reviewer) for it in decision.ids]
        groups: dict[object, list[Sheet]] = {}
        for sheet in sheets:
            entry = self._reread(sheet.episode.id)
            if entry.status.awaiting_review and (cause := entry.standing_cause):
                groups.setdefault(cause, []).append(sheet)
        if not (alike := max(groups.values(), key=len, default=[])):
            raise RigError("none of these episodes still waits for a standing cause")

        def decide(sheet: Sheet) -> str:
            actions.decide_together(sheet, decision, action)
            return self._reread(sheet.episode.id).id

        with ThreadPoolExecutor(8) as pool:  # one flush of the disk serves many labels
            return {"action": action, "ids": list(pool.map(decide, alike))}

    def undo(self, reviewer: str, undo: actions.Undo) -> dict[str, Any]:
        ids = [it for it in undo.ids if actions.undo(self._sheet(it, reviewer), undo.action)]
        if not ids:
            raise RigError("there is nothing of yours to undo; overrule it with a new label")
        return {"ids": [self._reread(it).id for it in ids]}
