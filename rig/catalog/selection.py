"""Chooses episodes, in the same way for every command and for `rig.Dataset`."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date
from functools import partial
from typing import Any, Self, get_args

from rig.catalog.row import CatalogRow, day_of, plain_text
from rig.catalog.status import PENDING, Exclusion
from rig.episode.labels import Outcome
from rig.episode.metadata import Source
from rig.episode.qa import Verdict
from rig.errors import RigError

SHORT_ID_CHARS = 8
BELOW_THE_BEST = "below the best share"
_OTHER_SPLIT, _VALIDATION_SHARE = "the other split", 0.1

_CHOICES = {"source": get_args(Source), "outcome": get_args(Outcome), "verdict": get_args(Verdict)}
_CHOICES |= {"split": ("train", "validation"), "split_by": ("episode", "operator", "scene")}
_CHOICES["predicted"] = _CHOICES["outcome"]
OPTIONS_THAT_ADMIT: dict[str, str] = {
    Exclusion.DISCARDED: "--all",
    Exclusion.REJECTED: "--all",
    Exclusion.INTERRUPTED: "--all",
    Exclusion.FAILURE: "--outcome failure",
    Exclusion.FAILED_CHECKS: "--verdict fail",
    Exclusion.ROLLOUT: "--source policy",
    Exclusion.UNREVIEWED: "--unreviewed",
    Exclusion.UNCHECKED: "--unreviewed, or `rig check --save`",
}


def _words(key: str, given: str | Iterable[str]) -> tuple[str, ...]:
    words = tuple(map(plain_text, [given] if isinstance(given, str) else given))
    if key in _CHOICES and (stray := [word for word in words if word not in _CHOICES[key]]):
        raise RigError(f"there is no {key} {stray[0]!r}; choose from {', '.join(_CHOICES[key])}")
    return words


def _word(key: str, given: str) -> str:
    return _words(key, str(given))[0]


def split_tag(text: str) -> tuple[str, str]:
    key, equals, value = map(str.strip, text.partition("="))
    if not (key and equals):
        raise RigError(f"{text!r} is no tag; give KEY=VALUE, such as checkpoint=80k")
    return key, value


def _tags(given: str | Iterable[str] | Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    return tuple(map(split_tag, _words("tag", given)))


def _day(given: str | date) -> str:
    try:
        text = given.strftime("%Y-%m-%d") if isinstance(given, date) else given.strip()
        found = re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)", text)
        return str(date(*map(int, filter(None, found.groups() if found else ()))))
    except TypeError, ValueError:
        raise RigError(f"{given!r} is no day; give YYYY-MM-DD, such as 2027-01-04") from None


def _share(given: str | float) -> float:
    number = str(given).strip().replace(",", ".")
    if re.fullmatch(r"\d*\.?\d+\s*%?", number):
        share = float(number.rstrip("%")) / (100 if number.endswith("%") else 1)
        if 0 < share <= 1:
            return share
    raise RigError(f"{given!r} is no share; give a share such as 50% or 0.5")


def _any_of(wanted: tuple[str, ...], *values: str | None) -> bool:
    return not wanted or any(plain_text(value) in wanted for value in values if value)


@dataclass(frozen=True)
class Selection:
    """An episode must match every field that is given, and any one of a field's values.

    The fields are named as the options are. Make one with `of`, which checks and normalises them.
    """

    id: tuple[str, ...] = ()
    task: tuple[str, ...] = ()
    operator: tuple[str, ...] = ()
    rig: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    outcome: tuple[str, ...] = ()
    predicted: tuple[str, ...] = ()
    verdict: tuple[str, ...] = ()
    mark: tuple[str, ...] = ()
    tag: tuple[tuple[str, str], ...] = ()
    since: str | None = None
    until: str | None = None
    best: float | None = None
    split: str | None = None
    split_by: str | None = None
    validation: float | None = None
    unreviewed: bool = False
    all: bool = False

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Takes values as users give them: one or several, in any letter case."""
        names = [field.name for field in fields(cls)]
        if stray := options.keys() - names:
            raise RigError(f"a selection has no {min(stray)!r}; choose from {', '.join(names)}")
        parsers: dict[str, Any] = {"tag": _tags, "since": _day, "until": _day, "best": _share}
        parsers |= {"unreviewed": bool, "all": bool, "validation": _share}
        parsers |= {key: partial(_word, key) for key in ("split", "split_by")}
        given: dict[str, Any] = {
            key: parsers[key](value) if key in parsers else _words(key, value)
            for key, value in options.items()
            if value is not None
        }
        if given.get("since", "0") > given.get("until", "9"):
            raise RigError("--since is later than --until")
        if given.keys() & {"split_by", "validation"} and "split" not in given:
            raise RigError("add --split train or --split validation, to say which side is wanted")
        return cls(**given)

    def misfit(self, row: CatalogRow) -> str | None:
        """Returns the first field that an episode does not match, as a reason to leave it out."""
        fits = {
            "id": _any_of(self.id, row.id, row.id[-SHORT_ID_CHARS:]),
            "task": _any_of(self.task, row.task, row.status.instruction),
            "operator": _any_of(self.operator, row.operator),
            "rig": _any_of(self.rig, row.rig),
            "source": _any_of(self.source, row.source),
            "date": self.covers(row.start_ns),
            "outcome": _any_of(self.outcome, row.status.outcome),
            "prediction": _any_of(self.predicted, row.status.likely_outcome),
            "verdict": _any_of(self.verdict, row.verdict),
            "mark": _any_of(self.mark, *row.marks),
            "tag": not self.tag or self._has_tags(row),
        }
        if reason := next((f"another {key}" for key, fit in fits.items() if not fit), None):
            return reason
        return _OTHER_SPLIT if self.split and self._split_of(row) != self.split else None

    def _split_of(self, row: CatalogRow) -> str:
        """An episode's side depends on nothing but itself, so new episodes move no old one."""
        tags = {plain_text(key): value for key, value in row.tags.items()}
        names = {"episode": row.id, "operator": row.operator, "scene": tags.get("scene", row.scene)}
        if not (name := names[key := self.split_by or "episode"]):
            if row.status.discarded:
                return "train"
            tag = "give it one with `rig label --set-tag scene=NAME`, or " if key == "scene" else ""
            raise RigError(f"{row.id} has no {key}", f"{tag}split by episode")
        draw = int.from_bytes(hashlib.sha256(plain_text(name).encode()).digest()[:8]) / 2**64
        return "validation" if draw < (self.validation or _VALIDATION_SHARE) else "train"

    def covers(self, t_ns: int) -> bool:
        if not (self.since or self.until):
            return True
        return (self.since or "0") <= (day_of(t_ns) or "") <= (self.until or "9")

    def _has_tags(self, row: CatalogRow) -> bool:
        own = {(plain_text(key), plain_text(value)) for key, value in row.tags.items()}
        return {key for key, _ in own.intersection(self.tag)} == {key for key, _ in self.tag}

    @property
    def admitted(self) -> set[Exclusion]:
        """The exclusions that this selection lifts. Whoever names a kind of episode wants it."""
        if self.all:
            return set(Exclusion) - {Exclusion.DAMAGED}
        asked = {
            Exclusion.FAILURE: "failure" in self.outcome + self.predicted,
            Exclusion.FAILED_CHECKS: "fail" in self.verdict,
            Exclusion.ROLLOUT: "policy" in self.source,
            Exclusion.UNREVIEWED: self.unreviewed or "review" in self.verdict,
            Exclusion.UNCHECKED: self.unreviewed,
        }
        return {exclusion for exclusion, wanted in asked.items() if wanted}


