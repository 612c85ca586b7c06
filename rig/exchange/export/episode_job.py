"""What passes between the planner, the workers and the merge. All of it can be pickled."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from rig.catalog.row import CatalogRow
from rig.episode.labels import Span
from rig.episode.qa import StoredProfile
from rig.exchange.export.layout import Layout
from rig.exchange.export.manifest import EpisodeEntry, FileEntry
from rig.exchange.export.options import Options
from rig.exchange.export.public import Pseudonyms
from rig.storage import durable

PROVENANCE = "provenance.json"


class EpisodeJob(NamedTuple):
    """The work on one episode. It does not know its final number, since others may yet fail."""

    row: CatalogRow
    folder: Path
    """Its own, to write in."""
    options: Options
    layout: Layout
    pseudonyms: Pseudonyms | None
    kept: Span
    """The part to export, with both its ends."""
    correction: int | None = None
    """Which of the episode's corrections that is."""

    @property
    def name(self) -> str:
        suffix = "" if self.correction is None else f" (correction {self.correction})"
        return self.row.id + suffix


class ExportedEpisode(NamedTuple):
    """An exported episode, still in a folder of its own."""

    folder: Path
    entry: EpisodeEntry
    profiles: list[StoredProfile]
    files: dict[str, FileEntry]


def finish_file(path: Path) -> FileEntry:
    """Makes a file durable, and returns its entry in the manifest."""
    with path.open("rb") as file:
        entry = FileEntry(hashlib.file_digest(file, "sha256").hexdigest(), file.tell())
    durable.sync(path)
    return entry
