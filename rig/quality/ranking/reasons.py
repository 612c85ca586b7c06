"""What is wrong with an episode, beside the others of its task.

A measure earns a reason once it is both far outside the task's own spread and beyond a floor in
its own unit, since a very even set of episodes has next to no spread.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from rig.quality.ranking import measures
from rig.quality.ranking.task import Task, spread
from rig.quality.series import Floats

ReasonKind = Literal[
    "late", "jerky", "hesitant", "cut short", "detour", "unlike the task", "near duplicate"
]
REMEDIES: dict[ReasonKind, str] = {
    "late": "check that rig's clock and command stream before recording more",
    "jerky": "check the leader arm and its cable, or give the operator a rest",
    "hesitant": "let the operator practise that part, then record it in one flow",
    "cut short": "record until the task is done, and mark failures as such",
    "detour": "mark it as a recovery if it is one; otherwise record it again",
    "unlike the task": "correct its instruction, or collect enough of this way to learn from",
    "near duplicate": "discard the copy, and vary the scene between takes",
}
OF_RARE_EPISODES: tuple[ReasonKind, ...] = ("cut short", "detour", "unlike the task")
"""The reasons that a recovery or a rare scene would earn by its nature."""


class Reason(Struct, frozen=True):
    kind: ReasonKind
    text: str


class Fault(NamedTuple):
    kind: ReasonKind
    severity: Floats
    """For each episode; from 1 on, it is a reason."""
    text: Callable[[int], str]
    harmless: float = 0.5
    """The severity up to which it costs no score."""


def _severity(values: Floats, spreads: float, floor: float) -> Floats:
    return np.asarray((values - np.median(values)) / max(spreads * float(spread(values)), floor))


def _late(task: Task) -> Iterator[Fault]:
    lags_s = measures.lags_s(task)
    if 2 * (is_known := np.isfinite(lags_s)).sum() <= len(task):
        return
    off_s = np.nan_to_num(np.median(lags_s[is_known]) - lags_s)

    def text(episode: int) -> str:
        side = "later" if off_s[episode] > 0 else "earlier"
        return f"against its motion, its actions are {abs(off_s[episode]) * 1e3:.0f} ms {side}"

    yield Fault("late", np.abs(off_s) / max(5 * float(spread(off_s[is_known])), 0.06), text)


def _jerky(task: Task) -> Fault:
    sizes = measures.roughness(task) + 0.005  # below this, nobody would see it
    ratios = sizes / np.median(sizes)
    return Fault(
        "jerky",
        _severity(np.log(sizes), 4, np.log(1.8)),
        lambda episode: f"its actions have {ratios[episode]:.1f} times the usual jerk",
    )


def _hesitant(task: Task) -> Fault:
    pauses = measures.pauses(task)
    totals_s = np.array([own.total_s for own in pauses])

    def text(episode: int) -> str:
        from_s, to_s = (task.seconds(episode, step) for step in pauses[episode].longest)
        return (
            f"it stands still for {totals_s[episode]:.1f} s on the way, longest at "
            f"{from_s}-{to_s} s; {np.median(totals_s):.1f} s is usual"
        )

    floor_s = max(2.8, 0.1 * float(np.median(task.durations_s)))
    return Fault("hesitant", _severity(totals_s, 4, floor_s), text, harmless=0.35)


def _unfinished(task: Task) -> Iterator[Fault]:
    odds, usual_s = measures.unfinished(task), np.median(task.durations_s)
    severity = (odds - np.median(odds)) / max(2.5 - float(np.median(odds)), 3)
    is_short = task.durations_s < usual_s
    yield Fault(
        "cut short",
        severity * is_short,
        lambda episode: (
            f"it stops after {task.durations_s[episode]:.1f} s of motion, before the point where "
            f"the others end; {usual_s:.1f} s is usual"
        ),
        harmless=0.3,
    )
    elsewhere = severity * ~is_short
    yield Fault("unlike the task", elsewhere, lambda _: "it ends where others do not", harmless=0.4)


def _detour(task: Task) -> Fault:
    lengths = measures.path_lengths(task)
    ratios = lengths / np.median(lengths)
    return Fault(
        "detour",
        _severity(measures.detours(task), 3.5, np.log(1.35)),
        lambda episode: f"its path is {ratios[episode]:.1f} times as long as usual",
    )


def _unlike(task: Task) -> Fault:
    costs = measures.strangeness(task)
    ratios = costs / max(float(np.median(costs)), 1e-3)
    return Fault(
        "unlike the task",
        _severity(costs, 4, 0.9),
        lambda episode: (
            f"its path differs from the others' {ratios[episode]:.1f} times as much as is usual"
        ),
        harmless=0.25,
    )


def _duplicate(task: Task, names: Sequence[str]) -> Fault:
    twins = measures.twins(task)
    return Fault(
        "near duplicate",
        np.isin(np.arange(len(task)), list(twins)).astype(float),
        lambda episode: f"it repeats the motion of {names[twins[episode]]}",
    )


def faults(task: Task, names: Sequence[str]) -> list[Fault]:
    others = _jerky(task), _hesitant(task), _detour(task), _unlike(task), _duplicate(task, names)
    return [*_late(task), *_unfinished(task), *others]