@dataclass(frozen=True)
class Selected:
    """What a selection makes of some episodes. Each list keeps their order."""

    matching: list[CatalogRow]
    """Those that match it, usable or not: what is listed, reported, checked and synced."""
    usable: list[CatalogRow]
    """Those of them that are trained on."""
    exclusions: dict[str, list[Exclusion]]
    """By the id of each that matches, those of its exclusions that the selection does not lift."""
    left_out: dict[str, str]
    """By id, the weightiest reason of each episode that is not in `usable`."""

    @property
    def pending(self) -> list[CatalogRow]:
        """Those that only a review or a check keeps from being usable."""
        return [
            row
            for row in self.matching
            if self.exclusions[row.id] and PENDING.issuperset(self.exclusions[row.id])
        ]

    @property
    def candidates(self) -> list[CatalogRow]:
        """Those that are scored against each other: usable or pending, whatever `best` says."""
        return [row for row in self.matching if PENDING.issuperset(self.exclusions[row.id])]

    def counts(self) -> Counter[str]:
        return Counter(map(str, self.left_out.values()))

    def in_words(self) -> str:
        """Returns each reason with its count, and the option that brings those episodes in."""
        parts = []
        for reason, count in self.counts().most_common():
            option = OPTIONS_THAT_ADMIT.get(reason)
            parts.append(f"{reason} ({count}{f'; {option}' if option else ''})")
        return ", ".join(parts)

    def advice(self) -> str | None:
        """Returns how to settle the waiting episodes at once, if most share a standing cause."""
        pending = self.pending
        causes = Counter(row.standing_cause for row in pending)
        cause, count = max(causes.items(), key=lambda item: item[1], default=(None, 0))
        if cause is None or (count < 2 and self.usable):
            return None
        first = next(row for row in pending if row.standing_cause == cause)
        fault = (first.status.flags or first.faults)[0]
        return (
            f"one cause holds back {count} of the episodes ({fault.text}: {fault.remedy}). If they "
            "are sound, `rig review DIR` accepts them at once with Shift+A, and "
            "`rig label DIR --unreviewed --accept` accepts all that wait"
        )


