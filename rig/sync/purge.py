"""Deletes discarded episodes for good."""

import math
from contextlib import ExitStack
from pathlib import Path

from rig.catalog.episode import Episode
from rig.catalog.row import CatalogRow
from rig.catalog.status import in_force
from rig.episode.hold import held
from rig.errors import RigError
from rig.sync import free
from rig.sync.rate_limiter import RateLimiter
from rig.sync.source import SourceEpisode
from rig.sync.tombstones import leave_tombstone


class Purge:
    """Works beside a daemon, an export and a sync, by the locks that `rig sync --free` takes."""

    def __init__(self, top: Path) -> None:
        self._top, self._limiter = top, RateLimiter(set(), math.inf, math.inf)
        self._needs: dict[Path, free.RigNeeds] = {}

    def delete(self, row: CatalogRow) -> None:
        """Deletes every copy. Raises RigError, with none deleted, if the episode must stay."""
        # In one order, so that two purges cannot wait for each other.
        paths = sorted(map(Path, (row.path, *row.copies)))
        with ExitStack() as locks:
            for path in paths:
                locks.enter_context(free.one_sync_at_a_time(path, self._limiter))
                locks.enter_context(held(path, alone=True))
                if reason := free.reason_to_keep(SourceEpisode(path, self._limiter), self._top, 0):
                    raise RigError(f"it is {reason}")
            episode = Episode(row.path, row.copies)
            if not episode.discarded:
                raise RigError("it has just been restored")
            *_, discard = (label for label in in_force(episode.labels) if label.kind == "discarded")
            for data in {free.data_folder_of(path) or self._top for path in paths}:
                if data not in self._needs:
                    self._needs[data] = free.RigNeeds(data)
                if not episode.verdict and self._needs[data].is_recent(episode.id):
                    raise RigError("the running rig has yet to judge it")
                self._needs[data].remember(episode)
                leave_tombstone(data, episode.id, discard)
            for path in paths:
                free.delete(free.hide(path))

    def finish_cut_off(self) -> None:
        free.finish_cut_off(self._top.glob("episodes/*/"), self._limiter)
