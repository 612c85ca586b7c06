"""A module for each format. Its name is that of `--format`, and it has what `Format` lists."""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

from rig.catalog.episode import Episode
from rig.exchange.export.episode_job import EpisodeJob, ExportedEpisode
from rig.exchange.export.layout import Capabilities, Layout
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.options import FORMATS
from rig.exchange.export.staging import Staging


class Format(Protocol):
    CAPABILITIES: Capabilities

    def write_episode(self, episode: Episode, job: EpisodeJob) -> Counts:
        """Writes files into `job.folder`, perhaps on another machine."""

    def merge(self, episodes: list[ExportedEpisode], layout: Layout, staging: Staging) -> None:
        """Gives the episodes' files their places, and writes the dataset's own."""

    def notes(self, entries: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
        """Yields what the user should know of this export."""


def load_format(name: str) -> Format:
    return cast(Format, import_module(f"{__name__}.{FORMATS[name]}"))
