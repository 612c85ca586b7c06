"""An export in three stages: `make_plan`, `export_episode` for each order, and `merge`.

The middle stage shares nothing but the file system, so any scheduler can run it.
"""

import errno
import json
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

from rig.episode.folder import find_episodes
from rig.episode.reader import Episode
from rig.errors import RigError
from rig.exchange.export.layout import Layout, common_layout, layout_of
from rig.exchange.export.options import FORMATS, Options, Selection
from rig.exchange.export.parts import PROVENANCE, Failure, Order, Part, finish_file
from rig.exchange.export.processes import in_processes
from rig.exchange.export.provenance import Pseudonyms, provenance
from rig.exchange.export.remarks import common_remarks
from rig.exchange.export.selection import Candidate, choose, in_words, survey
from rig.exchange.export.staging import Staging, check_destination, leftovers, staged
from rig.extras import import_extra

_COUNTS = ("rows", "repeated_rows", "cut_steps", "messages", "copied_frames", "encoded_frames")
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class Plan:
    selection: Selection
    options: Options
    chosen: list[Candidate]
    layouts: list[Layout]
    left_out: Counter[str]
    pseudonyms: Pseudonyms | None
    unreadable: list[Failure] = field(default_factory=list)

    def orders(self, work: Path) -> list[Order]:
        return [
            Order(candidate.path, work / str(number), self.options, layout, self.pseudonyms)
            for number, (candidate, layout) in enumerate(
                zip(self.chosen, self.layouts, strict=True)
            )
        ]


def _writer(format_name: str) -> ModuleType:
    form = FORMATS[format_name]
    return import_extra(f"{__package__}.{form.module}", format_name, form.extra)


def _failure(episode: Path, error: Exception) -> Failure:
    if getattr(error, "errno", None) in _FULL_DISK:  # no fault of this episode, and the next's too
        raise RigError("there is no room for the export; free some, or choose another --out")
    return Failure(episode, str(error) if isinstance(error, RigError | OSError) else repr(error))


def _listed(failures: Iterable[Failure]) -> str:
    return "".join(f"\n{it.episode.name}: {it.reason}" for it in failures)


def make_plan(folder: Path, selection: Selection, options: Options) -> Plan:
    """Reads only metadata, and refuses what cannot work before anything is written."""
    _writer(options.format)
    candidates, unreadable = [], []
    for path in find_episodes(folder):
        try:
            candidates.append(survey(path, selection))
        except Exception as error:  # whatever is wrong with one episode, the others go on
            unreadable.append(_failure(path, error))
    chosen, left_out = choose(candidates, selection.best_share)
    if not chosen:
        cause = f"left out: {in_words(left_out)}" if left_out else "it has no readable episode"
        hint = "; `rig ls` shows them, and --all adds the unusable" if left_out else ""
        raise RigError(f"nothing to export from {folder}; {cause}{hint}{_listed(unreadable)}")
    if FORMATS[options.format].has_rows:
        layouts = [common_layout(chosen, options)] * len(chosen)
    else:
        layouts = [layout_of(candidate, options) for candidate in chosen]
    people = (name for candidate in (*chosen, *candidates) for name in candidate.people)
    pseudonyms = None if options.real_names else Pseudonyms([*people, *selection.operator])
    return Plan(selection, options, chosen, layouts, left_out, pseudonyms, unreadable)


def export_episode(order: Order) -> Part | Failure:
    """Writes only in the order's folder, and may be run again. Raises only for a full disk."""
    try:
        episode = Episode(order.episode)
        order.folder.mkdir(parents=True, exist_ok=True)
        record = provenance(episode, order.layout, order.pseudonyms)
        (order.folder / PROVENANCE).write_text(json.dumps(record, indent=2) + "\n")
        counts = _writer(order.options.format).write_episode(episode, order)
        start_ns, stop_ns = episode.kept_ns
        qa = record["qa"] or {}
        kept_s = (stop_ns - start_ns) / 1e9
        facts = {
            **{key: record[key] for key in ("id", "instruction", "outcome")},
            **{key: record["attrs"].get(key) for key in ("operator", "rig", "source", "origin")},
            **{key: getattr(episode, key) for key in ("usable", "verdict", "review")},
            "score": (qa.get("score") or {}).get("value"),
            "qa_profile": qa.get("profile"),
            "duration_s": counts["rows"] / order.layout.rate_hz if "rows" in counts else kept_s,
            **counts,
        }
        files = {path.name: finish_file(path) for path in order.folder.iterdir()}
        return Part(order.folder, facts, files)
    except Exception as error:  # whatever is wrong with one episode, the others go on
        return _failure(order.episode, error)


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
    parts.sort(key=lambda part: int(part.folder.name))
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
        "left_out": dict(plan.left_out),
        "awaiting_review": sum(it["verdict"] == "review" and not it["review"] for it in episodes),
        "unchecked": sum(not it["verdict"] for it in episodes),
        **{key: sum(it.get(key, 0) for it in episodes) for key in _COUNTS},
        "layout": layout.to_json() if FORMATS[options.format].has_rows else None,
        "notes": [
            *common_remarks(plan.chosen, plan.layouts, options, episodes, plan.pseudonyms),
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


def run_plan(
    plan: Plan,
    out: Path,
    overwrite: bool = False,
    jobs: int | None = None,
    episode_done: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Runs all of a plan on this machine."""
    out = out.expanduser().resolve()
    check_destination(out, overwrite)
    with staged(out, overwrite) as staging:
        # The longest first, so that no core is left alone with one at the end.
        orders = sorted(
            plan.orders(staging.work), key=lambda it: -plan.chosen[int(it.folder.name)].kept_s
        )
        results = []
        with closing(in_processes(export_episode, orders, jobs)) as coming:
            for result in coming:
                results.append(result)
                episode_done()
        summary = merge(plan, results, staging)
    summary["notes"] += [
        f"{it} is an unfinished export; it can be removed" for it in leftovers(out)
    ]
    return {"path": str(out), **summary}
