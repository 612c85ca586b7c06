"""Curates some episodes, a task at a time. `Curation` is what `rig curate --json` prints."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rig.analysis.curation.batches import Batch, judge_batches
from rig.analysis.curation.comparison import Places
from rig.analysis.curation.episodes import KEYS, Facts, Gathered
from rig.analysis.curation.maps import Map, maps
from rig.catalog.row import plain_text
from rig.catalog.selection import SHORT_ID_CHARS, split_tag
from rig.errors import RigError
from rig.quality.ranking.rank import LEAST_TRUSTED, Demonstration, RankedTask, rank_by_task
from rig.quality.ranking.reasons import Reason, ReasonKind

UNNAMED = "(none)"


class ScoredEpisode(Struct):
    id: str
    task: str | None
    group: str | None
    score: float | None = None
    reasons: list[ReasonKind] = []
    findings: list[Reason] = []
    merits: dict[str, float] = {}
    rare: bool = False
    weakness: str | None = None


class TaskSummary(Struct):
    name: str | None
    episodes: int
    trusted: int
    note: str | None
    """Why it was not judged."""


class Curation(Struct):
    by: str | None
    baseline: str | None
    tasks: list[TaskSummary] = []
    episodes: list[ScoredEpisode] = []
    """By task, the worst first."""
    groups: list[Batch] = []
    unread: list[str] = []


class CuratedTask(NamedTuple):
    """One task's part of a `Curation`, with what a page draws."""

    summary: TaskSummary
    episodes: list[ScoredEpisode]
    groups: list[Batch]
    maps: dict[str, Map]


def _value(facts: Facts, key: str) -> str | None:
    if key in KEYS:
        return facts.keys[key]
    wanted = key.removeprefix("tag:").removeprefix("tag.")
    return next((value for tag, value in facts.tags.items() if plain_text(tag) == wanted), None)


def _batch_names(gathered: Gathered, key: str) -> dict[str, str]:
    """Returns them by id. Names that differ only in case or spacing are one."""
    spellings: dict[str, str] = {}
    names = {id_: _value(facts, key) or UNNAMED for id_, facts in gathered.facts.items()}
    return {id_: spellings.setdefault(plain_text(name), name) for id_, name in names.items()}


def batch_key(gathered: Gathered, given: str | None) -> str | None:
    """By default it is the first key by which the episodes differ."""
    if given is None:
        keys = ("operator", "rig", "source", "day")
        found = (key for key in keys if len(set(_batch_names(gathered, key).values())) > 1)
        key = next(found, None)
        # The operators of a delivery are only its datasets.
        is_by_source = key and _batch_names(gathered, key) == _batch_names(gathered, "source")
        return "source" if is_by_source else key
    tags = sorted({plain_text(tag) for facts in gathered.facts.values() for tag in facts.tags})
    key = plain_text(given)
    if key == "tag" and key not in tags and len(tags) == 1:
        return tags[0]
    if key not in KEYS and not any(_value(facts, key) for facts in gathered.facts.values()):
        choices = ", ".join([*KEYS, *tags])
        raise RigError(f"no episode has the tag {given!r}", f"give --by one of {choices}")
    return key


def _with_trusted(gathered: Gathered, conditions: Sequence[str]) -> list[Demonstration]:
    """As in a selection, an episode must meet every key, and any one of a key's values."""
    wanted = defaultdict(set)
    for condition in conditions:
        key, value = map(plain_text, split_tag(condition))
        wanted[key].add(value)

    def values(name: str, key: str) -> set[str]:
        facts = gathered.facts[name]
        own = {"id": [name, name[-SHORT_ID_CHARS:]], "mark": facts.marks}
        return set(map(plain_text, own.get(key, [_value(facts, key) or ""])))

    demonstrations = [
        one._replace(is_trusted=all(values(one.name, key) & wanted[key] for key in wanted))
        for one in gathered.demonstrations
    ]
    if (count := sum(one.is_trusted for one in demonstrations)) < LEAST_TRUSTED:
        raise RigError(
            f"--trusted matches {count} of the episodes, and it takes {LEAST_TRUSTED}",
            f"its keys are id, mark, {', '.join(KEYS)} and those of tags",
        )
    return demonstrations


def _baseline(names: dict[str, str], given: str | None) -> str | None:
    known = {plain_text(name): name for name in names.values()}
    if given is not None and plain_text(given) not in known:
        remedy = f"choose from {', '.join(known.values()):.300}" if known else "add --by KEY"
        raise RigError(f"there is no batch {given!r}", remedy)
    return given and known[plain_text(given)]


def _curated(
    ranked: RankedTask, name: str | None, names: dict[str, str], baseline: str | None, draw: bool
) -> CuratedTask:
    own, task, ranks, note = ranked
    summary = TaskSummary(name, len(own), sum(one.is_trusted for one in own), note)
    episodes = [ScoredEpisode(one.name, name, names.get(one.name)) for one in own]
    of_episodes = np.array([episode.group or UNNAMED for episode in episodes], object)
    members: dict[str, Places] = {
        batch: np.flatnonzero(of_episodes == batch) for batch in sorted(set(of_episodes))
    }
    if task is None:
        counts = Counter(of_episodes if names else ()).items()
        groups = [Batch(name=batch, task=name, episodes=n, note=note) for batch, n in counts]
        return CuratedTask(summary, episodes, groups, {})
    for episode, rank in zip(episodes, ranks, strict=True):
        episode.score, episode.merits, episode.rare = rank.score, rank.merits, rank.is_rare
        episode.findings, episode.weakness = rank.reasons, rank.weakness
        episode.reasons = list(dict.fromkeys(reason.kind for reason in rank.reasons))
    groups = judge_batches(task, members, baseline) if names else []
    for batch in groups:
        scores = [ranks[place].score for place in members[batch.name]]
        batch.task, batch.score = name, round(float(np.median(scores)), 3)
    # Of equals the later is the worse, as for --best.
    episodes = sorted(episodes, key=lambda episode: -(episode.score or 0))[::-1]
    parts_at = {
        batch.name: sum(batch.divergence.stage) / 2
        for batch in groups
        if batch.divergence and batch.divergence.is_divergent
    }
    return CuratedTask(summary, episodes, groups, maps(task, members, parts_at) if draw else {})


def curate(
    gathered: Gathered,
    by: str | None = None,
    baseline: str | None = None,
    trusted: Sequence[str] = (),
    draw: bool = False,
) -> tuple[Curation, list[CuratedTask]]:
    """`trusted` has conditions KEY=VALUE, in place of the episodes that reviewers accepted."""
    by = batch_key(gathered, by)
    names = _batch_names(gathered, by) if by else {}
    curation, tasks = Curation(by, _baseline(names, baseline), unread=gathered.unread), []
    demonstrations = _with_trusted(gathered, trusted) if trusted else gathered.demonstrations
    for ranked in rank_by_task(demonstrations):
        name = gathered.facts[ranked.demonstrations[0].name].task
        tasks.append(task := _curated(ranked, name, names, curation.baseline, draw))
        curation.tasks.append(task.summary)
        curation.episodes += task.episodes
        curation.groups += task.groups
    return curation, tasks
