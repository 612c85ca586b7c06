"""An export in three stages: `make_plan`, `export_episode` for each order, and `merge`."""

import errno
import json
import secrets
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

from rig.catalog.episode import Episode
from rig.catalog.listing import list_episodes
from rig.catalog.selection import Selected, Selection, select
from rig.errors import FatalError, RigError, import_extra
from rig.exchange.export.layout import Layout, common_layout, layout_of
from rig.exchange.export.options import FORMATS, Options
from rig.exchange.export.parts import PROVENANCE, Failure, Order, Part, finish_file
from rig.exchange.export.provenance import Pseudonyms, provenance
from rig.exchange.export.remarks import common_remarks
from rig.exchange.export.selection import Candidate, candidates_of
from rig.exchange.export.staging import Staging, check_destination, leftovers, staged
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.storage.location import Address, local, locate

_COUNTS = ("rows", "repeated_rows", "cut_steps", "messages", "copied_frames", "encoded_frames")
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class Plan:
    selection: Selection
    options: Options
    chosen: list[Candidate]
    layouts: list[Layout]
    selected: Selected
    pseudonyms: Pseudonyms | None
    unreadable: list[Failure] = field(default_factory=list)

    def orders(self, work: Path) -> list[Order]:
        return [
            Order(
                candidate.path,
                candidate.row.copies,
                work / str(number),
                self.options,
                layout,
                self.pseudonyms,
            )
            for number, (candidate, layout) in enumerate(
                zip(self.chosen, self.layouts, strict=True)
            )
        ]


def _writer(format_name: str) -> ModuleType:
    form = FORMATS[format_name]
    return import_extra(f"{__package__}.{form.module}", format_name, form.extra)


def _listed(failures: Iterable[Failure]) -> str:
    return "".join(f"\n{it.episode.name}: {it.reason}" for it in failures)


def make_plan(folder: Address, selection: Selection, options: Options) -> Plan:
    """Reads only metadata, and refuses what cannot work before anything is written."""
    _writer(options.format)
    listing = list_episodes(folder := locate(folder))
    unreadable = [Failure(locate(damage.path), damage.reason) for damage in listing.damaged]
    selected = select(listing.episodes, selection)
    if not (chosen := candidates_of(selected.usable)):
        cause = (
            f"left out: {selected.in_words()}"
            if selected.left_out
            else "it has no readable episode"
        )
        advice = f"\n{selected.advice()}" if selected.advice() else ""
        raise RigError(f"nothing to export from {folder}; {cause}{advice}{_listed(unreadable)}")
    if FORMATS[options.format].has_rows:
        layouts = [common_layout(chosen, options)] * len(chosen)
    else:
        layouts = [layout_of(candidate, options) for candidate in chosen]
    people = (name for row in (*selected.usable, *listing.episodes) for name in row.people)
    pseudonyms = None if options.real_names else Pseudonyms([*people, *selection.operator])
    return Plan(selection, options, chosen, layouts, selected, pseudonyms, unreadable)


def export_episode(order: Order) -> Part:
    # Apart from other attempts: a worker that was given up may yet be writing.
    order = order._replace(folder=order.folder.with_suffix(f".{secrets.token_hex(4)}"))
    try:
        order.folder.mkdir()
        return _write_part(Episode(order.episode, order.copies), order)
    except Exception as error:
        if getattr(error, "errno", None) not in _FULL_DISK:
            raise
        raise FatalError(
            "there is no room for the export; free some, or choose another --out"
        ) from None


