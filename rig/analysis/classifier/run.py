"""What `rig classify` does: a classifier for each task, and its predictions as labels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePath

import numpy as np
from msgspec import Struct

from rig.analysis.classifier.features import FeatureStore, cameras_of
from rig.analysis.classifier.model import LEAST_OF_EACH, Classifier, Validation
from rig.catalog.row import CatalogRow, plain_text
from rig.catalog.status import Exclusion
from rig.episode.labels import Abstention, Outcome, Prediction, add_label, new_label
from rig.storage.location import locate

MOST_LABELS = 1000
"""Of each outcome. The newest are learnt from."""
_SAME_PROBABILITY = 0.1
_WRONG_ENDS = ("incomplete", "wrong_task")


class EpisodeResult(Struct, frozen=True):
    id: str
    task: str | None
    probability: float
    predicted: Outcome | None
    abstained: Abstention | None
    outcome: Outcome | None
    """What people said. It is never changed, and had no part in `predicted`."""
    contradicts: bool


class TaskResult(Struct):
    task: str | None
    cameras: tuple[str, ...]
    labelled_successes: int
    labelled_failures: int
    validation: Validation = Validation()
    successes: int = 0
    """This and the next two count the predictions for episodes without an outcome."""
    failures: int = 0
    abstained: int = 0
    contradicted: int = 0


class Classification(Struct):
    model: str
    tasks: list[TaskResult] = []
    episodes: list[EpisodeResult] = []
    encoded: int = 0
    """The episodes whose features were not in the cache."""
    unreadable: list[str] = []


def _teaching(rows: Sequence[CatalogRow]) -> list[CatalogRow]:
    """Returns the episodes whose outcome nobody disputes, oldest first."""
    sound = [
        row
        for row in rows
        if "outcome" not in row.status.conflicts
        and not (row.status.outcome == "success" and row.status.reason in _WRONG_ENDS)
    ]
    newest = {
        row.id
        for outcome in ("success", "failure")
        for row in [row for row in sound if row.status.outcome == outcome][-MOST_LABELS:]
    }
    return [row for row in sound if row.id in newest]


class _Task:
    """The episodes of one task that have the same cameras."""

    def __init__(self, rows: list[CatalogRow], chosen: set[str]) -> None:
        self.name, self.cameras = rows[0].task, cameras_of(rows[0])
        self.rows, self.labelled = rows, _teaching(rows)
        self.chosen = [row for row in rows if row.id in chosen]
        self.validation = Validation()

    def count(self, outcome: Outcome) -> int:
        return sum(row.status.outcome == outcome for row in self.labelled)

    @property
    def can_learn(self) -> bool:
        fewest = min(self.count("success"), self.count("failure"))
        return bool(self.cameras) and fewest >= LEAST_OF_EACH

    def predict(self, store: FeatureStore | None) -> dict[str, Prediction]:
        if store and self.can_learn:
            self.labelled = [row for row in self.labelled if row in store]
        if not (store and self.can_learn):
            why: Abstention = "too few labels" if self.cameras else "no last frame"
            return {row.id: Prediction(abstained=why) for row in self.chosen}
        successes = np.array([row.status.outcome == "success" for row in self.labelled])
        classifier = Classifier(store.of(self.labelled, len(self.cameras)), successes)
        self.validation = classifier.validation
        learnt = {row.id for row in self.labelled}
        # All are predicted: an episode is held against its neighbours, chosen or not.
        others = [row for row in self.rows if row in store and row.id not in learnt]
        predictions = classifier.second_opinions()
        predictions += classifier.predict(store.of(others, len(self.cameras)))
        found = dict(zip((row.id for row in self.labelled + others), predictions, strict=True))
        unseen = Prediction(abstained="no last frame")
        return {row.id: found.get(row.id, unseen) for row in self.chosen}

    def result(self, episodes: list[EpisodeResult]) -> TaskResult:
        calls = [episode.predicted for episode in episodes if not episode.outcome]
        return TaskResult(
            self.name,
            self.cameras,
            self.count("success"),
            self.count("failure"),
            self.validation,
            successes=calls.count("success"),
            failures=calls.count("failure"),
            abstained=calls.count(None),
            contradicted=sum(episode.contradicts for episode in episodes),
        )


def _is_news(row: CatalogRow, prediction: Prediction) -> bool:
    """Labels are never removed, so one is written only where it says something else."""
    outcome, old = row.status.outcome, row.status.prediction
    if not old:
        return not outcome or prediction.contradicts(outcome)
    return (
        (old.outcome, old.abstained) != (prediction.outcome, prediction.abstained)
        or old.contradicts(outcome) != prediction.contradicts(outcome)
        or abs(old.probability - prediction.probability) > _SAME_PROBABILITY
    )


def classify(
    folder: str,
    rows: Sequence[CatalogRow],
    chosen: Sequence[CatalogRow],
    model: str,
    save: bool = True,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> Classification:
    """Learns from all of a folder's `rows`, and predicts the `chosen` that are not discarded."""
    groups, ids = defaultdict(list), {row.id for row in chosen}
    for row in rows:
        if not {Exclusion.DISCARDED, Exclusion.DAMAGED}.intersection(row.status.unusable):
            groups[plain_text(row.task or ""), cameras_of(row)].append(row)
    tasks = [task for own in groups.values() if (task := _Task(own, ids)).chosen]
    # A folder goes by its own name: its path may hold a person's.
    is_folder = model.startswith(("/", ".", "~"))
    result, store = Classification(PurePath(model).name if is_folder else model), None
    if needed := [row for task in tasks if task.can_learn for row in task.rows]:
        store = FeatureStore(folder, rows, model)
        store.encode(needed, report)
        result.encoded, result.unreadable = store.encoded, store.unreadable
    for task in tasks:
        predictions, episodes = task.predict(store), []
        for row in task.chosen:
            prediction, outcome = predictions[row.id], row.status.outcome
            if save and task.cameras and _is_news(row, prediction):
                label = new_label("prediction", prediction, f"classifier on {result.model}")
                for copy in (row.path, *row.copies):
                    add_label(locate(copy), label)
            episodes.append(
                EpisodeResult(
                    row.id,
                    row.task,
                    prediction.probability,
                    prediction.outcome,
                    prediction.abstained,
                    outcome,
                    prediction.contradicts(outcome),
                )
            )
        result.tasks.append(task.result(episodes))
        result.episodes += episodes
    return result
