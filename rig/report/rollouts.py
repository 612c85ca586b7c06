"""An evaluation of policies as tables and sentences, for `rig eval` and the report's page."""

from collections.abc import Iterator
from types import SimpleNamespace

from msgspec.structs import asdict

from rig.analysis.rollouts.comparison import Comparison
from rig.analysis.rollouts.evaluation import Evaluation
from rig.report.tables import COUNT, TWO_PLACES, Column, Table

_PERCENT = "{:.0%}".format
_MOST_SCENES, _MOST_COMPARISONS = 5, 10


def policies_table(evaluation: Evaluation) -> Table:
    columns = [
        Column("name", evaluation.by),
        Column("successes", "successes", COUNT),
        Column("trials", "trials", COUNT),
        Column("rate", "rate", _PERCENT),
        Column("interval", "95% interval", lambda ends: " to ".join(map(_PERCENT, ends))),
        Column("progress", "progress", _PERCENT),
        Column("time_to_success_s", "time to success", "{:.1f} s".format),
        Column("interventions_per_minute", "interventions/min", TWO_PLACES),
    ]
    return Table(f"Success without help, by {evaluation.by}", columns, evaluation.groups)


def scenes_table(evaluation: Evaluation) -> Table:
    """Has no rows if all trials were of one task and scene."""
    rows = [
        SimpleNamespace(asdict(scene), name=group.name)
        for group in evaluation.groups
        for scene in group.failing_scenes[:_MOST_SCENES]
        if scene.scene or scene.trials < group.trials
    ]
    columns = [Column("name", evaluation.by), Column("task", "task"), Column("scene", "scene")]
    counts = [Column("failures", "failures", COUNT), Column("trials", "trials", COUNT)]
    return Table("Where each fails most", columns + counts, rows)


def _verdict(comparison: Comparison) -> str:
    first, second = comparison.first, comparison.second
    if not comparison.pairs:
        return f"{first} and {second} have no trials of the same task and scene to compare."
    evidence = (
        f"in {comparison.pairs:,} pairs of trials, only {first} succeeded in "
        f"{comparison.only_first:,}, and only {second} in {comparison.only_second:,}"
    )
    if better := comparison.better:
        worse = second if better == first else first
        return f"{better} is better than {worse} (p = {comparison.p_value:.1g}): {evidence}."
    more = int(float(f"{comparison.more_trials:.2g}"))
    return (
        f"No difference is shown between {first} and {second}: {evidence}. "
        f"About {more:,} more trials of each would tell."
    )


def findings(evaluation: Evaluation) -> Iterator[str]:
    """Yields the comparisons, the clearest first, and what is in none of the figures."""
    if evaluation.best and len(evaluation.groups) > 2:
        yield f"{evaluation.best} is better than each of the others."
    ranked = sorted(evaluation.comparisons, key=lambda comparison: comparison.p_value)
    yield from map(_verdict, ranked[:_MOST_COMPARISONS])
    if more := len(ranked[_MOST_COMPARISONS:]):
        yield f"`rig eval --json` has the other {more:,} comparisons."
    for field, text in (
        ("without_outcome", "Without an outcome, so no trials until `rig review` gives one"),
        ("discarded", "Discarded, so no trials"),
    ):
        groups = [(group.name, getattr(group, field)) for group in evaluation.groups]
        if counts := [f"{count:,} of {name}" for name, count in groups if count]:
            yield f"{text}: {', '.join(counts)}."
    if evaluation.untagged:
        yield f"Rollouts without the tag {evaluation.by}: {evaluation.untagged:,}."