def _write_part(episode: Episode, order: Order) -> Part:
    record = provenance(episode, order.layout, order.pseudonyms)
    (order.folder / PROVENANCE).write_text(json.dumps(record, indent=2) + "\n")
    counts = _writer(order.options.format).write_episode(episode, order)
    standing = episode.standing
    start_ns, stop_ns = standing.kept_ns
    qa = record["qa"] or {}
    kept_s = (stop_ns - start_ns) / 1e9
    facts = {
        **{key: record[key] for key in ("id", "instruction", "outcome")},
        **{key: record["attrs"].get(key) for key in ("operator", "rig", "source", "origin")},
        "verdict": episode.verdict,
        **{key: getattr(standing, key) for key in ("usable", "review", "awaiting_review")},
        "score": (qa.get("score") or {}).get("value"),
        "qa_profile": qa.get("profile"),
        "duration_s": counts["rows"] / order.layout.rate_hz if "rows" in counts else kept_s,
        **counts,
    }
    files = {path.name: finish_file(path) for path in order.folder.iterdir()}
    return Part(order.folder, facts, files)


def merge(plan: Plan, results: Iterable[Part | Failure], staging: Staging) -> dict[str, Any]:
    """Numbers the episodes without holes and writes the dataset's own files. Returns a summary."""
    parts, failures = [], list(plan.unreadable)
    for result in results:
        if isinstance(result, Part):
            parts.append(result)
        else:
            failures.append(result)
    if not parts:
        raise RigError(f"no episode could be exported{_listed(failures)}")
    parts.sort(key=lambda part: int(part.folder.stem))
    options, layout, writer = plan.options, plan.layouts[0], _writer(plan.options.format)
    writer.merge(parts, options, layout, staging)

    episodes, profiles = [], []
    for number, part in enumerate(parts):
        staging.adopt(part, PROVENANCE, f"provenance/episode_{number:06d}.json")
        facts = {"episode_index": number, **part.facts}
        if profile := facts["qa_profile"]:
            profiles += [profile] * (profile not in profiles)
            facts["qa_profile"] = profile.get("name")
        episodes.append(facts)
    summary = {
        "format": options.format,
        "exported": len(episodes),
        "hours": sum(it["duration_s"] for it in episodes) / 3600,
        "usable_hours": sum(it["duration_s"] for it in episodes if it["usable"]) / 3600,
        "left_out": dict(plan.selected.counts()),
        "left_out_text": plan.selected.in_words(),
        "awaiting_review": sum(it["awaiting_review"] for it in episodes),
        "unchecked": sum(not it["verdict"] for it in episodes),
        **{key: sum(it.get(key, 0) for it in episodes) for key in _COUNTS},
        "layout": layout.to_json() if FORMATS[options.format].has_rows else None,
        "notes": [
            *common_remarks(plan.chosen, plan.layouts, options, episodes, plan.pseudonyms),
            *filter(None, [plan.selected.advice()]),
            *writer.remarks(episodes, plan.layouts),
        ],
        "failed": [{"id": it.episode.name, "reason": it.reason} for it in sorted(failures)],
    }
    asked = {key: value for key, value in asdict(plan.selection).items() if value}
    asked |= {key: str(asked[key]) for key in ("since", "until") if key in asked}
    private = {"selection": asked, "failed": summary["failed"]}
    staging.write_manifest(
        summary
        | (plan.pseudonyms.hide(private) if plan.pseudonyms else private)
        | {"software": f"teleop-rig {version('teleop-rig')}", "pseudonyms": not options.real_names}
        | {"qa_profiles": profiles, "episodes": episodes}
    )
    return summary


def run_plan(plan: Plan, out: Path, workers: Workers, overwrite: bool = False) -> dict[str, Any]:
    out = local(out, "--out").resolve()
    check_destination(out, overwrite)
    with staged(out, overwrite) as staging:
        # The longest first, so that no core is left alone with one at the end.
        orders = sorted(
            plan.orders(staging.work), key=lambda it: -plan.chosen[int(it.folder.name)].kept_s
        )
        done = workers.map(export_episode, orders, lambda it: (it.episode, staging.work))
        results = [
            Failure(order.episode, it.reason) if isinstance(it, Failed) else it
            for order, it in zip(orders, done, strict=True)
        ]
        summary = merge(plan, results, staging)
    summary["notes"] += [
        f"{it} is an unfinished export; it can be removed" for it in leftovers(out)
    ]
    return {"path": str(out), **summary}
