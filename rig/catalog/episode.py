"""An episode as users get it: its samples, and what its labels and verdict come to."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from rig.catalog.row import CatalogRow, EpisodeSummary
from rig.catalog.status import EpisodeStatus, in_force, status_of
from rig.catalog.streams import summarise_streams
from rig.episode.labels import Decision, Label, Outcome, oldest_first, read_labels
from rig.episode.names import is_episode
from rig.episode.reader import EpisodeReader
from rig.errors import RigError
from rig.storage.location import Address, Location, locate


class Episode(EpisodeReader):
    """The samples and the verdict are those at `path`; the labels are those of `copies` too."""

    def __init__(self, path: Address, copies: Sequence[Address] = ()) -> None:
        super().__init__(locate(path))
        self.copies: list[Location] = [copy for copy in map(locate, copies) if copy != self.path]

    @cached_property
    def labels(self) -> list[Label]:
        copies = (self.path, *self.copies)
        by_id = {label.id: label for copy in copies for label in read_labels(copy)}
        return oldest_first(by_id.values())

    @property
    def standing(self) -> EpisodeStatus:
        return status_of(self.labels, self.qa, self.metadata)

    @cached_property
    def _labelled(self) -> EpisodeStatus:
        """The status by the labels alone, since the verdict may not be written yet."""
        return status_of(self.labels, None, self.metadata)

    @property
    def outcome(self) -> Outcome | None:
        return self._labelled.outcome

    @property
    def discarded(self) -> bool:
        return self._labelled.discarded

    @property
    def instruction(self) -> str | None:
        return self._labelled.instruction

    @property
    def kept_ns(self) -> tuple[int, int]:
        """The span that a `trim` label leaves."""
        return self._labelled.kept_ns

    @property
    def review(self) -> Decision | None:
        return self._labelled.review

    @property
    def usable(self) -> bool:
        return self.standing.usable

    @property
    def marks(self) -> list[dict[str, Any]]:
        """The marks in force, as their files spell them."""
        return [msgspec.to_builtins(mark) for mark in in_force(self.labels) if mark.kind == "mark"]

    def row(self) -> CatalogRow:
        metadata, score = self.metadata, self.qa and self.qa.score
        writers = [label.by for label in self.labels if label.kind != "prediction"]
        people = [metadata.operator, *writers]
        return CatalogRow(
            path=str(self.path),
            copies=list(map(str, self.copies)),
            id=self.id,
            start_ns=metadata.start_ns,
            duration_s=self.duration_s,
            interrupted=self.interrupted,
            stated_task=metadata.task,
            operator=metadata.operator,
            operator_session=metadata.operator_session,
            rig=metadata.rig,
            robot=metadata.robot,
            source=metadata.source,
            origin=metadata.origin,
            calibration_id=metadata.calibration_id,
            minutes_into_block=metadata.minutes_into_block,
            target=metadata.target,
            rate_hz=metadata.rate_hz,
            reference=metadata.reference,
            imported_from=metadata.imported_from.path if metadata.imported_from else None,
            scene=metadata.prompt.text if metadata.prompt else "",
            cell=metadata.prompt.cell if metadata.prompt else {},
            recovery=bool(metadata.prompt and metadata.prompt.recovery),
            coverage=metadata.coverage,
            streams_json=msgspec.json.encode(summarise_streams(self)),
            verdict=self.verdict,
            findings=self.findings,
            score=score.value if score else None,
            jerk_per_s2=score.jerk_per_s2 if score else None,
            flags=[label.value for label in in_force(self.labels) if label.kind == "flag"],
            marks=[mark["value"] for mark in self.marks],
            people=list(dict.fromkeys(filter(None, people))),
            label_ids=" ".join(label.id for label in self.labels),
            status=self.standing,
        )

    def summary(self) -> EpisodeSummary:
        return self.row().summary()


def open_episode(path: Address) -> Episode:
    folder = locate(path)
    if not is_episode(folder):
        raise RigError(f"{folder} is not an episode; `rig ls DIR` lists the episodes of a folder")
    return Episode(folder)
