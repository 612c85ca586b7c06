"""Carries out a plan: `export_episode` for each episode, and then `merge`."""

import errno
import secrets
from collections.abc import Mapping
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import asdict

from rig.catalog.episode import Episode
from rig.catalog.selection import OPTIONS_THAT_ADMIT
from rig.errors import FatalError, RigError
from rig.exchange.export.card import CARD, dataset_card
from rig.exchange.export.earlier import SOFTWARE, EarlierExport, fingerprint
from rig.exchange.export.episode_job import PROVENANCE, EpisodeJob, ExportedEpisode, finish_file
from rig.exchange.export.formats import load_format
from rig.exchange.export.manifest import (
    EpisodeEntry,
    FailedEpisode,
    Manifest,
    Summary,
    failure_lines,
    total,
)
from rig.exchange.export.notes import episode_notes, lag_notes
from rig.exchange.export.plan import Plan
from rig.exchange.export.provenance import provenance
from rig.exchange.export.public import given_options, public_failure
from rig.exchange.export.rows import tasks_of
from rig.exchange.export.staging import Staging, leftovers, staged, write_json
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.storage import durable
from rig.storage.location import locate

_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _seconds(job: EpisodeJob) -> float:
    return (job.kept.stop_ns - job.kept.start_ns) / 1e9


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
    record = provenance(episode, job)
    write_json(job.folder / PROVENANCE, record)
    counts = load_format(job.options.format).write_episode(episode, job)
    row, profile = job.row, episode.qa.profile if episode.qa else {}
    entry = EpisodeEntry(
        id=row.id,
        correction=job.correction,
        instruction=record.instruction,
        tasks=[phase.name for phase in tasks_of(episode, job)],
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
        faults=sorted({fault.check for fault in row.faults}),
        corrected_lags_ms={
            name: stream.corrected_lag_ms
            for name, stream in record.streams.items()
            if stream.corrected_lag_ms is not UNSET
        },
        qa_profile=str(profile["name"]) if "name" in profile else None,
        duration_s=counts.rows / job.layout.rate_hz or _seconds(job),
        fingerprint=fingerprint(job),
        **asdict(counts),
    )
    files = {path.name: finish_file(path) for path in job.folder.iterdir()}
    return ExportedEpisode(job.folder, entry, [profile] if profile else [], files)


def _summary(plan: Plan, episodes: list[EpisodeEntry], failed: list[FailedEpisode]) -> Summary:
    options, selected, layout = plan.options, plan.selected, plan.layouts[0]
    notes = [
        *(note for own in plan.layouts for note in own.notes),
        *(lag_notes(episodes, plan.layouts) if options.correct_lag else ()),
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


def merge(
    plan: Plan,
    results: Mapping[str, ExportedEpisode | Failed],
    staging: Staging,
    edited_card: bytes | None = None,
) -> Summary:
    """Takes each job's result by its name, numbers them without holes, and writes the rest."""
    episodes, failed = [], list(plan.unreadable)
    for job in plan.jobs(staging.work):
        if isinstance(result := results[job.name], Failed):
            failed.append(
                FailedEpisode(job.row.id, result.reason + job.name.removeprefix(job.row.id))
            )
        else:
            episodes.append(result)
    if not episodes:
        raise RigError(f"no episode could be exported{failure_lines(failed)}")
    for number, episode in enumerate(episodes):
        episode.entry.episode_index = number
        staging.adopt(episode, PROVENANCE, f"provenance/episode_{number:06d}.json")
    load_format(plan.options.format).merge(episodes, plan.layouts[0], staging)

    entries, real_names = [episode.entry for episode in episodes], plan.options.real_names
    summary = _summary(plan, entries, failed)
    if load_format(plan.options.format).CAPABILITIES.has_card:
        staging.path(CARD).write_text(dataset_card(summary, entries, SOFTWARE), encoding="utf-8")
    profiles = {str(profile): profile for episode in episodes for profile in episode.profiles}
    manifest = Manifest(
        **asdict(summary),
        software=SOFTWARE,
        selection=given_options(plan.selection, real_names),
        treatment=plan.treatment,
        pseudonyms=not real_names,
        qa_profiles=list(profiles.values()),
        episodes=entries,
        files=staging.finish_files(),
    )
    if not real_names:
        manifest.failed = list(map(public_failure, summary.failed))
    if edited_card is not None:  # the manifest lists ours, so the next append sees the edit too
        durable.replace_file(staging.path(CARD), edited_card)
        summary.notes = [*summary.notes, f"{CARD} was edited, so it is kept, with its old figures"]
    staging.write_manifest(manifest)
    return summary


def run_plan(
    plan: Plan,
    out: Path,
    workers: Workers,
    overwrite: bool = False,
    earlier: EarlierExport | None = None,
) -> Summary:
    """Writes the export. With the `earlier` one in `out`, it does only what has changed since."""
    if earlier and not overwrite:
        earlier.require_same_kind(plan)
    with staged(out, overwrite or bool(earlier)) as staging:
        # The longest first, so that no core is left alone with one at the end.
        jobs = sorted(plan.jobs(staging.work), key=lambda job: -_seconds(job))
        reused = {job.name: found for job in jobs if earlier and (found := earlier.reuse(job))}
        jobs = [job for job in jobs if job.name not in reused]
        # Starting workers takes longer than appending a few episodes.
        done = workers.map(
            export_episode, jobs, lambda job: (locate(job.row.path), staging.work), bool(reused)
        )
        results = {job.name: result for job, result in zip(jobs, done, strict=True)}
        summary = merge(plan, results | reused, staging, earlier.edited_card() if earlier else None)
    if earlier:
        kept = {
            (result.entry.id, result.entry.correction)
            for result in (results | reused).values()
            if isinstance(result, ExportedEpisode)
        }
        summary.reused = len(reused)
        summary.removed = sum(
            (own.id, own.correction) not in kept for own in earlier.manifest.episodes
        )
    # These hold free text and paths, so the manifest lacks them.
    summary.notes += filter(None, [plan.selected.advice()])
    summary.notes += [
        f"{path} is an unfinished export; it can be removed" for path in leftovers(out)
    ]
    return summary
