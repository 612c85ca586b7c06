"""Chooses how the next scene is set up."""

import itertools
import math
import random
import zlib
from collections import Counter
from collections.abc import Sequence

from rig.config.operator import TaskSettings
from rig.daemon.operator.tally import CountedTake
from rig.episode.metadata import Prompt


def next_prompt(task: TaskSettings, usable: Sequence[CountedTake], seed: str) -> Prompt | None:
    """The prompt follows from the takes: a failed scene is asked again, and a restart keeps it."""
    if not (task.coverage or task.pose or task.recovery_share):
        return None
    chance = random.Random(f"{seed} {sum(zlib.crc32(take.id.encode()) for take in usable)}")
    filled = Counter(tuple(map(take.cell.get, task.coverage)) for take in usable)
    cells = list(itertools.product(*task.coverage.values()))
    least = min(filled[cell] for cell in cells)
    values = chance.choice([cell for cell in cells if filled[cell] == least])
    cell = dict(zip(task.coverage, values, strict=True))
    pose = {name: _within(*span, chance) for name, span in task.pose.items()}
    owed = task.recovery_share * (len(usable) + 1) - sum(take.recovery for take in usable)
    recovery = task.recovery_share > 0 and owed >= 0.5
    words = [f"{name} {value}" for name, value in cell.items()]
    words += [f"{name} {value:g}" for name, value in pose.items()]
    words += ["recovery take: begin from a mistake, and correct it"] * recovery
    text = ", ".join(words) or "the usual scene"
    return Prompt(cell, pose, recovery, text)


def _within(low: float, high: float, chance: random.Random) -> float:
    """Chooses among 10 to 100 round values, since a person places the object by hand."""
    digits = 1 - math.floor(math.log10(high - low))
    return min(high, max(low, round(chance.uniform(low, high), digits))) + 0.0  # never -0
