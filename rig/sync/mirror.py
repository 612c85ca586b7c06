"""Brings the copy of one episode up to date: makes it, resumes it or mends it."""

import copy
from concurrent.futures import Executor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from rig.episode.layout import sealed_folder
from rig.episode.names import MANIFEST, QA
from rig.episode.store import Store
from rig.errors import DamagedError, RigError
from rig.storage import durable
from rig.storage.location import Location
from rig.sync.destination import ConflictError, Destination, Listing, UnreliableError
from rig.sync.merge import Annotations, Counts, differing, merge, read_annotations, tells_of_damage
from rig.sync.source import ROOT, SourceEpisode, files_in
from rig.sync.tombstones import is_purged_at


class Mirror:
    def __init__(
        self, source: SourceEpisode, destination: Destination[Any], pool: Executor, counts: Counts
    ) -> None:
        """It adds what it does to `counts`."""
        self.source, self._destination, self._pool, self._counts = source, destination, pool, counts
        self.target: Location = destination.top / str(sealed_folder(Path(), source.id))

    def _listing(self, place: Location) -> Listing:
        return self._destination.listing(self.source, place)

    def exists(self) -> bool:
        return MANIFEST in self._listing(self.target)

    def update(self) -> Literal["copied", "present", "purged"]:
        """Brings the copy up to date, trusting files that are there with the right size."""
        destination, found = self._destination, self._listing(self.target)
        if not destination.is_published(found):
            if is_purged_at(destination.top, self.source):
                return "purged"
            try:
                self._make(found)
                return "copied"
            except OSError, RigError:
                # Another machine may have published the same episode from under this one.
                if not destination.is_published(found := self._listing(self.target)):
                    raise
        self._mend(found, thorough=False)
        return "present"

    def _make(self, found: Listing) -> None:
        source, destination = self.source, self._destination
        place = destination.begin(source, self.target, found)
        found = self._listing(place)
        self._fill(place, found, thorough=True)
        annotations = read_annotations(source.path)
        others = differing(annotations, destination, place, found, thorough=True)
        merge(source.path, annotations, others, destination, place, Counts())
        destination.publish(source, place, self.target)
        destination.tidy(source, self.target, found)

    def verify(self) -> Annotations:
        """Waits until every byte of the copy has read back right, and returns its annotations."""
        for _ in range(3):
            before = copy.copy(self._counts)
            annotations = self._mend(self._listing(self.target), thorough=True)
            if self._counts == before:
                self._destination.settle(self.target)
                return annotations
        raise UnreliableError(self.target)

    def _mend(self, found: Listing, thorough: bool) -> Annotations:
        source, destination, target = self.source, self._destination, self.target
        path = target / MANIFEST
        if MANIFEST not in found:
            same_manifest = False
        elif thorough:
            same_manifest = destination.read_small(path) == source.manifest
        else:
            same_manifest = destination.holds(path, found[MANIFEST], source.manifest)
        if not same_manifest:
            self._refuse_other_content(found)
        annotations = read_annotations(source.path)
        others = differing(annotations, destination, target, found, thorough)
        suspect = not same_manifest or tells_of_damage(others.get(QA))
        if mended := self._fill(target, found, thorough or suspect):
            self._counts.files_mended += mended
            destination.settle(target)
        if not same_manifest:
            destination.write(path, source.manifest, durable.READ_ONLY)
            self._counts.files_mended += 1
        merge(source.path, annotations, others, destination, target, self._counts)
        destination.tidy(source, target, found)
        return annotations

    def _refuse_other_content(self, found: Listing) -> None:
        """The manifests differ. Either is damaged, or these are two episodes."""
        source, target = self.source, self.target
        source.verify()
        with suppress(DamagedError):
            if not Store(target).damage():
                if files_in((target / MANIFEST).read_bytes()) == source.files:
                    return
                raise ConflictError(target)
        is_bare = not found.keys() & {ROOT, MANIFEST}  # as a `cp -r` that was cut off leaves it
        if not (is_bare or source.matches(ROOT, self._destination.read_back(target / ROOT))):
            raise ConflictError(target)

    def _fill(self, place: Location, found: Listing, thorough: bool) -> int:
        """Sends each sealed file that is missing or wrong. Returns their number."""
        source, destination = self.source, self._destination
        size_bytes = {name: file.bytes for name, file in source.files.items()}
        present = {name for name, file in found.items() if file.size_bytes == size_bytes.get(name)}

        def fill(name: str) -> bool:
            if name in present and source.matches(name, destination.read_back(place / name)):
                return False
            destination.put(source, name, place)
            return True

        names = [name for name in size_bytes if thorough or name not in present]
        names.sort(key=lambda name: -size_bytes[name])
        jobs = {name: self._pool.submit(fill, name) for name in names}
        try:
            sent = [name for name, job in jobs.items() if job.result()]
        finally:
            wait([job for job in jobs.values() if not job.cancel()])
        self._counts.bytes_sent += sum(size_bytes[name] for name in sent)
        return len(sent)
