"""Judges the batches of one task, each against the rest or against a baseline."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from msgspec import Struct

from rig.analysis.curation.comparison import LEAST_OF_A_BATCH, Comparison, Places
from rig.analysis.curation.divergent import Disagreements, Divergence
from rig.analysis.curation.harmful import Harm, harm
from rig.analysis.curation.landmarks import APPROACH, GRASP, PICTURE, START, landmarks
from rig.analysis.curation.narrow import Spread, spreads
from rig.quality.ranking.learning import Probe
from rig.quality.ranking.task import Task, evenly

BatchFlag = Literal["narrow", "divergent", "harmful"]
_MOST_PAIRED, _LEAST_PAIRED = 256, 8
_TO_VARY = {
    START: "start from other poses and placements",
    GRASP: "put the object in other places",
    APPROACH: "turn the object, or come at it from other sides",
    PICTURE: "change the layout, the objects or the light between takes",
}


class BatchFinding(Struct, frozen=True):
    flag: BatchFlag
    text: str
    remedy: str
    """What to collect next."""


class Batch(Struct, kw_only=True):
    name: str
    task: str | None = None
    episodes: int
    score: float | None = None
    """The median of its episodes'."""
    flags: list[BatchFlag] = []
    findings: list[BatchFinding] = []
    note: str | None = None
    """Why it was not judged."""
    spreads: list[Spread] = []
    divergence: Divergence | None = None
    harm: Harm | None = None


def _findings(batch: Batch) -> list[BatchFinding]:
    found = []
    for one in batch.spreads:
        if one.is_narrow:
            least = f", least in {', '.join(one.narrowest)}" if one.narrowest else ""
            text = f"its {one.of} spreads {one.ratio:.0%} as far as is usual{least}"
            found.append(BatchFinding("narrow", text, _TO_VARY[one.of]))
    if (parting := batch.divergence) and parting.is_divergent:
        text = (
            f"it acts otherwise in the same states: the paths part {parting.stage[0]:.0%} to "
            f"{parting.stage[1]:.0%} into the task, at about {parting.at_s} s"
        )
        remedy = "agree on one way for that part and collect more of it, or name each as a task"
        found.append(BatchFinding("divergent", text, remedy))
    if (effect := batch.harm) and effect.is_harmful:
        text = (
            f"with it, a probe policy's error on other episodes grows by {effect.change:.0%} "
            f"(95%: {effect.interval[0]:.0%} to {effect.interval[1]:.0%})"
        )
        remedy = "check its rig's calibration and timing, and train without it before adding more"
        found.append(BatchFinding("harmful", text, remedy))
    return found


def _paired(members: Mapping[str, Places], count: int) -> Places:
    """Returns the episodes to compare pair by pair: a share of them, with some of every batch."""
    chosen = [own[evenly(len(own), _LEAST_PAIRED)] for own in members.values()]
    large = [own for own in chosen if len(own) >= LEAST_OF_A_BATCH]
    return np.unique(np.concatenate([evenly(count, _MOST_PAIRED), *large]))


def judge_batches(
    task: Task, members: Mapping[str, Places], baseline: str | None = None
) -> list[Batch]:
    """`members` has the sorted places in the task of each batch's episodes."""
    batches, comparisons = [], {}
    for name, own in members.items():
        batches.append(batch := Batch(name=name, episodes=len(own)))
        others = np.setdiff1d(np.arange(len(task)), own)
        if baseline is not None:
            others = members.get(baseline, others[:0])
        if name == baseline:
            batch.note = "it is the baseline"
        elif (comparison := Comparison(own, others)).is_possible:
            comparisons[name] = comparison
        else:
            lacking = "it has" if len(own) < LEAST_OF_A_BATCH else "it is compared with"
            batch.note = f"too little data to judge: {lacking} under {LEAST_OF_A_BATCH} episodes"
    if comparisons:
        points, probe = landmarks(task), Probe(task)
        disagreements = Disagreements(task, _paired(members, len(task)))
        for batch in batches:
            if batch.name in comparisons:
                batch.spreads = spreads(points, comparisons[batch.name])
                batch.divergence = disagreements.divergence(comparisons[batch.name])
                batch.harm = harm(probe, comparisons[batch.name])
                batch.findings = _findings(batch)
                batch.flags = list(dict.fromkeys(finding.flag for finding in batch.findings))
    return batches
