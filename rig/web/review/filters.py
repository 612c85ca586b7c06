"""The page's filters, on the shared selection, and its search. Neither sees what is withheld."""

import re
from collections.abc import Container, Iterable
from dataclasses import replace
from pathlib import PurePath
from typing import Annotated, NamedTuple, get_args

from msgspec import Meta, Struct

from rig.catalog.row import CatalogRow, day_of, plain_text
from rig.catalog.selection import Selection
from rig.episode.labels import Outcome
from rig.episode.qa import Verdict
from rig.web.review.rows import state_words, withheld

_SELECTION = ("task", "operator", "rig", "source", "outcome", "verdict", "mark", "tag")
_STATES = ["usable", "not usable", "awaiting review", "not reviewed", "accepted", "rejected"]
_SYNONYMS = {
    "failure": "outcome failed",
    "success": "outcome succeeded successful",
    "pass": "passed",
}
# Each becomes one word, or "usable" would find what is not usable.
_PHRASES = {
    "not usable": "unusable",
    "not reviewed": "unreviewed",
    "not checked": "unchecked",
    "never checked": "unchecked",
}


class Filters(Struct):
    task: str | None = None
    operator: str | None = None
    rig: str | None = None
    source: str | None = None
    outcome: str | None = None
    verdict: str | None = None
    mark: str | None = None
    tag: str | None = None
    since: str | None = None
    until: str | None = None
    state: str | None = None
    search: Annotated[str, Meta(max_length=500)] = ""


class Matches(NamedTuple):
    rows: list[CatalogRow]
    withheld: int
    unknown_words: list[str]


def _searchable(*texts: str | None) -> str:
    text = plain_text(" ".join(filter(None, texts)))
    for phrase, word in _PHRASES.items():
        text = text.replace(phrase, word)
    return text


def _facts(row: CatalogRow) -> str:
    """Returns what is known of an episode without its labels."""
    dataset = "/".join(PurePath(row.imported_from or "").parts[-2:])
    return _searchable(
        *(row.id, day_of(row.start_ns), row.stated_task, row.operator, row.rig, row.robot),
        *(row.source, row.origin, dataset, row.scene, *row.cell.values(), *row.marks),
        *(f"{key}={value}" for key, value in row.tags.items()),
        *(f"verdict {row.verdict or 'not checked'}", _SYNONYMS.get(row.verdict or "")),
        *(finding.text for finding in row.findings),
        "the take was interrupted" if row.interrupted else None,
    )


def _states(row: CatalogRow) -> list[str]:
    awaiting = ["awaiting review"] * row.status.awaiting_review
    return [*state_words(row), *row.status.unusable, *awaiting]


def _opinions(row: CatalogRow) -> str:
    status = row.status
    return _searchable(
        *(status.task, status.instruction, *_states(row), _SYNONYMS.get(status.outcome or "")),
        *(phase.name for phase in status.phases),
        *(flag.text for flag in status.flags),
        *row.people,
        "flagged" if status.awaiting_review else None,
        None if status.grade is None else f"grade {status.grade:.0%}",
    )


def matching(rows: list[CatalogRow], filters: Filters, blind: Container[str]) -> Matches:
    """Returns the rows that pass the filters, and in which each word searched for begins a word."""
    names = (*_SELECTION, "since", "until")
    selection = Selection.of(**{name: getattr(filters, name) or None for name in names})
    if selection == Selection() and not (filters.state or filters.search):
        return Matches(rows, 0, [])
    # Only Latin script is matched from a word's beginning, since others may have no spaces.
    words = {
        word: re.compile(f"(?<![a-z0-9]){re.escape(word)}").search
        for typed in _searchable(filters.search).split()
        if (word := typed.strip("\"'“”„«».,;:()·"))
    }
    by_facts, found, hidden = replace(selection, outcome=()), [], []
    in_facts: set[str] = set()
    in_opinions: set[str] = set()
    for row in rows:
        is_blind = row.id in blind
        facts = _facts(row) if words else ""
        opinions = "withheld blind" if is_blind else _opinions(row) if words else ""
        absent = {word for word, search in words.items() if not search(facts)}
        missing = {word for word in absent if not words[word](opinions)}
        in_facts |= words.keys() - absent
        in_opinions |= absent - missing
        shown = withheld(row) if is_blind else row
        has_state = not filters.state or (not is_blind and filters.state in _states(row))
        if has_state and not missing and not selection.misfit(shown):
            found.append(row)
        elif is_blind and not by_facts.misfit(shown):
            hidden.append(missing)
    # A word that is no episode's fact may be in a withheld label. Whether it is must not show.
    withheld_count = sum(not missing & in_facts for missing in hidden)
    return Matches(found, withheld_count, [w for w in words if w not in in_facts | in_opinions])


def choices(rows: list[CatalogRow], blind: Container[str]) -> dict[str, list[str]]:
    values: dict[str, Iterable[str | None]] = {
        "task": {row.stated_task if row.id in blind else row.task for row in rows},
        "operator": {row.operator for row in rows},
        "rig": {row.rig for row in rows},
        "source": {row.source for row in rows},
        "mark": {mark for row in rows for mark in row.marks},
        "tag": {f"{key}={value}" for row in rows for key, value in row.tags.items()},
    }
    fixed = {"outcome": [*get_args(Outcome)], "verdict": [*get_args(Verdict)], "state": _STATES}
    return {name: sorted(filter(None, found)) for name, found in values.items()} | fixed
