"""How often batches of 10 are flagged: python -m tools.curation.batches [--tuning]"""

import sys
from collections import Counter
from functools import cache

import numpy as np

from rig.analysis.curation.batches import judge_batches
from rig.analysis.curation.landmarks import GRASP, START, landmarks
from rig.quality.ranking.task import Task
from tools.curation.data import load, routes

SIZE = 10


@cache
def task_of(name):
    return Task(load(name).trajectories())


def judged(task, batches):
    """Judges each against the rest."""
    return judge_batches(task, {str(number): np.sort(own) for number, own in enumerate(batches)})


def at_random(name, random, count):
    task = task_of(name)
    return judged(task, [random.choice(len(task), SIZE, replace=False) for _ in range(count)])


def consecutive(name):
    places = np.arange(len(task := task_of(name)))
    return judged(task, places[: len(task) // SIZE * SIZE].reshape(-1, SIZE))


def narrowed(name, landmark, random, count):
    """Draws each batch from the quarter of the episodes that is nearest to one of them."""
    task = task_of(name)
    episodes, points, _ = landmarks(task)[landmark]
    if landmark == START:  # by the recorded values, each in its own spread
        points = np.array([state[0] for state, _ in load(name).episodes])
        points = points / points.std(axis=0)
    batches = []
    for centre in random.choice(points, count):
        nearest = np.argsort(np.linalg.norm(points - centre, axis=1))[: len(points) // 4]
        batches.append(episodes[random.choice(nearest, SIZE, replace=False)])
    return judged(task, batches)


def other_route(random, rows, in_file_order):
    """The batch shares its gaps in the first rows of obstacles, and the rest never takes them."""
    gaps = routes()[:, :rows]
    is_own = (gaps == random.choice(gaps)).all(axis=1)
    rest = np.flatnonzero(~is_own)
    places = [*(rest if in_file_order else random.permutation(rest))]
    places += [*random.choice(np.flatnonzero(is_own), SIZE, replace=False)]
    task = Task([task_of("d3il").trajectories[place] for place in places])
    return judged(task, [np.arange(len(rest), len(places))])


def miscalibrated(name, random):
    """Its actions are off by half of their spread, as from a leader arm that is out of true."""
    demos = load(name)
    episodes, chosen = list(demos.episodes), random.choice(len(demos.episodes), SIZE, replace=False)
    offset = 0.5 * np.concatenate([action for _, action in episodes]).std(axis=0)
    for place in chosen:
        state, action = episodes[place]
        episodes[place] = state, action + offset
    return judged(Task(demos.trajectories(episodes)), [chosen])


def show(title, batches, wanted=None):
    hits = sum(wanted in batch.flags if wanted else bool(batch.flags) for batch in batches)
    flags = dict(Counter(flag for batch in batches for flag in batch.flags))
    print(
        f"{title:44} {hits:3} of {len(batches):3} {hits / len(batches):4.0%}  {flags}", flush=True
    )


def main(names, seed, count):
    random = np.random.default_rng(seed)
    for name in names:
        show(f"{name}: random", at_random(name, random, 2 * count))
        show(f"{name}: consecutive", consecutive(name))
        for landmark in (START, GRASP):
            if landmark in landmarks(task_of(name)):
                show(
                    f"{name}: narrow {landmark}", narrowed(name, landmark, random, count), "narrow"
                )
        off = [batch for _ in range(count // 10) for batch in miscalibrated(name, random)]
        show(f"{name}: actions offset", off, "harmful")
    show("d3il: random", at_random("d3il", random, 2 * count))
    for rows, in_order in ((1, True), (2, True), (2, False)):
        found = [batch for _ in range(count // 2) for batch in other_route(random, rows, in_order)]
        order = "by route" if in_order else "shuffled"
        show(f"d3il: other gaps in {rows} rows, rest {order}", found, "divergent")


if __name__ == "__main__":
    if "--tuning" in sys.argv:
        main(["pusht-356", "cr5", "g1-first"], 1000, 40)
    else:
        main(["pusht", "g1-last", "g1"], 1, 100)
