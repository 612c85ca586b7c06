"""Chooses the episodes of an export, and says why each of the others stays out."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any

from rig.catalog.listing import CatalogRow, catalogue
from rig.catalog.row import plain_text
from rig.errors import RigError
from rig.exchange.export.options import Selection
from rig.exchange.export.parts import Failure
from rig.storage.location import Address, Location, locate
from rig.streams import StreamSpec


@dataclass(frozen=True)
class Candidate:
    """All that planning needs of an episode."""

    path: Location
    id: str
    start_ns: int
    kept_s: float
    left_out: str | None
    score: float | None
    people: tuple[str, ...]
    rig: str | None
    robot: str | None
    rate_hz: float
    reference: str | None
    specs: dict[str, StreamSpec]


def _matches(wanted: tuple[str, ...], *values: Any) -> bool:
    return not wanted or bool({*map(plain_text, wanted)} & {plain_text(it) for it in values if it})


def _why_unusable(entry: CatalogRow, selection: Selection) -> str | None:
    # Whoever selects failures by name wants them.
    wanted = {
        "outcome is failure": "failure" in selection.outcome,
        "verdict is fail": "fail" in selection.verdict,
    }
    reasons = () if selection.unusable_too else entry.standing.unusable
    return next((reason for reason in reasons if not wanted.get(reason)), None)


def _why_left_out(entry: CatalogRow, selection: Selection) -> str | None:
    day = date.fromtimestamp(entry.start_ns // 10**9)
    fits = {
        "task": _matches(selection.task, entry.task, entry.standing.instruction),
        "operator": _matches(selection.operator, entry.operator),
        "rig": _matches(selection.rig, entry.rig),
        "source": _matches(selection.source, entry.source),
        "date": (selection.since or day) <= day <= (selection.until or day),
        "outcome": _matches(selection.outcome, entry.standing.outcome),
        "verdict": _matches(selection.verdict, entry.verdict),
    }
    misfit = next((f"another {key}" for key, fit in fits.items() if not fit), None)
    return misfit or _why_unusable(entry, selection)


@lru_cache(maxsize=64)
def _specs(streams_json: str) -> dict[str, StreamSpec]:
    return {name: StreamSpec(**it["spec"]) for name, it in json.loads(streams_json).items()}


def _candidate(entry: CatalogRow, left_out: str | None) -> Candidate:
    return Candidate(
        path=locate(entry.path),
        id=entry.id,
        start_ns=entry.start_ns,
        kept_s=entry.kept_s,
        left_out=left_out,
        score=entry.score,
        people=tuple(entry.people),
        rig=entry.rig,
        robot=entry.robot,
        rate_hz=entry.rate_hz,
        reference=entry.reference,
        specs={} if left_out else dict(_specs(entry.streams_json)),
    )


def survey_folder(folder: Address, selection: Selection) -> tuple[list[Candidate], list[Failure]]:
    """Every episode of a folder, from the catalogue, and those that cannot be read."""
    listing = catalogue(folder)
    unreadable = [Failure(locate(it.path), it.reason) for it in listing.damaged]
    reasons = {entry.path: _why_left_out(entry, selection) for entry in listing.distinct()}
    found = [_candidate(it, reasons.get(it.path, "a second copy")) for it in listing.entries]
    return found, unreadable


def choose(
    candidates: list[Candidate], best_share: float | None
) -> tuple[list[Candidate], Counter[str]]:
    """The episodes to export, oldest first, and how many stay out for each reason."""
    left_out = Counter(it.left_out for it in candidates if it.left_out)
    chosen = [it for it in candidates if not it.left_out]
    if best_share is not None:
        if unscored := [it for it in chosen if it.score is None]:
            raise RigError(
                f"--best ranks by score, and {len(unscored)} of the episodes have none, such as "
                f"{unscored[0].id}; run `rig check --save` on the folder first"
            )
        chosen.sort(key=lambda it: (-(it.score or 0), it.start_ns))
        count = math.ceil(round(len(chosen) * best_share, 6))
        left_out["below the best share"] = len(chosen) - count
        chosen = chosen[:count]
    return sorted(chosen, key=lambda it: (it.start_ns, it.id)), +left_out


def in_words(left_out: Counter[str]) -> str:
    return ", ".join(f"{reason} ({count})" for reason, count in left_out.most_common())
