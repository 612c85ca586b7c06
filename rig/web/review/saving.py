"""The one path by which the page's actions reach the disk."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from rig.episode.labels import Label, add_label, label_file
from rig.errors import RigError
from rig.web.review.actions import Action, Decide, SetGrade, SetInstruction, SetOutcome, Undo
from rig.web.review.episode_view import EpisodeView, view_of
from rig.web.review.folder import ReviewFolder
from rig.web.review.labelling import label_id, labels_for
from rig.web.review.rows import fingerprint

_WRITERS = 8  # one flush of the disk serves many labels


class Saved(Struct):
    changed: int
    """How many episodes got labels. The others had them already, or are left out."""
    left_out: int
    """Episodes of a group that have changed or gone since they were listed."""
    episode: EpisodeView


class Saver:
    def __init__(self, folder: ReviewFolder) -> None:
        self._folder = folder
        # A reviewer's tabs take turns. Different reviewers need not: their labels can conflict.
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        # After a stall, an action that was given up may arrive behind its own undo.
        self._undone: set[tuple[str, str]] = set()

    def save(self, reviewer: str, action: Action) -> Saved:
        """Writes all of an action's labels durably, or raises and leaves none."""
        folder, edit = self._folder, action.edit
        if action.group is not None and not isinstance(
            edit, Decide | SetOutcome | SetGrade | SetInstruction
        ):
            raise RigError(f"{edit.kind} cannot be set for many episodes at once")
        with self._locks[reviewer]:
            folder.episode(action.episode, reviewer)  # which must be readable, for the answer
            ids = [action.episode] if action.group is None else list(action.group)
            if isinstance(edit, Undo):
                self._undone.add((reviewer, edit.action))
                ids = folder.labelled_by(reviewer) if edit.together else ids
            changes = self._save_all(reviewer, action, ids)
        view = view_of(folder.episode(action.episode, reviewer))
        return Saved(changes.count(True), changes.count(None), view)

    def _save_all(self, reviewer: str, action: Action, ids: list[str]) -> list[bool | None]:
        written: list[Path] = []
        try:
            with ThreadPoolExecutor(_WRITERS) as pool:
                changes = list(
                    pool.map(lambda id_: self._save(reviewer, action, id_, written), ids)
                )
        except Exception:
            for path in written:  # this works on a full disk too
                with suppress(OSError):
                    path.unlink()
            raise
        for episode_id, changed in zip(ids, changes, strict=True):
            if changed:
                self._folder.reread(episode_id)
        return changes

    def _save(
        self, reviewer: str, action: Action, episode_id: str, written: list[Path]
    ) -> bool | None:
        """Returns whether the episode has the action's labels, or None if it is left out."""
        try:
            episode = self._folder.episode(episode_id, reviewer)
        except RigError:  # only in a group: the episode that was shown has just been read
            return None
        copies = [episode.path, *episode.copies]

        def note(label: Label) -> None:
            written.extend(Path(str(copy), label_file(label)[0]) for copy in copies)

        for label in episode.own:
            if label.action == str(action.id):  # of an earlier attempt
                note(label)
        if any(label.id == label_id(action, episode_id) for label in episode.own):
            return True
        if (reviewer, str(action.id)) in self._undone:
            return False
        if action.group and action.group[episode_id] != fingerprint(
            episode.row(), action.edit.kind
        ):
            return None
        labels = labels_for(episode, action)
        for label in labels:
            note(label)
            for copy in copies:
                add_label(copy, label)
        return bool(labels)