def _require_known(ids: tuple[str, ...], rows: Sequence[CatalogRow]) -> None:
    for wanted in ids:
        found = [row.id for row in rows if wanted in (row.id, row.id[-SHORT_ID_CHARS:])]
        if not found:
            raise RigError(
                f"there is no episode {wanted!r}; give a whole id from `rig ls`, or its last "
                f"{SHORT_ID_CHARS} characters"
            )
        if len(found) > 1:
            raise RigError(f"{wanted!r} may be {' or '.join(found)}; give the whole id")


def _below_the_best(selected: Selected, share: float) -> list[str]:
    """Returns their ids. Tasks that are too small to be curated go by their checks' score."""
    from rig.catalog.scores import scores_by_task  # a cached listing needs no NumPy

    usable = {row.id: row for row in selected.usable}
    tasks = scores_by_task(selected.candidates)
    others = {key: usable[key].score for key in usable.keys() - set().union(*tasks)}
    if unscored := sorted(key for key, score in others.items() if score is None):
        raise RigError(
            f"--best ranks by score, and {len(unscored)} of the episodes have none, such as "
            f"{unscored[0]}; run `rig check --save` on the folder first"
        )
    below = []
    groups: list[Mapping[str, float | None]] = [*tasks, others]
    for scores in groups:
        ranked = [key for key in usable if key in scores]
        ranked.sort(key=lambda key: (-(scores[key] or 0), usable[key].start_ns))
        below += ranked[math.ceil(round(len(ranked) * share, 6)) :]
    return below


def select(
    rows: Sequence[CatalogRow], selection: Selection, lifted: Iterable[Exclusion] = ()
) -> Selected:
    """Applies a selection to episodes that are each given once, as by `Listing.episodes`."""
    _require_known(selection.id, rows)
    filters, admitted = selection != Selection(), selection.admitted.union(lifted)
    left_out = {row.id: reason for row in rows if filters and (reason := selection.misfit(row))}
    matching = [row for row in rows if row.id not in left_out]
    exclusions = {
        row.id: [exclusion for exclusion in row.status.unusable if exclusion not in admitted]
        for row in matching
    }
    left_out |= {episode_id: found[0] for episode_id, found in exclusions.items() if found}
    if selection.split and not matching and _OTHER_SPLIT in left_out.values():
        raise RigError(
            f"no {selection.split_by or 'episode'} falls into the {selection.split} split",
            "give another share with --validation",
        )
    if selection.best:
        sound = [row for row in matching if row.id not in left_out]
        below = _below_the_best(Selected(matching, sound, exclusions, left_out), selection.best)
        left_out |= dict.fromkeys(below, BELOW_THE_BEST)
    usable = [row for row in matching if row.id not in left_out]
    return Selected(matching, usable, exclusions, left_out)
