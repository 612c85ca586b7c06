"""Chooses an export's episodes and their layouts from metadata, before anything is written."""

from dataclasses import dataclass, replace
from pathlib import Path

from rig.catalog.listing import list_episodes
from rig.catalog.row import CatalogRow
from rig.catalog.selection import Selected, Selection, select
from rig.errors import RigError
from rig.exchange.export.episode_job import EpisodeJob
from rig.exchange.export.formats import load_format
from rig.exchange.export.joining import joined
from rig.exchange.export.layout import Layout, about_episode, layout_of
from rig.exchange.export.manifest import FailedEpisode, failure_lines
from rig.exchange.export.notes import stream_notes
from rig.exchange.export.options import Options
from rig.exchange.export.public import Pseudonyms
from rig.exchange.export.renaming import Renames
from rig.exchange.export.template import Template
from rig.storage.location import Address, locate


@dataclass
class Plan:
    selection: Selection
    options: Options
    selected: Selected
    layouts: list[Layout]
    """One for each usable episode."""
    pseudonyms: Pseudonyms | None
    unreadable: list[FailedEpisode]

    def jobs(self, work: Path) -> list[EpisodeJob]:
        planned = enumerate(zip(self.selected.usable, self.layouts, strict=True))
        return [
            EpisodeJob(row, work / str(number), self.options, layout, self.pseudonyms)
            for number, (row, layout) in planned
        ]


def _layouts(stored: list[CatalogRow], options: Options, like: Template | None) -> list[Layout]:
    form, renames = load_format(options.format).CAPABILITIES, Renames.of(options.rename, stored)
    if (options.state or options.action) and not form.has_rows:
        raise RigError(f"{options.format} has a topic for each stream, and no --state or --action")
    rows, layouts = list(map(renames.applied, stored)), []
    for row in rows:
        with about_episode(row):
            own = layout_of(row, options, form)
            layouts.append(like.layout(own, row, renames.unknown_unit) if like else own)
    if form.has_rows and not like:
        layouts = joined(rows, layouts, options, renames.unknown_unit)
    return [
        replace(own, stored=renames.stored_names(original), notes=[*stream_notes(row, own)])
        for original, row, own in zip(stored, rows, layouts, strict=True)
    ]


def make_plan(
    folder: Address, selection: Selection, options: Options, like: Template | None = None
) -> Plan:
    """Raises RigError for whatever cannot work."""
    options = like.options(options) if like else options
    listing = list_episodes(folder := locate(folder))
    unreadable = [FailedEpisode(locate(path).name, reason) for path, reason in listing.damaged]
    selected = select(listing.episodes, selection)
    if not (rows := selected.usable):
        cause = (
            f"left out: {selected.in_words()}"
            if selected.left_out
            else "it has no readable episode"
        )
        advice = f"\n{selected.advice()}" if selected.advice() else ""
        raise RigError(
            f"nothing to export from {folder}; {cause}{advice}{failure_lines(unreadable)}"
        )
    people = (name for row in (*rows, *listing.episodes) for name in row.people)
    pseudonyms = None if options.real_names else Pseudonyms(people)
    return Plan(selection, options, selected, _layouts(rows, options, like), pseudonyms, unreadable)
