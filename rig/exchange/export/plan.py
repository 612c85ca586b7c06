"""Chooses an export's episodes and their layouts from metadata, before anything is written."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from rig.catalog.corrections import cut_to_corrections
from rig.catalog.listing import list_episodes
from rig.catalog.row import CatalogRow
from rig.catalog.selection import Selected, Selection, select
from rig.catalog.status import Exclusion
from rig.episode.labels import Span
from rig.errors import RigError
from rig.exchange.export.episode_job import EpisodeJob
from rig.exchange.export.formats import load_format
from rig.exchange.export.joining import joined
from rig.exchange.export.lag import measured_lags_ms, without_lag_fault
from rig.exchange.export.layout import Layout, about_episode, layout_of
from rig.exchange.export.manifest import FailedEpisode, Treatment, failure_lines
from rig.exchange.export.notes import stream_notes
from rig.exchange.export.options import Fit, Options
from rig.exchange.export.public import Pseudonyms
from rig.exchange.export.renaming import Renames
from rig.exchange.export.template import Template
from rig.storage.location import Address, Location, locate

_NO_CORRECTION = "no correction"


@dataclass
class Plan:
    selection: Selection
    options: Options
    selected: Selected
    layouts: list[Layout]
    """One for each usable episode."""
    pseudonyms: Pseudonyms | None
    unreadable: list[FailedEpisode]
    folder: Location

    def _parts(self, row: CatalogRow) -> Iterator[tuple[Span, int | None]]:
        if not self.options.corrections:
            yield Span(*row.status.kept_ns), None
            return
        for number, cut in enumerate(cut_to_corrections([row], self.options.lead_in_s)):
            yield Span(*cut.status.kept_ns), number

    def jobs(self, work: Path) -> list[EpisodeJob]:
        """Returns one for each episode of the export, in its order."""
        numbers = map(str, count())
        return [
            EpisodeJob(row, work / next(numbers), self.options, layout, self.pseudonyms, *part)
            for row, layout in zip(self.selected.usable, self.layouts, strict=True)
            for part in self._parts(row)
        ]

    @property
    def treatment(self) -> Treatment:
        options, layout = self.options, self.layouts[0]
        fits: dict[str, Fit] = {name: fit for name, fit in layout.fits.items() if fit != "stretch"}
        return Treatment(options.correct_lag, options.corrections, options.lead_in_s, fits)


def _layouts(stored: list[CatalogRow], options: Options, like: Template | None) -> list[Layout]:
    form, renames = load_format(options.format).CAPABILITIES, Renames.of(options.rename, stored)
    if not form.has_rows and (options.state or options.action or options.urdf or options.relative):
        raise RigError(
            f"{options.format} has a topic for each stream, and no --state, --action, --urdf or "
            "--relative"
        )
    rows, layouts, assumed = list(map(renames.applied, stored)), [], renames.unknown_unit
    effectors = None
    if options.urdf:
        from rig.exchange.export.end_effector import EndEffectors  # SciPy is slow to import

        effectors = EndEffectors(options)
    of_setups: dict[object, Layout] = {}
    for row in rows:
        if (setup := (row.streams_json, row.robot, row.rate_hz, row.reference)) not in of_setups:
            with about_episode(row):
                own = layout_of(row, options, form)
                own = effectors.layout(own, assumed) if effectors else own
                of_setups[setup] = like.layout(own, row, assumed) if like else own
        layouts.append(of_setups[setup])
    if form.has_rows and not like and len(of_setups) > 1:
        layouts = joined(rows, layouts, options, assumed)
    if options.relative:
        from rig.exchange.export.relative import with_relative_action

        for place, row in enumerate(rows):
            with about_episode(row):
                layouts[place] = with_relative_action(layouts[place])
    if like:
        with about_episode(rows[0]):
            like.require_same_meaning(layouts[0])
    return [
        replace(
            own,
            stored=renames.stored_names(original),
            notes=[*stream_notes(row, own)],
            lags_ms=measured_lags_ms(original) if options.correct_lag else {},
        )
        for original, row, own in zip(stored, rows, layouts, strict=True)
    ]


def _selected(rows: list[CatalogRow], selection: Selection, options: Options) -> Selected:
    if options.correct_lag:
        rows = list(map(without_lag_fault, rows))
    if not options.corrections:
        return select(rows, selection)
    # What a person did during a rollout is a demonstration.
    selected = select(rows, selection, [Exclusion.ROLLOUT])
    plain = {row.id: _NO_CORRECTION for row in selected.matching if not row.status.corrections}
    usable = [row for row in selected.usable if row.id not in plain]
    return replace(selected, usable=usable, left_out=selected.left_out | plain)


def make_plan(
    folder: Address, selection: Selection, options: Options, like: Template | None = None
) -> Plan:
    """Raises RigError for whatever cannot work."""
    options = like.options(options) if like else options
    listing = list_episodes(folder := locate(folder))
    unreadable = [FailedEpisode(locate(path).name, reason) for path, reason in listing.damaged]
    selected = _selected(listing.episodes, selection, options)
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
    layouts = _layouts(rows, options, like)
    return Plan(selection, options, selected, layouts, pseudonyms, unreadable, folder)
