"""Chooses the episodes of an export, and says why each of the others stays out."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rig.episode.reader import Episode
from rig.errors import RigError
from rig.exchange.export.options import Selection
from rig.streams import StreamSpec


@dataclass(frozen=True)
class Candidate:
    """All that planning needs of an episode."""

    path: Path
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
    def plain(text: Any) -> str:
        return " ".join(str(text).casefold().split())

    return not wanted or bool({*map(plain, wanted)} & {plain(it) for it in values if it})


def _why_unusable(episode: Episode, selection: Selection) -> str | None:
    if episode.usable or selection.unusable_too:
        return None
    reasons = {
        "discarded": episode.discarded,
        "rejected in review": episode.review == "reject",
        "interrupted": episode.interrupted,
        # Whoever selects failures by name wants them.
        "outcome is failure": episode.outcome == "failure" and "failure" not in selection.outcome,
        "verdict is fail": episode.verdict == "fail" and "fail" not in selection.verdict,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _why_left_out(episode: Episode, selection: Selection) -> str | None:
    attrs = episode.attrs
    day = datetime.fromtimestamp(attrs["start_ns"] // 10**9, UTC).date()
    fits = {
        "task": _matches(selection.task, attrs.get("task"), episode.instruction),
        "operator": _matches(selection.operator, attrs.get("operator")),
        "rig": _matches(selection.rig, attrs.get("rig")),
        "source": _matches(selection.source, attrs.get("source")),
        "date": (selection.since or day) <= day <= (selection.until or day),
        "outcome": _matches(selection.outcome, episode.outcome),
        "verdict": _matches(selection.verdict, episode.verdict),
    }
    misfit = next((f"another {key}" for key, fit in fits.items() if not fit), None)
    return misfit or _why_unusable(episode, selection)


def survey(path: Path, selection: Selection) -> Candidate:
    """Reads an episode's metadata, and none of its samples."""
    episode = Episode(path)
    attrs, (start_ns, stop_ns) = episode.attrs, episode.kept_ns
    left_out = _why_left_out(episode, selection)
    people = [attrs.get("operator"), *(label["by"] for label in episode.labels)]
    return Candidate(
        path=path,
        id=episode.id,
        start_ns=attrs["start_ns"],
        kept_s=(stop_ns - start_ns) / 1e9,
        left_out=left_out,
        score=(episode.qa.get("score") or {}).get("value"),
        people=tuple(dict.fromkeys(filter(None, people))),
        rig=attrs.get("rig"),
        robot=attrs.get("robot"),
        rate_hz=attrs["rate_hz"],
        reference=attrs["reference"],
        specs={} if left_out else {name: it.spec for name, it in episode.streams.items()},
    )


def choose(
    candidates: list[Candidate], best_share: float | None
) -> tuple[list[Candidate], Counter[str]]:
    """The episodes to export, oldest first, and how many stay out for each reason."""
    left_out: Counter[str] = Counter()
    chosen, seen = [], set()
    # Copies of an episode may differ in their labels; one that rules it out counts.
    for candidate in sorted(candidates, key=lambda it: it.left_out is None):
        if reason := "a second copy" if candidate.id in seen else candidate.left_out:
            left_out[reason] += 1
        else:
            chosen.append(candidate)
        seen.add(candidate.id)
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
