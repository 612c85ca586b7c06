"""What `rig eval --json` prints: each policy's figures, and how they compare."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from rig.analysis.rollouts.comparison import Comparison, best_of, compare
from rig.analysis.rollouts.sequential import ERROR_RATE
from rig.analysis.rollouts.trials import (
    POLICY_TAG,
    Trial,
    progress_of,
    scene_of,
    tag_of,
    trial_of,
)
from rig.catalog.row import CatalogRow, plain_text
from rig.errors import RigError

USUAL_TAGS = (POLICY_TAG, "checkpoint", "model")
MAX_POLICIES = 100


class SceneResult(Struct, frozen=True):
    task: str | None
    scene: str | None
    failures: int
    trials: int


class PolicyResult(Struct, frozen=True):
    name: str
    successes: int
    """Those without an intervention."""
    trials: int
    rate: float | None
    interval: tuple[float, float]
    progress: float | None
    """The mean share of the task that the policy did by itself."""
    time_to_success_s: float | None
    """The median."""
    interventions: int
    interventions_per_minute: float | None
    failing_scenes: list[SceneResult]
    """The worst first."""
    discarded: int
    without_outcome: int
    """Neither these nor the discarded rollouts are trials."""


class Evaluation(Struct, frozen=True):
    by: str
    groups: list[PolicyResult]
    comparisons: list[Comparison]
    best: str | None
    untagged: int
    """The rollouts without the tag, which are in no group."""


def exact_interval(successes: int, trials: int) -> tuple[float, float]:
    """Returns Clopper and Pearson's interval. Unlike Wilson's, it covers 95% at every rate."""
    from scipy.special import betaincinv  # a report without rollouts need not load it

    failures = trials - successes
    low = betaincinv(successes, failures + 1, ERROR_RATE / 2) if successes else 0
    high = betaincinv(successes + 1, failures, 1 - ERROR_RATE / 2) if failures else 1
    return float(low), float(high)


def _failing_scenes(judged: list[tuple[CatalogRow, Trial]]) -> list[SceneResult]:
    tried = Counter((row.task, scene_of(row)) for row, _ in judged)
    failed = Counter((row.task, scene_of(row)) for row, trial in judged if not trial.success)
    scenes = [SceneResult(*where, failures, tried[where]) for where, failures in failed.items()]
    return sorted(scenes, key=lambda scene: (-scene.failures / scene.trials, -scene.failures))


def _result(name: str, rows: list[CatalogRow]) -> PolicyResult:
    judged = [(row, trial) for row in rows if (trial := trial_of(row))]
    times_s = [row.kept_s for row, trial in judged if trial.success]
    interventions = sum(len(row.status.interventions) for row, _ in judged)
    minutes = sum(row.kept_s for row, _ in judged) / 60
    discarded = sum(row.status.discarded for row in rows)
    return PolicyResult(
        name,
        successes=len(times_s),
        trials=len(judged),
        rate=len(times_s) / len(judged) if judged else None,
        interval=exact_interval(len(times_s), len(judged)),
        progress=statistics.fmean(progress_of(*pair) for pair in judged) if judged else None,
        time_to_success_s=statistics.median(times_s) if times_s else None,
        interventions=interventions,
        interventions_per_minute=interventions / minutes if minutes else None,
        failing_scenes=_failing_scenes(judged),
        discarded=discarded,
        without_outcome=len(rows) - len(judged) - discarded,
    )


def _natural_order(name: str) -> list[tuple[int, str]]:
    """Puts 80k before 100k."""
    parts = re.split(r"0*([0-9]+)", name)
    return [(len(part) * (number % 2), part) for number, part in enumerate(parts)]


def policy_tags(rollouts: Sequence[CatalogRow]) -> list[str]:
    """Returns those of the usual tags for a policy's name that some rollout has."""
    keys = {plain_text(key) for row in rollouts for key in row.tags}
    return [key for key in USUAL_TAGS if key in keys]


def evaluate(rollouts: Sequence[CatalogRow], by: str) -> Evaluation:
    """Groups rollouts, which come oldest first, by a tag's value in any letter case."""
    by, spellings, groups = plain_text(by), dict[str, str](), defaultdict(list)
    for row in rollouts:
        if name := tag_of(row, by):
            groups[spellings.setdefault(plain_text(name), name)].append(row)
    if len(groups) > MAX_POLICIES:
        raise RigError(
            f"the tag {by!r} has {len(groups)} values, and at most {MAX_POLICIES} are compared",
            "choose some with --tag or --since",
        )
    names = sorted(groups, key=_natural_order)
    comparisons = compare({name: list(filter(None, map(trial_of, groups[name]))) for name in names})
    return Evaluation(
        by,
        [_result(name, groups[name]) for name in names],
        comparisons,
        best_of(names, comparisons),
        untagged=len(rollouts) - sum(map(len, groups.values())),
    )


def evaluations(rows: Sequence[CatalogRow]) -> list[Evaluation]:
    """Evaluates the rollouts among some episodes by each usual tag, of its newest values."""
    rollouts, found = [row for row in rows if row.source == "policy"], []
    for key in policy_tags(rollouts):
        names = [plain_text(tag_of(row, key) or "") for row in rollouts]
        newest = list(dict.fromkeys(reversed(names)))[:MAX_POLICIES]
        own = [row for row, name in zip(rollouts, names, strict=True) if name in newest]
        found.append(evaluate(own, key))
    return found
