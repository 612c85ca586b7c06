"""An export in three stages: `make_plan`, `export_episode` for each episode, and `merge`."""

import errno
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import asdict

from rig.catalog.episode import Episode
from rig.catalog.listing import list_episodes
from rig.catalog.selection import OPTIONS_THAT_ADMIT, Selected, Selection, select
from rig.errors import FatalError, RigError
from rig.exchange.export.episode_job import PROVENANCE, EpisodeJob, ExportedEpisode, finish_file
from rig.exchange.export.formats import load_format
from rig.exchange.export.joining import joined_layouts
from rig.exchange.export.layout import Layout, layout_of
from rig.exchange.export.manifest import EpisodeEntry, FailedEpisode, Manifest, Summary, total
from rig.exchange.export.notes import episode_notes, stream_notes
from rig.exchange.export.options import Options
from rig.exchange.export.provenance import provenance
from rig.exchange.export.public import Pseudonyms, given_options, public_failure
from rig.exchange.export.staging import Staging, leftovers, staged, write_json
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.storage.location import Address, locate

_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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


def _listed(failures: Iterable[FailedEpisode]) -> str:
    return "".join(f"\n{failure.id}: {failure.reason}" for failure in failures)


def make_plan(folder: Address, selection: Selection, options: Options) -> Plan:
    """Reads only metadata, and refuses what cannot work before anything is written."""
    form = load_format(options.format).CAPABILITIES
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
        raise RigError(f"nothing to export from {folder}; {cause}{advice}{_listed(unreadable)}")
    if form.has_rows:
        layouts = joined_layouts(rows, options, form)
    else:
        layouts = [layout_of(row, options, form) for row in rows]
    people = (name for row in (*rows, *listing.episodes) for name in row.people)
    pseudonyms = None if options.real_names else Pseudonyms(people)
    return Plan(selection, options, selected, layouts, pseudonyms, unreadable)


def export_episode(job: EpisodeJob) -> ExportedEpisode:
    # Apart from other attempts: a worker that was given up may yet be writing.
    job = job._replace(folder=job.folder.with_suffix(f".{secrets.token_hex(4)}"))
    try:
        job.folder.mkdir()
        return _write_files(Episode(job.row.path, job.row.copies), job)
    except Exception as error:
        if getattr(error, "errno", None) not in _FULL_DISK:
            raise
        raise FatalError(
            "there is no room for the export; free some, or choose another --out"
        ) from None


def _write_files(episode: Episode, job: EpisodeJob) -> ExportedEpisode:
    record = provenance(episode, job.layout, job.pseudonyms)
    write_json(job.folder / PROVENANCE, record)
    counts = load_format(job.options.format).write_episode(episode, job)
    row, profile = job.row, episode.qa.profile if episode.qa else {}
    entry = EpisodeEntry(
        id=row.id,
        instruction=record.instruction,
        outcome=record.outcome,
        operator=record.attrs.operator,
        rig=row.rig,
        source=row.source,
        origin=row.origin,
        verdict=row.verdict,
        usable=row.status.usable,
        review=row.status.review,
        awaiting_review=row.status.awaiting_review,
        score=row.score,
        qa_profile=str(profile["name"]) if "name" in profile else None,
        duration_s=counts.rows / job.layout.rate_hz or row.kept_s,
        **asdict(counts),
    )
    files = {path.name: finish_file(path) for path in job.folder.iterdir()}
    return ExportedEpisode(job.folder, entry, profile, files)


def _summary(plan: Plan, episodes: list[EpisodeEntry], failed: list[FailedEpisode]) -> Summary:
    options, selected, layout = plan.options, plan.selected, plan.layouts[0]
    planned = zip(selected.usable, plan.layouts, strict=True)
    notes = [
        *(note for row, own in planned for note in stream_notes(row, own)),
        *episode_notes(episodes, plan.pseudonyms),
        *load_format(options.format).notes(episodes, plan.layouts),
    ]
    left_out = selected.counts()
    return Summary(
        format=options.format,
        exported=len(episodes),
        hours=sum(episode.duration_s for episode in episodes) / 3600,
        usable_hours=sum(episode.duration_s for episode in episodes if episode.usable) / 3600,
        left_out=dict(left_out),
        left_out_options={
            reason: OPTIONS_THAT_ADMIT[reason]
            for reason in left_out
            if reason in OPTIONS_THAT_ADMIT
        },
        left_out_text=selected.in_words(),
        awaiting_review=sum(episode.awaiting_review for episode in episodes),
        unchecked=sum(not episode.verdict for episode in episodes),
        layout=layout.summary() if layout.vectors else None,
        notes=list(dict.fromkeys(notes)),
        failed=sorted(failed),
        **asdict(total(episodes)),
    )


def merge(plan: Plan, results: Mapping[str, ExportedEpisode | Failed], staging: Staging) -> Summary:
    """Takes each episode's result by its id, numbers them without holes, and writes the rest."""
    episodes, failed = [], list(plan.unreadable)
    for row in plan.selected.usable:
        if isinstance(result := results[row.id], Failed):
            failed.append(FailedEpisode(row.id, result.reason))
        else:
            episodes.append(result)
    if not episodes:
        raise RigError(f"no episode could be exported{_listed(failed)}")
    for number, episode in enumerate(episodes):
        episode.entry.episode_index = number
        staging.adopt(episode, PROVENANCE, f"provenance/episode_{number:06d}.json")
    load_format(plan.options.format).merge(episodes, plan.layouts[0], staging)

    entries, real_names = [episode.entry for episode in episodes], plan.options.real_names
    summary = _summary(plan, entries, failed)
    profiles = {str(episode.profile): episode.profile for episode in episodes if episode.profile}
    manifest = Manifest(
        **asdict(summary),
        software=f"teleop-rig {version('teleop-rig')}",
        selection=given_options(plan.selection, real_names),
        pseudonyms=not real_names,
        qa_profiles=list(profiles.values()),
        episodes=entries,
        files=staging.finish_files(),
    )
    if not real_names:
        manifest.failed = list(map(public_failure, summary.failed))
    staging.write_manifest(manifest)
    return summary


def run_plan(plan: Plan, out: Path, workers: Workers, overwrite: bool = False) -> Summary:
    with staged(out, overwrite) as staging:
        # The longest first, so that no core is left alone with one at the end.
        jobs = sorted(plan.jobs(staging.work), key=lambda job: -job.row.kept_s)
        done = workers.map(export_episode, jobs, lambda job: (locate(job.row.path), staging.work))
        results = {job.row.id: result for job, result in zip(jobs, done, strict=True)}
        summary = merge(plan, results, staging)
    # These hold free text and paths, so the manifest lacks them.
    summary.notes += filter(None, [plan.selected.advice()])
    summary.notes += [
        f"{path} is an unfinished export; it can be removed" for path in leftovers(out)
    ]
    return summary
